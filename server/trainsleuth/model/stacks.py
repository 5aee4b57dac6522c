"""Where the ranks of a hung job stand."""

from typing import Literal

from trainsleuth.model.base import Model

# "device" is a backward pass or a wait for the GPU, either of which can hide a collective.
Doing = Literal["collective", "send_recv", "joining", "device", "data", "checkpoint", "compiling", "io", "other"]


class StackGroup(Model):
    """Processes with the same stack."""

    count: int
    ranks: str | None = None
    # Where no rank is known: the file or pod of one of them, and its process id.
    source: str | None = None
    pid: int | None = None
    # The innermost frame of the program's own code, and the function that this called in a library.
    frame: str
    calls: str | None = None
    doing: Doing


class OpenCollective(Model):
    """The first collective that a process group did not get past. Ranks are written as "0-2, 5"."""

    group: str
    sequence: int
    operation: str
    entered: str
    absent: str | None = None
    entered_another: str | None = None
    no_dump: str | None = None


class StackFindings(Model):
    """What a comparison of their dumps showed."""

    processes: int = 0
    # The culprit's first, then the largest. `group_count` counts them all.
    groups: list[StackGroup] = []
    group_count: int = 0
    # Where the culprit stands.
    frame: str | None = None
    flight_records: int = 0
    collectives: list[OpenCollective] = []
    # The first few files or pods with a stack that was cut short or garbled.
    skipped: list[str] = []
