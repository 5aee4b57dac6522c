"""Collects what PaiStudio knows about a job's quota."""

import asyncio
from contextlib import suppress
from typing import TypeVar

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Job, Resources
from trainsleuth.model.queue import Holder, Node, QueueFacts, QueuePlace, Quota, SchedulerView
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.gate import Gate, malformed
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.paging import Listing, read_pages
from trainsleuth.platforms.pai.scheduler import amount, translate_diagnosis
from trainsleuth.platforms.pai.studio_wire import Amount, Workload
from trainsleuth.platforms.pai.values import resources
from trainsleuth.platforms.wire import Route, Wire

T = TypeVar("T")


async def read_queue_facts(gate: Gate, job: Job) -> QueueFacts:
    """The published calls are made even when the diagnosis answers: it says nothing of the queue or the holders."""
    if not job.has_quota:
        return QueueFacts()
    gaps: list[Gap] = []
    refused: list[Gap] = []
    scheduler, quota, place, holders, nodes = await asyncio.gather(
        or_gap(_scheduler(gate, job), routes.DIAGNOSIS.action, refused),
        or_gap(_quota(gate, job), routes.GET_QUOTA.action, gaps),
        or_gap(_place(gate, job), routes.WORKLOADS.action, gaps),
        or_gap(_holders(gate, job), routes.USER_USAGES.action, gaps),
        or_gap(_nodes(gate, job), routes.NODES.action, gaps),
    )
    return QueueFacts(
        scheduler=scheduler,
        scheduler_gap=next(iter(refused), None),
        quota=quota,
        place=place,
        holders=holders,
        nodes=nodes,
        gaps=sorted(gaps, key=lambda gap: gap.source),
    )


async def _scheduler(gate: Gate, job: Job) -> SchedulerView:
    view = translate_diagnosis((await gate.get(routes.DIAGNOSIS, QuotaId=job.pool_id, JobId=job.id)).Diagnosis)
    if view == SchedulerView(strategy=view.strategy):
        raise malformed(routes.DIAGNOSIS)
    return view


async def _quota(gate: Gate, job: Job) -> Quota:
    item = await gate.get(routes.GET_QUOTA, QuotaId=job.pool_id, Verbose="true")
    details = item.QuotaDetails
    return Quota(
        id=item.QuotaId or job.pool_id or "",
        name=item.QuotaName,
        strategy=item.QueueStrategy or None,
        capacity=_first_stated(details.AllocatableQuota, details.ActualMinQuota),
        used=_first_stated(details.AllocatedQuota, details.RequestedQuota, details.UsedQuota),
    )


def _first_stated(*amounts: Amount | None) -> Resources:
    return next((stated for stated in map(amount, amounts) if stated != Resources()), Resources())


async def _place(gate: Gate, job: Job) -> QueuePlace | None:
    if job.phase != "queued":
        return None
    listing = await read_pages(
        gate,
        routes.WORKLOADS,
        lambda page: {workload.WorkloadId: workload for workload in page.Workloads},
        QuotaId=job.pool_id,
        BeforeWorkloadId=job.id,
        Status="Enqueued",
    )
    if listing.total is None:
        raise _incomplete(routes.WORKLOADS, listing)
    own = await _own_workload(gate, job)
    ahead = [other for other in listing.items if other.WorkloadId != job.id and not _is_behind(other, own)]
    gpus = [amount(other.Resource).gpu for other in ahead]
    return QueuePlace(
        ahead=listing.total - (len(listing.items) - len(ahead)),
        gpus_ahead=sum(filter(None, gpus)) if listing.complete and None not in gpus else None,
        reason=": ".join(filter(None, [own.Code, own.Reason])) or None,
    )


async def _own_workload(gate: Gate, job: Job) -> Workload:
    # The count stands without the platform's note on this job.
    with suppress(TrainsleuthError):
        page = await gate.get(routes.WORKLOADS, QuotaId=job.pool_id, WorkloadIds=job.id)
        return next((workload for workload in page.Workloads if workload.WorkloadId == job.id), Workload())
    return Workload()


def _is_behind(other: Workload, own: Workload) -> bool:
    return other.Position is not None and own.Position is not None and other.Position > own.Position


async def _holders(gate: Gate, job: Job) -> list[Holder]:
    listing = await read_pages(
        gate,
        routes.USER_USAGES,
        # The reply has two names for one list.
        lambda page: {usage.UserId or usage.Username: usage for usage in page.QuotaUserUsage or page.QuotaUserUsages},
        QuotaId=job.pool_id,
    )
    if not listing.complete:
        raise _incomplete(routes.USER_USAGES, listing)
    holders = [
        Holder(user=usage.Username or usage.UserId, workloads=usage.WorkloadCount, used=amount(usage.Resources.Used))
        for usage in listing.items
    ]
    return sorted(holders, key=lambda holder: (-(holder.used.gpu or 0), -(holder.used.cpu or 0), holder.user))


async def _nodes(gate: Gate, job: Job) -> list[Node]:
    listing = await read_pages(
        gate,
        routes.NODES,
        lambda page: {node.NodeName: node for node in page.Nodes},
        QuotaId=job.pool_id,
        Verbose="true",
    )
    if not listing.complete:
        raise _incomplete(routes.NODES, listing)
    return [
        Node(
            name=node.NodeName,
            ready=node.NodeStatus.lower() in ("ready", ""),
            status=node.NodeStatus,
            capacity=amount(node),
            used=resources(node.RequestGPU, node.RequestCPU, node.RequestMemory),
        )
        for node in listing.items
    ]


def _incomplete(route: Route[Wire], listing: Listing[T]) -> TrainsleuthError:
    return TrainsleuthError("incomplete_listing", action=route.action, count=len(listing.items))
