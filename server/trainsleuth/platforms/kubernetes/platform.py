"""Kubernetes behind the `Platform` interface."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.gpu_evidence import Capture
from trainsleuth.model.job import ChosenBy, Job, JobFilter, JobList, Period, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, NodeHealth, PodLog, PodUtilisation
from trainsleuth.model.usage import UsageQuery, Workloads
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.choosing import choose_job
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes import events, jobs, listing
from trainsleuth.platforms.kubernetes.finding import Found, find_job
from trainsleuth.platforms.kubernetes.ids import JobId, parse_id
from trainsleuth.platforms.kubernetes.logs import read_log
from trainsleuth.platforms.kubernetes.nodes import read_node_health
from trainsleuth.platforms.kubernetes.recreations import add_recreations
from trainsleuth.platforms.kubernetes.resources import Cluster
from trainsleuth.platforms.kubernetes.usage.reading import UsageReader
from trainsleuth.platforms.kubernetes.waiting import read_queue_facts
from trainsleuth.platforms.prometheus.client import Prometheus
from trainsleuth.platforms.prometheus.utilisation import RunningPod, pod_utilisation

# What `generateName` and a CronJob add to a name.
_SUFFIX = r"-?[bcdfghjklmnpqrstvwxz2456789]{5}|-\d{8}"
_SIMILAR_NAMES = 200
# dcgm-exporter samples a card, and Prometheus scrapes the exporter, up to a minute apart each.
_SCRAPED_WITHIN = timedelta(minutes=2)


@dataclass(frozen=True)
class Place:
    namespace: str
    # Whose newest job is meant, if not the caller's.
    user: str | None = None
    # The namespace was named, and is not just the context's, so usage keeps to it.
    only_namespace: bool = False


class KubernetesPlatform(Platform):
    def __init__(
        self,
        cluster: Cluster,
        place: Place,
        job_id: JobId | None,
        now: datetime,
        check: Callable[[], Awaitable[Setup]],
        prometheus: Prometheus | None = None,
    ) -> None:
        self.cluster = cluster
        self.namespace = place.namespace
        # None for saved output.
        self.prometheus = prometheus
        self.now = now
        self._job_id = job_id
        self._place = place
        self._check = check
        self._found: dict[str, Found] = {}

    async def close(self) -> None:
        await self.cluster.close()
        if self.prometheus:
            await self.prometheus.close()

    async def job(self, job_id: str | None = None) -> Job:
        found, chosen_by = (await self._find(job_id), None) if job_id else await self._target()
        now = self.now if self.cluster.is_live else None
        job, said = jobs.translate_job(found, now), []
        # Only an event tells a pod that cannot be created from one whose turn has not come.
        is_short = not job.ended and job.phase != "queued" and jobs.missing_pods(found)
        if is_short or found.kind.recreates_pods:
            said = await or_gap(events.controller_events(self.cluster, found), "job_events", []) or []
        if is_short and events.standing_refusal(said):
            job = jobs.translate_job(found, now, creation_refused=True)
        if found.kind.recreates_pods:
            add_recreations(job, said)
        if self.prometheus and self.prometheus.available:
            job.supplies += ["utilisation", "gpu_readings"]
        if chosen_by == "newest" and not job.user:
            job.notes.append(Phrase("note.unmarked_are_mine"))
        job.chosen_by = chosen_by
        return job

    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        return await listing.list_jobs(self.cluster, self.namespace, wanted, limit, self.now)

    async def job_events(self, job: Job, limit: int) -> Events:
        gaps: list[Gap] = []
        history = await events.job_history(self.cluster, await self._find(job.id), gaps)
        result = events.translate_events(history, (job.kind, job.name), limit)
        result.gaps = gaps + events.expiry(result, job.finished_at or job.created_at, self.now, "job_events")
        return result

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events:
        found = await self._find(job.id)
        said = events.since_creation(await events.events_of(self.cluster, found.namespace, "Pod", pod.id), found)
        result = events.translate_events(said, ("Pod", pod.id), limit)
        result.gaps = events.expiry(result, pod.finished_at or pod.created_at, self.now, "pod_events")
        return result

    async def pod_log(self, job: Job, pod: Pod, limit: int, period: Period | None = None) -> PodLog:
        return await read_log(self.cluster, job.namespace or self.namespace, pod, limit, period or Period())

    async def logged_since(self, job: Job, pod: Pod, since: datetime) -> bool:
        namespace = job.namespace or self.namespace
        return bool(await self.cluster.log(namespace, pod.id, pod.container, 1, pod.previous_run, since))

    async def utilisation(self, job: Job) -> list[PodUtilisation]:
        if not (self.prometheus and self.prometheus.available):
            raise TrainsleuthError("no_utilisation")
        pods = [RunningPod(job.namespace or "", pod.id, started_at=pod.started_at) for pod in job.pods]
        return await pod_utilisation(self.prometheus, pods, job.finished_at or self.now)

    async def workloads(self, query: UsageQuery) -> Workloads:
        if self.prometheus is None:
            return await super().workloads(query)
        waiting = await self._find(query.waiting.id) if query.waiting else None
        reader, only = UsageReader(self.cluster, query, self.now), self._place.only_namespace and not waiting
        return await reader.read(self.namespace, only, waiting, self.prometheus)

    async def node_health(self, job: Job, node: str) -> NodeHealth:
        return await read_node_health(self.cluster, job, node)

    async def gpu_readings(self, job: Job, node: str) -> list[Capture]:
        # Few diagnoses get here, and the metrics parser is slow to import.
        from trainsleuth.platforms.gpu import monitoring

        if self.prometheus is None:
            return []
        ends = filter(None, (pod.finished_at for pod in job.pods if pod.node == node))
        end = max(ends, default=job.finished_at or self.now)
        return await monitoring.read_node(self.prometheus, [node], min(end + _SCRAPED_WITHIN, self.now))

    async def queue_facts(self, job: Job) -> QueueFacts:
        return await read_queue_facts(self.cluster, await self._find(job.id), job)

    async def check_setup(self) -> Setup:
        return await self._check()

    async def _target(self) -> tuple[Found, ChosenBy | None]:
        if (wanted := self._job_id) is None:
            newest = await self.cluster.learn("job", lambda: choose_job(self, None, self._place.user))
            return await self._find(newest), "newest"
        try:
            return await self._find(str(wanted)), "name" if wanted.was_respelled else None
        except TrainsleuthError as error:
            if error.kind != "no_such_job" or wanted.kind or not self.cluster.is_live:
                raise
            absent = error
        return await self._find(await self.cluster.learn("job", lambda: self._choose_by(wanted.name, absent))), "name"

    async def _choose_by(self, name: str, absent: TrainsleuthError) -> str:
        """The one job whose name was generated from this one. Other names that hold it are listed in the error."""
        similar = await or_gap(self.list_jobs(JobFilter(name=name, user=self._place.user), _SIMILAR_NAMES), "job", [])
        if not (similar and similar.jobs):
            raise absent
        generated = [job.id for job in similar.jobs if re.fullmatch(f"{re.escape(name)}(?:{_SUFFIX})", job.name)]
        return generated[0] if len(generated) == 1 else await choose_job(self, name, self._place.user)

    async def _find(self, job_id: str) -> Found:
        if job_id not in self._found:
            if (wanted := parse_id(job_id)) is None:
                raise TrainsleuthError("bad_kubernetes_id", value=job_id)
            found = await find_job(self.cluster, replace(wanted, namespace=wanted.namespace or self.namespace))
            self._found[job_id] = self._found.setdefault(found.id, found)
        return self._found[job_id]
