"""RLark behind `Platform`."""

import re
from collections.abc import Awaitable
from datetime import datetime

from trainsleuth.errors import PlatformError, TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import ChosenBy, Job, JobFilter, JobList, Period, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, NodeHealth, NodeSign, PodLog
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.choosing import choose_job
from trainsleuth.platforms.gate import malformed
from trainsleuth.platforms.probing import Prober
from trainsleuth.platforms.rlark import events, listing, reading, routes
from trainsleuth.platforms.rlark.gateway import Gateway
from trainsleuth.platforms.rlark.jobs import translate_job
from trainsleuth.platforms.rlark.objects import JobObject
from trainsleuth.platforms.rlark.reading import Found
from trainsleuth.platforms.rlark.waiting import read_queue_facts
from trainsleuth.platforms.rlark.wrappers import TAIL_LINES

_JOB_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
# Nothing has this name, and a proxy decides before the gateway looks for it.
_PROBE = "trainsleuth-permission-check"


class RlarkPlatform(Platform):
    def __init__(self, gateway: Gateway, name: str | None, now: datetime, access: Phrase | None) -> None:
        self._gateway = gateway
        self._name = name
        self._access = access
        self._found: dict[str, Found] = {}
        self.now = now

    async def close(self) -> None:
        await self._gateway.gate.close()

    async def job(self, job_id: str | None = None) -> Job:
        name, chosen_by = (job_id, None) if job_id else await self._choose()
        job = translate_job(await self._find(name), self.now)
        job.chosen_by = chosen_by
        job.notes += [Phrase("note.rlark_no_owner")] if chosen_by == "newest" else []
        return job

    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        return await listing.list_jobs(self._gateway, wanted, limit, self.now)

    async def job_events(self, job: Job, limit: int) -> Events:
        """A job has none of its own, so these are its tasks' and its pods'."""
        found = await self._find(job.id)
        of_pods = [
            events.translate_event(event, pod, named=True) for pod, said in found.events.items() for event in said
        ]
        result = events.newest([*of_pods, *(each for task in found.tasks for each in events.task_events(task))], limit)
        result.gaps = [gap for gap in found.gaps if gap.source != "logs"]
        return result

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events:
        wire = next(each for _, each in (await self._find(job.id)).pods if each.spec.podName == pod.id)
        said = await reading.read_events(self._gateway, wire)
        return events.newest([events.translate_event(event, pod.id) for event in said], limit)

    async def pod_log(self, job: Job, pod: Pod, limit: int, period: Period | None = None) -> PodLog:
        if period and (period.since or period.until):
            raise TrainsleuthError("not_supplied", what="log_times")
        lines = reading.log_of(await reading.read_logs(self._gateway, job.id), pod.id)
        return PodLog(pod=pod.id, lines=lines[-limit:], truncated=len(lines) > limit or len(lines) >= TAIL_LINES)

    async def node_health(self, job: Job, node: str) -> NodeHealth:
        found = await self._find(job.id)
        namespace = next((pod.metadata.namespace for _, pod in found.pods if pod.status.node == node), None)
        if namespace is None:
            return NodeHealth(seen=False)
        wire = await self._gateway.get(routes.NODE, name=node, namespace=namespace)
        signs = [NodeSign(time=event.lastTime, message=events.describe(event)) for event in wire.status.events]
        # A cordoned node reads Offline too, and its pods run on.
        if wire.status.phase == "Offline" and not wire.spec.unschedulable:
            signs.append(NodeSign(message="phase: Offline, unschedulable: false", holds=True, cause="system.node_lost"))
        return NodeHealth(signs=signs, seen=namespace not in found.cut_off)

    async def queue_facts(self, job: Job) -> QueueFacts:
        return await read_queue_facts(self._gateway, await self._find(job.id))

    async def check_setup(self) -> Setup:
        setup, get = Setup(platform="rlark", credentials=self._access), self._gateway.get
        try:
            await get(routes.JOBS, limit=1)
        except TrainsleuthError as error:
            setup.problem = error.phrase
            return setup
        probes: dict[str, Awaitable[object]] = {
            **{route.action: get(route, limit=1) for route in routes.LISTS},
            **{route.action: get(route, name=_PROBE) for route in (routes.LOGS, routes.POD_EVENTS)},
            **{route.action: get(route) for route in (routes.STORAGE_CLASSES, routes.REGISTRIES)},
        }
        setup.permissions = await Prober("gateway_denied", harmless=["not_on_gateway"]).probe_all(probes)
        return setup

    async def _choose(self) -> tuple[str, ChosenBy | None]:
        if self._name and _JOB_NAME.fullmatch(self._name):
            try:
                await self._get(self._name)
                return self._name, None
            except PlatformError as error:
                if error.kind != "not_on_gateway":
                    raise
        chosen = await self._gateway.gate.learn("job", lambda: choose_job(self, self._name, None))
        return chosen, "name" if self._name else "newest"

    async def _get(self, name: str) -> JobObject:
        wire = await self._gateway.get(routes.JOB, name=name)
        if wire.metadata.name != name:
            raise malformed(routes.JOB)
        return wire

    async def _find(self, name: str) -> Found:
        if name not in self._found:
            self._found[name] = await reading.read_job(self._gateway, await self._get(name))
        return self._found[name]
