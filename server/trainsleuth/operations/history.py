"""Diagnoses the other recent jobs of a node that a verdict blames, with a bounded number of reads."""

import asyncio
from collections.abc import Awaitable, Sequence
from datetime import timedelta
from functools import partial

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis import history
from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.routing import assess
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, JobFilter
from trainsleuth.model.verdict import Verdict
from trainsleuth.operations.collector import Collector
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.recording import Recording

# The verdict itself is ready, and should not be kept waiting.
_SECONDS = 10.0
_LISTED_JOBS = 50

Examined = tuple[Job, Verdict] | None


async def add_node_history(
    verdict: Verdict, platform: Platform, recordings: Sequence[Recording], matcher: Matcher, deadline: float
) -> None:
    node = next(iter(history.blamed_nodes(verdict)), None)
    if node is None:
        return
    deadline = min(deadline, asyncio.get_running_loop().time() + _SECONDS)
    examiner = _Examiner(node, matcher, deadline)
    recorded = {each.job_id: each for each in sorted(recordings, key=lambda each: each.now) if each.job_id}
    recorded.pop(verdict.job_id or "", None)
    try:
        async with asyncio.timeout_at(deadline):
            listed, unlisted, is_whole = await _list_others(platform, node, verdict.job_id)
    except (TrainsleuthError, TimeoutError) as failure:
        error = failure if isinstance(failure, TrainsleuthError) else TrainsleuthError("deadline")
        # A recording holds a history only if its own run read one.
        if error.kind != "not_recorded":
            verdict.coverage.gaps.append(error.as_gap("node_history"))
        if not recorded:
            return
        listed, unlisted, is_whole = [], 0, False
    outcomes = await asyncio.gather(
        *(examiner.of_platform(platform, job_id) for job_id in listed if job_id not in recorded),
        *(examiner.of_recording(recording) for recording in reversed(recorded.values())),
    )
    others = {job.id: (job, its) for job, its in filter(None, outcomes) if job.id != verdict.job_id}
    days = None if recorded else limits.HISTORY_DAYS
    verdict.node_history = history.summarise(node, [*others.values()], unlisted + examiner.failures, days)
    verdict.node_history.complete = (is_whole or bool(recorded)) and not verdict.node_history.not_examined


async def _list_others(platform: Platform, node: str, job_id: str | None) -> tuple[list[str], int, bool]:
    """The ids to examine, how many more there are, and whether the search reached every job."""
    since = platform.now - timedelta(days=limits.HISTORY_DAYS)
    listing = await platform.list_jobs(JobFilter(node=node, since=since), _LISTED_JOBS)
    others = [job.id for job in listing.jobs if job.id != job_id and job.phase not in ("queued", "starting")]
    return others[: limits.HISTORY_JOBS], len(others[limits.HISTORY_JOBS :]), not (listing.gaps or listing.notes)


class _Examiner:
    def __init__(self, node: str, matcher: Matcher, deadline: float) -> None:
        self._node = node
        self._matcher = matcher
        self._deadline = deadline
        self.failures = 0

    async def of_platform(self, platform: Platform, job_id: str) -> Examined:
        return await self._counting_failure(self._examine(platform, job_id, limits.HISTORY_READS))

    async def of_recording(self, recording: Recording) -> Examined:
        async def replay() -> Examined:
            async with connect(Target(), replay=[recording]) as platform:
                return await self._examine(platform, None, len(recording.exchanges) + limits.HISTORY_READS)

        return await self._counting_failure(replay())

    async def _counting_failure(self, examination: Awaitable[Examined]) -> Examined:
        try:
            async with asyncio.timeout_at(self._deadline):
                return await examination
        except (TrainsleuthError, TimeoutError):
            self.failures += 1
            return None

    async def _examine(self, platform: Platform, job_id: str | None, reads: int) -> Examined:
        job = await platform.job(job_id)
        # A platform that listed the job knows better: it remembers pods that are gone.
        if job_id is None and not history.ran_on(job, self._node):
            return None
        here = {pod.id for pod in job.pods if pod.node == self._node}

        def within_budget(wants: list[Want]) -> list[Want]:
            nonlocal reads
            # Readings refine a ticket, and do not change which node is blamed.
            wants = [want for want in wants if want.kind != "gpu_readings"]
            # Half of what is left, so that a later round can still read deeper.
            chosen = sorted(wants, key=lambda want: want.pod is not None and want.pod not in here)[: reads // 2]
            reads -= len(chosen)
            return chosen

        collector = Collector(platform, Dossier(job, platform.now, self._matcher), self._deadline + 1)
        return job, await collector.conclude(partial(assess, scenario=None), within_budget)
