"""A finding placed in the job: which pod, which global ranks, and when."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from trainsleuth.diagnosis.conclusion import cite
from trainsleuth.logs.digest import Digest, Finding, Strength
from trainsleuth.logs.lines import NO_YEAR, parse_stamp
from trainsleuth.model.verdict import Evidence

MISMATCH = "runtime.collective_mismatch"
_LISTED_RANGES = 8


@dataclass(slots=True)
class Clue:
    finding: Finding
    digest: Digest
    ranks: set[int]
    local_ranks: set[int]
    node: str | None = None
    # Set when the clue is a launcher's report of an exit, not the process's own words.
    exit_code: int | None = None
    # It is about the whole job, whoever printed it.
    shared: bool = False

    @property
    def cause(self) -> str:
        return self.finding.cause

    @property
    def pod(self) -> str:
        return pod_of(self.digest)

    @property
    def line(self) -> int:
        return self.finding.first.line

    @property
    def time(self) -> datetime | None:
        """For ordering only: some loggers print no year and no zone."""
        exits = self.digest.latest.exits
        # A traceback has no time of its own, but the launcher reports the exit moments later.
        exit_stamp = exits[0].position.stamp if exits and self.finding.strength == Strength.FATAL else None
        time = parse_stamp(self.finding.first.stamp if self.finding.stamped else exit_stamp)
        return time.replace(year=NO_YEAR, tzinfo=None) if time else None

    def evidence(self, *, leading: bool = False) -> Evidence:
        return cite(self.digest.source.name, self.finding.quote, leading=leading)


def pod_of(digest: Digest) -> str:
    return digest.source.pod or digest.source.name


def is_process_log(digest: Digest) -> bool:
    """As against a listing of events, say, whose lack of errors means nothing."""
    return digest.source.node_rank is not None or digest.has_launcher or bool(digest.latest.series) or not digest.tail


def ranks_of(clues: Iterable[Clue]) -> set[int]:
    return {rank for clue in clues for rank in clue.ranks}


def rank_ranges(ranks: Iterable[int]) -> str:
    """Writes 0, 1, 2, 5 as "0-2, 5"."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(sorted(ranks)), lambda pair: pair[1] - pair[0])]
    listed = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_LISTED_RANGES]]
    return ", ".join([*listed, "…"] if len(runs) > _LISTED_RANGES else listed)
