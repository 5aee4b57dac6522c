"""Who holds SiFlow's instances, as far as task records show."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.usage import UsageQuery, Workload, Workloads
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.paging import at_least, read_tasks
from trainsleuth.platforms.siflow.pools import is_idle_pool, read_quotas
from trainsleuth.platforms.siflow.replies import TaskRow
from trainsleuth.platforms.siflow.retries import families
from trainsleuth.platforms.siflow.tasks import ENDED, PHASES, WAITING, gpus_in, size_of, was_preempted

MOST_TASKS = 50_000
_UNFINISHED = ("Running", "DebugHolding", "PartialPending", *WAITING)
_SECONDS_FOR_THE_UNFINISHED = 8
# Each costs a request.
OPENED_TASKS = 200


async def read_workloads(api: Api, query: UsageQuery) -> Workloads:
    """The listing has no filter by time, and an old task can end today, so all of it is read."""
    deadline = query.deadline and query.deadline - _SECONDS_FOR_THE_UNFINISHED
    listing = await read_tasks(api, at_least(MOST_TASKS), {}, deadline=deadline)
    rows = listing.found
    result = Workloads(platform="siflow", items=[], complete=listing.complete and not listing.refusal)
    result.gaps = listing.gaps("jobs", routes.LIST_TASKS.action)
    result.gaps += [listing.refusal.as_gap("jobs")] if listing.refusal else []
    if not listing.complete:
        result.total = listing.total
        for unfinished in await asyncio.gather(*(_with_status(api, each, query) for each in _UNFINISHED)):
            rows = rows | unfinished
    quotas = await or_gap(read_quotas(api), "quota", result.gaps) or []
    idle_pools = {row.resourcePoolName for row in quotas if is_idle_pool(row)}
    _fill_guarantees(rows.values())
    workloads = (_workload(api, family, idle_pools) for family in families(api, list(rows.values())))
    result.items = [each for each in workloads if not each.finished_at or each.finished_at >= query.since]
    await _fill_sizes(api, result.items, query.deadline)
    if query.waiting:
        wanted = {(query.waiting.pool_id, role.instance_type) for role in query.waiting.roles}
        for each in result.items:
            each.in_the_way = (each.pool_id, each.instance_type) in wanted if wanted else None
    in_use = sum(gpus_in(row.instanceName, row.used) or 0 for row in quotas)
    unlisted = in_use - sum(each.gpus_held or 0 for each in result.items)
    result.notes = [
        Phrase("note.siflow_tasks_only", unlisted=max(0, round(unlisted))),
        *api.notes_on_times(rows.values()),
    ]
    if rows and all(row.guarantee is None for row in rows.values()):
        result.notes.append(Phrase("note.siflow_no_guarantees"))
    return result


async def _with_status(api: Api, status: str, query: UsageQuery) -> dict[str, TaskRow]:
    """What a partial listing can have missed. That it is partial is reported already."""
    try:
        return (await read_tasks(api, at_least(MOST_TASKS), {"status": status}, deadline=query.deadline)).found
    except TrainsleuthError:
        return {}


def _fill_guarantees(rows: Collection[TaskRow]) -> None:
    """A server that only ever writes `true` is one that leaves `false` out."""
    if {row.guarantee for row in rows} == {True, None}:
        for row in rows:
            row.guarantee = bool(row.guarantee)


async def _fill_sizes(api: Api, workloads: list[Workload], deadline: float | None) -> None:
    """A row without `selectedInstances` gives the size of one pod, and only the task's own record their number."""

    async def fill(workload: Workload) -> None:
        with suppress(TrainsleuthError):
            if task := (await api.get(routes.GET_TASK, uuid=workload.id)).data:
                size = size_of(task)
                workload.instances, workload.pods, workload.gpus = size.instances, size.pods, size.gpus
                workload.gpus_held = size.gpus if workload.gpus_held is None else 0

    unsized = [each for each in workloads if each.gpus is None and gpus_in(each.instance_type or "", 1)]
    wanted = [each for each in unsized if each.preemptible or not each.finished_at]
    wanted.sort(key=lambda each: (each.gpus_held == 0, bool(each.finished_at)))
    # The answer counts those that stay unknown.
    with suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            await asyncio.gather(*map(fill, wanted[:OPENED_TASKS]))


def _workload(api: Api, attempts: list[TaskRow], idle_pools: set[str]) -> Workload:
    """A task and its automatic retries are one submission."""
    task, size = attempts[-1], size_of(attempts[-1])
    runs = [(api.moment(row.startTime), _stopped_at(api, row)) for row in attempts]
    preemptions = [end for row, (_, end) in zip(attempts, runs, strict=True) if was_preempted(row.statusMsg)]
    # A record has no time, so a preemption that only a record shows has none, and it can be the first.
    undated = len(attempts) == 1 and any(map(was_preempted, task.tolerance.records))
    is_placed = task.status == "Pending" and bool(runs[-1][0]) and not was_preempted(task.statusMsg)
    has_ended = _has_ended(api, task)
    holds = is_placed or not (has_ended or task.status in WAITING)
    phase = "starting" if is_placed else PHASES.get(task.status, "unknown")
    is_interrupted = len(attempts) > 1 or (task.status in WAITING and bool(preemptions))
    return Workload(
        id=task.uuid,
        name=task.name,
        kind=task.type,
        status=task.status,
        phase="running" if task.status == "Stopping" else phase,
        user=task.owner or None,
        region=api.target.region,
        cluster=api.target.cluster,
        pool=task.resourcePool or None,
        pool_id=task.resourcePool or None,
        instance_type=size.instance_type,
        instances=size.instances,
        pods=size.pods,
        gpus=size.gpus,
        gpus_held=size.gpus if holds else 0,
        created_at=api.moment(attempts[0].createTime),
        started_at=next((start for start, _ in runs if start), None),
        finished_at=runs[-1][1] if has_ended else None,
        running_seconds=_seconds(runs, api.now) if is_interrupted else None,
        preemptible=task.resourcePool in idle_pools
        or (bool(preemptions) if task.guarantee is None else not task.guarantee),
        preempted=bool(preemptions) or undated,
        first_preempted_at=preemptions[0] if preemptions and not undated else None,
    )


def _has_ended(api: Api, row: TaskRow) -> bool:
    """A status that is new to us is placed by whether it has an end."""
    return row.status in ENDED if row.status in PHASES else api.moment(row.endTime) is not None


def _stopped_at(api: Api, row: TaskRow) -> datetime | None:
    if _has_ended(api, row) or (row.status in WAITING and was_preempted(row.statusMsg)):
        return api.moment(row.endTime) or api.moment(row.updateTime)
    return None


def _seconds(runs: list[tuple[datetime | None, datetime | None]], now: datetime) -> float:
    return sum(max(0, ((end or now) - start).total_seconds()) for start, end in runs if start)
