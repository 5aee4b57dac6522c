"""Finds out which calls the credentials permit, by making the cheapest form of each."""

import asyncio
from collections.abc import Awaitable
from datetime import datetime, timedelta

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.setup import Permission, Setup
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.moments import stamp
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.account import PaiAccount
from trainsleuth.platforms.pai.dlc_wire import JobItem, PodItem
from trainsleuth.platforms.pai.values import is_id
from trainsleuth.platforms.pai.windows import listing_arguments
from trainsleuth.platforms.probing import UNREACHABLE, Prober
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.wire import Route, W, Wire

# What the first call's failure says about every other call.
_FATAL = ("key_rejected", "token_expired", "clock_skew", *UNREACHABLE)
# A job that has left the queue, or has no sanity check or pod any more, is refused whatever the permissions.
_ABOUT_THE_SAMPLE = ("no_such_resource", "request_rejected")


class _Prober(Prober):
    def __init__(self, gate: Gate) -> None:
        super().__init__("permission_denied")
        self._gate = gate

    async def call(self, route: Route[W], **arguments: str | int | None) -> W | None:
        return await self.probe(routes.ram_action(route), self._gate.get(route, **arguments))

    def error(self, route: Route[Wire]) -> TrainsleuthError | None:
        return self.errors.get(routes.ram_action(route))

    def outcome(self, route: Route[Wire]) -> Permission:
        needs = "quota" if route.service == "studio" else "pod" if "{PodId}" in route.path else "job"
        permission = self.permission(routes.ram_action(route), needs)
        if (error := self.error(route)) and error.kind in _ABOUT_THE_SAMPLE and "{JobId}" in route.path:
            permission.outcome = "not_checked"
        return permission


async def check_setup(gate: Gate, target: ResolvedTarget, account: PaiAccount | None, now: datetime) -> Setup:
    """Without an `account` this is a replay, which has nothing to check."""
    setup = Setup(platform="pai", region=target.region)
    if account is None:
        setup.credentials = Phrase("setup.replay")
        return setup
    setup.credentials = account.credentials.origin if account.credentials else None
    if account.problem:
        setup.problem = account.problem.phrase
        return setup
    prober = _Prober(gate)
    listed = await prober.call(routes.LIST_JOBS, PageNumber=1, PageSize=1, **listing_arguments(target, now))
    if (error := prober.error(routes.LIST_JOBS)) and error.kind in _FATAL:
        setup.problem = error.phrase
        return setup
    job_id = target.job_id if is_id(target.job_id) else listed.Jobs[0].JobId if listed and listed.Jobs else None
    await asyncio.gather(
        prober.call(routes.ECS_SPECS, PageNumber=1, PageSize=1),
        prober.call(routes.LIST_QUOTAS, PageNumber=1, PageSize=1),
        _probe_job(prober, job_id, now),
    )
    setup.permissions = [prober.outcome(route) for route in routes.ROUTES]
    return setup


async def _probe_job(prober: _Prober, job_id: str | None, now: datetime) -> None:
    if not job_id:
        return
    job = await prober.call(routes.GET_JOB, JobId=job_id, NeedDetail="true") or JobItem()
    if (error := prober.error(routes.GET_JOB)) and error.kind == "job_not_found":
        return
    recent = {"JobId": job_id, "StartTime": stamp(now - timedelta(minutes=5)), "EndTime": stamp(now)}
    calls: list[Awaitable[object]] = [
        prober.call(routes.JOB_EVENTS, MaxEventsNum=1, **recent),
        prober.call(routes.SANITY_CHECKS, JobId=job_id),
        prober.call(routes.JOB_METRICS, MetricType="GpuCoreUsage", **recent),
    ]
    if (pod := next(iter(job.Pods), PodItem())).PodId:
        calls += [
            prober.call(routes.POD_EVENTS, PodId=pod.PodId, PodUid=pod.PodUid or None, MaxEventsNum=1, **recent),
            prober.call(routes.POD_LOGS, PodId=pod.PodId, PodUid=pod.PodUid or None, MaxLines=1, **recent),
        ]
    if job.ResourceId.startswith("quota"):
        calls += [
            prober.call(routes.GET_QUOTA, QuotaId=job.ResourceId),
            prober.call(routes.DIAGNOSIS, QuotaId=job.ResourceId, JobId=job_id),
        ]
        listings: list[Route[Wire]] = [routes.WORKLOADS, routes.USER_USAGES, routes.NODES]
        calls += [prober.call(route, QuotaId=job.ResourceId, PageNumber=1, PageSize=1) for route in listings]
    await asyncio.gather(*calls)
