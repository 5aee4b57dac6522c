"""The figures of a group of idle tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from trainsleuth.diagnosis.usage.tasks import Entry, known_sum, rounded
from trainsleuth.model.usage_result import Idle


@dataclass(frozen=True, slots=True)
class IdleTask:
    entry: Entry
    # Epoch seconds, or 0 if its record has no time.
    submitted_at: float
    gpu_hours: float | None
    preempted: bool | None
    seconds_to_preemption: float | None

    @classmethod
    def of(cls, entry: Entry) -> "IdleTask":
        workload = entry.workload
        submitted = workload.created_at or workload.started_at
        start, first = workload.started_at, workload.first_preempted_at
        hours: float | None = None
        if not entry.ran or workload.gpus == 0:
            hours = 0
        elif workload.gpus is not None and entry.running_seconds is not None:
            hours = workload.gpus * entry.running_seconds / 3600
        return cls(
            entry,
            submitted_at=submitted.timestamp() if submitted else 0,
            gpu_hours=hours,
            preempted=True if first else workload.preempted if entry.ran else False,
            seconds_to_preemption=(first - start).total_seconds() if first and start and first >= start else None,
        )

    def gpu_hours_within(self, since: float, until: float) -> float:
        """Spread evenly from its first start to its last stop."""
        start, end = self.entry.workload.started_at, self.entry.ran_until
        if not (start and end and self.gpu_hours and start < end):
            return (self.gpu_hours or 0) if since <= self.submitted_at < until else 0
        first, last = start.timestamp(), end.timestamp()
        return self.gpu_hours * max(0, min(last, until) - max(first, since)) / (last - first)


def figures(tasks: Sequence[IdleTask]) -> Idle:
    preempted = count_preempted(tasks)
    return Idle(
        submitted=len(tasks),
        gpu_hours=known_sum([task.gpu_hours for task in tasks]),
        mean_runtime_seconds=mean_and_p50(running_times(tasks))[0],
        first_preemption_p50_seconds=mean_and_p50(preemption_times(tasks))[1],
        preempted=preempted,
        preemption_rate=None if preempted is None or not tasks else preempted / len(tasks),
    )


def count_preempted(tasks: Sequence[IdleTask]) -> int | None:
    """Tasks that never ran do not show that the records can tell."""
    answers = [task.preempted for task in tasks if task.entry.ran]
    return None if set(answers) == {None} else answers.count(True)


def running_times(tasks: Sequence[IdleTask]) -> list[float]:
    return [seconds for task in tasks if task.entry.ran and (seconds := task.entry.running_seconds) is not None]


def preemption_times(tasks: Sequence[IdleTask]) -> list[float]:
    return [task.seconds_to_preemption for task in tasks if task.seconds_to_preemption is not None]


def mean_and_p50(seconds: Sequence[float]) -> tuple[float | None, float | None]:
    return (rounded(fmean(seconds)), rounded(median(seconds))) if seconds else (None, None)
