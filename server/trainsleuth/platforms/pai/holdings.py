"""Translates jobs, and the other workloads of a quota, for the usage analysis."""

from collections.abc import Mapping
from datetime import datetime

from trainsleuth.model.job import Phase, ResourceName, Role
from trainsleuth.model.usage import Workload, WorkloadType
from trainsleuth.platforms.pai import studio_wire
from trainsleuth.platforms.pai.dlc_wire import EcsSpecItem, JobItem
from trainsleuth.platforms.pai.jobs import is_preemptible, translate_role
from trainsleuth.platforms.pai.lifecycle import PHASES, RETAINED, WAITING, earliest, finished_at
from trainsleuth.platforms.pai.preemption import Step, preemption_of, steps_of
from trainsleuth.platforms.pai.scheduler import amount
from trainsleuth.platforms.pai.values import moment, resources

_TYPES: dict[str, WorkloadType] = {"dlc": "training", "dsw": "notebook", "eas": "service"}


def of_job(item: JobItem, region: str | None, instances: Mapping[str, EcsSpecItem], now: datetime) -> Workload:
    roles = [translate_role(spec, instances.get(spec.EcsSpec)) for spec in item.JobSpecs if spec.PodCount]
    main = max(roles, key=lambda role: role.pods * (role.per_pod.gpu or 0), default=None)
    gpus = _demand(roles, "gpu")
    gpus = resources(item.RequestGPU, "", "").gpu if gpus is None else gpus
    steps, finished = steps_of(item), finished_at(item)
    # `Duration` includes the wait, and `GmtRunningTime` can be that of the latest run.
    started = earliest([moment(item.GmtRunningTime), *(step.start for step in steps if step.status == "Running")])
    preemption = preemption_of(item, steps, preemptible=is_preemptible(item))
    pods = sum(role.pods for role in roles) or None
    return Workload(
        id=item.JobId,
        name=item.DisplayName,
        kind=item.JobType,
        status=item.Status,
        phase=PHASES.get(item.Status, "unknown"),
        user=item.Username or None,
        user_id=item.UserId or None,
        region=region,
        workspace=item.WorkspaceId or None,
        pool=item.ResourceQuotaName or item.ResourceName or item.ResourceId or None,
        pool_id=item.ResourceId or None,
        instance_type=main and main.instance_type,
        gpu_type=main and main.gpu_type,
        instances=pods,
        pods=pods,
        gpus=gpus,
        gpus_held=gpus if item.Status in RETAINED else 0 if item.Status in WAITING else None,
        cpus=_demand(roles, "cpu"),
        created_at=moment(item.GmtCreateTime),
        started_at=started,
        finished_at=finished,
        running_seconds=_seconds_out_of_queue(steps, started, finished or now) if started else None,
        preemptible=is_preemptible(item) and (bool(preemption.happened) or not _had_its_own_share(item)),
        preempted=preemption.happened,
        first_preempted_at=preemption.first_at,
    )


def _demand(roles: list[Role], name: ResourceName) -> float | None:
    amounts = [role.per_pod.amount(name) for role in roles]
    if not amounts or None in amounts:
        return None
    return sum(role.pods * (each or 0) for role, each in zip(roles, amounts, strict=True))


def _had_its_own_share(item: JobItem) -> bool:
    """It would have accepted idle resources, and the listing says that it ran on guaranteed ones."""
    accepts = {item.Settings.OversoldType, *(spec.OversoldType for spec in item.JobSpecs)} - {""}
    on_spot = item.EnablePreemptibleJob or any(spec.UseSpotInstance for spec in item.JobSpecs)
    ran = bool(item.GmtRunningTime)
    return ran and item.UseOversoldResource is False and accepts == {"AcceptQuotaOverSold"} and not on_spot


def _seconds_out_of_queue(steps: list[Step], started: datetime, end: datetime) -> float | None:
    """None unless it queued again."""
    if not any(step.status in WAITING and step.start > started for step in steps):
        return None
    ends = [*(step.start for step in steps[1:]), end]
    spans = (until - step.start for step, until in zip(steps, ends, strict=True) if step.status == "Running")
    return sum(max(0.0, span.total_seconds()) for span in spans)


def of_quota(item: studio_wire.Workload, quota_id: str, region: str | None) -> Workload:
    demand, phase = amount(item.Resource), _phase_in_quota(item)
    return Workload(
        id=item.WorkloadId,
        name=item.WorkloadName,
        type=_TYPES.get(item.WorkloadType.lower(), "training" if item.WorkloadId.startswith("dlc") else "other"),
        kind=item.WorkloadType.upper(),
        status=item.WorkloadStatus or item.Status,
        phase=phase,
        user=item.UserName or None,
        user_id=item.UserId or None,
        region=region,
        workspace=item.WorkspaceId or None,
        pool_id=item.QuotaId or quota_id,
        gpus=0 if demand.gpu is None and demand.cpu else demand.gpu,
        cpus=demand.cpu,
        created_at=moment(item.GmtCreatedTime),
        started_at=None if phase == "queued" else moment(item.GmtDequeuedTime),
        preemptible=item.UseOversoldResource,
    )


def _phase_in_quota(item: studio_wire.Workload) -> Phase:
    """Each product has its own statuses. The one in the queue says whether it has been given resources."""
    phase = PHASES.get(item.WorkloadStatus, "stopped" if item.WorkloadStatus == "Deleted" else "unknown")
    if phase in ("succeeded", "failed", "stopped"):
        return phase
    if item.Status == "Enqueued":
        return "queued"
    if item.Status == "Dequeued" or item.GmtDequeuedTime:
        return "running" if phase == "running" or not item.WorkloadStatus else "starting"
    return phase
