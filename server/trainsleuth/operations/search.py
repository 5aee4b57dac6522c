"""Finds the lines of a job's logs that a caller asks for: by pod or rank, attempt, container, time and text."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.dossier import WHOLE_JOB
from trainsleuth.diagnosis.excerpts import Selection, lines_of_attempt, select_lines
from trainsleuth.diagnosis.joining import ranks_by_gpus
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.diagnosis.restarts import earlier_rounds, latest_attempt
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job, Period, Pod
from trainsleuth.model.results import LogsResult
from trainsleuth.model.telemetry import PodLog
from trainsleuth.operations.collector import digest_tail
from trainsleuth.operations.facts import chosen, clamped, extent, find_pod, parse_period
from trainsleuth.platforms.base import Platform

_SOUGHT_CHARS = 1000


@dataclass(frozen=True)
class LogQuery:
    pod_id: str | None = None
    rank: int | None = None
    # From 1; -1 is the one before the latest.
    attempt: int | None = None
    container: str | None = None
    since: str | None = None
    until: str | None = None
    contains: str | None = None
    context_lines: int = limits.CONTEXT_LINES
    max_lines: int = limits.LOG_LINES


async def get_pod_logs(platform: Platform, query: LogQuery, matcher: Matcher) -> LogsResult:
    if len(query.contains or "") > _SOUGHT_CHARS:
        raise TrainsleuthError("search_too_long", limit=_SOUGHT_CHARS)
    limit, notes = clamped(query.max_lines, limits.LOG_LINES)
    period = parse_period(query.since, query.until, platform.now)
    job = await platform.job()
    reader = _Reader(platform, job, period if query.since or query.until else None, matcher)
    pod = await _choose_pod(reader, query)
    run, attempt_in_log = _choose_run(job, pod, query.attempt) if pod else (None, query.attempt)
    run = _in_container(run, query.container) if run and query.container else run
    is_search = bool(query.contains or attempt_in_log or query.rank is not None)
    log = await (reader.read_deeply(run) if is_search else reader.read(run, limit))
    lines = [line.rstrip("\n") for line in log.lines]
    if attempt_in_log:
        lines = lines_of_attempt(lines, reader.digest(run, log)[0], attempt_in_log)
    context, capped = clamped(query.context_lines, limits.LOG_LINES // 2 - 1, least=0)
    selection = Selection(query.rank, query.contains or None, context, limit)
    excerpt = select_lines(lines, selection)
    notes = [*chosen(job), *notes, *capped, *([Phrase("note.previous_run")] if run and run.previous_run else [])]
    notes += [Phrase("note.other_ranks", count=excerpt.of_other_ranks)] if excerpt.of_other_ranks else []
    if query.contains:
        notes.append(
            Phrase("note.searched", text=query.contains, excerpt=excerpt, lines=len(lines), more=log.truncated)
        )
    truncated = log.truncated or excerpt.left_out
    return LogsResult(
        job_id=job.id,
        pod_id=run.id if run else WHOLE_JOB,
        lines=excerpt.lines,
        truncated=truncated,
        matches=excerpt.matches if query.contains else None,
        notes=notes + extent(log.model_copy(update={"truncated": truncated and not query.contains})),
    )


class _Reader:
    """Reads a pod's log, or without a pod the whole job's."""

    def __init__(self, platform: Platform, job: Job, period: Period | None, matcher: Matcher) -> None:
        self.job = job
        self._platform = platform
        self._period = period
        self._matcher = matcher

    async def read(self, pod: Pod | None, lines: int) -> PodLog:
        if pod:
            return await self._platform.pod_log(self.job, pod, lines, self._period)
        if self._period:
            raise TrainsleuthError("not_supplied", what="log_times")
        return await self._platform.job_log(self.job, lines)

    async def read_deeply(self, pod: Pod | None) -> PodLog:
        try:
            return await self.read(pod, limits.DEEP_LOG_LINES)
        except TrainsleuthError as error:
            # A recording has a pod's log only as deep as its diagnosis read it.
            if error.kind != "not_recorded":
                raise
            return await self.read(pod, limits.LOG_LINES)

    def digest(self, pod: Pod | None, log: PodLog) -> list[Digest]:
        return digest_tail(log, pod, self._matcher)

    async def tail_digests(self, pod: Pod) -> list[Digest]:
        with suppress(TrainsleuthError):
            return self.digest(pod, await self._platform.pod_log(self.job, pod, limits.LOG_LINES))
        return []


async def _choose_pod(reader: _Reader, query: LogQuery) -> Pod | None:
    job = reader.job
    if "job_log" in job.supplies:
        return None
    if query.rank is None or query.pod_id or not job.pods:
        return find_pod(job, query.pod_id)
    if launcher := next((pod for pod in job.pods if pod.relays), None):
        return launcher
    return await _pod_of_rank(reader, query.rank)


async def _pod_of_rank(reader: _Reader, rank: int) -> Pod:
    """The logs say which ranks a pod has. One rank for each GPU is assumed only where they do not contradict it."""
    pods = {pod.id: pod for pod in reader.job.pods if pod.node_rank is not None}
    assumed = ranks_by_gpus(reader.job)
    guess = next((pods[name] for name, ranks in assumed.items() if rank in ranks), None)
    asked = [*pods.values()]
    if len(asked) > limits.DEEP_LOG_PODS:
        asked = [*asked[: limits.DEEP_LOG_PODS - 2], asked[-1], *filter(None, [guess])]
    digests = [each for some in await asyncio.gather(*map(reader.tail_digests, asked)) for each in some]
    stated = {each.source.pod or "": ranks for each in digests if (ranks := each.latest.stated_ranks())}
    if found := next((name for name, ranks in stated.items() if rank in ranks and name in pods), None):
        return pods[found]
    if guess and all(ranks <= set(assumed.get(name, ())) for name, ranks in stated.items()):
        return guess
    size = Topology(digests).ranks_per_pod or 1
    by_place = {pod.node_rank: pod for pod in pods.values()}
    in_order = all(
        each // size == pods[name].node_rank for name, ranks in stated.items() for each in ranks if name in pods
    )
    if len(stated) > 1 and in_order and rank >= 0 and rank // size in by_place:
        return by_place[rank // size]
    if len(pods) == 1 and not assumed and rank >= 0:
        return asked[0]
    raise TrainsleuthError("unknown_rank", rank=rank, pods=len(pods))


def _choose_run(job: Job, pod: Pod, attempt: int | None) -> tuple[Pod, int | None]:
    """The run of the pod that an attempt was, or else the attempt's number within the pod's one log."""
    if not attempt:
        return pod, None
    if not pod.earlier and not pod.previous_run:
        return pod, attempt
    rounds = earlier_rounds(job)
    latest = latest_attempt(job, rounds)
    runs = {each.number: run.pod for each in rounds for run in each.runs if run.successor == pod.id} | {latest: pod}
    number = latest + attempt if attempt < 0 else attempt
    if number not in runs:
        raise TrainsleuthError("unknown_attempt", attempt=attempt, first=min(runs), last=latest)
    return runs[number], None


def _in_container(pod: Pod, container: str) -> Pod:
    name = container.strip()
    if name == pod.container:
        return pod
    # A platform that lists none checks the name itself.
    if pod.containers and name not in pod.containers:
        raise TrainsleuthError("unknown_container", name=name, pod=pod.id, choices=", ".join(pod.containers))
    return pod.model_copy(update={"container": name, "previous_run": False})
