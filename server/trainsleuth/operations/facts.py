"""Plain facts about a job, within the fixed limits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from trainsleuth import __version__, limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Job, JobFilter, Period, Pod
from trainsleuth.model.results import (
    EventsResult,
    JobResult,
    JobRow,
    JobsResult,
    PodRow,
    QuotaResult,
    SanityResult,
    SetupResult,
)
from trainsleuth.model.telemetry import Events, PodLog
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.connect import connect, platforms_meant
from trainsleuth.platforms.recording import Recording
from trainsleuth.platforms.wire import unwrap
from trainsleuth.times import parse_time

_LISTED_PODS = 40


async def get_job(platform: Platform) -> JobResult:
    job = await platform.job()
    listed = job.pods
    if len(listed) > _LISTED_PODS:
        listed = sorted(job.pods, key=lambda pod: pod.phase in ("running", "succeeded"))[:_LISTED_PODS]
    notes = [Phrase("note.some_pods", shown=len(listed), total=len(job.pods))] if listed is not job.pods else []
    copied = JobResult.model_fields.keys() & Job.model_fields.keys() - JobRow.model_fields.keys() - {"pods", "notes"}
    return JobResult(
        **_row(job),
        **{name: getattr(job, name) for name in copied},
        quota_id=job.pool_id,
        pod_counts=Counter(pod.status for pod in job.pods),
        pods=[PodRow(pod_id=pod.id, **pod.model_dump(include=set(PodRow.model_fields))) for pod in listed],
        notes=[*chosen(job), *notes, *job.notes, *_unread(job.gaps)],
    )


async def list_jobs(
    platform: Platform, max_jobs: int = 20, *, since: str | None = None, until: str | None = None, **filters: Any
) -> JobsResult:
    """`filters` are the other fields of `JobFilter`."""
    limit, notes = clamped(max_jobs, limits.LISTED_JOBS)
    typed = {name: unwrap(value) or None if isinstance(value, str) else value for name, value in filters.items()}
    wanted = JobFilter(**typed, **dict(parse_period(since, until, platform.now)))
    # A user who is named is the one meant by "mine".
    wanted.mine = wanted.mine and not wanted.user
    listing = await platform.list_jobs(wanted, limit)
    notes += listing.notes + _unread(listing.gaps)
    return JobsResult(total=listing.total, jobs=[JobRow(**_row(job)) for job in listing.jobs[:limit]], notes=notes)


async def get_job_events(platform: Platform, max_events: int = limits.JOB_EVENTS) -> EventsResult:
    limit, notes = clamped(max_events, limits.JOB_EVENTS)
    job = await platform.job()
    events = await platform.job_events(job, limit)
    notes += chosen(job) + extent(events) + _unread(events.gaps)
    return EventsResult(job_id=job.id, events=events.items, truncated=events.truncated, notes=notes)


async def get_pod_events(platform: Platform, pod_id: str | None, max_events: int = limits.POD_EVENTS) -> EventsResult:
    limit, notes = clamped(max_events, limits.POD_EVENTS)
    job = await platform.job()
    pod = find_pod(job, pod_id)
    events = await platform.pod_events(job, pod, limit)
    notes += chosen(job) + extent(events) + _unread(events.gaps)
    return EventsResult(job_id=job.id, pod_id=pod.id, events=events.items, truncated=events.truncated, notes=notes)


async def sanity_check_results(platform: Platform) -> SanityResult:
    job = await platform.job()
    available, checks = "sanity_checks" in job.supplies, await platform.sanity_checks(job)
    return SanityResult(
        job_id=job.id, available=available, enabled=job.sanity_check_enabled, checks=checks, notes=chosen(job)
    )


async def quota_diagnosis(platform: Platform, matcher: Matcher) -> QuotaResult:
    verdict = await diagnose_job(platform, matcher=matcher, scenario="queue")
    shared = {name: getattr(verdict, name) for name in ("job_id", "status", "cause", "summary", "queue", "notes")}
    evidence = [item.model_copy(update={"open": None}) for item in verdict.evidence]
    return QuotaResult(**shared, evidence=evidence, gaps=verdict.coverage.gaps)


async def check_setup(target: Target, defaults: Target | None = None, replay: Sequence[Recording] = ()) -> SetupResult:
    """Checks every platform, unless the target singles one out."""
    setups = []
    names = [target.platform] if replay else platforms_meant(target, defaults)
    for name in names:
        job_id = target.job_id if len(names) == 1 else None
        async with connect(replace(target, platform=name, job_id=job_id), defaults=defaults, replay=replay) as platform:
            setups.append(await platform.check_setup())
    ready = any(each.outcome == "permitted" for setup in setups for each in setup.permissions)
    return SetupResult(version=__version__, ready=ready, platforms=setups)


def _row(job: Job) -> dict[str, Any]:
    return {
        "job_id": job.id,
        "name": job.name,
        "status": job.status,
        "phase": job.phase,
        "user": job.user or job.user_id,
        "gpus": job.demand("gpu"),
        "created_at": job.created_at,
    }


def parse_period(since: str | None, until: str | None, now: datetime) -> Period:
    period = Period(since=parse_time(since, now) if since else None, until=parse_time(until, now) if until else None)
    if period.since and period.until and period.since > period.until:
        raise TrainsleuthError("empty_period", since=since, until=until)
    return period


def clamped(asked: int, limit: int, least: int = 1) -> tuple[int, list[Phrase]]:
    granted = max(least, min(asked, limit))
    return granted, [] if granted == asked else [Phrase("note.clamped", asked=asked, granted=granted)]


def chosen(job: Job) -> list[Phrase]:
    return [Phrase("report.chosen", by=job.chosen_by, job_id=job.id)] if job.chosen_by else []


def _unread(gaps: list[Gap]) -> list[Phrase]:
    return [Phrase("report.gap", gap=gap) for gap in gaps]


def extent(page: Events | PodLog) -> list[Phrase]:
    if not page.reaches_end:
        return [Phrase("note.end_not_reached")]
    return [Phrase("note.older_exist")] if page.truncated else []


def find_pod(job: Job, pod_id: str | None) -> Pod:
    """By its id, or by what follows the job's id in it. Without either, the pod of the first rank."""
    if not job.pods:
        raise TrainsleuthError("no_pods", status=job.status)
    wanted = (pod_id or "").strip()
    if not wanted:
        return job.pods[0]
    for pod in (*job.pods, *(run for each in job.pods for run in reversed(each.earlier))):
        if pod.id in (wanted, f"{job.id}-{wanted}", f"{job.name}-{wanted}"):
            return pod
    raise TrainsleuthError(
        "unknown_pod", pod=wanted, pods=", ".join(pod.id for pod in job.pods[:4]), count=len(job.pods)
    )
