"""Keeps a platform to the workspaces and namespaces that a shared server serves."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gpu_evidence import Capture
from trainsleuth.model.job import Job, JobFilter, JobList, Period, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.scope import Scope
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, NodeHealth, PodLog, PodUtilisation, SanityCheck
from trainsleuth.model.usage import UsageQuery, Workloads
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.connect import choose_platform, connect
from trainsleuth.platforms.kubernetes.ids import parse_id
from trainsleuth.platforms.pai import opening as pai
from trainsleuth.platforms.recording import Recording
from trainsleuth.platforms.wire import unwrap


@asynccontextmanager
async def connect_within(
    target: Target, scope: Scope, *, defaults: Target, replay: Sequence[Recording] = ()
) -> AsyncIterator[Platform]:
    """Refuses a target outside the scope before any request, since even an error can list a place's jobs."""
    is_placed = True
    if scope.is_confined and not replay:
        target = place_within(target, scope, defaults)
        is_placed = bool(target.workspace if target.platform == "pai" else target.namespace)
    async with connect(target, defaults=defaults, replay=replay) as platform:
        yield _Confined(platform, scope, target, is_placed) if scope.is_confined else platform


def place_within(target: Target, scope: Scope, defaults: Target, *, required: bool = False) -> Target:
    """The target with its platform filled in, and its workspace or namespace if only one can be meant."""
    if not (target.platform or defaults.platform) and not (scope.workspaces and scope.namespaces):
        target = replace(target, platform="pai" if scope.workspaces else "kubernetes")
    name = choose_platform(target, defaults)
    if name == "pai":
        allowed, given = scope.workspaces, pai.parse_target(target).workspace or defaults.workspace
    elif name == "kubernetes":
        job_id = parse_id(target.job_id) if "/" in (target.job_id or "") else None
        allowed = scope.namespaces
        given = (job_id and job_id.namespace) or unwrap(target.namespace) or defaults.namespace
    else:
        allowed, given = frozenset(), None
    if not allowed or (given and given not in allowed):
        raise refusal("outside_scope", scope)
    place = given or (min(allowed) if len(allowed) == 1 else None)
    if required and place is None:
        raise refusal("place_needed", scope)
    placed = replace(target, workspace=place) if name == "pai" else replace(target, namespace=place)
    return replace(placed, platform=name)


def refusal(kind: str, scope: Scope) -> TrainsleuthError:
    workspaces, namespaces = (", ".join(sorted(names)) for names in (scope.workspaces, scope.namespaces))
    return TrainsleuthError(kind, workspaces=workspaces, namespaces=namespaces)


class _Confined(Platform):
    """Whatever takes a `Job` is safe to pass on, because a job comes only from `job` and `list_jobs`."""

    def __init__(self, platform: Platform, scope: Scope, target: Target, is_placed: bool) -> None:
        self._platform = platform
        self._scope = scope
        self._is_placed = is_placed
        # Only a PAI id can be read without saying where it is.
        is_an_id = not is_placed and target.platform == "pai" and pai.has_form(target.job_id)
        self._own_id = pai.parse_target(target).job_id if is_an_id else None
        self._has_job = False
        self.now = platform.now

    async def close(self) -> None:
        await self._platform.close()

    async def job(self, job_id: str | None = None) -> Job:
        if not (self._is_placed or self._own_id):
            raise refusal("place_needed", self._scope)
        # Given outright, an id that is not found is not then sought as a name in every workspace.
        job = await self._platform.job(job_id or self._own_id)
        if not self._admits(job):
            raise refusal("outside_scope", self._scope)
        self._has_job = True
        return job

    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        if not (self._is_placed or self._has_job):
            raise refusal("place_needed", self._scope)
        listing = await self._platform.list_jobs(wanted, limit)
        jobs = [job for job in listing.jobs if self._admits(job)]
        return listing if len(jobs) == len(listing.jobs) else listing.model_copy(update={"jobs": jobs, "total": None})

    async def workloads(self, query: UsageQuery) -> Workloads:
        found = await self._platform.workloads(query)
        items = [each for each in found.items if self._scope.admits(workspace=each.workspace, namespace=each.namespace)]
        notes = [*found.notes, refusal("outside_scope", self._scope).phrase]
        # What a queued job waits for can be held from outside the scope.
        complete = found.complete and not (query.waiting and len(items) < len(found.items))
        return found.model_copy(update={"items": items, "complete": complete, "total": None, "notes": notes})

    def _admits(self, job: Job) -> bool:
        return self._scope.admits(workspace=job.workspace, namespace=job.namespace)

    async def check_setup(self) -> Setup:
        return await self._platform.check_setup()

    async def queue_facts(self, job: Job) -> QueueFacts:
        return await self._platform.queue_facts(job)

    async def job_events(self, job: Job, limit: int) -> Events:
        return await self._platform.job_events(job, limit)

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events:
        return await self._platform.pod_events(job, pod, limit)

    async def pod_log(self, job: Job, pod: Pod, limit: int, period: Period | None = None) -> PodLog:
        return await self._platform.pod_log(job, pod, limit, period)

    async def job_log(self, job: Job, limit: int) -> PodLog:
        return await self._platform.job_log(job, limit)

    async def logged_since(self, job: Job, pod: Pod, since: datetime) -> bool:
        return await self._platform.logged_since(job, pod, since)

    async def sanity_checks(self, job: Job) -> list[SanityCheck]:
        return await self._platform.sanity_checks(job)

    async def utilisation(self, job: Job) -> list[PodUtilisation]:
        return await self._platform.utilisation(job)

    async def node_health(self, job: Job, node: str) -> NodeHealth:
        return await self._platform.node_health(job, node)

    async def gpu_readings(self, job: Job, node: str) -> list[Capture]:
        return await self._platform.gpu_readings(job, node)
