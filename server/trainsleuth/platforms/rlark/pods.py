"""Translates one pod. Its object has no container states, so its events and its log stand in for them."""

import re
from datetime import datetime, timedelta

from trainsleuth.model.first_run import StartLog
from trainsleuth.model.job import Pod, PodPhase
from trainsleuth.platforms.rlark.events import describe
from trainsleuth.platforms.rlark.objects import EventObject, PodObject
from trainsleuth.platforms.rlark.tasks import MAIN, Task

CRASH_LOOP = "CrashLoopBackOff"

_PHASES: dict[str, PodPhase] = {"Running": "running", "Succeeded": "succeeded", "Failed": "failed"}
_BACK_OFF = re.compile(r"Back-off restarting failed container(?: ([a-z0-9-]+) in pod)?")
# A kubelet backs off for five minutes at most, and reports it again within as many.
_STILL_LOOPING = timedelta(minutes=11)
# They only repeat that an earlier event's error stands.
_ECHOES = ("Error: ImagePullBackOff", "Error: ErrImagePull")
# Warnings that a pod starts in spite of.
_HARMLESS = ("DNSConfigForming", "FailedToRetrieveImagePullSecret", "MissingClusterDNS", "Unhealthy")


def translate_pod(task: Task, wire: PodObject, events: list[EventObject], log: StartLog | None, now: datetime) -> Pod:
    pod = Pod(
        id=wire.spec.podName,
        uid=wire.metadata.name,
        role=task.entry.name,
        node_rank=task.rank_of(wire),
        phase=_PHASES.get(wire.status.phase, "pending"),
        status=wire.status.phase or "Pending",
        node=wire.status.node or None,
        created_at=wire.metadata.creationTimestamp,
        container=MAIN,
        containers=[MAIN],
    )
    if pod.phase == "pending":
        _explain_wait(pod, events)
        return pod
    pod.started_at = next((each.lastTime for each in reversed(_starts(task, events))), None) or pod.created_at
    if pod.phase == "running":
        _look_inside(pod, task, events, log, now)
    elif pod.phase == "failed":
        pod.reason = wire.status.message or None
    return pod


def restart_count(task: Task, events: list[EventObject]) -> int:
    """A lower bound. A kubelet reports the image as pulled, or as present, each time that it starts a container."""
    spec = task.workload.template.spec
    sharing = sum(
        bool(task.main and each.image == task.main.image) for each in (*spec.containers, *spec.initContainers)
    )
    return max(0, sum(event.count for event in _starts(task, events)) - 1) if sharing == 1 else 0


def _starts(task: Task, events: list[EventObject]) -> list[EventObject]:
    quoted = f'"{task.main.image}"' if task.main else None
    return [event for event in events if event.reason == "Pulled" and quoted and quoted in event.message]


def _explain_wait(pod: Pod, events: list[EventObject]) -> None:
    """By the last warning that it has not got past."""
    warnings = [each for each in events if each.type == "Warning" and each.reason not in _HARMLESS]
    warnings = [each for each in warnings if (each.reason == "FailedScheduling") == (pod.node is None)]
    if not warnings:
        return
    warning = next((each for each in reversed(warnings) if each.message not in _ECHOES), warnings[-1])
    later = events[events.index(warnings[-1]) + 1 :]
    is_pull = warning.message in _ECHOES or warning.message.startswith("Failed to pull image")
    # A failed pull is tried again and a container started again, so there a step is no sign of progress.
    passed = ("Pulled",) if is_pull else () if warning.reason in ("BackOff", "Failed") else ("Pulling", "Pulled")
    if not any(each.reason in passed and each.lastTime != warnings[-1].lastTime for each in later):
        pod.sub_status, pod.reason = "ErrImagePull" if is_pull else warning.reason, describe(warning)


def _look_inside(pod: Pod, task: Task, events: list[EventObject], log: StartLog | None, now: datetime) -> None:
    """A pod reads Running for as long as its container is started again."""
    recent = [each for each in events if now - (each.lastTime or now) < _STILL_LOOPING]
    looping = {found[1] or MAIN: each for each in recent if (found := _BACK_OFF.search(each.message))}
    back_off = looping.pop(MAIN, None) if task.main else next(iter(looping.values()), None)
    if back_off and log and _has_recovered(pod, back_off, log):
        back_off = None
    if log and log.completed:
        pod.phase, pod.sub_status = "succeeded", "Completed"
    elif back_off:
        pod.phase, pod.sub_status, pod.reason = "failed", CRASH_LOOP, describe(back_off)
    elif log and log.ended:
        pod.phase, pod.sub_status, pod.reason = "failed", "Exited", log.ended.text
    elif looping:
        pod.sub_status = f"{next(iter(looping))}: {CRASH_LOOP}"


def _has_recovered(pod: Pod, back_off: EventObject, log: StartLog) -> bool:
    """It was started again after the event, and has got to its work."""
    started_since = bool(pod.started_at and back_off.lastTime and pod.started_at >= back_off.lastTime)
    return started_since and not log.ended and (log.stage in ("joined", "idle", "waiting") or log.last_step is not None)
