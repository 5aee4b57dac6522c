"""PAI behind the `Platform` protocol."""

import asyncio
import re
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, JobFilter, JobList, Period, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, PodLog, PodUtilisation, SanityCheck
from trainsleuth.model.usage import UsageQuery, Workloads
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.choosing import choose_job
from trainsleuth.platforms.gate import Gate, malformed
from trainsleuth.platforms.moments import moment, stamp
from trainsleuth.platforms.pai import permissions, routes
from trainsleuth.platforms.pai.account import PaiAccount
from trainsleuth.platforms.pai.events import read_events
from trainsleuth.platforms.pai.instances import read_instances
from trainsleuth.platforms.pai.jobs import translate_job
from trainsleuth.platforms.pai.metrics import read_utilisation
from trainsleuth.platforms.pai.quotas import read_queue_facts
from trainsleuth.platforms.pai.scheduler import PASSED
from trainsleuth.platforms.pai.searching import search_jobs
from trainsleuth.platforms.pai.tail import Stream, Window
from trainsleuth.platforms.pai.usage import read_workloads
from trainsleuth.platforms.pai.values import is_id
from trainsleuth.platforms.pai.windows import MARGIN, lifetime, narrowed
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.wire import echo

# Anything else that begins with "dlc" can as well be a display name, such as "dlc-test".
_SURELY_AN_ID = re.compile(r"dlc[a-z0-9]{13}|dlc-?[0-9]{14}-.+")
# Translating this many pods takes long enough to hold up a server's other calls.
_MANY_PODS = 500


class PaiPlatform(Platform):
    def __init__(self, gate: Gate, target: ResolvedTarget, now: datetime, account: PaiAccount | None) -> None:
        self._gate = gate
        self._target = target
        self._account = account
        self.now = now

    async def close(self) -> None:
        await self._gate.close()

    async def job(self, job_id: str | None = None) -> Job:
        if job_id:
            return await self._read_job(job_id)
        named = self._target.job_id
        if not named or not is_id(named):
            return await self._chosen_job()
        try:
            return await self._read_job(named)
        except TrainsleuthError as refusal:
            if _SURELY_AN_ID.fullmatch(named) or refusal.kind not in ("job_not_found", "request_rejected"):
                raise
            try:
                return await self._chosen_job()
            except TrainsleuthError as error:
                raise error if error.kind == "ambiguous_name" else refusal from None

    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        return await search_jobs(self._gate, self._target, self.now, wanted, limit)

    async def workloads(self, query: UsageQuery) -> Workloads:
        return await read_workloads(self._gate, self._target, self.now, query)

    async def job_events(self, job: Job, limit: int) -> Events:
        stream = Stream(self._gate, routes.JOB_EVENTS, {"JobId": job.id})
        return await read_events(stream, lifetime(job, None, self.now), limit, job.created_at, None)

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events:
        stream = Stream(self._gate, routes.POD_EVENTS, _pod_ids(job, pod))
        return await read_events(stream, lifetime(job, pod, self.now), limit, pod.created_at or job.created_at, pod.id)

    async def pod_log(self, job: Job, pod: Pod, limit: int, period: Period | None = None) -> PodLog:
        window: Window | None = lifetime(job, pod, self.now)
        if window and not pod.uid and any(pod is earlier for current in job.pods for earlier in current.earlier):
            # Without a uid, only its times tell it from the pod that replaced it.
            window = narrowed(window, Period(since=pod.created_at, until=pod.finished_at))
        if (window := window and narrowed(window, period or Period())) is None:
            return PodLog(pod=pod.id)
        if pod.container:
            await self._check_container(job, pod, window)
        stream = Stream(self._gate, routes.POD_LOGS, _pod_ids(job, pod) | {"Containers": pod.container})
        tail = await stream.tail(window, limit)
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
        return await read_utilisation(self._gate, job, self.now)

    async def queue_facts(self, job: Job) -> QueueFacts:
        return await read_queue_facts(self._gate, job)

    async def check_setup(self) -> Setup:
        return await permissions.check_setup(self._gate, self._target, self._account, self.now)

    async def _read_job(self, job_id: str) -> Job:
        item = await self._gate.get(routes.GET_JOB, JobId=job_id, NeedDetail="true")
        if not item.JobId and not item.Status:
            raise malformed(routes.GET_JOB)
        item.JobId = job_id
        instances = await read_instances(self._gate, [item])
        if len(item.Pods) > _MANY_PODS:
            return await asyncio.to_thread(translate_job, item, self._target, instances)
        return translate_job(item, self._target, instances)

    async def _chosen_job(self) -> Job:
        name, user = self._target.job_id, self._target.user
        job = await self._read_job(await self._gate.learn("job", lambda: choose_job(self, name, user)))
        job.chosen_by = "name" if name else "newest"
        return job

    async def _check_container(self, job: Job, pod: Pod, window: Window) -> None:
        """Only a reply for its log names a pod's containers, and a wrong name must not pass for an empty log."""
        times = {"StartTime": stamp(window.start), "EndTime": stamp(window.end)}
        info = (await self._gate.get(routes.POD_LOGS, MaxLines=1, **_pod_ids(job, pod), **times)).ContainerInfo
        if (
            info
            and info.MainContainer
            and pod.container not in (names := [info.MainContainer, *info.SidecarContainers])
        ):
            choices = echo(", ".join(names), 300)
            raise TrainsleuthError("unknown_container", name=echo(pod.container or ""), pod=pod.id, choices=choices)


def _pod_ids(job: Job, pod: Pod) -> dict[str, str | None]:
    # The uid picks one incarnation of a pod that was restarted.
    return {"JobId": job.id, "PodId": pod.id, "PodUid": pod.uid}
