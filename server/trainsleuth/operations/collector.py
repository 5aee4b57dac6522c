"""Asks the analysis what it wants, fetches that, and asks again, under one deadline."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.dossier import WHOLE_JOB, Assessment, Dossier, Want
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.scanner import digest_log
from trainsleuth.logs.thinning import thin, without_older_steps
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Pod
from trainsleuth.model.telemetry import PodLog
from trainsleuth.model.verdict import Verdict
from trainsleuth.platforms.base import Platform

OnProgress = Callable[[int, int], Awaitable[None]]

# More than the gate lets through at once, and few enough that only so many logs are in memory.
_FETCHERS = 96
# From here on, logs are thinned, and the analysis would hold up a server's other calls if it ran on the event loop.
_MANY_PODS = 200
_USUAL_RANKS = 8
_PROGRESS_STEPS = 100


class Collector:
    def __init__(
        self, platform: Platform, dossier: Dossier, deadline: float, on_progress: OnProgress | None = None
    ) -> None:
        """`deadline` is on the event loop's clock."""
        self.dossier = dossier
        self._platform = platform
        self._deadline = deadline
        self._on_progress = on_progress
        self._digesting = asyncio.Lock()
        self._asked: set[Want] = set()
        self._answered: set[Want] = set()

    async def conclude(
        self, assess: Callable[[Dossier], Assessment], choose: Callable[[list[Want]], list[Want]] = list
    ) -> Verdict:
        """The verdict once nothing more is wanted. `choose` can leave some of a round's wants unread."""
        while True:
            is_large = len(self.dossier.job.pods) > _MANY_PODS
            assessment = await asyncio.to_thread(assess, self.dossier) if is_large else assess(self.dossier)
            wants = choose([want for want in dict.fromkeys(assessment.wants) if want not in self._asked])
            if not wants:
                return assessment.verdict
            await self._fetch_all(wants)

    async def _fetch_all(self, wants: list[Want]) -> None:
        self._asked.update(wants)
        # The few wants that are no log's tail must not wait behind thousands that are.
        waiting = iter(sorted(wants, key=lambda want: (want.kind, want.amount) == ("logs", limits.LOG_LINES)))

        async def work() -> None:
            for want in waiting:
                await self._fetch_or_note(want)

        try:
            async with asyncio.timeout_at(self._deadline), asyncio.TaskGroup() as tasks:
                for _ in range(min(_FETCHERS, len(wants))):
                    tasks.create_task(work())
        except TimeoutError:
            for want in self._asked - self._answered:
                self.dossier.gaps[want] = Gap(source=want.source, kind="timeout", reason=Phrase("error.deadline"))

    async def _fetch_or_note(self, want: Want) -> None:
        try:
            await self._fetch(want)
        except TrainsleuthError as error:
            if not (want.optional and error.kind == "not_recorded"):
                self.dossier.gaps[want] = error.as_gap(want.source)
        self._answered.add(want)
        done, total = len(self._answered), len(self._asked)
        if self._on_progress and (done == total or done % (total // _PROGRESS_STEPS + 1) == 0):
            await self._on_progress(done, total)
        # A replay, or a source that is down, answers without ever yielding to the deadline.
        await asyncio.sleep(0)

    async def _fetch(self, want: Want) -> None:
        platform, dossier, job = self._platform, self.dossier, self.dossier.job
        pod = want.pod or ""
        match want.kind:
            case "job_events":
                dossier.job_events = await platform.job_events(job, limits.JOB_EVENTS)
            case "pod_events":
                dossier.pod_events[pod] = await platform.pod_events(job, dossier.pods[pod], limits.POD_EVENTS)
            case "logs":
                dossier.add_log(want, await self._digest_log(dossier.pods.get(pod), want.amount))
            case "earlier_logs":
                dossier.earlier_logs[pod] = await self._digest_log(dossier.pods[pod].earlier[-1], limits.LOG_LINES)
            case "run_log":
                run = dossier.pods[pod].earlier[want.amount]
                dossier.run_logs[pod, want.amount] = await self._digest_log(run, limits.LOG_LINES)
            case "node":
                dossier.nodes[want.node or ""] = await platform.node_health(job, want.node or "")
            case "gpu_readings":
                dossier.gpu_readings[want.node or ""] = await platform.gpu_readings(job, want.node or "")
            case "recent_output":
                dossier.recent_output[pod, want.amount] = await self._logged_within(pod, want.amount)
            case "sanity_checks":
                dossier.sanity_checks = await platform.sanity_checks(job)
            case "quota":
                dossier.quota = await platform.queue_facts(job)
            case "utilisation":
                dossier.utilisation = await platform.utilisation(job)

    async def _logged_within(self, name: str, minutes: int) -> bool:
        dossier = self.dossier
        if name not in dossier.pods:
            raise TrainsleuthError("not_supplied", what="log_times")
        return await self._platform.logged_since(
            dossier.job, dossier.pods[name], dossier.now - timedelta(minutes=minutes)
        )

    async def _digest_log(self, pod: Pod | None, lines: int) -> list[Digest]:
        job = self.dossier.job
        log = await (self._platform.pod_log(job, pod, lines) if pod else self._platform.job_log(job, lines))
        # One log to a turn of the event loop, so that a server's other calls go on in between.
        async with self._digesting:
            await asyncio.sleep(0)
            if pod and lines <= limits.LOG_LINES and pod.id in self._thinned_pods:
                return self._digest_thinly(log, pod)
            return digest_tail(log, pod, self.dossier.matcher)

    @cached_property
    def _thinned_pods(self) -> set[str]:
        pods = self.dossier.training_pods
        return {pod.id for pod in pods[1:-1]} if len(pods) > _MANY_PODS else set()

    def _digest_thinly(self, log: PodLog, pod: Pod) -> list[Digest]:
        matcher = self.dossier.matcher
        ranks = max([_USUAL_RANKS, *(int(role.per_pod.gpu or 0) for role in self.dossier.job.roles)])
        log.lines = without_older_steps(log.lines, ranks, matcher, has_failed=self.dossier.job.has_failed)
        digests = digest_tail(log, pod, matcher)
        for digest in digests:
            thin(digest)
        return digests


def digest_tail(log: PodLog, pod: Pod | None, matcher: Matcher) -> list[Digest]:
    """Without a pod, the log is the whole job's."""
    source = Source(pod.id, pod.id, pod.node, pod.node_rank) if pod else Source(WHOLE_JOB)
    # Breaks within one of the platform's lines must not shift the line numbers.
    text = "\n".join(line.replace("\n", "\r") for line in log.lines)
    digests = digest_log(replace(source, starts_late=log.truncated, ends_early=not log.reaches_end), [text], matcher)
    for digest in digests:
        digest.merges_nodes = digest.merges_nodes or pod is None
    return digests
