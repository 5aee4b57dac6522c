"""PAI behind the `Platform` protocol."""

from datetime import datetime, timedelta
from statistics import fmean

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, JobFilter, JobList, Period, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, PodLog, PodUtilisation, SanityCheck
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.gate import Gate, malformed
from trainsleuth.platforms.pai import permissions, routes
from trainsleuth.platforms.pai.account import PaiAccount
from trainsleuth.platforms.pai.dlc_wire import EcsSpecItem, JobItem
from trainsleuth.platforms.pai.events import read_events
from trainsleuth.platforms.pai.jobs import PHASES, requested, translate_job
from trainsleuth.platforms.pai.paging import PAGE_SIZE, read_pages
from trainsleuth.platforms.pai.quotas import read_queue_facts
from trainsleuth.platforms.pai.scheduler import PASSED
from trainsleuth.platforms.pai.tail import Stream
from trainsleuth.platforms.pai.values import moment, stamp
from trainsleuth.platforms.pai.windows import MARGIN, lifetime, listing_arguments
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.wire import echo

_STATUSES = {status.lower(): status for status in PHASES} | {"queued": "Queuing"}


class PaiPlatform(Platform):
    def __init__(self, gate: Gate, target: ResolvedTarget, now: datetime, account: PaiAccount | None) -> None:
        self._gate = gate
        self._target = target
        self._account = account
        self.now = now

    async def close(self) -> None:
        await self._gate.close()

    async def job(self, job_id: str | None = None) -> Job:
        if self._target.job_id is None:
            raise TrainsleuthError("no_job_id")
        item = await self._gate.get(routes.GET_JOB, JobId=self._target.job_id, NeedDetail="true")
        if not item.JobId and not item.Status:
            raise malformed(routes.GET_JOB)
        item.JobId = self._target.job_id
        return translate_job(item, self._target, await self._instances([item]))

    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        status = (wanted.status or "").strip().lower()
        if status and status not in _STATUSES:
            raise TrainsleuthError("bad_status", value=echo(wanted.status or ""), choices=", ".join(PHASES))
        listing = await read_pages(
            self._gate,
            routes.LIST_JOBS,
            lambda page: {item.JobId: item for item in page.Jobs if item.JobId},
            max(limit, 1),
            Status=_STATUSES.get(status),
            **listing_arguments(self._target, self.now),
        )
        instances = await self._instances(listing.items)
        return JobList(
            jobs=[translate_job(item, self._target, instances) for item in listing.items], total=listing.total
        )

    async def job_events(self, job: Job, limit: int) -> Events:
        stream = Stream(self._gate, routes.JOB_EVENTS, {"JobId": job.id})
        return await read_events(stream, lifetime(job, None, self.now), limit, job.created_at, None)

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events:
        stream = Stream(self._gate, routes.POD_EVENTS, _pod_ids(job, pod))
        return await read_events(stream, lifetime(job, pod, self.now), limit, pod.created_at or job.created_at, pod.id)

    async def pod_log(self, job: Job, pod: Pod, limit: int, period: Period | None = None) -> PodLog:
        tail = await Stream(self._gate, routes.POD_LOGS, _pod_ids(job, pod)).tail(lifetime(job, pod, self.now), limit)
        lines = [line.removesuffix("\n") for line in tail.lines]
        return PodLog(pod=pod.id, lines=lines, truncated=tail.truncated, reaches_end=tail.reaches_end)

    async def logged_since(self, job: Job, pod: Pod, since: datetime) -> bool:
        return bool(await Stream(self._gate, routes.POD_LOGS, _pod_ids(job, pod)).read(since, self.now + MARGIN, 1))

    async def sanity_checks(self, job: Job) -> list[SanityCheck]:
        if not job.sanity_check_enabled:
            return []
        checks = [
            SanityCheck(
                number=item.CheckNumber,
                phase=item.Phase,
                status=item.Status,
                passed=PASSED.get(item.Status),
                message=item.Message,
                started_at=moment(item.StartedAt),
                finished_at=moment(item.FinishedAt),
            )
            for item in (await self._gate.get(routes.SANITY_CHECKS, JobId=job.id)).SanityCheckResults
        ]
        return sorted(checks, key=lambda check: (check.number or 0, check.started_at or self.now))

    async def utilisation(self, job: Job) -> list[PodUtilisation]:
        end = job.finished_at or self.now
        start = end - timedelta(hours=1)
        if job.running_at and start < job.running_at < end:
            start = job.running_at
        gpu = await self._means(job, "GpuCoreUsage", start, end)
        memory = await self._means(job, "GpuMemoryUsage", start, end)
        pods = [pod.id for pod in job.pods if pod.node_rank is not None] or sorted(gpu | memory)
        return [PodUtilisation(pod=pod, gpu=gpu.get(pod), gpu_memory=memory.get(pod)) for pod in pods]

    async def queue_facts(self, job: Job) -> QueueFacts:
        return await read_queue_facts(self._gate, job)

    async def check_setup(self) -> Setup:
        return await permissions.check_setup(self._gate, self._target, self._account, self.now)

    async def _means(self, job: Job, metric: str, start: datetime, end: datetime) -> dict[str, float]:
        reply = await self._gate.get(
            routes.JOB_METRICS,
            JobId=job.id,
            MetricType=metric,
            TimeStep="5m",
            StartTime=stamp(start),
            EndTime=stamp(end),
        )
        return {
            series.PodId: fmean(values)
            for series in reply.PodMetrics
            if (values := [sample.Value for sample in series.Metrics if sample.Value is not None])
        }

    async def _instances(self, items: list[JobItem]) -> dict[str, EcsSpecItem]:
        """The instance types whose size the jobs do not state. When the call fails, those sizes stay unknown."""
        types = sorted(
            {spec.EcsSpec for item in items for spec in item.JobSpecs if spec.EcsSpec and not requested(spec)}
        )
        if not types:
            return {}
        try:
            page = await self._gate.get(
                routes.ECS_SPECS, InstanceTypes=",".join(types), PageNumber=1, PageSize=PAGE_SIZE
            )
        except TrainsleuthError:
            return {}
        return {spec.InstanceType: spec for spec in page.EcsSpecs if spec.InstanceType}


def _pod_ids(job: Job, pod: Pod) -> dict[str, str | None]:
    # The uid picks one incarnation of a pod that was restarted.
    return {"JobId": job.id, "PodId": pod.id, "PodUid": pod.uid}
