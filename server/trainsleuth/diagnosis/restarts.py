"""Sorts a job's restart records and its pods' earlier runs into the attempts that they ended."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from trainsleuth.model.job import Job, Pod, Restart

# A failed pod's peers wait for it until their collective times out.
_SAME_RESTART = timedelta(minutes=10)
_KEPT_ROUNDS = 100


class Run(NamedTuple):
    """An earlier run, with the pod that has followed it and its index among that pod's earlier runs."""

    successor: str
    position: int
    pod: Pod


@dataclass
class Round:
    """What is on record of one earlier attempt's end."""

    time: datetime | None
    number: int = 0
    records: list[Restart] = field(default_factory=list)
    # The first to end first.
    runs: list[Run] = field(default_factory=list)


def earlier_rounds(job: Job) -> list[Round]:
    """Oldest first, and numbered. An attempt that left no trace is left out."""
    runs = [Run(pod.id, position, run) for pod in job.pods for position, run in enumerate(pod.earlier)]
    runs.sort(key=lambda run: (_seconds(run.pod.finished_at), run.position))
    # The failure under diagnosis is on record too, once its pod has been restarted.
    known = {(pod.id, pod.finished_at) for pod in job.pods if pod.reason}
    records = [record for record in job.restarts.records if (record.pod, record.time) not in known]
    if job.ended and job.restarts.count is not None:
        # A restart that the budget refused is on record too, and was not followed by another attempt.
        records = [record for record in records if (record.number or 0) <= job.restarts.count]
    if records and all(record.number for record in records):
        rounds = _by_number(records)
        # A pod with a run for each restart needs no times, and those of the records can be in any zone or form.
        in_step = {pod.id for pod in job.pods if len(pod.earlier) == len(rounds) == rounds[-1].number}
        for run in runs:
            if ended := rounds[run.position] if run.successor in in_step else _nearest(rounds, run.pod.finished_at):
                ended.runs.append(run)
        return rounds
    known = {(run.pod.id, run.pod.finished_at) for run in runs}
    rounds = _by_time(runs, [record for record in records if (record.pod, record.time) not in known])
    # Some controllers count each pod's restart, and others the job's.
    is_complete = (job.restarts.count or 0) <= max(len(runs), len(records))
    first = 1 if is_complete else max(1, _counted_attempts(job) - len(rounds))
    for number, each in enumerate(rounds, first):
        each.number = number
    return rounds


def latest_attempt(job: Job, rounds: list[Round]) -> int:
    if rounds and not all(record.number for record in rounds[-1].records or [Restart()]):
        return rounds[-1].number + 1
    return max(_counted_attempts(job), rounds[-1].number + 1 if rounds else 1)


def _counted_attempts(job: Job) -> int:
    """A restart is counted when it begins, and the run that has begun after the failure is not the one diagnosed."""
    has_begun_again = any(pod.previous_run and "BackOff" not in pod.status for pod in job.pods)
    return max(1, (job.restarts.count or 0) + 1 - has_begun_again)


def _seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0


def _by_number(records: list[Restart]) -> list[Round]:
    rounds: dict[int, Round] = {}
    for record in records:
        rounds.setdefault(record.number or 0, Round(record.time, record.number or 0)).records.append(record)
    ordered = [rounds[number] for number in sorted(rounds)]
    return ordered if len(ordered) <= _KEPT_ROUNDS else [ordered[0], *ordered[1 - _KEPT_ROUNDS :]]


def _nearest(rounds: list[Round], time: datetime | None) -> Round | None:
    distances = [(abs(each.time - time), at) for at, each in enumerate(rounds) if each.time and time]
    distance, at = min(distances, default=(_SAME_RESTART, 0))
    return rounds[at] if distance < _SAME_RESTART else None


def _by_time(runs: list[Run], records: list[Restart]) -> list[Round]:
    ends: list[tuple[datetime | None, str | None, Run | Restart]] = [
        *((run.pod.finished_at, run.successor, run) for run in runs),
        *((record.time, record.pod, record) for record in records),
    ]
    rounds: list[Round] = []
    seats: set[str | None] = set()
    for time, seat, end in sorted(ends, key=lambda each: _seconds(each[0])):
        started = end.pod.started_at if isinstance(end, Run) else None
        if not rounds or seat in seats or _is_later(rounds[-1].time, started, time):
            rounds.append(Round(time))
            seats.clear()
        seats.add(seat)
        if isinstance(end, Run):
            rounds[-1].runs.append(end)
        else:
            rounds[-1].records.append(end)
    return rounds


def _is_later(first_end: datetime | None, started: datetime | None, ended: datetime | None) -> bool:
    return bool(first_end and ((started and started > first_end) or (ended and ended - first_end > _SAME_RESTART)))
