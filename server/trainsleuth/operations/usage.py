"""Lists a platform's workloads, under one deadline, and summarises them."""

import asyncio
from dataclasses import dataclass

from trainsleuth import limits
from trainsleuth.diagnosis.usage.summary import summarise
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.usage import LOW_PERCENT, UsageQuery, WorkloadType
from trainsleuth.model.usage_result import Filters, UsageResult
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.wire import unwrap
from trainsleuth.times import parse_time

DEFAULT_PERIOD = "7d"


@dataclass(frozen=True)
class UsageRequest:
    """The caller's words."""

    # A queued job, which the platform's target names too.
    job_id: str | None = None
    region: str | None = None
    cluster: str | None = None
    pool: str | None = None
    workload_type: WorkloadType | None = None
    user: str | None = None
    since: str | None = None
    until: str | None = None
    threshold: float = LOW_PERCENT


async def resource_usage(
    platform: Platform,
    request: UsageRequest,
    *,
    for_dashboard: bool = False,
    deadline_seconds: float = limits.DEADLINE_SECONDS,
) -> UsageResult:
    """The whole result, with no row left out. Raises `TrainsleuthError` if nothing can be listed."""
    deadline, now = asyncio.get_running_loop().time() + deadline_seconds, platform.now
    until = min(parse_time(request.until, now), now) if request.until else now
    since = parse_time(request.since, now) if request.since else parse_time(DEFAULT_PERIOD, until)
    if since >= until:
        raise TrainsleuthError("usage_period", since=f"{since:%F %R} UTC", until=f"{until:%F %R} UTC")
    if not 0 < request.threshold <= 100:
        raise TrainsleuthError("usage_threshold", value=str(request.threshold))
    filters = Filters(**{name: unwrap(getattr(request, name)) or None for name in Filters.model_fields})
    query = UsageQuery(since=since, threshold=request.threshold, deadline=deadline)
    if unwrap(request.job_id):
        # Unfiltered, because anyone's task of any type can be in its way.
        query.waiting = await platform.job()
    else:
        query.pool, query.workload_type, query.user = filters.pool, filters.workload_type, filters.user
    listing = await platform.workloads(query)
    return await asyncio.to_thread(summarise, listing, query, filters, until, now, views=for_dashboard)
