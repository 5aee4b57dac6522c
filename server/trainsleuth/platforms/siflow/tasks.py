"""A task, from SiFlow's record to the model."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from trainsleuth.model.job import Job, Phase, Pod, Resources, Role
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.pods import translate_pods
from trainsleuth.platforms.siflow.replies import PodRow, Task, TaskRow

PHASES: dict[str, Phase] = {
    "Queueing": "queued",
    "Pending": "queued",
    "PartialPending": "starting",
    "Running": "running",
    "DebugHolding": "running",
    "Succeeded": "succeeded",
    "Failed": "failed",
    "Error": "failed",
    "Stopping": "stopped",
    "Stopped": "stopped",
    "Unknown": "unknown",
}
ENDED = ("Succeeded", "Failed", "Error", "Stopped")
WAITING = ("Queueing", "Pending")

# Clients have seen the last of these, and the vendor documents the others.
_CAUSES_BY_WORDS = (
    ("config.node_blacklist", "due to node blacklist"),
    ("resource.preempted", "was preempted by another task"),
    ("resource.capacity", "resource fragmentation"),
)


def stated_cause(message: str) -> str | None:
    return next((cause for cause, words in _CAUSES_BY_WORDS if words in message.lower()), None) if message else None


def was_preempted(message: str) -> bool:
    return stated_cause(message) == "resource.preempted"


@dataclass(frozen=True)
class Size:
    """What a task asks for. SiFlow counts instances, and an instance of a GPU type is one GPU."""

    instance_type: str | None
    per_pod: int | None
    pods: int | None
    instances: int | None
    gpus: int | None


def size_of(task: TaskRow, pods_seen: int = 0) -> Size:
    chosen = [each for each in task.selectedInstances if each.countTotal]
    types = [each.name for each in chosen or task.instances]
    # Of a task with several types, the GPUs are what counts.
    kind = next((name for name in types if gpus_in(name, 1)), next(iter(types), None))
    per_pod = next((each.countPerPod for each in task.instances if each.name == kind), None)
    total = sum(each.countTotal or 0 for each in chosen if each.name == kind) or None
    # `workers` leaves out the master.
    declared = 1 if task.type == "pod" else None if task.workers is None else task.workers + 1
    pods = declared or (max(1, total // per_pod) if total and per_pod else None) or pods_seen or None
    instances = total or (pods * per_pod if pods and per_pod else None)
    counts = [gpus_in(each.name, each.countTotal) for each in chosen] or [gpus_in(kind or "", instances)]
    gpus = None if None in counts else sum(filter(None, counts))
    if not chosen and sum(1 for name in types if gpus_in(name, 1)) > 1:
        # Which of the types it will get is not known yet.
        instances = None
    return Size(kind, per_pod or (total // pods if total and pods else None), pods, instances, gpus)


def gpus_in(instance_type: str, instances: int | None) -> int | None:
    has_gpus = _has_gpus(instance_type)
    return instances if has_gpus else None if has_gpus is None else 0


@lru_cache(maxsize=256)
def _has_gpus(instance_type: str) -> bool | None:
    """By the type's name: `sci.g21-3` has GPUs and `sci.c23-2` has none."""
    if re.search(r"(?i)(?:^|\.)g[0-9]|gpu", instance_type):
        return True
    return False if re.search(r"(?i)(?:^|\.)c[0-9]|cpu", instance_type) else None


def translate_task(api: Api, task: TaskRow, pod_rows: list[PodRow] | None = None) -> Job:
    """Without `pod_rows`, the pods were not read."""
    started_at = api.moment(task.startTime)
    pods = translate_pods(api, pod_rows or [], started_at, ended=task.status in (*ENDED, "Stopping"))
    message = _status_text(api, task, pod_rows or [])
    phase, size = _phase(task, pods, message), size_of(task, len(pods))
    placed = [pod for pod in pods if pod.node]
    left_queue = min(filter(None, [started_at, *(pod.created_at for pod in placed)]), default=None)
    started_at = started_at or min((pod.started_at for pod in pods if pod.started_at), default=None)
    never_ran = phase in ("queued", "starting") or (pods and not any(pod.started_at for pod in pods))
    cause = stated_cause(message) if phase in ("queued", "failed", "failing") else None
    if cause and cause != "resource.preempted" and not placed:
        left_queue, never_ran = None, True
    is_requeued = phase == "queued" and cause == "resource.preempted"
    image = (task.imageUrl or task.image) if isinstance(task, Task) else None
    per_pod = Resources(gpu=gpus_in(size.instance_type or "", size.per_pod))
    job = Job(
        platform="siflow",
        id=task.uuid,
        name=task.name,
        kind=task.type,
        region=api.target.region,
        cluster=api.target.cluster,
        user=task.owner or None,
        phase=phase,
        status=task.status,
        reason_message=message or None,
        stated_cause=cause,
        created_at=api.moment(task.createTime),
        scheduled_at=None if phase == "queued" and not is_requeued else left_queue,
        running_at=None if never_ran and not is_requeued else started_at,
        waiting_since=api.moment(task.updateTime) if is_requeued else None,
        utc_offset_seconds=_utc_offset(task.timezone, api.now) if isinstance(task, Task) else None,
        pool_id=task.resourcePool or None,
        has_quota=True,
        preemptible=task.guarantee is False,
        pods=pods,
        supplies=[],
    )
    if size.pods:
        first = "head" if any(pod.role == "head" for pod in pods) else "master"
        job.roles = [
            Role(name=name, pods=count, per_pod=per_pod, instance_type=size.instance_type, image=image)
            for name, count in ((first, 1), ("worker", size.pods - 1))
            if count
        ]
    if job.ended or task.status == "DebugHolding":
        job.finished_at = api.moment(task.endTime) or (api.moment(task.updateTime) if task.status in ENDED else None)
    if pod_rows is not None and job.running_at and phase != "queued" and task.type in ("pytorchjob", "pod"):
        job.pods_gone = max(0, (size.pods or 0) - len(pods))
    return job


def _utc_offset(zone: str, now: datetime) -> int | None:
    try:
        offset = now.astimezone(ZoneInfo(zone)).utcoffset()
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
    return round(offset.total_seconds()) if offset else 0


def _status_text(api: Api, task: TaskRow, pod_rows: list[PodRow]) -> str:
    """Which field reports a preemption is not documented, so that of a pod counts too, if no pod came after it."""
    if task.status in ("Failed", "Error", "Stopped") and not stated_cause(task.statusMsg):
        newest = max(filter(None, (api.moment(row.createTime) for row in pod_rows)), default=api.now)
        for row in pod_rows:
            if was_preempted(row.statusMsg) and (api.moment(row.updateTime) or api.now) >= newest:
                return row.statusMsg
    return task.statusMsg


def _phase(task: TaskRow, pods: list[Pod], message: str) -> Phase:
    phase = PHASES.get(task.status, "unknown")
    if phase == "stopped" and was_preempted(message):
        # Nobody asked for this stop.
        return "failed"
    if task.status == "DebugHolding":
        if any(pod.phase == "failed" for pod in pods):
            return "failing"
        return "succeeded" if any(pod.phase == "succeeded" for pod in pods) else phase
    if task.status in ("Pending", "PartialPending") and pods:
        # A pod that waits for a node still waits for resources.
        return "starting" if all(pod.node or pod.reason or pod.phase != "pending" for pod in pods) else "queued"
    return phase
