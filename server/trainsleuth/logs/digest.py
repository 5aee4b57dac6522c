"""What is kept of one log."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from trainsleuth.catalog.signature import Role
from trainsleuth.logs.dumps import FlightRecord, Stack, StackKey
from trainsleuth.logs.lines import Speaker

# Linux's numbers, whatever system reads the log.
SIGNALS = {"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "BUS": 7, "FPE": 8, "KILL": 9, "SEGV": 11, "TERM": 15}

# The causes of a rank that was left waiting for another.
WAITING = ("network.collective_timeout", "network.peer_lost")

Activity = Literal["training", "checkpoint", "evaluation", "compilation", "loading", "collective", "finished"]


class Quote(NamedTuple):
    """A line as it can be shown. `focus` is the text around which to cut it."""

    number: int
    text: str
    focus: str = ""


class Position(NamedTuple):
    """How far a log had got, in the measures that show whether a job went on afterwards."""

    line: int = 0
    # Training steps seen, and lines that belong to no failure.
    steps: int = 0
    ordinary: int = 0
    stamp: str | None = None


class Strength(IntEnum):
    # A warning, or a message that the job had survived before.
    WARNING = 0
    # Common wording on a line that does not call itself an error.
    HINT = 1
    ERROR = 2
    # An exception whose traceback reaches the top of the program.
    FATAL = 3


@dataclass(slots=True)
class Finding:
    """One message, folded over every process that printed it."""

    cause: str
    role: Role
    strength: Strength
    quote: Quote
    first: Position
    last: Position
    speakers: set[Speaker]
    count: int = 1
    is_exception: bool = False
    # It is known to have ended its process.
    uncaught: bool = False
    # The line has a stamp of its own; otherwise its position has that of an earlier line.
    stamped: bool = False
    generic: bool = False
    # The job had gone on past the same message earlier.
    recurring: bool = False
    # The last frame and the rest of an exception's chain.
    context: tuple[Quote, ...] = ()
    location: str | None = None
    blamed_rank: int | None = None
    node: str | None = None


@dataclass(slots=True)
class Exit:
    """A process's end, as its launcher reports it. A negative code is a signal."""

    code: int
    quote: Quote
    position: Position
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    # The launcher noticed this one first.
    first: bool = False
    # The launcher sent it a signal, which it may have outrun by failing on its own.
    signalled: bool = False
    table_entry: Quote | None = None

    @property
    def ended_by_launcher(self) -> bool:
        return self.signalled and self.code in (-SIGNALS["TERM"], -SIGNALS["KILL"])


class Collective(NamedTuple):
    """A rank's own account of the collective it was in."""

    quote: Quote
    sequence: int | None = None
    operation: str | None = None
    size: str | None = None
    enqueued: int | None = None
    completed: int | None = None
    # The process group, whose collectives are counted apart from the others'.
    group: str | None = None


class Sample(NamedTuple):
    """One progress line."""

    step: int | None
    total: int | None
    loss: float | None
    step_seconds: float | None
    rate: float | None
    rate_unit: str | None
    # Named parts of the step, in seconds.
    timings: tuple[tuple[str, float], ...]
    diverged: bool
    gradients_diverged: bool
    is_bar: bool
    stamp: str | None


@dataclass(slots=True)
class Series:
    """The first and the latest samples that one rank printed in one format."""

    rank: int | None
    quote: Quote
    early: list[Sample] = field(default_factory=list)
    recent: list[Sample] = field(default_factory=list)
    count: int = 0


class Divergence(NamedTuple):
    """A run of NaN or infinite values that lasted to the end of the attempt."""

    rank: int | None
    step: int | None
    quote: Quote
    position: Position


class Checkpoint(NamedTuple):
    step: int | None
    quote: Quote


@dataclass(slots=True)
class Attempt:
    findings: list[Finding] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    divergences: list[Divergence] = field(default_factory=list)
    collectives: dict[int, Collective] = field(default_factory=dict)
    # The latest stack dump of each process.
    stacks: dict[StackKey, Stack] = field(default_factory=dict)
    resumed: Checkpoint | None = None
    finished: Position | None = None
    # The last line that reports a success of any kind.
    last_good_news: int = 0
    # torchrun prints its table of failures only when it will not restart.
    gave_up: bool = False
    # How many processes the launcher signalled.
    closed_by_launcher: int = 0
    end: Position = field(default_factory=Position)

    def stated_ranks(self) -> set[int]:
        ranks = {speaker.rank for finding in self.findings for speaker in finding.speakers}
        ranks |= {each.rank for each in self.exits} | {series.rank for series in self.series}
        return {rank for rank in ranks if rank is not None} | self.collectives.keys()


@dataclass(frozen=True, slots=True)
class Source:
    """Where a log came from, and what its name or its platform says about it."""

    name: str
    pod: str | None = None
    node: str | None = None
    node_rank: int | None = None
    rank: int | None = None
    local_rank: int | None = None
    attempt: int | None = None
    # Its beginning or its end was not read.
    starts_late: bool = False
    ends_early: bool = False


@dataclass(slots=True)
class Digest:
    source: Source
    # The first and the last few, oldest first; never empty. `attempt_count` counts them all.
    attempts: list[Attempt]
    attempt_count: int = 1
    # The global rank of local rank 0.
    rank_offset: int | None = None
    has_launcher: bool = False
    has_torchrun: bool = False
    # A launcher in it starts the ranks, so Slurm's task is that launcher and no rank.
    spawns_ranks: bool = False
    # torchrun's table was read to its last entry.
    has_root_cause: bool = False
    # Several nodes' launchers wrote to it, so a local rank does not name one process.
    merges_nodes: bool = False
    is_system_log: bool = False
    checkpoint: Checkpoint | None = None
    unfinished_checkpoint: Checkpoint | None = None
    activity: Activity | None = None
    activity_quote: Quote | None = None
    # The last lines that nothing recognised.
    tail: list[Quote] = field(default_factory=list)
    # The stamp of the very last line, if it has one.
    last_stamp: str | None = None
    # It holds only stack or Flight Recorder dumps, and so is not a pod's log.
    is_dump: bool = False
    flight: FlightRecord | None = None

    @property
    def latest(self) -> Attempt:
        return self.attempts[-1]

    @property
    def holds_program_output(self) -> bool:
        """A kernel's log can have a launcher's output pasted into it."""
        return not self.is_dump and (not self.is_system_log or self.has_launcher)
