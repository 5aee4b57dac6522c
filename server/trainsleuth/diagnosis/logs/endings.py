"""How each attempt ended, and what the attempts show together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from trainsleuth.diagnosis.logs.clues import Clue
from trainsleuth.diagnosis.logs.exits import join_exits
from trainsleuth.diagnosis.logs.origins import single_out
from trainsleuth.diagnosis.logs.precedence import first_origin
from trainsleuth.diagnosis.logs.survival import place
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import Attempt, Digest
from trainsleuth.model.attempts import AttemptOutcome
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import EarlierError, Evidence, Verdict

_LISTED_ATTEMPTS = 12
_EARLIER_ERRORS = 3
_NODE_FAULTS = ("hardware.", "system.")
# These pass, or stay behind on a node, however alike the attempts look.
_OF_THE_SURROUNDINGS = (*_NODE_FAULTS, "resource.", "network.download", "network.fabric", "network.rendezvous")
_SAYS_LITTLE = ("none", "unknown", "runtime.killed", "network.peer_lost")


@dataclass(frozen=True)
class Ending:
    number: int
    cause: str
    node: str | None = None
    rank: int | None = None
    evidence: Evidence | None = None
    # The line of the program that raised the error.
    location: str | None = None
    # The last step that was logged, and whether the logs were read from their start.
    step: int | None = None
    read_whole: bool = False

    def is_like(self, other: "Ending") -> bool:
        same_place = self.location == other.location or not (self.location and other.location)
        same_step = self.step == other.step and (self.step is not None or (self.read_whole and other.read_whole))
        return self.cause == other.cause and same_place and same_step


def logged_ending(number: int, logs: list[tuple[Digest, Attempt]], topology: Topology) -> Ending:
    placed = [place(finding, digest, topology) for digest, attempt in logs for finding in attempt.findings]
    clues = join_exits(placed, logs, topology)
    named = [clue for clue in clues if clue.cause != "unknown"]
    origin = first_origin([clue for clue in clues if clue.finding.role == "origin"])
    telling = origin or min(named, key=lambda clue: clue.exit_code is None, default=None)
    step, read_whole = last_step([attempt for _, attempt in logs]), is_whole([digest for digest, _ in logs])
    if telling is None:
        return Ending(number, "unknown", step=step)
    culprit = single_out(telling, [clue for clue in clues if clue.cause == telling.cause])
    attempt = next(attempt for digest, attempt in logs if digest is telling.digest)
    node = (culprit.node or _node_of(telling, attempt)) if culprit else None
    rank = min(telling.ranks) if len(telling.ranks) == 1 else None
    return Ending(number, telling.cause, node, rank, telling.evidence(), telling.finding.location, step, read_whole)


def last_step(attempts: Sequence[Attempt]) -> int | None:
    """Of the series with the most steps to go, since an evaluation has a bar of its own."""
    samples = [series.recent[-1] for attempt in attempts for series in attempt.series]
    last = max(samples, key=lambda each: (each.step is not None, each.total or 0, each.step or 0), default=None)
    return last.step if last else None


def is_whole(digests: Sequence[Digest]) -> bool:
    return bool(digests) and not any(digest.source.starts_late or digest.source.ends_early for digest in digests)


def _node_of(clue: Clue, attempt: Attempt) -> str | None:
    """torchrun restarts its workers where they were, and names its host only when it gives up."""
    digest = clue.digest
    in_place = digest.has_torchrun and not attempt.gave_up and not digest.merges_nodes
    exits = digest.latest.exits if in_place else attempt.exits
    hosts = {ended.host for ended in exits if ended.host and (in_place or not clue.ranks or ended.rank in clue.ranks)}
    host = hosts.pop() if len(hosts) == 1 else None
    return digest.source.node or (host if host and not host.startswith(clue.pod) else None)


def earlier_errors(endings: Sequence[Ending], survived: Sequence[EarlierError] = ()) -> list[EarlierError]:
    errors = [
        *(
            EarlierError(attempt=each.number, cause=each.cause, rank=each.rank, evidence=each.evidence)
            for each in endings
            if each.evidence
        ),
        *survived,
    ]
    # The first attempt's error often explains all that followed.
    return errors if len(errors) <= _EARLIER_ERRORS else [errors[0], *errors[1 - _EARLIER_ERRORS :]]


def add_attempts(verdict: Verdict, endings: list[Ending]) -> None:
    """`endings` are oldest first, and the last is the failure that the verdict is about."""
    listed = endings if len(endings) <= _LISTED_ATTEMPTS else [endings[0], *endings[1 - _LISTED_ATTEMPTS :]]
    verdict.attempts = [AttemptOutcome(number=each.number, cause=each.cause, node=each.node) for each in listed]
    first, last = endings[0], endings[-1]
    notes, steps = [], []
    if first.cause not in ("none", "unknown", last.cause) and last.cause != "none":
        notes.append(Phrase("attempts.first_differs", first=first, last=last))
        if first.node and first.cause.startswith(_NODE_FAULTS):
            steps.append(Phrase("step.first_cause", first=first))
    if repetition := _repetition(endings):
        notes.append(repetition)
    verdict.notes = [*verdict.notes, *notes]
    if not verdict.forbids_advice:
        verdict.next_steps = [*verdict.next_steps, *steps]


def _repetition(endings: list[Ending]) -> Phrase | None:
    last = endings[-1]
    if last.cause.startswith(_NODE_FAULTS) and last.node:
        count = _streak(endings, [each.cause == last.cause and each.node == last.node for each in endings])
        return Phrase("attempts.same_node", count=count, last=last) if count > 1 else None
    if last.cause in _SAYS_LITTLE or last.cause.startswith(_OF_THE_SURROUNDINGS):
        return None
    count = _streak(endings, [each.is_like(last) for each in endings])
    return Phrase("attempts.repeats", count=count, every=count == last.number, step=last.step) if count > 1 else None


def _streak(endings: list[Ending], alike: list[bool]) -> int:
    """How many of the latest attempts are alike, with none between them that is not on record."""
    latest = endings[-1].number
    from_the_end = enumerate(zip(reversed(endings), reversed(alike), strict=True))
    return sum(takewhile(bool, (is_alike and each.number == latest - back for back, (each, is_alike) in from_the_end)))
