"""Diagnoses a job: asks the analysis what it wants, fetches that, and asks again, under one deadline."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.routing import assess
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.scanner import digest_log
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Pod
from trainsleuth.model.verdict import Scenario, Verdict
from trainsleuth.platforms.base import Platform

OnProgress = Callable[[int, int], Awaitable[None]]

# More than the gate lets through at once, and few enough that only so many logs are in memory.
_FETCHERS = 32


async def diagnose_job(
    platform: Platform,
    *,
    matcher: Matcher,
    scenario: Scenario | None = None,
    utilisation: bool = False,
    on_progress: OnProgress | None = None,
    given_logs: dict[str, list[Digest]] | None = None,
    deadline_seconds: float = limits.DEADLINE_SECONDS,
) -> Verdict:
    """Raises `TrainsleuthError` if the job itself cannot be read. Any other failure is a gap in the verdict."""
    deadline = asyncio.get_running_loop().time() + deadline_seconds
    dossier = Dossier(await platform.job(), platform.now, matcher, given_logs=given_logs)
    collector = _Collector(platform, dossier, on_progress)
    while True:
        assessment = assess(dossier, scenario, utilisation=utilisation)
        wants = [want for want in dict.fromkeys(assessment.wants) if want not in collector.asked]
        if not wants:
            return assessment.verdict
        await collector.fetch_all(wants, deadline)


class _Collector:
    def __init__(self, platform: Platform, dossier: Dossier, on_progress: OnProgress | None) -> None:
        self.dossier = dossier
        self.asked: set[Want] = set()
        self._platform = platform
        self._on_progress = on_progress
        self._answered: set[Want] = set()

    async def fetch_all(self, wants: list[Want], deadline: float) -> None:
        self.asked.update(wants)
        waiting = iter(wants)

        async def work() -> None:
            for want in waiting:
                await self._fetch_or_note(want)

        try:
            async with asyncio.timeout_at(deadline), asyncio.TaskGroup() as tasks:
                for _ in range(min(_FETCHERS, len(wants))):
                    tasks.create_task(work())
        except TimeoutError:
            for want in self.asked - self._answered:
                self.dossier.gaps[want] = Gap(source=want.kind, kind="timeout", reason=Phrase("error.deadline"))

    async def _fetch_or_note(self, want: Want) -> None:
        try:
            await self._fetch(want)
        except TrainsleuthError as error:
            self.dossier.gaps[want] = error.as_gap(want.kind)
        self._answered.add(want)
        if self._on_progress:
            await self._on_progress(len(self._answered), len(self.asked))

    async def _fetch(self, want: Want) -> None:
        platform, dossier, job = self._platform, self.dossier, self.dossier.job
        pod = want.pod or ""
        match want.kind:
            case "job_events":
                dossier.job_events = await platform.job_events(job, limits.JOB_EVENTS)
            case "pod_events":
                dossier.pod_events[pod] = await platform.pod_events(job, dossier.pods[pod], limits.POD_EVENTS)
            case "logs":
                dossier.add_log(want, await self._digest_log(dossier.pods[pod], want.amount))
            case "earlier_logs":
                dossier.earlier_logs[pod] = await self._digest_log(dossier.pods[pod].earlier[-1], limits.LOG_LINES)
            case "node":
                dossier.nodes[want.node or ""] = await platform.node_health(job, want.node or "")
            case "recent_output":
                since = dossier.now - timedelta(minutes=want.amount)
                dossier.recent_output[pod, want.amount] = await platform.logged_since(job, dossier.pods[pod], since)
            case "sanity_checks":
                dossier.sanity_checks = await platform.sanity_checks(job)
            case "quota":
                dossier.quota = await platform.queue_facts(job)
            case "utilisation":
                dossier.utilisation = await platform.utilisation(job)

    async def _digest_log(self, pod: Pod, lines: int) -> list[Digest]:
        log = await self._platform.pod_log(self.dossier.job, pod, lines)
        source = Source(
            pod.id, pod.id, pod.node, pod.node_rank, starts_late=log.truncated, ends_early=not log.reaches_end
        )
        # Breaks within one of the platform's lines must not shift the line numbers.
        text = "\n".join(line.replace("\n", "\r") for line in log.lines)
        return digest_log(source, [text], self.dossier.matcher)
