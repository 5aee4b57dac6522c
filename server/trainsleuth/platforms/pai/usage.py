"""Collects every workload that holds resources now or existed in a period, with the utilisation of those that run."""

import asyncio
from collections.abc import Awaitable
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.usage import UsageQuery, Workload, Workloads
from trainsleuth.platforms import sampling
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.pai import holdings, routes, studio_wire
from trainsleuth.platforms.pai.dlc_wire import JobItem
from trainsleuth.platforms.pai.instances import Sizes, read_instances
from trainsleuth.platforms.pai.listing import JobListings
from trainsleuth.platforms.pai.metrics import Meter
from trainsleuth.platforms.pai.paging import Listing
from trainsleuth.platforms.pai.windows import listing_arguments
from trainsleuth.platforms.recording import ResolvedTarget

LISTED_PAGES = 500
LISTED_QUOTAS = 50
# Each costs a request.
GPU_MEASURED_JOBS = 500
CPU_MEASURED_JOBS = 250
EXPLAINED_JOBS = 100

_RESOURCE_TYPES = ("ECS", "Lingjun", "ACS")
_TRANSLATED_AT_ONCE = 500


async def read_workloads(gate: Gate, target: ResolvedTarget, now: datetime, query: UsageQuery) -> Workloads:
    return await _Survey(gate, target, now, query).run()


class _Survey:
    def __init__(self, gate: Gate, target: ResolvedTarget, now: datetime, query: UsageQuery) -> None:
        self._gate = gate
        self._target = target
        self._now = now
        self._query = query
        self._errors: dict[str, TrainsleuthError] = {}
        self._notes: list[Phrase] = []
        self._jobs: dict[str, JobItem] = {}
        self._sizes = Sizes({})
        self._quota_names: dict[str, str] = {}
        self._workloads: dict[str, Workload] = {}

    async def run(self) -> Workloads:
        listings = JobListings(self._gate, listing_arguments(self._target, self._now), self._query.since, LISTED_PAGES)
        await self._attempt(routes.LIST_JOBS.action, 0.5, listings.read_recent(), listings.read_older())
        if self._errors and not listings.recent.complete and not listings.items:
            raise self._errors[routes.LIST_JOBS.action]
        if not listings.recent.complete:
            await self._attempt(routes.LIST_JOBS.action, 0.3, listings.read_recent_open())
        items = listings.items
        await self._attempt(routes.ECS_SPECS.action, 0.2, self._read_instances(items))
        await self._translate(items)
        has_all_others = await self._add_others()
        self._fill_names()
        wanted = [self._workloads[job_id] for job_id in self._jobs if _fits(self._workloads[job_id], self._query)]
        unclear = [each for each in wanted if each.preemptible and each.preempted is None]
        unclear += [each for each in wanted if each.preemptible and self._can_hide_an_eviction(each)]
        await asyncio.gather(
            self._measure([each for each in wanted if each.phase == "running"]),
            self._attempt(routes.GET_JOB.action, 1, *map(self._explain_end, unclear[:EXPLAINED_JOBS])),
        )
        return Workloads(
            platform="pai",
            items=list(self._workloads.values()),
            complete=listings.complete and has_all_others,
            total=None if listings.recent.complete else listings.recent.total,
            gaps=[error.as_gap(source) for source, error in sorted(self._errors.items())],
            notes=self._notes,
        )

    async def _attempt(self, source: str, share: float, *readings: Awaitable[object]) -> None:
        """Runs them together, for that share of the time that is left. A failure becomes a gap."""
        deadline = self._query.deadline
        try:
            async with asyncio.timeout(deadline and share * (deadline - asyncio.get_running_loop().time())):
                outcomes = await asyncio.gather(*readings, return_exceptions=True)
        except TimeoutError:
            outcomes = [TrainsleuthError("out_of_time", action=source)]
        for outcome in outcomes:
            if isinstance(outcome, TrainsleuthError):
                self._errors.setdefault(source, outcome)
            elif isinstance(outcome, BaseException):
                raise outcome

    async def _read_instances(self, items: list[JobItem]) -> None:
        self._sizes = Sizes(await read_instances(self._gate, items))

    async def _translate(self, items: list[JobItem]) -> None:
        for count, item in enumerate(items, 1):
            workload = holdings.of_job(item, self._target.region, self._sizes.of(item), self._now)
            if workload.gpus_held or (workload.finished_at or self._now) >= self._query.since:
                self._jobs[item.JobId], self._workloads[item.JobId] = item, workload
            if count % _TRANSLATED_AT_ONCE == 0:
                await asyncio.sleep(0)

    async def _add_others(self) -> bool:
        """Notebooks, services, and jobs that the caller cannot list. Returns whether the quotas' lists were whole."""
        query = self._query
        await self._attempt(routes.LIST_QUOTAS.action, 0.2, *map(self._find_quotas, _RESOURCE_TYPES))
        named = [query.waiting.pool_id if query.waiting else None, query.pool]
        pools = dict.fromkeys(
            [*named, *(each.pool_id for each in self._workloads.values()), *sorted(self._quota_names)]
        )
        quotas = [pool for pool in pools if pool and pool.startswith("quota") and pool.isalnum()]
        listings = {
            quota: Listing(self._gate, routes.WORKLOADS, _by_id, QuotaId=quota) for quota in quotas[:LISTED_QUOTAS]
        }
        await self._attempt(routes.WORKLOADS.action, 0.4, *(listing.read() for listing in listings.values()))
        for quota, listing in listings.items():
            for item in listing.items:
                self._add_other(holdings.of_quota(item, quota, self._target.region))
        if any(each.id not in self._jobs for each in self._workloads.values()):
            self._notes.append(Phrase("note.quota_workloads"))
        if any(not (each.complete or each.items) for each in listings.values()):
            self._notes.append(Phrase("note.quota_workloads_unread"))
        # A list that could not be read at all is a gap already.
        return len(quotas) <= LISTED_QUOTAS and all(each.complete or not each.items for each in listings.values())

    def _add_other(self, other: Workload) -> None:
        if listed := self._workloads.get(other.id):
            listed.user = listed.user or other.user
        elif other.phase not in ("succeeded", "failed", "stopped"):
            self._workloads[other.id] = other

    async def _find_quotas(self, resource_type: str) -> None:
        """One that holds only notebooks is named by no job."""
        listing = Listing(
            self._gate,
            routes.LIST_QUOTAS,
            lambda page: {quota.QuotaId: quota for quota in page.Quotas},
            ResourceType=resource_type,
            WorkspaceIds=self._target.workspace,
        )
        await listing.read(1)
        self._quota_names |= {quota.QuotaId: quota.QuotaName for quota in listing.items}

    def _fill_names(self) -> None:
        workloads = self._workloads.values()
        users = {each.user_id: each.user for each in workloads if each.user and each.user_id}
        pools = {each.pool_id: each.pool for each in workloads if each.pool and each.pool != each.pool_id}
        for each in workloads:
            if not each.user and each.user_id in users:
                each.user = users[each.user_id]
            if each.pool_id and each.pool in (None, each.pool_id):
                each.pool = pools.get(each.pool_id) or self._quota_names.get(each.pool_id) or each.pool_id

    def _can_hide_an_eviction(self, workload: Workload) -> bool:
        """A job can fail with no more than `JobFailed`, and the listing need not have the pod that was evicted."""
        item = self._jobs[workload.id]
        ran_and_failed = workload.phase == "failed" and workload.started_at is not None
        return ran_and_failed and workload.preempted is False and not item.Pods

    async def _explain_end(self, workload: Workload) -> None:
        """Only `GetJob` has the records that tell a preemption from a crash."""
        detail = await self._gate.get(routes.GET_JOB, JobId=workload.id, NeedDetail="true")
        parts = {name: getattr(detail, name) for name in ("RestartRecord", "Pods", "StatusHistory")}
        item = self._jobs[workload.id].model_copy(update={name: part for name, part in parts.items() if part})
        known = holdings.of_job(item, self._target.region, self._sizes.of(item), self._now)
        workload.preempted, workload.first_preempted_at = known.preempted, known.first_preempted_at
        workload.running_seconds = known.running_seconds

    async def _measure(self, running: list[Workload]) -> None:
        meter = Meter(self._gate, self._now, self._jobs, self._sizes)
        running.sort(key=lambda each: (-(each.gpus or 0), -(each.cpus or 0), each.id))
        holders = [each for each in running if each.gpus != 0]
        if len(holders) > GPU_MEASURED_JOBS:
            self._notes.append(Phrase("note.measured_largest", measured=GPU_MEASURED_JOBS, running=len(holders)))
        await self._attempt("utilisation", 0.6, *map(meter.read_gpu, holders[:GPU_MEASURED_JOBS]))
        if "utilisation" in self._errors and not meter.has_answered:
            return
        low = sampling.worth_a_history(holders, self._query.threshold)
        # A busy CPU beside an idle GPU points at the data loader, so these need the figure most.
        by_need = list({each.id: each for each in (*low, *running)}.values())
        readings = [*map(meter.read_cpu, by_need[:CPU_MEASURED_JOBS]), *map(meter.read_history, low)]
        await self._attempt("utilisation", 1, *readings)


def _fits(job: Workload, query: UsageQuery) -> bool:
    """The analysis applies the filters too. Here they keep the bounded requests for the jobs that will be shown."""
    named = ((query.user, (job.user, job.user_id)), (query.pool, (job.pool, job.pool_id)))
    return query.workload_type in (None, "training") and all(
        not wanted or wanted.casefold() in [(name or "").casefold() for name in names] for wanted, names in named
    )


def _by_id(page: studio_wire.WorkloadPage) -> dict[str, studio_wire.Workload]:
    return {item.WorkloadId: item for item in page.Workloads if item.WorkloadId}
