"""Follows the Python tracebacks of many processes at once, line by line."""

import re
from collections.abc import Callable
from dataclasses import replace

from trainsleuth.catalog.matcher import Matcher
from trainsleuth.logs.chains import FRAME, KEPT_FRAMES, LIBRARY, Chain, Raised, finding_of, frame_path
from trainsleuth.logs.digest import Finding, Position
from trainsleuth.logs.levels import level_of, says_it_coped
from trainsleuth.logs.lines import Line, Speaker

ANCHORS = ("traceback (most recent call", "exception ignored", "--- logging error", "error: ", "exception: ")

_SOURCE_CODE = re.compile(r"\s+(?:raise \w|assert |return |[~^]+\s*$)|\s*│\s+(?:❱ +)?\d+ ")
_NAMED_EXCEPTION = re.compile(
    r"[ |]*(?:traceback : )?(?:[\w.<>]+\.)?"
    r"(?:[A-Z_]\w*(?:Error|Exception|Interrupt)|Exception|(?<=\.)[Ee]rror)(?:\(\w+\))?(?:: |:?\s*$)"
)
# Straight after the frames, any class name will do.
_ANY_EXCEPTION = re.compile(r"[ |]*(?:(?:[\w<>]+\.)+[A-Za-z]\w*|[A-Z]+[a-z]\w*)(?:\(\w+\))?(?:: |:?\s*$)")
# Two processes wrote at once, and one's exception landed on the other's line of source.
_GLUED_EXCEPTION = re.compile(r"[)^\]]\s*[\w.]{1,80}Error: ")
_SPAWNED = re.compile(r"-- Process (\d{1,7}) terminated with the following error")
_HEADER_RANK = re.compile(r"\(RANK (\d{1,7})\)")
_HARMLESS = ("Exception ignored ", "--- Logging error ---", "Error processing line ")
_ENTRY_FUNCTIONS = ("<module>", "_run_module_as_main")

_MESSAGE_LINES = 8
_OPEN_CHAINS = 20_000


class TracebackReader:
    def __init__(self, matcher: Matcher, emit: Callable[[Finding], None]) -> None:
        self._matcher = matcher
        self._emit = emit
        self._chains: dict[Speaker, Chain] = {}
        # The last line that was no part of a traceback.
        self._preceding: Line | None = None

    @property
    def is_idle(self) -> bool:
        return not self._chains

    def read(self, line: Line, position: Callable[[], Position]) -> bool:
        """Returns whether the line was part of a traceback."""
        if self._read(line, position):
            return True
        self._preceding = line
        return False

    def _read(self, line: Line, position: Callable[[], Position]) -> bool:
        body = line.body
        chain = self._chains.get(line.speaker)
        if frame := FRAME.match(body):
            self._add_frame(chain or self._open(line, position()), line, frame)
        elif "Traceback (most recent call last)" in body:
            self._begin(chain, line, position)
        elif body.startswith(_HARMLESS):
            self._open(line, position()).harmless = True
        elif chain and chain.in_frames:
            return self._read_among_frames(chain, line)
        elif _NAMED_EXCEPTION.match(body):
            continues = chain and ((chain.harmless and not chain.raised) or chain.link or _lacks_message(chain))
            self._add_exception(chain if chain and continues else self._open(line, position()), line)
        elif chain:
            return self._read_after_exception(chain, line)
        else:
            return bool(_SOURCE_CODE.match(body))
        return True

    def close_finished(self) -> None:
        for speaker in [speaker for speaker, chain in self._chains.items() if chain.raised and not chain.in_frames]:
            self._close(speaker)

    def close_all(self) -> None:
        for speaker in list(self._chains):
            self._close(speaker)

    def _open(self, line: Line, position: Position) -> Chain:
        self._close(line.speaker)
        if len(self._chains) >= _OPEN_CHAINS:
            self.close_all()
        chain = self._chains[line.speaker] = Chain(position, line.speaker)
        return chain

    def _begin(self, chain: Chain | None, line: Line, position: Callable[[], Position]) -> None:
        header_rank = _HEADER_RANK.search(line.body)
        if chain and chain.raised and (header_rank or "Original Traceback" in line.body or _lacks_message(chain)):
            chain.link = chain.link or "reraised"
        if chain is None or (chain.raised and chain.link is None):
            chain = self._open(line, position())
        if header_rank:
            chain.speaker = Speaker(rank=int(header_rank[1]))
        if chain.header is None and self._preceding and self._preceding.number == line.number - 1:
            chain.handled = says_it_coped(self._preceding.message)
        chain.header = chain.header or line
        chain.frames.clear()
        chain.in_frames, chain.idle_lines = True, 0

    def _add_frame(self, chain: Chain, line: Line, frame: re.Match[str]) -> None:
        if not chain.in_frames and chain.raised:
            chain.link = chain.link or ("reraised" if "RayTaskError" in chain.raised[-1].line.body else None)
        # A caught exception's traceback starts at the handler; an uncaught one's at the top of the program.
        if not chain.frames and frame["function"] in _ENTRY_FUNCTIONS:
            chain.reaches_the_top = True
        chain.assertion = None
        chain.frames.append(frame[0].lstrip(" |"))
        if chain.frame is None or not LIBRARY.search(frame["path"]) or LIBRARY.search(frame_path(chain.frame)):
            chain.frame = line
        chain.in_frames, chain.idle_lines = True, 0

    def _read_among_frames(self, chain: Chain, line: Line) -> bool:
        body = line.body
        indented = body.startswith(("    ", "│", "╰")) or not body.strip()
        if _NAMED_EXCEPTION.match(body) or (_GLUED_EXCEPTION.search if indented else _ANY_EXCEPTION.match)(body):
            if chain.raised and chain.link is None:
                # Tracebacks without prefixes were interleaved, so this exception is another process's.
                self._finish(replace(chain))
                chain.raised = []
            self._add_exception(chain, line)
            return True
        if not indented:
            self._count_idle_line(chain, line)
        elif body.lstrip().startswith("assert "):
            chain.assertion = line
        return indented

    def _read_after_exception(self, chain: Chain, line: Line) -> bool:
        body = line.body.strip(" |")
        if body.startswith("During handling of the above exception"):
            chain.link = "context"
        elif body.startswith("The above exception was the direct cause"):
            chain.link = "cause"
        elif spawned := _SPAWNED.match(body):
            chain.link, chain.speaker = "reraised", Speaker(local_rank=int(spawned[1]))
        elif body and not _SOURCE_CODE.match(line.body):
            self._count_idle_line(chain, line)
            self._refine(chain, line)
            return False
        return True

    def _refine(self, chain: Chain, line: Line) -> None:
        """The telling part of a message of several lines is often not its first."""
        newest = chain.newest
        if newest is None or newest.match is not None or level_of(line.message) in ("warning", "info"):
            return
        match = self._matcher.match(line.message, "\n".join(chain.frames))
        if match and match.signature.role == "origin" and (_lacks_message(chain) or chain.idle_lines <= 3):
            newest.line, newest.match = line, match

    def _count_idle_line(self, chain: Chain, line: Line) -> None:
        chain.idle_lines += 1
        if chain.idle_lines > _MESSAGE_LINES:
            self._close(line.speaker)

    def _add_exception(self, chain: Chain, line: Line) -> None:
        match = self._matcher.match(line.message, "\n".join(chain.frames))
        assertion = chain.assertion if line.body.strip() == "AssertionError" else None
        if assertion:
            # Without a message, the condition is all that the error says.
            match = self._matcher.match(f"AssertionError: {assertion.body.strip()}")
        raised = chain.newest = Raised(line, match, chain.frame, chain.link, assertion)
        if chain.link == "reraised":
            chain.raised.insert(0, raised)
        elif len(chain.raised) < KEPT_FRAMES:
            chain.raised.append(raised)
        chain.in_frames, chain.link, chain.frame, chain.idle_lines = False, None, None, 0

    def _close(self, speaker: Speaker) -> None:
        if chain := self._chains.pop(speaker, None):
            self._finish(chain)

    def _finish(self, chain: Chain) -> None:
        if not chain.harmless and (finding := finding_of(chain)):
            self._emit(finding)


def _lacks_message(chain: Chain) -> bool:
    return chain.newest is not None and chain.newest.match is None and chain.newest.line.body.rstrip().endswith(":")
