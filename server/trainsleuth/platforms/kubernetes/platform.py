"""Kubernetes behind the `Platform` protocol."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Job, JobFilter, JobList, Period, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, NodeHealth, PodLog, PodUtilisation
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.kubernetes import events, jobs, listing
from trainsleuth.platforms.kubernetes.finding import Found, find_job
from trainsleuth.platforms.kubernetes.ids import JobId
from trainsleuth.platforms.kubernetes.nodes import read_node_health
from trainsleuth.platforms.kubernetes.resources import Cluster, or_gap
from trainsleuth.platforms.kubernetes.waiting import read_queue_facts


class KubernetesPlatform(Platform):
    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        job_id: JobId | None,
        now: datetime,
        check: Callable[[], Awaitable[Setup]],
    ) -> None:
        self.cluster = cluster
        self.namespace = namespace
        self._job_id = job_id
        self._check = check
        self._found: Found | None = None
        self.now = now

    async def close(self) -> None:
        await self.cluster.close()

    async def job(self, job_id: str | None = None) -> Job:
        found, now = await self._find(), self.now if self.cluster.is_live else None
        job = jobs.translate_job(found, now)
        if job.ended or job.phase == "queued" or not jobs.missing_pods(found):
            return job
        # Only an event tells a pod that cannot be created from one whose turn has not come.
        said = await or_gap(events.controller_events(self.cluster, found), "job_events", [])
        return jobs.translate_job(found, now, creation_refused=True) if events.standing_refusal(said or []) else job

    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        return await listing.list_jobs(self.cluster, self.namespace, wanted.status, limit, self.now)

    async def job_events(self, job: Job, limit: int) -> Events:
        found = await self._find()
        gaps: list[Gap] = []
        history = await events.job_history(self.cluster, found, gaps)
        result = events.translate_events(history, (job.kind, job.name), limit)
        result.gaps = gaps + events.expiry(result, job.finished_at or job.created_at, self.now, "job_events")
        return result

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events:
        found = await self._find()
        said = events.since_creation(await events.events_of(self.cluster, found.namespace, "Pod", pod.id), found)
        result = events.translate_events(said, ("Pod", pod.id), limit)
        result.gaps = events.expiry(result, pod.finished_at or pod.created_at, self.now, "pod_events")
        return result

    async def pod_log(self, job: Job, pod: Pod, limit: int, period: Period | None = None) -> PodLog:
        lines = await self.cluster.log(self.namespace, pod.id, pod.container, limit, pod.previous_run)
        return PodLog(pod=pod.id, lines=lines, truncated=len(lines) >= limit)

    async def logged_since(self, job: Job, pod: Pod, since: datetime) -> bool:
        return bool(await self.cluster.log(self.namespace, pod.id, pod.container, 1, pod.previous_run, since))

    async def utilisation(self, job: Job) -> list[PodUtilisation]:
        raise TrainsleuthError("no_utilisation")

    async def node_health(self, job: Job, node: str) -> NodeHealth:
        return await read_node_health(self.cluster, job, node)

    async def queue_facts(self, job: Job) -> QueueFacts:
        return await read_queue_facts(self.cluster, await self._find(), job)

    async def check_setup(self) -> Setup:
        return await self._check()

    async def _find(self) -> Found:
        if self._job_id is None:
            raise TrainsleuthError("no_job_name")
        self._found = self._found or await find_job(self.cluster, self._job_id)
        return self._found
