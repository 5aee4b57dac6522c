"""Finds the tasks that hold GPUs and stay under a threshold, and measures what they have left unused."""

from collections.abc import Sequence
from datetime import datetime
from statistics import fmean
from typing import get_args

from trainsleuth.diagnosis.usage.tasks import Entry, age_of, rounded
from trainsleuth.model.base import Phrase
from trainsleuth.model.usage import Workload, WorkloadType
from trainsleuth.model.usage_result import Check, LowTask, LowUtilisation

# Loading a model and its data takes this long on idle GPUs.
SETTLING_SECONDS = 30 * 60
STALE_SECONDS = 30 * 60
_FEWEST_MEASURED_SECONDS = 10 * 60
# The history has a sample an hour. Nothing is known of a longer hole in it.
_LONGEST_HOLE_SECONDS = 2 * 3600

_CHECKS: dict[WorkloadType, list[Check]] = {
    "training": ["active", "input", "size", "communication"],
    "notebook": ["active", "size"],
    "service": ["active", "size", "replicas"],
    "other": ["active", "input", "size"],
}


def low_utilisation(holders: Sequence[Entry], threshold: float, now: datetime) -> LowUtilisation:
    with_gpus = [each for each in holders if each.gpus_held]
    recent = [each for each in with_gpus if _is_recent(each.workload, now)]
    judged = [each for each in recent if _has_settled(each)]
    tasks = [_low_task(each, threshold, now) for each in judged if _is_low(each.workload, threshold)]
    tasks.sort(key=lambda task: (-task.gpu_hours_wasted, task.job_id))
    known = bool(judged or not with_gpus)
    asked = {check for task in tasks for check in task.checks}
    return LowUtilisation(
        threshold=threshold,
        measured=len(judged),
        unmeasured=len(with_gpus) - len(recent),
        too_new=len(recent) - len(judged),
        jobs=len(tasks) if known else None,
        gpus=round(sum(task.gpus for task in tasks), 4) if known else None,
        gpu_hours_wasted=round(sum(task.gpu_hours_wasted for task in tasks), 2) if known else None,
        tasks=tasks,
        checks={check: Phrase(f"usage.check.{check}") for check in get_args(Check) if check in asked},
    )


def _is_recent(workload: Workload, now: datetime) -> bool:
    age = age_of(workload, now)
    return workload.gpu_utilisation is not None and age is not None and age <= STALE_SECONDS


def _has_settled(entry: Entry) -> bool:
    measured = entry.workload.measured_seconds or 0
    return measured >= _FEWEST_MEASURED_SECONDS and (entry.running_seconds or measured) >= SETTLING_SECONDS


def _is_low(workload: Workload, threshold: float) -> bool:
    """One that has just got going has a low mean too."""
    return max(workload.gpu_utilisation or 0, workload.gpu_utilisation_latest or 0) < threshold


def _low_task(entry: Entry, threshold: float, now: datetime) -> LowTask:
    workload, gpus = entry.workload, entry.gpus_held or 0
    seconds, percent, onset_known = _low_spell(workload, threshold, (workload.measured_at or now).timestamp())
    return LowTask(
        job_id=workload.id,
        name=workload.name or workload.id,
        type=workload.type,
        user=entry.user,
        pool=entry.pool,
        gpus=gpus,
        gpu_utilisation=round(percent, 2),
        cpu_utilisation=rounded(workload.cpu_utilisation),
        utilisation_age_seconds=age_of(workload, now) or 0,
        low_seconds=round(seconds),
        onset_known=onset_known,
        gpu_hours_wasted=round(gpus * seconds / 3600 * (1 - percent / 100), 2),
        checks=_CHECKS[workload.type],
    )


def _low_spell(workload: Workload, threshold: float, end: float) -> tuple[float, float, bool]:
    """The seconds that it has stayed low, its mean through them, and whether their beginning was seen."""
    since, values, was_busy = end, [], False
    for time, value in reversed(workload.gpu_history):
        if since - time > _LONGEST_HOLE_SECONDS:
            break
        # A busy hour that ended then is where the spell begins.
        since = time
        if was_busy := value >= threshold:
            break
        values.append(value)
    since = min(since, end - (workload.measured_seconds or 0))
    started = workload.started_at.timestamp() if workload.started_at else 0
    percent = fmean(values) if len(values) > 1 else workload.gpu_utilisation or 0
    return max(0, end - max(since, started)), percent, was_busy or since - started <= _FEWEST_MEASURED_SECONDS
