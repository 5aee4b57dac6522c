"""Splits one log into attempts.

torchrun restarts its workers without a word, and several nodes can share one file, so a launcher's failure line alone
is no boundary. What follows such a line is held back until the log shows which attempt it belongs to.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from trainsleuth.logs.digest import Attempt, Exit, Finding, Position, Strength
from trainsleuth.logs.findings import STEPS_TO_SURVIVE, FindingSet
from trainsleuth.logs.lines import Speaker, parse_stamp
from trainsleuth.logs.training import TrainingRecord

_KEPT_ATTEMPTS = 11
_KEPT_EXITS = 20_000


@dataclass
class _Open:
    attempt: Attempt = field(default_factory=Attempt)
    findings: FindingSet = field(default_factory=FindingSet)
    training: TrainingRecord = field(default_factory=TrainingRecord)
    dead: set[Speaker] = field(default_factory=set)


class AttemptLog:
    def __init__(self) -> None:
        self.count = 1
        self._closed: list[Attempt] = []
        self._open = _Open()
        self._previous: _Open | None = None
        self._held = FindingSet()
        # Where a launcher last reported a failure, and which launchers have.
        self._failed_at: Position | None = None
        self._failed_launchers: set[str] = set()

    @property
    def current(self) -> Attempt:
        return self._open.attempt

    @property
    def training(self) -> TrainingRecord:
        return self._open.training

    @property
    def has_failed(self) -> bool:
        return bool(self._open.dead or self.current.exits)

    def add_finding(self, finding: Finding) -> None:
        if finding.strength == Strength.FATAL:
            if (
                self._failed_at
                and not self.current.gave_up
                and any(map(_is_a_worker, finding.speakers & self._open.dead))
            ):
                self.begin_next()
            self._open.dead |= finding.speakers
        (self._held if self._failed_at and not self.current.gave_up else self._open.findings).add(finding)

    def remove_findings(self, resolved: Callable[[Finding], bool]) -> None:
        self._open.findings.remove(resolved)

    def add_exit(self, ended: Exit) -> None:
        if len(self.current.exits) < _KEPT_EXITS:
            self.current.exits.append(ended)

    def launcher_failed(self, launcher: str | None, position: Position) -> None:
        """`launcher` is its process id, if the line has one: a launcher fails once in an attempt."""
        if launcher in self._failed_launchers and not self.current.gave_up and not _at_once(self._failed_at, position):
            ended = self.current.exits.pop()
            self.begin_next()
            self.add_exit(ended)
        self.release_held()
        self._failed_at = position
        if launcher:
            self._failed_launchers.add(launcher)

    def launcher_gave_up(self, listed: Exit | None) -> None:
        """`listed` is the newest entry of torchrun's table, which holds only the processes of its last attempt."""
        self.release_held()
        previous = self._previous
        if previous and any(ended is listed for ended in previous.attempt.exits):
            self._rejoin(previous)
        self.current.gave_up = True

    def restarts_with_step(self, goes_back: bool, position: Position) -> bool:
        """Whether a training step shows that the workers were started again."""
        if goes_back or self.current.gave_up:
            # After a launcher has given up, later steps are another node's.
            return goes_back and self.has_failed
        return self._failed_at is not None and position.steps - self._failed_at.steps >= STEPS_TO_SURVIVE

    def restarts_with_resumption(self) -> bool:
        """A scheduler's requeue leaves no launcher's report: the job just resumes after an error."""
        return bool(self.training.series) and (self.has_failed or self._open.findings.holds_an_error())

    def begin_next(self, end: Position | None = None, *, revocable: bool = False) -> None:
        self._closed.append(self._seal(self._failed_at or end or Position()))
        if len(self._closed) > _KEPT_ATTEMPTS:
            # The first attempt's error often explains all that followed.
            del self._closed[1]
        self.count += 1
        self._previous = self._open if revocable else None
        self._open = _Open(findings=self._held)
        self._held, self._failed_at = FindingSet(), None
        self._failed_launchers.clear()

    def close(self, end: Position) -> list[Attempt]:
        self.release_held()
        return [*self._closed, self._seal(end)]

    def release_held(self) -> None:
        self._open.findings.absorb(self._held)
        self._held = FindingSet()

    def _rejoin(self, previous: _Open) -> None:
        """The steps that looked like a restart were buffered output, written late."""
        self._closed.pop()
        self.count -= 1
        previous.attempt.exits += self.current.exits
        previous.training = self.training
        previous.findings.absorb(self._open.findings)
        self._previous, self._open = None, previous

    def _seal(self, end: Position) -> Attempt:
        attempt = self.current
        attempt.findings = self._open.findings.findings
        attempt.series, attempt.divergences = self.training.series, self.training.divergences
        attempt.end = end
        return attempt


def _is_a_worker(speaker: Speaker) -> bool:
    """A prefix with no rank, such as a Slurm task's, is shared by torchrun and all its workers."""
    return speaker.rank is not None or speaker.local_rank is not None


def _at_once(earlier: Position | None, later: Position) -> bool:
    """Launchers in different containers can have the same process id. A restart takes longer than this."""
    start, end = parse_stamp(earlier.stamp if earlier else None), parse_stamp(later.stamp)
    return bool(start and end and start.tzinfo == end.tzinfo and abs((end - start).total_seconds()) < 2)
