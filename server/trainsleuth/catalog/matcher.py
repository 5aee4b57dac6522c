"""Finds the signature that a line matches."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import hyperscan

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.catalog.signature import Signature, bundled_signatures


class LiteralSearch:
    """Searches for many literals at once, ignoring ASCII case. Safe to share between threads."""

    def __init__(self, literals: Sequence[str]) -> None:
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[literal.encode() for literal in literals],
            ids=list(range(len(literals))),
            flags=hyperscan.HS_FLAG_CASELESS,
            literal=True,
        )
        self._scratch_lock = threading.Lock()

    def find(self, data: bytes) -> dict[int, int]:
        """Maps the index of each literal found to the offset at which it first ends."""
        found: dict[int, int] = {}

        def note(index: int, start: int, end: int, flags: int, context: object) -> None:
            found.setdefault(index, end)

        with self._scratch_lock:
            self._database.scan(data, match_event_handler=note)
        return found

    def ends(self, data: bytes) -> list[int]:
        """The offsets at which any literal ends, in order."""
        offsets: list[int] = []
        with self._scratch_lock:
            self._database.scan(data, match_event_handler=lambda _id, _start, end, _flags, _ctx: offsets.append(end))
        return sorted(offsets)


@dataclass(frozen=True)
class Match:
    signature: Signature
    groups: dict[str, str]
    # The anchor that was found, so that a long line can be cut around it.
    anchor: str


class Matcher:
    """Holds the bundled signatures and a user's own, which take precedence."""

    def __init__(self, own: Sequence[Signature] = ()) -> None:
        self._own_ids = {id(signature) for signature in own}
        self._entries = [(anchor, each) for each in (*own, *bundled_signatures()) for anchor in each.anchors]
        self._search = LiteralSearch([anchor for anchor, _ in self._entries])
        # Thousands of ranks print the same few lines.
        self._remembered_match = lru_cache(maxsize=2048)(self._match)

    @property
    def fault_anchors(self) -> list[str]:
        """A line without any of these can change no verdict."""
        return [anchor for anchor, signature in self._entries if signature.role != "noise" or signature.resolves]

    def match(self, text: str, frames: str = "") -> Match | None:
        """`frames` are those of the traceback that the line ends, if it ends one."""
        return (self._remembered_match if len(text) < 2000 else self._match)(text, frames)

    def _match(self, text: str, frames: str) -> Match | None:
        candidates = [self._entries[index] for index in sorted(self._search.find(text.encode()))]
        for anchor, signature in sorted(candidates, key=self._precedence):
            if (groups := signature.confirm(text, frames)) is not None:
                return Match(signature, groups, anchor)
        return None

    def _precedence(self, entry: tuple[str, Signature]) -> tuple[int, ...]:
        """Messages nest, as in "NCCL error: ... out of memory", so the most telling part decides."""
        anchor, signature = entry
        bundled = id(signature) not in self._own_ids
        if signature.role == "noise" or signature.cause is None:
            return (bundled, 0)
        cause = load_causes()[signature.cause]
        return (
            bundled,
            1,
            signature.cause == "unknown",
            signature.generic,
            signature.role == "symptom",
            cause.yields,
            LAYERS.index(cause.layer),
            signature.frames is None,
            -len(anchor),
        )


@cache
def bundled_matcher() -> Matcher:
    return Matcher()
