"""What is kept of a stack dump and of a Flight Recorder dump."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trainsleuth.logs.frames import Frame
from trainsleuth.logs.lines import Speaker

Tool = Literal["py-spy", "faulthandler"]
# Who printed it, and its process id or else its main thread's.
StackKey = tuple[Speaker, int | None]
# What stands around dumps in JSON: the labels of a shell loop or of `tail`, and the fence of a pasted one.
AROUND_JSON = r"(?:\s|(?:```|\#|//|==|(?i:rank))[^\n]{0,200}+(?:\n|\Z))*+"


class TooManyValuesError(ValueError):
    """Loading it would take far more memory than any dump of its size does."""


@dataclass(slots=True)
class Stack:
    """Where one process's training thread stood."""

    tool: Tool
    speaker: Speaker
    # Innermost first, with the number of each one's line. No frames: the dump was unreadable.
    frames: tuple[Frame, ...]
    lines: Sequence[int]
    # The training steps that its log had shown by then.
    steps: int = 0
    pid: int | None = None
    # py-spy says whether the thread was on a CPU, as one that waits for a GPU is.
    idle: bool | None = None
    # faulthandler prints only the innermost 100 frames.
    too_deep: bool = False
    # Whether it differs from the same process's dump before it, if there is one.
    moved: bool | None = None


class Call(NamedTuple):
    """One entry of a Flight Recorder."""

    sequence: int
    operation: str
    # The input's shape and type, for an operation in which all ranks must agree on them.
    tensors: str
    # gloo records that a call has ended, but not whether it failed.
    state: Literal["open", "completed", "ended"]
    frames: tuple[Frame, ...]
    # Of a send or a receive: the other end's place in the group.
    peer: int | None = None


@dataclass(slots=True)
class GroupRecord:
    """One rank's latest calls in one process group."""

    name: str
    description: str
    # Global ranks. Empty where the dump does not list them.
    members: frozenset[int]
    # Oldest first: those that are unfinished, and a few before them.
    calls: list[Call] = field(default_factory=list)
    last_sequence: int = 0
    # Sends and receives are in it, so its members do not count alike.
    point_to_point: bool = False


@dataclass(slots=True)
class FlightRecord:
    groups: list[GroupRecord]
    # Every rank that any of its groups lists.
    known_ranks: list[frozenset[int]]
    # The default group's count, which a dump of only the unfinished calls still gives.
    last_enqueued: int | None = None
