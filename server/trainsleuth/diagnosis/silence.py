"""How long a running job has printed nothing."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.messages import attempt_start
from trainsleuth.logs.digest import Digest
from trainsleuth.logs.lines import parse_stamp
from trainsleuth.model.job import Job

QUIET_MINUTES = 5
COLLECTIVE_HANG_MINUTES = 10
HANG_MINUTES = 30
_WINDOWS = (QUIET_MINUTES, COLLECTIVE_HANG_MINUTES, HANG_MINUTES)
_WATCHED_PODS = 8
_CLOCK_ERROR = timedelta(minutes=2)


@dataclass(frozen=True)
class Silence:
    seconds: int
    # Otherwise it is a lower bound, from asking the platform for recent output.
    exact: bool
    # A pod that goes on printing, though it is not one that prints the steps.
    still_printing: str | None = None


def is_restarting(job: Job) -> bool:
    waits_for_a_pod = any(pod.phase == "pending" and pod.node_rank is not None for pod in job.pods)
    return job.phase == "running" and (job.restarting or waits_for_a_pod)


def measure_silence(dossier: Dossier) -> tuple[Silence | None, list[Want]]:
    """None where it cannot be told: a log that was not read to its end shows no silence."""
    watched = _watched(dossier)
    silence, wants = _silence_of(watched, dossier)
    if wants or silence is None or silence.seconds < QUIET_MINUTES * 60:
        return silence, wants
    watched_pods = {digest.source.pod for digest in watched}
    for digest in dossier.digests:
        pod, last = digest.source.pod or "", last_output(digest, dossier)
        if pod in watched_pods or not digest.latest.end.line:
            continue
        if last is None or digest.source.ends_early:
            wants.append(Want("recent_output", pod, QUIET_MINUTES))
        if dossier.recent_output.get((pod, QUIET_MINUTES)) or (
            last and dossier.now - last < timedelta(minutes=QUIET_MINUTES)
        ):
            return replace(silence, still_printing=pod), []
    return silence, wants


def _silence_of(watched: list[Digest], dossier: Dossier) -> tuple[Silence | None, list[Want]]:
    pods = list(dict.fromkeys(digest.source.pod or "" for digest in watched))
    if not watched:
        return None, []
    started = attempt_start(dossier.job)
    age = round((dossier.now - started).total_seconds()) if started else None
    times = [last_output(digest, dossier) if not digest.source.ends_early else None for digest in watched]
    if all(times):
        seconds = max(0, round((dossier.now - max(filter(None, times))).total_seconds()))
        return Silence(seconds if age is None else min(seconds, age), exact=True), []
    seconds = 0
    for minutes in _WINDOWS:
        if age is not None and age < minutes * 60:
            break
        answers = [dossier.recent_output.get((pod, minutes)) for pod in pods]
        if any(answers):
            break
        if None in answers:
            wants = [Want("recent_output", pod, minutes) for pod in pods]
            return (Silence(seconds, exact=False) if seconds else None), wants
        seconds = minutes * 60
    return Silence(seconds, exact=False), []


def last_output(digest: Digest, dossier: Dossier) -> datetime | None:
    """A time without a zone is in the job's own or in UTC. The later reading that is possible is taken."""
    job, time = dossier.job, parse_stamp(digest.last_stamp)
    if time is None or time.tzinfo:
        return time
    if job.utc_offset_seconds is None or (started := attempt_start(job)) is None:
        return None
    as_utc = time.replace(tzinfo=UTC)
    offsets = (timedelta(), timedelta(seconds=job.utc_offset_seconds))
    possible = (offset for offset in offsets if started + offset <= as_utc <= dossier.now + _CLOCK_ERROR + offset)
    return max((as_utc - offset for offset in possible), default=None)


def mark_old_copies(digests: list[Digest], written: dict[str, datetime], dossier: Dossier) -> None:
    """A file that was last written at its last line can have been saved then, while the job went on."""
    has_errors = any(finding.role != "noise" for digest in digests for finding in digest.latest.findings)
    if dossier.job.phase != "running" or has_errors:
        return
    for digest in digests:
        last, saved = last_output(digest, dossier), written.get(digest.source.name)
        if last and saved and dossier.now - saved >= timedelta(minutes=QUIET_MINUTES):
            is_fresh_in_the_file = -_CLOCK_ERROR <= saved - last < timedelta(minutes=HANG_MINUTES)
            digest.source = replace(digest.source, ends_early=digest.source.ends_early or is_fresh_in_the_file)


def zoned(stamp: str | None) -> datetime | None:
    """A time without a zone can be hours off, which would read as a hang."""
    time = parse_stamp(stamp)
    return time if time and time.tzinfo else None


def _watched(dossier: Dossier) -> list[Digest]:
    """The pods that print the steps. Most others print nothing even while all is well."""
    digests = dossier.digests
    if stepping := [digest for digest in digests if digest.latest.series]:
        return stepping[:_WATCHED_PODS]
    if len({digest.source.pod for digest in digests}) < len(dossier.training_pods):
        return []
    return digests if len(digests) <= _WATCHED_PODS else [*digests[: _WATCHED_PODS - 1], digests[-1]]
