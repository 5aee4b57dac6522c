"""Follows the Python tracebacks of many processes at once, and reduces each chain of exceptions to one finding."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Literal

from trainsleuth.catalog.cause import load_causes
from trainsleuth.catalog.matcher import Match, Matcher
from trainsleuth.logs.digest import WAITING, Finding, Position, Strength
from trainsleuth.logs.levels import level_of, says_it_coped
from trainsleuth.logs.lines import HEAD_CHARS, Line, Speaker
from trainsleuth.logs.quoting import quote

ANCHORS = ("traceback (most recent call", "exception ignored", "--- logging error", "error: ", "exception: ")

_FRAME = re.compile(r'[ |]*File "(?P<path>[^"]+)", line (?P<line>\d+)(?:, in (?P<function>\S+))?')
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
_LIBRARY = re.compile(r"(?:site|dist)-packages|/lib/python|^<")
_ENTRY_FUNCTIONS = ("<module>", "_run_module_as_main")

_KEPT_FRAMES = 12
_MESSAGE_LINES = 8
_OPEN_CHAINS = 20_000

Link = Literal["cause", "context", "reraised"]


@dataclass(slots=True)
class _Raised:
    line: Line
    match: Match | None
    frame: Line | None
    # How it follows from the exception before it.
    link: Link | None
    assertion: Line | None


@dataclass(slots=True)
class _Chain:
    position: Position
    speaker: Speaker
    header: Line | None = None
    # The root first.
    raised: list[_Raised] = field(default_factory=list)
    newest: _Raised | None = None
    frames: deque[str] = field(default_factory=lambda: deque(maxlen=_KEPT_FRAMES))
    frame: Line | None = None
    assertion: Line | None = None
    in_frames: bool = False
    link: Link | None = None
    reaches_the_top: bool = False
    # The line above it said that the program carries on.
    handled: bool = False
    harmless: bool = False
    idle_lines: int = 0


class TracebackReader:
    def __init__(self, matcher: Matcher, emit: Callable[[Finding], None]) -> None:
        self._matcher = matcher
        self._emit = emit
        self._chains: dict[Speaker, _Chain] = {}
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
        if frame := _FRAME.match(body):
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

    def _open(self, line: Line, position: Position) -> _Chain:
        self._close(line.speaker)
        if len(self._chains) >= _OPEN_CHAINS:
            self.close_all()
        chain = self._chains[line.speaker] = _Chain(position, line.speaker)
        return chain

    def _begin(self, chain: _Chain | None, line: Line, position: Callable[[], Position]) -> None:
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

    def _add_frame(self, chain: _Chain, line: Line, frame: re.Match[str]) -> None:
        if not chain.in_frames and chain.raised:
            chain.link = chain.link or ("reraised" if "RayTaskError" in chain.raised[-1].line.body else None)
        # A caught exception's traceback starts at the handler; an uncaught one's at the top of the program.
        if not chain.frames and frame["function"] in _ENTRY_FUNCTIONS:
            chain.reaches_the_top = True
        chain.assertion = None
        chain.frames.append(frame[0].lstrip(" |"))
        if chain.frame is None or not _LIBRARY.search(frame["path"]) or _LIBRARY.search(_frame_path(chain.frame)):
            chain.frame = line
        chain.in_frames, chain.idle_lines = True, 0

    def _read_among_frames(self, chain: _Chain, line: Line) -> bool:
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

    def _read_after_exception(self, chain: _Chain, line: Line) -> bool:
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

    def _refine(self, chain: _Chain, line: Line) -> None:
        """The telling part of a message of several lines is often not its first."""
        newest = chain.newest
        if newest is None or newest.match is not None or level_of(line.message) in ("warning", "info"):
            return
        match = self._matcher.match(line.message, "\n".join(chain.frames))
        if match and match.signature.role == "origin" and (_lacks_message(chain) or chain.idle_lines <= 3):
            newest.line, newest.match = line, match

    def _count_idle_line(self, chain: _Chain, line: Line) -> None:
        chain.idle_lines += 1
        if chain.idle_lines > _MESSAGE_LINES:
            self._close(line.speaker)

    def _add_exception(self, chain: _Chain, line: Line) -> None:
        match = self._matcher.match(line.message, "\n".join(chain.frames))
        assertion = chain.assertion if line.body.strip() == "AssertionError" else None
        if assertion:
            # Without a message, the condition is all that the error says.
            match = self._matcher.match(f"AssertionError: {assertion.body.strip()}")
        raised = chain.newest = _Raised(line, match, chain.frame, chain.link, assertion)
        if chain.link == "reraised":
            chain.raised.insert(0, raised)
        elif len(chain.raised) < _KEPT_FRAMES:
            chain.raised.append(raised)
        chain.in_frames, chain.link, chain.frame, chain.idle_lines = False, None, None, 0

    def _close(self, speaker: Speaker) -> None:
        if chain := self._chains.pop(speaker, None):
            self._finish(chain)

    def _finish(self, chain: _Chain) -> None:
        if not chain.harmless and (finding := _finding(chain)):
            self._emit(finding)


def _lacks_message(chain: _Chain) -> bool:
    return chain.newest is not None and chain.newest.match is None and chain.newest.line.body.rstrip().endswith(":")


def _frame_path(line: Line) -> str:
    frame = _FRAME.match(line.body)
    return frame["path"] if frame else ""


def _finding(chain: _Chain) -> Finding | None:
    position, speakers = chain.position, {chain.speaker}
    if not chain.raised:
        if chain.header is None:
            return None
        cut_short = quote(chain.frame or chain.header)
        return Finding("unknown", "symptom", Strength.ERROR, cut_short, position, position, speakers)
    meaningful = [each for each in chain.raised if not (each.match and each.match.signature.role == "noise")]
    if not meaningful:
        return None
    telling = _most_telling(meaningful)
    signature = telling.match.signature if telling.match else None
    groups = telling.match.groups if telling.match else {}
    frame_line = _telling_frame(telling, meaningful)
    frame = _FRAME.match(frame_line.body) if frame_line else None
    others = [quote(each.line) for each in (meaningful[0], meaningful[-1]) if each is not telling]
    return Finding(
        cause=(signature.cause if signature else None) or "runtime.exception",
        role=signature.role if signature else "origin",
        strength=_strength(chain, telling),
        quote=quote(telling.line, telling.match.anchor if telling.match else ""),
        first=position,
        last=position,
        speakers=speakers,
        is_exception=True,
        uncaught=_is_uncaught(telling),
        stamped=telling.line.stamp is not None,
        generic=signature.generic if signature else False,
        context=(*map(quote, filter(None, (frame_line, telling.assertion))), *dict.fromkeys(others)),
        location=f"{PurePosixPath(frame['path']).name}:{frame['line']}" if frame else None,
        blamed_rank=int(groups["culprit"]) if groups.get("culprit", "").isdecimal() else None,
        node=groups.get("node"),
    )


def _telling_frame(telling: _Raised, raised: list[_Raised]) -> Line | None:
    """The last frame in the user's own code. A library's frame says something only about an unrecognised error."""
    frames = [each.frame for each in (telling, *raised) if each.frame]
    own = next((frame for frame in frames if not _LIBRARY.search(_frame_path(frame))), None)
    return own or (None if telling.match else telling.frame)


def _is_uncaught(raised: _Raised) -> bool:
    """PyTorch adds its rank prefix, with a space after it, in the hook for uncaught exceptions."""
    return f"[rank{raised.line.speaker.rank}]: {raised.line.body[:20]}" in raised.line.text


def _strength(chain: _Chain, telling: _Raised) -> Strength:
    if _is_uncaught(telling):
        return Strength.FATAL
    logger_prefix = telling.line.message[: -len(telling.line.body)] if len(telling.line.message) < HEAD_CHARS else ""
    if chain.handled or level_of(logger_prefix) in ("warning", "info"):
        return Strength.WARNING
    # A Ray worker's exception ends the job only if the driver raises it again.
    return Strength.FATAL if chain.reaches_the_top and not chain.speaker.actor else Strength.ERROR


def _most_telling(raised: list[_Raised]) -> _Raised:
    """A recognised origin anywhere in the chain, or else its root."""
    origins = [(each.match.signature, each) for each in raised if each.match and each.match.signature.role == "origin"]
    if origins:
        return min(origins, key=lambda pair: (load_causes()[pair[0].cause or ""].yields, pair[0].generic))[1]
    root = next((each for each in raised if not each.match or each.match.signature.cause != "unknown"), raised[0])
    return next((each for each in raised if root.match is None and _explains(each, root)), root)


def _explains(later: _Raised, root: _Raised) -> bool:
    """Whether a recognised symptom says more than the unrecognised error at its root."""
    if later.match is None:
        return False
    cause = later.match.signature.cause
    if cause == "unknown":
        # A queue that stayed empty is only how a dead worker was noticed.
        return root.line.body.strip().endswith(".Empty")
    # Clean-up after any error can lose a peer or time out.
    return later.link == "cause" or cause not in WAITING
