"""What holds a task in its pool: quotas, the tasks ahead, the holders and node policies."""

import asyncio
import re
from collections import Counter
from contextlib import suppress
from typing import Literal

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Job, Resources
from trainsleuth.model.queue import (
    Allowance,
    Holder,
    NodePolicy,
    QueueFacts,
    QueuePlace,
    Quota,
    Rival,
    Standing,
    Statement,
)
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.paging import at_least, read_pages, read_tasks
from trainsleuth.platforms.siflow.replies import PodRow, PolicyRow, QuotaRow, Task, TaskRow, UserQuotaRow
from trainsleuth.platforms.siflow.tasks import WAITING, Size, gpus_in, size_of, stated_cause

_PRIORITIES = {"high": 0, "medium": 1, "low": 2}
_MOST_ROWS = 2000
_RIVALS = 3
_POLICIES = 5


def is_idle_pool(row: QuotaRow) -> bool:
    return re.search(r"(?i)spot|idle|闲时", f"{row.resourcePoolQosType} {row.resourcePoolType}") is not None


async def read_quotas(api: Api) -> list[QuotaRow]:
    rows = await api.rows(routes.QUOTAS, region=api.target.region, cluster=api.target.cluster)
    return [row for row in rows if row.cluster.lower() in ("", api.target.cluster)]


async def read_queue_facts(api: Api, task: Task, pods: list[PodRow], job: Job) -> QueueFacts:
    reader = _PoolReader(api, task, size_of(task, len(job.pods)))
    facts = reader.facts
    if job.phase == "queued":
        reader.add_place()
        await asyncio.gather(reader.add_quotas(), reader.add_tasks(), reader.add_policies())
        facts.holders = await reader.holders()
    elif not job.scheduled_at:
        await asyncio.gather(reader.add_quotas(), reader.add_policies())
    if task.statusMsg and (job.phase == "queued" or not job.scheduled_at):
        facts.statements = [Statement(source="status", text=task.statusMsg, cause=stated_cause(task.statusMsg))]
    if unplaced := next((pod for pod in pods if pod.statusMsg and not pod.node and job.phase == "queued"), None):
        # The scheduler's words on a pod say more than the task's, unless those name a cause.
        statement = Statement(source=f"{unplaced.name} status", text=unplaced.statusMsg)
        facts.statements.insert(len(facts.statements) if job.stated_cause else 0, statement)
    # In a fixed order, whichever reply came first.
    facts.gaps.sort(key=lambda gap: (gap.source, gap.kind))
    return facts


class _PoolReader:
    def __init__(self, api: Api, task: Task, size: Size) -> None:
        self._api, self._task, self._size = api, task, size
        self._standing = Standing(priority=task.priority or None, guaranteed=task.guarantee)
        self._user_quotas: list[UserQuotaRow] = []
        self._running: list[TaskRow] = []
        self.facts = QueueFacts(standing=self._standing, quota_is_limit=False)

    def _note(self, gaps: list[Gap]) -> None:
        self.facts.gaps += [gap for gap in gaps if gap not in self.facts.gaps]

    def add_place(self) -> None:
        if (queue := self._task.queueInfo) is None:
            return
        if queue.aheadInPool:
            self._standing.ahead_by_priority = {name: count for name, count in queue.aheadInPool if count}
            self.facts.place = QueuePlace(ahead=sum(self._standing.ahead_by_priority.values()))
        elif queue.rankInPool:
            self.facts.place = QueuePlace(ahead=queue.rankInPool - 1)
        self._standing.own_ahead = sum(count for _, count in queue.aheadInUser) if queue.aheadInUser else None

    async def add_quotas(self) -> None:
        pool, kind, requested = self._task.resourcePool, self._size.instance_type, self._size.instances
        rows = await or_gap(read_quotas(self._api), "quota", self.facts.gaps)
        if rows is None or not kind:
            return
        of_pool = [row for row in rows if row.resourcePoolName == pool]
        own = [row for row in of_pool if row.instanceName == kind and row.quota is not None]
        if not own:
            self._note([TrainsleuthError("siflow_no_quota", pool=pool, instance_type=kind).as_gap("quota")])
            return
        self._standing.pool_class = own[0].resourcePoolQosType or own[0].resourcePoolType or None
        self._standing.pool_is_idle = all(map(is_idle_pool, own))
        limit, used = sum(row.quota or 0 for row in own), _sum([row.used for row in own])
        available = _sum([row.avail for row in own])
        allowances = [_allowance("pool", kind, requested, limit, used, available)]
        self.facts.quota = Quota(
            id=pool, capacity=Resources(gpu=gpus_in(kind, limit)), used=Resources(gpu=gpus_in(kind, used))
        )
        if len(own) == 1 and own[0].id:
            reading = self._api.rows(routes.USER_QUOTAS, instanceQuotaId=own[0].id)
            found = await or_gap(reading, "user_quota", self.facts.gaps)
            self._user_quotas = [row for row in found or [] if row.instanceQuotaId in ("", own[0].id)]
        # What a total of zero means is not known: no share, or no limit.
        for row in self._user_quotas:
            if row.userName == self._task.owner and row.total:
                allowances.append(_allowance("user", kind, requested, row.total, row.used, None))
        self._standing.allowances = allowances

    async def add_tasks(self) -> None:
        running, *waiting = await asyncio.gather(*map(self._tasks_in_pool, ("Running", *WAITING)))
        self._running = running
        place = self.facts.place
        rivals = [row for rows in waiting for row in rows if self._turn(row) < self._turn(self._task)]
        rivals = sorted((row for row in rivals if row.uuid != self._task.uuid), key=self._turn)
        self._standing.rivals = [
            Rival(
                job_id=row.uuid,
                name=row.name,
                user=row.owner or None,
                priority=row.priority or None,
                gpus=size_of(row).gpus,
            )
            for row in rivals[: min(_RIVALS, place.ahead if place else _RIVALS)]
        ]

    def _turn(self, row: TaskRow) -> tuple[int, float]:
        return _PRIORITIES.get(row.priority, 1), (self._api.moment(row.createTime) or self._api.now).timestamp()

    async def _tasks_in_pool(self, status: str) -> list[TaskRow]:
        pool = self._task.resourcePool
        reading = read_tasks(self._api, at_least(_MOST_ROWS), {"status": status, "resourcePools": pool or None})
        if (listing := await or_gap(reading, "pool_tasks", self.facts.gaps)) is None:
            return []
        self._note(listing.gaps("pool_tasks", routes.LIST_TASKS.action))
        self._note([listing.refusal.as_gap("pool_tasks")] if listing.refusal else [])
        return [row for row in listing.rows if (row.status, row.resourcePool) == (status, pool)]

    async def holders(self) -> list[Holder]:
        """Each source misses something: notebooks, users without a quota of their own, or others' tasks."""
        kind = self._size.instance_type or ""
        if not gpus_in(kind, 1):
            return []
        held, tasks = Counter[str](), Counter[str]()
        for row in self._running:
            if (size := size_of(row)).instance_type == kind:
                held[row.owner] += size.instances or 0
                tasks[row.owner] += 1
        held |= Counter({row.userName: row.used or 0 for row in self._user_quotas})
        # That this route has these rows is not confirmed, so its failure is no gap.
        with suppress(TrainsleuthError):
            for pool in await self._api.rows(routes.POOL_USAGE):
                if pool.resourcePoolName == self._task.resourcePool:
                    held |= Counter({each.user: each.usages.get(kind, 0) for each in pool.userInstanceUsage})
        return [
            Holder(user=user, workloads=tasks[user] or None, used=Resources(gpu=gpus))
            for user, gpus in sorted(held.items())
            if user
        ]

    async def add_policies(self) -> None:
        of_user, of_tenant = await asyncio.gather(self._policies("user"), self._policies("tenant"))
        rows = {_policy_key(row): row for row in (*(of_user or []), *(of_tenant or []))}
        named = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", self._task.statusMsg))
        policies = [
            NodePolicy(
                id=row.id,
                node=row.nodeName,
                effect="confines" if row.type == "NodeIn" else "excludes",
                scope=row.scope,
                reason=row.reason or None,
                expires_at=self._api.moment(row.expireAt),
                named=row.nodeName in named,
            )
            for row in rows.values()
            if self._applies(row)
        ]
        self._standing.policies = sorted(policies, key=lambda each: (not each.named, each.effect, each.node))[
            :_POLICIES
        ]
        if of_user is not None and of_tenant is not None:
            self._standing.excluded_nodes = len({each.node for each in policies if each.effect == "excludes"})
            self._standing.confined_to_nodes = len({each.node for each in policies if each.effect == "confines"})

    async def _policies(self, scope: str) -> list[PolicyRow] | None:
        route = routes.NODE_POLICIES
        reading = read_pages(self._api, route, _policy_key, at_least(_MOST_ROWS), onlyEnabled="true", scope=scope)
        if (listing := await or_gap(reading, "node_policies", self.facts.gaps)) is None:
            return None
        self._note(listing.gaps("node_policies", route.action))
        return listing.rows

    def _applies(self, row: PolicyRow) -> bool:
        expires_at, owner = self._api.moment(row.expireAt), self._task.owner
        return (
            row.enabled is not False
            and row.type in ("NodeIn", "NodeNotIn")
            and "task" in (row.workloadTypes or ["task"])
            and not (row.scope == "user" and row.user and owner and row.user != owner)
            and not (expires_at and expires_at <= self._api.now)
        )


def _policy_key(row: PolicyRow) -> str:
    return f"{row.id} {row.scope} {row.nodeName}"


def _sum(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _allowance(
    scope: Literal["pool", "user"],
    kind: str,
    requested: int | None,
    limit: int,
    used: int | None,
    available: int | None,
) -> Allowance:
    if available is None and used is not None:
        available = limit - used
    return Allowance(
        scope=scope,
        instance_type=kind,
        requested=requested,
        limit=limit,
        used=used,
        available=available and max(0, available),
    )
