"""How long a running job has printed nothing."""

from dataclasses import dataclass
from datetime import datetime

from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.messages import attempt_start
from trainsleuth.logs.digest import Digest
from trainsleuth.logs.lines import parse_stamp

QUIET_MINUTES = 5
COLLECTIVE_HANG_MINUTES = 10
HANG_MINUTES = 30
_WINDOWS = (QUIET_MINUTES, COLLECTIVE_HANG_MINUTES, HANG_MINUTES)
_WATCHED_PODS = 8


@dataclass(frozen=True)
class Silence:
    seconds: int
    # Otherwise it is a lower bound, from asking the platform for recent output.
    exact: bool


def measure_silence(dossier: Dossier) -> tuple[Silence | None, list[Want]]:
    """None where it cannot be told: a log that was not read to its end shows no silence."""
    watched = _watched(dossier)
    pods = list(dict.fromkeys(digest.source.pod or "" for digest in watched))
    if not watched:
        return None, []
    started = attempt_start(dossier.job)
    age = round((dossier.now - started).total_seconds()) if started else None
    times = [zoned(digest.last_stamp) if not digest.source.ends_early else None for digest in watched]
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
