"""Sorts findings into those that still stand and those that the job went on past."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.logs.clues import Clue
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import Attempt, Digest, Finding, Strength
from trainsleuth.logs.findings import STEPS_TO_SURVIVE
from trainsleuth.logs.lines import NO_YEAR, parse_stamp

# How many ordinary lines after a message show that the job went on, where it prints no steps that we can read.
_LINES_TO_SURVIVE = {Strength.HINT: 10, Strength.WARNING: 20, Strength.ERROR: 200}
# A dying job's buffered output arrives late, and a job that is told to end gets time to.
_STEPS_AFTER_AN_ENDING = 300
_DEATHS = ("runtime.killed", "runtime.native_crash")
# Neither a kernel nor most loggers name their time zone.
_ZONE_SLACK = timedelta(hours=26)


@dataclass
class Sorted:
    # The logs whose latest attempt is the job's latest.
    current: list[Digest] = field(default_factory=list)
    standing: list[Clue] = field(default_factory=list)
    survived: list[Clue] = field(default_factory=list)
    earlier_attempts: dict[int, list[tuple[Digest, Attempt]]] = field(default_factory=dict)
    latest_number: int = 1


def sort_findings(digests: Sequence[Digest], topology: Topology) -> Sorted:
    result = Sorted()
    newest = max((_attempt_number(digest) for digest in digests), default=1)
    result.latest_number = newest
    newest_folder = max((digest.source.attempt or 0 for digest in digests), default=0)
    finished = any(digest.latest.finished for digest in digests)
    for digest in digests:
        superseded = _is_superseded(digest, newest, newest_folder, finished)
        attempts = digest.attempts if superseded else digest.attempts[:-1]
        for number, attempt in zip(_numbers(digest), attempts, strict=False):
            result.earlier_attempts.setdefault(number, []).append((digest, attempt))
        if not superseded:
            result.current.append(digest)
    job = _Job(result.current)
    for digest in result.current:
        for finding in digest.latest.findings:
            survived = job.went_past(finding, digest)
            (result.survived if survived else result.standing).append(place(finding, digest, topology))
    return result


def place(finding: Finding, digest: Digest, topology: Topology) -> Clue:
    ranks = {topology.rank_of(digest, speaker) for speaker in finding.speakers}
    local_ranks = {topology.local_rank_of(digest, speaker) for speaker in finding.speakers}
    hosts = {speaker.host for speaker in finding.speakers}
    return Clue(
        finding,
        digest,
        {rank for rank in ranks if rank is not None},
        {rank for rank in local_ranks if rank is not None},
        node=finding.node or (hosts.pop() if len(hosts) == 1 else None),
    )


def _attempt_number(digest: Digest) -> int:
    return digest.attempt_count + (digest.source.attempt or 0)


def _numbers(digest: Digest) -> list[int]:
    """Of many attempts, a digest keeps the first and the last few."""
    last = _attempt_number(digest)
    return [last - digest.attempt_count + 1, *range(last - len(digest.attempts) + 2, last + 1)]


def _is_superseded(digest: Digest, newest: int, newest_folder: int, finished: bool) -> bool:
    if digest.source.attempt is not None:
        return digest.source.attempt < newest_folder
    # A pod that prints nothing while it trains shows a restart only by its launcher not having given up.
    awaits_restart = digest.has_torchrun and bool(digest.latest.exits) and not digest.latest.gave_up
    return awaits_restart and (digest.attempt_count < newest or (finished and not digest.latest.finished))


class _Job:
    """What the logs of the latest attempt show together."""

    def __init__(self, digests: list[Digest]) -> None:
        self._programs = [digest for digest in digests if digest.holds_program_output]
        attempts = [digest.latest for digest in self._programs]
        self._has_failed = any(_shows_failure(attempt) for attempt in attempts)
        self._has_finished = any(attempt.finished for attempt in attempts)
        self._has_stepped = any(attempt.series for attempt in attempts)
        self._late_steps = [parse_stamp(_late_step_stamp(attempt)) for attempt in attempts if attempt.series][:8]
        self._last_times = [time for attempt in attempts[:8] if (time := parse_stamp(attempt.end.stamp))]

    def went_past(self, finding: Finding, digest: Digest) -> bool:
        if finding.uncaught:
            # A program's own logger can use the same prefix.
            return digest.latest.end.steps - finding.last.steps >= _STEPS_AFTER_AN_ENDING
        if not digest.holds_program_output and self._programs:
            return self._is_unrelated(finding)
        return self._shown_by_own_log(finding, digest) or self._shown_by_other_logs(finding, digest)

    def _is_unrelated(self, finding: Finding) -> bool:
        """A kernel's log reaches back before the job, and covers other programs."""
        time = parse_stamp(finding.last.stamp) if finding.stamped else None
        if time and self._last_times and all(_between(time, end) > _ZONE_SLACK for end in self._last_times):
            return True
        is_fault_of_a_program = finding.cause.startswith(("runtime.", "config."))
        if is_fault_of_a_program or finding.cause == "unknown":
            return self._has_stepped and not self._has_failed
        return self._has_finished and not self._has_failed

    def _shown_by_own_log(self, finding: Finding, digest: Digest) -> bool:
        attempt = digest.latest
        steps = attempt.end.steps - finding.last.steps
        finished_later = attempt.finished is not None and attempt.finished.line > finding.last.line
        if load_causes()[finding.cause].has_grace_period or _is_death(finding):
            # A script's closing words follow a death as well.
            return steps >= _STEPS_AFTER_AN_ENDING or (finished_later and steps >= STEPS_TO_SURVIVE)
        if finding.strength == Strength.FATAL:
            return steps >= (_STEPS_AFTER_AN_ENDING if _ends_on_it(finding, attempt) else STEPS_TO_SURVIVE)
        if finding.strength == Strength.WARNING and _shows_better(attempt, finding):
            return True
        if steps >= (STEPS_TO_SURVIVE if finding.strength == Strength.ERROR else 1):
            return True
        if not self._has_failed and (finished_later or finding.recurring):
            return True
        # A kernel goes on logging whatever became of the job, and a hardware fault does not pass.
        lasts = digest.is_system_log or load_causes()[finding.cause].layer != "application"
        ordinary_lines = attempt.end.ordinary - finding.last.ordinary
        return (finding.cause == "unknown" or not lasts) and ordinary_lines >= _LINES_TO_SURVIVE[finding.strength]

    def _shown_by_other_logs(self, finding: Finding, digest: Digest) -> bool:
        """For a pod that prints no steps itself."""
        cause = load_causes()[finding.cause]
        if digest.latest.series or cause.layer != "application" or cause.has_grace_period or _is_death(finding):
            return False
        if self._has_stepped and not self._has_failed:
            # An error that is a log's last word stands: the other pods can still be waiting for this one.
            went_on = digest.latest.end.ordinary > finding.last.ordinary and finding.strength < Strength.FATAL
            return self._has_finished or went_on or finding.strength == Strength.WARNING
        time = parse_stamp(finding.last.stamp) if finding.stamped else None
        # Only stamps with a zone are comparable.
        has_zone = time is not None and time.tzinfo is not None and finding.strength < Strength.FATAL
        return has_zone and any(step and step.tzinfo and time and step > time for step in self._late_steps)


def _between(earlier: datetime, later: datetime) -> timedelta:
    if NO_YEAR in (earlier.year, later.year):
        earlier, later = earlier.replace(year=NO_YEAR), later.replace(year=NO_YEAR)
    return later.replace(tzinfo=None) - earlier.replace(tzinfo=None)


def _is_death(finding: Finding) -> bool:
    return finding.cause in _DEATHS and finding.strength >= Strength.ERROR


def _shows_failure(attempt: Attempt) -> bool:
    return bool(attempt.exits) or any(
        ((finding.uncaught or _is_death(finding)) and attempt.end.steps - finding.last.steps < _STEPS_AFTER_AN_ENDING)
        or (
            finding.role == "symptom"
            and finding.strength >= Strength.ERROR
            and attempt.end.steps - finding.last.steps < STEPS_TO_SURVIVE
        )
        for finding in attempt.findings
    )


def _ends_on_it(traceback: Finding, attempt: Attempt) -> bool:
    """Whether a process exited with an error after this traceback, and no later one accounts for that."""
    later = (each for each in attempt.findings if each.first.line > traceback.last.line and each.role == "origin")
    return any(ended.code > 0 for ended in attempt.exits) and not any(each.strength == Strength.FATAL for each in later)


def _shows_better(attempt: Attempt, alarm: Finding) -> bool:
    """Worrying words, or a download's retry, count only in a log that has no better news."""
    if alarm.cause == "unknown" and attempt.series:
        return True
    return alarm.cause in ("unknown", "network.download") and attempt.last_good_news > alarm.last.line


def _late_step_stamp(attempt: Attempt) -> str | None:
    """When the step was logged after which enough others followed."""
    longest = max(attempt.series, key=lambda series: series.count)
    return longest.recent[-STEPS_TO_SURVIVE].stamp if len(longest.recent) >= STEPS_TO_SURVIVE else None
