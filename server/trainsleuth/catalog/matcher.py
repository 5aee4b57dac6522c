"""Finds the signature that a line matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.catalog.literals import LineSearch
from trainsleuth.catalog.signature import Signature, bundled_signatures


@dataclass(frozen=True)
class Match:
    signature: Signature
    groups: dict[str, str]
    # The anchor that was found, so that a long line can be cut around it.
    anchor: str

    def number(self, group: str) -> int | None:
        text = self.groups.get(group, "")
        return int(text) if text.isdecimal() else None


class Matcher:
    """Holds the bundled signatures and a user's own, which take precedence."""

    def __init__(self, own: Sequence[Signature] = ()) -> None:
        self._own_ids = {id(signature) for signature in own}
        self._entries = [(anchor, each) for each in (*own, *bundled_signatures()) for anchor in each.anchors]
        self._search = LineSearch(anchor for anchor, _ in self._entries)
        # Thousands of ranks print the same few lines.
        self._remembered_match = lru_cache(maxsize=2048)(self._match)
        self._place = cache(lambda index: (*self._precedence(self._entries[index]), index))

    @property
    def fault_anchors(self) -> list[str]:
        """A line without any of these can change no verdict."""
        return [anchor for anchor, signature in self._entries if signature.role != "noise" or signature.resolves]

    def match(self, text: str, frames: str = "") -> Match | None:
        """`frames` are those of the traceback that the line ends, if it ends one."""
        return (self._remembered_match if len(text) < 2000 else self._match)(text, frames)

    def _match(self, text: str, frames: str) -> Match | None:
        for index in sorted(self._search.find(text), key=self._place):
            anchor, signature = self._entries[index]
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
