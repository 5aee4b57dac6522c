"""Chooses which lines of a log are read in Python.

A small log is read whole. In a large one, a search for literal anchors finds the lines that can matter; with them go
the head, the tail, regular samples and the lead-up to each new kind of hit, which show the job's progress.
A hit that keeps coming and changes nothing, such as a repeated warning, is from then on passed over.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from trainsleuth.catalog.literals import BlockSearch, tuned_for
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.logs import collectives, launchers, milestones, progress, stacks, tracebacks
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.lines import ZEROS, LineParser
from trainsleuth.logs.reader import LogReader, Outcome

_WHOLE_BYTES = 384 * 1024
_HEAD_BYTES = 16 * 1024
_TAIL_BYTES = 64 * 1024
_SAMPLE_BYTES = 1024
_SAMPLE_EVERY_BYTES = 8 * 1024 * 1024
_LEAD_UP_BYTES = 4 * 1024
_LEAD_UPS = 40
_USUAL_LINE_BYTES = 1024
_LINE_BYTES = 64 * 1024
_EXCERPT_BYTES = 512
# Lines read after a traceback's last, since other ranks' output is mixed into it.
_FOLLOWING_LINES = 8
_ROUTINE_REPEATS = 20
_KINDS = 10_000
_PODS_IN_ONE_LOG = 20_000

_BREAK = re.compile(rb"[\r\n]")
_INDENTED_LINES = re.compile(rb"\n?((?:  [^\n]{1,1000}\n){1,2000})")
_WORD_WITH_A_DIGIT = re.compile(rb"(?<!\w)[A-Za-z_]*0\w*")


def digest_log(source: Source, pieces: Iterable[str], matcher: Matcher) -> list[Digest]:
    """Digests a log given in pieces of any size. A log that merges several pods' output gives a digest for each."""
    scanner = _Scanner(source, matcher)
    unread, limit = b"", _WHOLE_BYTES
    for piece in pieces:
        unread += piece.encode(errors="replace")
        if len(unread) > limit:
            end = len(unread) - _TAIL_BYTES
            end = _line_start(unread, end, end - _LINE_BYTES)
            scanner.skim(unread[:end])
            unread, limit = unread[end:], 3 * _TAIL_BYTES
    scanner.read(unread, 0, len(unread))
    return scanner.digests()


@lru_cache(maxsize=4)
def _anchors(matcher: Matcher) -> frozenset[str]:
    parts = (collectives, launchers, milestones, progress, stacks, tracebacks)
    own = (anchor for part in parts for anchor in part.ANCHORS)
    return frozenset({*matcher.fault_anchors, *own})


_block_search = lru_cache(maxsize=4)(BlockSearch)


def _line_start(data: bytes, offset: int, floor: int) -> int:
    """The start of the line that holds `offset`, or `floor` if that comes later."""
    start = max(floor, data.rfind(b"\n", floor, offset) + 1)
    return max(start, data.rfind(b"\r", start, offset) + 1)


def _line_end(data: bytes, offset: int) -> int:
    # `find` is much faster than a pattern, but unbounded it would cross a long run of redrawn bars once for each.
    newline = data.find(b"\n", offset, offset + _USUAL_LINE_BYTES)
    if newline >= 0 and data.find(b"\r", offset, newline) < 0:
        return newline
    found = _BREAK.search(data, offset)
    return found.start() if found else len(data)


def _hit_lines(data: bytes, anchor_ends: list[int]) -> list[tuple[int, bytes]]:
    """The start and the kind of each line with an anchor."""
    lines = []
    end = 0
    for hit in anchor_ends:
        if hit > end:
            start = _line_start(data, hit - 1, end)
            end = _line_end(data, hit) + 1
            lines.append((start, _kind(data[start:end][-_EXCERPT_BYTES:].translate(ZEROS))))
    return lines


@lru_cache(maxsize=4096)
def _kind(zeroed: bytes) -> bytes:
    """The same for lines that differ only in their numbers and ids."""
    return _WORD_WITH_A_DIGIT.sub(b"", zeroed)


def _count_lines(data: bytes) -> int:
    # Three times as fast as `count`, which does not use memchr.
    return len(data) - len(data.replace(b"\n", b""))


@dataclass(slots=True)
class _Kind:
    """What came of reading the hits that differ only in their numbers."""

    routine_in_a_row: int = 0
    latest_matters: bool = False


class _Scanner:
    def __init__(self, source: Source, matcher: Matcher) -> None:
        self._search: BlockSearch | None = None
        self._source = source
        self._matcher = matcher
        self._parser = LineParser()
        self._readers: dict[str | None, LogReader] = {}
        self._number = 1
        self._skipped = 0
        self._following = 0
        self._unsampled_bytes = 0
        self._kinds: dict[bytes, _Kind] = {}
        self._outcomes: set[Outcome] = set()
        # Set when the last line began a dumped thread and had no prefix.
        self._in_thread: LogReader | None = None

    def digests(self) -> list[Digest]:
        return [digest for reader in self._readers.values() or [self._reader(None)] for digest in reader.digests()]

    def skim(self, data: bytes) -> None:
        position = self.read(data, 0, 0 if self._search else _HEAD_BYTES)
        self._search = self._search or _block_search(tuned_for(data[-_HEAD_BYTES:], _anchors(self._matcher)))
        hits = _hit_lines(data, self._search.ends(data))
        latest = {kind: start for start, kind in hits}
        for start, kind in hits:
            seen = self._kinds.get(kind)
            passed_over = seen and seen.routine_in_a_row >= _ROUTINE_REPEATS
            if start >= position and (not passed_over or (seen and seen.latest_matters and latest[kind] == start)):
                position = self._read_hit(data, position, start, kind)
        start = len(data)
        self._unsampled_bytes += len(data)
        if self._unsampled_bytes >= _SAMPLE_EVERY_BYTES:
            self._unsampled_bytes = 0
            start = _line_start(data, max(position, len(data) - _SAMPLE_BYTES), position)
        self._skip_and_read(data, position, start, len(data))

    def read(self, data: bytes, position: int, until: int) -> int:
        """Reads whole lines up to `until`, and on while a traceback lasts. Returns where it stopped."""
        while position < len(data) and (position < until or self._following):
            end = _line_end(data, position)
            if end > position:
                self._following -= self._following > 0
                raw = data[position:end]
                for part in (raw,) if len(raw) <= _LINE_BYTES else self._excerpts(raw):
                    self._read_line(part.decode(errors="replace"))
            # A carriage return redraws a progress bar: it ends a line to read, but not a line to count.
            self._number += data[end : end + 1] == b"\n"
            position = end + 1
            if self._in_thread:
                position = self._read_frames(self._in_thread, data, position)
        return min(position, len(data))

    def _read_frames(self, reader: LogReader, data: bytes, position: int) -> int:
        """Thousands of ranks dump the same frames, so those are read a block at a time."""
        self._in_thread = None
        block = _INDENTED_LINES.match(data, position)
        if block and reader.stacks.read_block(block[1], self._number + (block.start(1) > position)):
            self._number += block[0].count(b"\n")
            return block.end()
        return position

    def _read_hit(self, data: bytes, position: int, start: int, kind: bytes) -> int:
        if kind not in self._kinds and len(self._kinds) < _LEAD_UPS:
            lead_up = _line_start(data, max(position, start - _LEAD_UP_BYTES), position)
            position = self._skip_and_read(data, position, lead_up, start)
        self._outcomes.clear()
        position = self._skip_and_read(data, position, max(position, start), start + 1)
        if kind in self._kinds or len(self._kinds) < _KINDS:
            seen = self._kinds.setdefault(kind, _Kind())
            seen.routine_in_a_row = (
                seen.routine_in_a_row + 1 if self._outcomes <= {"routine", "concluded", "milestone"} else 0
            )
            seen.latest_matters = seen.latest_matters or "milestone" in self._outcomes
        return position

    def _skip_and_read(self, data: bytes, position: int, start: int, until: int) -> int:
        lines = _count_lines(data[position:start])
        self._number += lines
        self._skipped += lines
        return self.read(data, start, until)

    def _excerpts(self, raw: bytes) -> Iterator[bytes]:
        """The head of a huge line, and the stretches around its anchors."""
        for end in (0, *_block_search(_anchors(self._matcher)).first_ends(raw)):
            excerpt = raw[max(0, end - _EXCERPT_BYTES) : end + _EXCERPT_BYTES]
            # A word cut in two may be half of a secret, which redaction would no longer recognise.
            whole_words = excerpt.split(b" ")[end > _EXCERPT_BYTES : None if end + _EXCERPT_BYTES >= len(raw) else -1]
            yield b" ".join(whole_words) or excerpt

    def _read_line(self, raw: str) -> None:
        for line in self._parser.parse(self._number, raw):
            reader = self._readers.get(line.pod) or self._reader(line.pod)
            outcome = reader.read(line, self._skipped)
            self._outcomes.add(outcome)
            if outcome == "continued":
                self._following = _FOLLOWING_LINES
            elif outcome == "thread":
                self._following, self._in_thread = _FOLLOWING_LINES, reader if line.body == raw else None
            elif outcome == "concluded":
                self._following = 0

    def _reader(self, pod: str | None) -> LogReader:
        if pod not in self._readers:
            if pod is not None and len(self._readers) >= _PODS_IN_ONE_LOG:
                return self._reader(None)
            source = self._source if pod is None else replace(self._source, pod=pod)
            self._readers[pod] = LogReader(source, self._matcher)
        return self._readers[pod]
