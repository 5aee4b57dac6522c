"""A chain of Python exceptions as one process printed it, and the one finding that it comes to."""

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from trainsleuth.catalog.cause import load_causes
from trainsleuth.catalog.matcher import Match
from trainsleuth.logs.digest import WAITING, Finding, Position, Strength
from trainsleuth.logs.levels import level_of
from trainsleuth.logs.lines import HEAD_CHARS, Line, Speaker
from trainsleuth.logs.quoting import quote

FRAME = re.compile(r'[ |]*File "(?P<path>[^"]+)", line (?P<line>\d+)(?:, in (?P<function>\S+))?')
LIBRARY = re.compile(r"(?:site|dist)-packages|/lib/python|^<")
KEPT_FRAMES = 12

Link = Literal["cause", "context", "reraised"]


@dataclass(slots=True)
class Raised:
    line: Line
    match: Match | None
    frame: Line | None
    # How it follows from the exception before it.
    link: Link | None
    assertion: Line | None


@dataclass(slots=True)
class Chain:
    position: Position
    speaker: Speaker
    header: Line | None = None
    # The root first.
    raised: list[Raised] = field(default_factory=list)
    newest: Raised | None = None
    frames: deque[str] = field(default_factory=lambda: deque(maxlen=KEPT_FRAMES))
    frame: Line | None = None
    assertion: Line | None = None
    in_frames: bool = False
    link: Link | None = None
    reaches_the_top: bool = False
    # The line above it said that the program carries on.
    handled: bool = False
    harmless: bool = False
    idle_lines: int = 0


def frame_path(line: Line) -> str:
    frame = FRAME.match(line.body)
    return frame["path"] if frame else ""


def finding_of(chain: Chain) -> Finding | None:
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
    match = telling.match
    signature = match.signature if match else None
    # In a symptom, such as a timeout, the rank can be that within a process group.
    if chain.speaker.rank is None and match and match.signature.role == "origin":
        speakers = {chain.speaker._replace(rank=match.number("rank"))}
    frame_line = _telling_frame(telling, meaningful)
    frame = FRAME.match(frame_line.body) if frame_line else None
    others = [quote(each.line) for each in (meaningful[0], meaningful[-1]) if each is not telling]
    return Finding(
        cause=(signature.cause if signature else None) or "runtime.exception",
        role=signature.role if signature else "origin",
        strength=_strength(chain, telling),
        quote=quote(telling.line, match.anchor if match else ""),
        first=position,
        last=position,
        speakers=speakers,
        is_exception=True,
        uncaught=_is_uncaught(telling),
        stamped=telling.line.stamp is not None,
        generic=signature.generic if signature else False,
        context=(*map(quote, filter(None, (frame_line, telling.assertion))), *dict.fromkeys(others)),
        location=f"{frame['path'].rpartition('/')[2]}:{frame['line']}" if frame else None,
        blamed_rank=match.number("culprit") if match else None,
        node=match.groups.get("node") if match else None,
    )


def _telling_frame(telling: Raised, raised: list[Raised]) -> Line | None:
    """The last frame in the user's own code. A library's frame says something only about an unrecognised error."""
    frames = [each.frame for each in (telling, *raised) if each.frame]
    own = next((frame for frame in frames if not LIBRARY.search(frame_path(frame))), None)
    return own or (None if telling.match else telling.frame)


def _is_uncaught(raised: Raised) -> bool:
    """PyTorch adds its rank prefix, with a space after it, in the hook for uncaught exceptions."""
    return f"[rank{raised.line.speaker.rank}]: {raised.line.body[:20]}" in raised.line.text


def _strength(chain: Chain, telling: Raised) -> Strength:
    if _is_uncaught(telling):
        return Strength.FATAL
    logger_prefix = telling.line.message[: -len(telling.line.body)] if len(telling.line.message) < HEAD_CHARS else ""
    if chain.handled or level_of(logger_prefix) in ("warning", "info"):
        return Strength.WARNING
    # A Ray worker's exception ends the job only if the driver raises it again.
    return Strength.FATAL if chain.reaches_the_top and not chain.speaker.actor else Strength.ERROR


def _most_telling(raised: list[Raised]) -> Raised:
    """A recognised origin anywhere in the chain, or else its root."""
    origins = [(each.match.signature, each) for each in raised if each.match and each.match.signature.role == "origin"]
    if origins:
        return min(origins, key=lambda pair: (load_causes()[pair[0].cause or ""].yields, pair[0].generic))[1]
    root = next((each for each in raised if not each.match or each.match.signature.cause != "unknown"), raised[0])
    return next((each for each in raised if root.match is None and _explains(each, root)), root)


def _explains(later: Raised, root: Raised) -> bool:
    """Whether a recognised symptom says more than the unrecognised error at its root."""
    if later.match is None:
        return False
    cause = later.match.signature.cause
    if cause == "unknown":
        # A queue that stayed empty is only how a dead worker was noticed.
        return root.line.body.strip().endswith(".Empty")
    # Clean-up after any error can lose a peer or time out.
    return later.link == "cause" or cause not in WAITING
