"""Searches for many literals at once, ignoring case. Both kinds are safe to share between threads."""

import threading
from collections import Counter
from collections.abc import Iterable

import hyperscan
from ahocorasick_rs import AhoCorasick

_ENDING = 8
_COMMON = 10


class LineSearch:
    """Built in a moment, for single lines."""

    def __init__(self, literals: Iterable[str]) -> None:
        self._automaton = AhoCorasick([literal.lower() for literal in literals], store_patterns=False)

    def find(self, text: str) -> set[int]:
        """The indexes of the literals that occur."""
        return {index for index, _, _ in self._automaton.find_matches_as_indexes(text.lower(), overlapping=True)}

    def occurs_in(self, text: str) -> bool:
        return bool(self._automaton.find_matches_as_indexes(text.lower()))


class BlockSearch:
    """Slow to build, and scans gigabytes a second."""

    def __init__(self, literals: Iterable[str]) -> None:
        expressions = [literal.encode() for literal in literals]
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=expressions, ids=list(range(len(expressions))), flags=hyperscan.HS_FLAG_CASELESS, literal=True
        )
        self._scratch_lock = threading.Lock()

    def ends(self, data: bytes) -> list[int]:
        """The offsets at which any literal ends, in order."""
        offsets: list[int] = []
        with self._scratch_lock:
            self._database.scan(data, match_event_handler=lambda _id, _start, end, _flags, _ctx: offsets.append(end))
        return sorted(offsets)

    def first_ends(self, data: bytes) -> list[int]:
        """The offset at which each literal that occurs first ends, in order."""
        offsets: dict[int, int] = {}

        def note(index: int, start: int, end: int, flags: int, context: object) -> None:
            offsets.setdefault(index, end)

        with self._scratch_lock:
            self._database.scan(data, match_event_handler=note)
        return sorted(offsets.values())


def tuned_for(sample: bytes, literals: frozenset[str]) -> frozenset[str]:
    """Shortens each literal whose ending is common in the sample. All that it found before, it still finds.

    Hyperscan looks closer wherever the last eight bytes match, so "… batch size" would slow it on every Megatron line.
    """
    text = sample.decode(errors="replace").lower()
    endings = Counter(text[start : start + _ENDING] for start in range(len(text)))

    def shortened(literal: str) -> str:
        lengths = range(len(literal), 2 * _ENDING - 1, -1)
        return next((literal[:end] for end in lengths if endings[literal[end - _ENDING : end]] < _COMMON), literal)

    return frozenset(map(shortened, literals))
