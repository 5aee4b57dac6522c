"""A task's automatic retries, and what else bears on getting it going again."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job, Restart, Restarts
from trainsleuth.model.recovery import Hold, Mount, Recovery, Retry
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.paging import PAGE_SIZE, at_least, read_tasks
from trainsleuth.platforms.siflow.replies import DebugMode, PodRow, Task, TaskRow
from trainsleuth.platforms.siflow.sdk import PYTHON_VARIABLE
from trainsleuth.platforms.siflow.tasks import PHASES, translate_task, was_preempted

_USUAL_HOLD_SECONDS = 600
_ATTEMPTS_WITH_PODS = 4


def families(api: Api, rows: list[TaskRow]) -> list[list[TaskRow]]:
    """Each task with its retries, oldest first. A retry is a row of its own that names the first task."""
    if not any(row.rootTaskName for row in rows):
        return [[row] for row in rows]
    found: list[list[TaskRow]] = []
    by_root: dict[tuple[str, str], list[TaskRow]] = {}
    for row in sorted(rows, key=lambda row: api.moment(row.createTime) or api.now):
        root = row.owner, row.rootTaskName or row.name
        if root[1] == row.name or root not in by_root:
            by_root[root] = []
            found.append(by_root[root])
        by_root[root].append(row)
    return found


async def add_recovery(api: Api, task: Task, job: Job, pod_rows: list[PodRow]) -> None:
    debug = (task.enhancements and task.enhancements.debugMode) or DebugMode()
    tolerance, family = task.tolerance, await _family(api, task, job)
    position = [row.uuid for row in family].index(task.uuid)
    records = await _earlier_attempts(api, family[:position])
    if len(family) == 1:
        records = [Restart(number=number, message=text) for number, text in enumerate(tolerance.records, 1)]
    job.restarts = Restarts(
        count=len(records),
        budget=tolerance.maxRetryCount if tolerance.enabled else None,
        count_source="faultTolerance.records" if len(family) == 1 else "retry tasks",
        budget_source="maxRetryCount",
        records=records,
    )
    is_counted = all(gap.source != "retries" for gap in job.gaps)
    used = max(len(family) - 1, len(tolerance.records))
    job.recovery = Recovery(
        offers=["debug_resubmit", "fault_tolerance", "bisect"],
        retries_automatically=tolerance.enabled,
        attempt=len(records) + 1,
        retries_left=max(0, job.restarts.budget - used) if job.restarts.budget is not None and is_counted else None,
        latest=_retry(api, family[-1], len(family)) if family[-1].uuid != task.uuid else None,
        hold=_hold(api, task, debug, job, pod_rows),
        mounts=_mounts(task),
        log_setting=None if "job_log" in job.supplies else PYTHON_VARIABLE,
    )
    if debug.enabled and task.status == "Running":
        job.notes.append(Phrase("note.debug_mode"))


async def _family(api: Api, task: Task, job: Job) -> list[TaskRow]:
    is_retry = task.rootTaskName not in ("", task.name)
    is_tolerant = task.tolerance.enabled or not (task.enhancements and task.enhancements.faultTolerance)
    if not task.name or not (is_retry or (is_tolerant and job.ended and job.phase != "succeeded")):
        return [task]
    try:
        listing = await read_tasks(api, at_least(PAGE_SIZE), {"name": task.rootTaskName or task.name})
    except TrainsleuthError as error:
        job.gaps.append(error.as_gap("retries"))
        return [task]
    job.gaps += listing.gaps("retries", routes.LIST_TASKS.action)
    listed = listing.found.get(task.uuid)
    own = task.model_copy(update={"rootTaskName": task.rootTaskName or (listed.rootTaskName if listed else "")})
    rows = list((listing.found | {task.uuid: own}).values())
    return next(family for family in families(api, rows) if own in family)


async def _earlier_attempts(api: Api, rows: list[TaskRow]) -> list[Restart]:
    async def record(number: int, row: TaskRow) -> Restart:
        pod_rows: list[PodRow] = []
        # The first attempt's fault often explains the rest. Without its pods, an attempt still has its status.
        if number == 1 or number > len(rows) - _ATTEMPTS_WITH_PODS:
            with suppress(TrainsleuthError):
                pod_rows = await api.rows(routes.LIST_PODS, uuid=row.uuid)
        attempt = translate_task(api, row, pod_rows)
        failed = [pod for pod in attempt.pods if pod.phase == "failed"]
        failed = [pod for pod in failed if pod.stated_cause] or failed
        pod = failed[0] if len(failed) == 1 and not was_preempted(row.statusMsg) else None
        return Restart(
            number=number,
            time=attempt.finished_at,
            reason=row.status,
            message="; ".join(filter(None, (pod.reason if pod else None, row.statusMsg))),
            pod=pod and pod.id,
            node=pod and pod.node,
        )

    return await asyncio.gather(*(record(number, row) for number, row in enumerate(rows, 1)))


def _retry(api: Api, row: TaskRow, number: int) -> Retry:
    has_failed = PHASES.get(row.status) in ("failed", "stopped")
    created_at = api.moment(row.createTime)
    return Retry(number=number, job_id=row.uuid, status=row.status, has_failed=has_failed, created_at=created_at)


def _hold(api: Api, task: Task, debug: DebugMode, job: Job, pod_rows: list[PodRow]) -> Hold | None:
    is_held = task.status == "DebugHolding"
    if not is_held and not (debug.enabled and debug.holding and task.status in ("Failed", "Error", "Succeeded")):
        return None
    done = {pod.id for pod in job.pods if pod.phase in ("succeeded", "failed")}
    exits = [time for row in pod_rows if row.name in done and (time := api.moment(row.updateTime))]
    since = api.moment(task.endTime) or max(exits, default=None) or api.moment(task.updateTime)
    seconds = debug.ttl or _USUAL_HOLD_SECONDS
    until = since and since + timedelta(seconds=seconds)
    kept = next((pod.id for pod in job.pods if pod.phase == "running"), None)
    if not is_held and not (kept and until and until > api.now):
        return None
    return Hold(seconds=seconds, assumed=not debug.ttl, until=until, pod=kept)


def _mounts(task: Task) -> list[Mount]:
    mounts = [
        Mount(name=each.volumeName or each.volumeId, path=each.mountDir, keeps_outputs=True) for each in task.volumes
    ]
    mounts += [Mount(name=each.name, path=each.mountPath) for each in (*task.datasets, *task.models)]
    return [mount for mount in mounts if mount.path]
