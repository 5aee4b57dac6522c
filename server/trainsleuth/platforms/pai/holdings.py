"""Translates jobs, and the other workloads of a quota, for the usage analysis."""

from datetime import datetime

from trainsleuth.model.job import Phase
from trainsleuth.model.usage import Workload, WorkloadType
from trainsleuth.platforms.moments import moment
from trainsleuth.platforms.pai import studio_wire
from trainsleuth.platforms.pai.dlc_wire import JobItem
from trainsleuth.platforms.pai.instances import Size
from trainsleuth.platforms.pai.jobs import is_preemptible
from trainsleuth.platforms.pai.lifecycle import PHASES, RETAINED, WAITING, earliest, finished_at
from trainsleuth.platforms.pai.preemption import Step, preemption_of, steps_of
from trainsleuth.platforms.pai.scheduler import amount
from trainsleuth.platforms.pai.values import resources

_TYPES: dict[str, WorkloadType] = {"dlc": "training", "dsw": "notebook", "eas": "service"}


def of_job(item: JobItem, region: str | None, size: Size, now: datetime) -> Workload:
    gpus = resources(item.RequestGPU, "", "").gpu if size.gpus is None else size.gpus
    steps, finished = steps_of(item), finished_at(item)
    # `Duration` includes the wait, and `GmtRunningTime` can be that of the latest run.
    started = earliest([moment(item.GmtRunningTime), *(step.start for step in steps if step.status == "Running")])
    preemptible = is_preemptible(item)
    preemption = preemption_of(item, steps, preemptible=preemptible)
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
        instance_type=size.instance_type,
        gpu_type=size.gpu_type,
        instances=size.pods,
        pods=size.pods,
        gpus=gpus,
        gpus_held=gpus if item.Status in RETAINED else 0 if item.Status in WAITING else None,
        cpus=size.cpus,
        created_at=moment(item.GmtCreateTime),
        started_at=started,
        finished_at=finished,
        running_seconds=_seconds_out_of_queue(steps, started, finished or now) if started else None,
        preemptible=preemptible and (bool(preemption.happened) or not _had_its_own_share(item)),
        preempted=preemption.happened,
        first_preempted_at=preemption.first_at,
    )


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
