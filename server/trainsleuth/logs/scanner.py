"""Chooses which lines of a log are read in Python.

A small log is read whole. In a large one, a search for literal anchors finds the lines that can matter; with them go
the head, the tail, a sample of every block and the lead-up to each new kind of hit, which show the job's progress.
A hit that keeps coming and changes nothing, such as a repeated warning, is from then on only sampled.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from trainsleuth.catalog.matcher import LiteralSearch, Matcher
from trainsleuth.logs import collectives, launchers, milestones, progress, tracebacks
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.lines import LineParser
from trainsleuth.logs.reader import LogReader

_HEAD_BYTES = 32 * 1024
_TAIL_BYTES = 192 * 1024
_SAMPLE_BYTES = 1024
_LEAD_UP_BYTES = 8 * 1024
_LEAD_UPS = 100
_LINE_BYTES = 64 * 1024
_EXCERPT_BYTES = 512
# Lines read after a traceback's last, since other ranks' output is mixed into it.
_FOLLOWING_LINES = 8
_ROUTINE_REPEATS = 100
_ROUTINE_SHAPES = 10_000
_PODS_IN_ONE_LOG = 20_000

_BREAK = re.compile(rb"[\r\n]")
_DIGITS = b"0123456789"


def digest_log(source: Source, pieces: Iterable[str], matcher: Matcher) -> list[Digest]:
    """Digests a log given in pieces of any size. A log that merges several pods' output gives a digest for each."""
    scanner = _Scanner(source, matcher)
    unread = b""
    for piece in pieces:
        unread += piece.encode(errors="replace")
        if len(unread) > _HEAD_BYTES + _TAIL_BYTES + _LINE_BYTES:
            end = len(unread) - _TAIL_BYTES
            end = _line_start(unread, end, end - _LINE_BYTES)
            scanner.skim(unread[:end])
            unread = unread[end:]
    scanner.read(unread, 0, len(unread))
    return scanner.digests()


@lru_cache(maxsize=4)
def _anchor_search(matcher: Matcher) -> LiteralSearch:
    own = (anchor for part in (collectives, launchers, milestones, progress, tracebacks) for anchor in part.ANCHORS)
    return LiteralSearch(list({*matcher.fault_anchors, *own}))


def _line_start(data: bytes, offset: int, floor: int) -> int:
    """The start of the line that holds `offset`, or `floor` if that comes later."""
    start = max(floor, data.rfind(b"\n", floor, offset) + 1)
    return max(start, data.rfind(b"\r", start, offset) + 1)


class _Scanner:
    def __init__(self, source: Source, matcher: Matcher) -> None:
        self._source = source
        self._matcher = matcher
        self._parser = LineParser()
        self._readers: dict[str | None, LogReader] = {}
        self._number = 1
        self._skipped = 0
        self._following = 0
        # For each kind of hit, how many in a row have changed nothing.
        self._routine: dict[bytes, int] = {}
        self._mattered = False
        self._has_read_head = False

    def digests(self) -> list[Digest]:
        return [reader.digest() for reader in self._readers.values() or [self._reader(None)]]

    def skim(self, data: bytes) -> None:
        position = self.read(data, 0, 0 if self._has_read_head else _HEAD_BYTES)
        self._has_read_head = True
        seen_until = position
        for hit in _anchor_search(self._matcher).ends(data):
            if hit <= seen_until:
                continue
            start = _line_start(data, hit - 1, seen_until)
            found = _BREAK.search(data, hit)
            seen_until = found.end() if found else len(data)
            kind = data[start:seen_until].translate(None, _DIGITS)[-_EXCERPT_BYTES:]
            if self._routine.get(kind, 0) < _ROUTINE_REPEATS:
                position = seen_until = self._read_hit(data, position, start, hit, kind)
        start = _line_start(data, max(position, len(data) - _SAMPLE_BYTES), position)
        self._skip_and_read(data, position, start, len(data))

    def read(self, data: bytes, position: int, until: int) -> int:
        """Reads whole lines up to `until`, and on while a traceback lasts. Returns where it stopped."""
        while position < len(data) and (position < until or self._following):
            found = _BREAK.search(data, position)
            end = found.start() if found else len(data)
            if end > position:
                self._following = max(0, self._following - 1)
                for raw in self._excerpts(data[position:end]):
                    self._read_line(raw.decode(errors="replace"))
            # A carriage return redraws a progress bar: it ends a line to read, but not a line to count.
            self._number += data[end : end + 1] == b"\n"
            position = end + 1
        return min(position, len(data))

    def _skip_and_read(self, data: bytes, position: int, start: int, until: int) -> int:
        lines = data.count(b"\n", position, start)
        self._number += lines
        self._skipped += lines
        return self.read(data, start, until)

    def _read_hit(self, data: bytes, position: int, start: int, hit: int, kind: bytes) -> int:
        if kind not in self._routine and len(self._routine) < _LEAD_UPS:
            start = _line_start(data, max(position, start - _LEAD_UP_BYTES), position)
        self._mattered = False
        position = self._skip_and_read(data, position, start, hit)
        if kind in self._routine or len(self._routine) < _ROUTINE_SHAPES:
            self._routine[kind] = 0 if self._mattered else self._routine.get(kind, 0) + 1
        return position

    def _excerpts(self, raw: bytes) -> Iterator[bytes]:
        """A line itself, or the head of a huge one and the stretches around its anchors."""
        if len(raw) <= _LINE_BYTES:
            yield raw
            return
        for end in sorted({0, *_anchor_search(self._matcher).find(raw).values()}):
            excerpt = raw[max(0, end - _EXCERPT_BYTES) : end + _EXCERPT_BYTES]
            # A word cut in two may be half of a secret, which redaction would no longer recognise.
            words = excerpt.split(b" ")
            yield b" ".join(words[end > _EXCERPT_BYTES : -1]) or excerpt

    def _read_line(self, raw: str) -> None:
        for line in self._parser.parse(self._number, raw):
            outcome = self._reader(line.pod).read(line, self._skipped)
            self._mattered = self._mattered or outcome != "routine"
            if outcome == "continued":
                self._following = _FOLLOWING_LINES

    def _reader(self, pod: str | None) -> LogReader:
        if pod not in self._readers:
            if pod is not None and len(self._readers) >= _PODS_IN_ONE_LOG:
                return self._reader(None)
            source = self._source if pod is None else replace(self._source, pod=pod)
            self._readers[pod] = LogReader(source, self._matcher)
        return self._readers[pod]
