"""Sorts findings into those that still stand and those that the job went on past."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.logs.clues import Clue
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import Attempt, Digest, Finding, Strength
from trainsleuth.logs.findings import STEPS_TO_SURVIVE
from trainsleuth.logs.lines import parse_stamp

# How many ordinary lines after a message show that the job went on, where it prints no steps that we can read.
_LINES_TO_SURVIVE = {Strength.HINT: 10, Strength.WARNING: 20, Strength.ERROR: 200}
# Other ranks' buffered output can still arrive after a crash, and a job that is told to end gets time to.
_STEPS_AFTER_A_CRASH = 100


@dataclass
class Sorted:
    # The logs whose latest attempt is the job's latest.
    current: list[Digest] = field(default_factory=list)
    standing: list[Clue] = field(default_factory=list)
    survived: list[Clue] = field(default_factory=list)
    earlier_attempts: dict[int, list[tuple[Digest, Attempt]]] = field(default_factory=dict)


def sort_findings(digests: Sequence[Digest], topology: Topology) -> Sorted:
    result = Sorted()
    newest = max((_attempt_number(digest) for digest in digests), default=1)
    newest_folder = max((digest.source.attempt or 0 for digest in digests), default=0)
    finished = any(digest.latest.finished for digest in digests)
    for digest in digests:
        superseded = _is_superseded(digest, newest, newest_folder, finished)
        attempts = digest.attempts if superseded else digest.attempts[:-1]
        for number, attempt in enumerate(attempts, _attempt_number(digest) - len(digest.attempts) + 1):
            result.earlier_attempts.setdefault(number, []).append((digest, attempt))
        if not superseded:
            result.current.append(digest)
    has_failed = any(_shows_failure(digest.latest) for digest in result.current)
    last_steps = [stamp for digest in result.current if (stamp := _late_step_stamp(digest.latest))]
    for digest in result.current:
        for finding in digest.latest.findings:
            survived = _survived(finding, digest, has_failed) or (
                finding.strength < Strength.FATAL
                and _may_be_survived(finding, digest)
                and ((finished and not has_failed) or _precedes(finding, last_steps))
            )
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


def _is_superseded(digest: Digest, newest: int, newest_folder: int, finished: bool) -> bool:
    if digest.source.attempt is not None:
        return digest.source.attempt < newest_folder
    # A pod that prints nothing while it trains shows a restart only by its launcher not having given up.
    awaits_restart = digest.has_torchrun and bool(digest.latest.exits) and not digest.latest.gave_up
    return awaits_restart and (digest.attempt_count < newest or (finished and not digest.latest.finished))


def _shows_failure(attempt: Attempt) -> bool:
    if attempt.exits:
        return True
    return any(
        (finding.strength == Strength.FATAL or (finding.role == "symptom" and finding.strength == Strength.ERROR))
        and attempt.end.steps - finding.last.steps < STEPS_TO_SURVIVE
        and not (attempt.finished and attempt.finished.line > finding.last.line)
        for finding in attempt.findings
    )


def _may_be_survived(finding: Finding, digest: Digest) -> bool:
    """A kernel goes on logging whatever became of the job, and a hardware fault does not pass."""
    cause = load_causes()[finding.cause]
    return not digest.is_system_log and cause.layer == "application" and not cause.has_grace_period


def _survived(finding: Finding, digest: Digest, has_failed: bool) -> bool:
    attempt = digest.latest
    steps = attempt.end.steps - finding.last.steps
    finished_later = attempt.finished is not None and attempt.finished.line > finding.last.line
    if finding.strength == Strength.FATAL:
        own_rank_died = has_failed and any(speaker.rank is not None for speaker in finding.speakers)
        went_on = not has_failed and (finished_later or steps >= STEPS_TO_SURVIVE)
        return went_on or (steps >= _STEPS_AFTER_A_CRASH and not own_rank_died)
    if load_causes()[finding.cause].has_grace_period:
        resumed_later = attempt.resumed is not None and attempt.resumed.quote.number > finding.last.line
        return resumed_later or finished_later or steps >= _STEPS_AFTER_A_CRASH
    if finding.strength == Strength.WARNING and _shows_better(attempt, finding):
        return True
    if steps >= (STEPS_TO_SURVIVE if finding.strength == Strength.ERROR else 1):
        return True
    if not has_failed and (finished_later or finding.recurring):
        return True
    ordinary_lines = attempt.end.ordinary - finding.last.ordinary
    lasting = not _may_be_survived(finding, digest) and finding.cause != "unknown"
    return not lasting and ordinary_lines >= _LINES_TO_SURVIVE[finding.strength]


def _shows_better(attempt: Attempt, alarm: Finding) -> bool:
    """Worrying words, or a download's retry, count only in a log that has no better news."""
    if alarm.cause == "unknown" and attempt.series:
        return True
    return alarm.cause in ("unknown", "network.download") and attempt.last_good_news > alarm.last.line


def _late_step_stamp(attempt: Attempt) -> str | None:
    """When the step was logged after which enough others followed."""
    longest = max(attempt.series, key=lambda series: series.count, default=None)
    return longest.recent[-STEPS_TO_SURVIVE].stamp if longest and len(longest.recent) >= STEPS_TO_SURVIVE else None


def _precedes(finding: Finding, step_stamps: list[str]) -> bool:
    """Whether another pod's log shows steps after the finding. Only stamps with a zone are comparable."""
    time = parse_stamp(finding.last.stamp) if finding.stamped else None
    if time is None or time.tzinfo is None:
        return False
    return any(step and step.tzinfo and step > time for step in map(parse_stamp, step_stamps[:8]))
