"""Translates PAI-DLC's job object."""

import re
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import quote, urlencode

from pydantic import ValidationError

from trainsleuth.model.job import Job, Links, Pod, Resources, Role, StatusChange
from trainsleuth.platforms.moments import moment
from trainsleuth.platforms.pai.dlc_wire import EcsSpecItem, JobItem, ReasonDocument, Spec
from trainsleuth.platforms.pai.lifecycle import PHASES, PLACED, earliest, finished_at, first_in
from trainsleuth.platforms.pai.pods import translate_pods
from trainsleuth.platforms.pai.restarts import translate_restarts
from trainsleuth.platforms.pai.values import WORKSPACE_ID, resources
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.redaction import redact_data

_STATED_CAUSES = {
    "ResourceAllocateFailed": "resource.capacity",
    "JobEvicted": "resource.evicted",
    "InvalidParameter": "config.argument",
}
_ON_IDLE_RESOURCES = ("AcceptQuotaOverSold", "ForceQuotaOverSold")


def translate_job(item: JobItem, target: ResolvedTarget, instances: Mapping[str, EcsSpecItem]) -> Job:
    reason = _reason_document(item.ReasonMessage)
    workspace = item.WorkspaceId or target.workspace
    history = [
        StatusChange(status=step.Status, phase=PHASES.get(step.Status, "unknown"), time=moment(step.StartTime))
        for step in item.StatusHistory
    ]
    if all(step.time for step in history):
        history.sort(key=lambda step: step.time or datetime.min)
    job = Job(
        platform="pai",
        id=item.JobId,
        name=item.DisplayName,
        kind=item.JobType,
        region=target.region,
        workspace=workspace,
        user_id=item.UserId or None,
        user=item.Username or None,
        priority=item.Priority,
        phase=PHASES.get(item.Status, "unknown"),
        restarting="Restarting" in (item.Status, item.SubStatus),
        status=item.Status,
        sub_status=item.SubStatus or None,
        reason_code=item.ReasonCode or None,
        reason_message=_reason_text(reason) or item.ReasonMessage or None,
        stated_cause=_STATED_CAUSES.get(item.ReasonCode),
        created_at=moment(item.GmtCreateTime),
        running_at=moment(item.GmtRunningTime) or first_in(item, "Running"),
        history=history,
        pool_id=item.ResourceId or None,
        has_quota=item.ResourceId.startswith("quota"),
        preemptible=is_preemptible(item),
        sanity_check_enabled=item.Settings.EnableSanityCheck,
        roles=[translate_role(spec, instances.get(spec.EcsSpec)) for spec in item.JobSpecs],
        pods=translate_pods(item, reason),
        restarts=translate_restarts(item),
        links=_links(item.JobId, target.region, workspace),
    )
    job.scheduled_at = _scheduled_at(job, item)
    job.finished_at = finished_at(item)
    return job


def _reason_document(message: str) -> ReasonDocument:
    try:
        document = ReasonDocument.model_validate_json(message)
    except ValidationError:
        return ReasonDocument()
    # The gate saw this text with its JSON escapes, which can disguise a secret or a control.
    return ReasonDocument.model_validate(redact_data(document.model_dump()))


def _reason_text(reason: ReasonDocument) -> str:
    """Exit codes go to their pods. A reason in words has no other place than here."""
    worded = dict.fromkeys(entry.reason for entry in reason.content if not re.fullmatch(r"-?\d*", entry.reason))
    reasons = ", ".join(worded)
    return f"{reason.overview} ({reasons})" if reason.overview and reasons else reason.overview or reasons


def is_preemptible(item: JobItem) -> bool:
    return bool(
        item.EnablePreemptibleJob
        or item.UseOversoldResource
        or item.Settings.OversoldType in _ON_IDLE_RESOURCES
        or any(spec.UseSpotInstance or spec.OversoldType in _ON_IDLE_RESOURCES for spec in item.JobSpecs)
    )


def requested(spec: Spec) -> Resources | None:
    """What a spec itself asks for each pod. None when it leaves that to its instance type."""
    config = spec.ResourceConfig
    amounts = resources(config.GPU, config.CPU, config.Memory)
    if not (amounts.gpu or amounts.cpu or amounts.memory_gib):
        return None
    if not config.GPU and not spec.EcsSpec:
        amounts.gpu = 0
    return amounts


def translate_role(spec: Spec, instance: EcsSpecItem | None) -> Role:
    instance = instance or EcsSpecItem()
    return Role(
        name=spec.Type.lower(),
        pods=spec.PodCount,
        per_pod=requested(spec) or Resources(gpu=instance.Gpu, cpu=instance.Cpu, memory_gib=instance.Memory),
        instance_type=spec.EcsSpec or None,
        gpu_type=spec.ResourceConfig.GPUType or instance.GpuType or None,
        image=spec.Image or None,
        spot=spec.UseSpotInstance,
    )


def _scheduled_at(job: Job, item: JobItem) -> datetime | None:
    if stated := first_in(item, *PLACED):
        return stated
    pods: list[Pod] = [incarnation for pod in job.pods for incarnation in (*pod.earlier, pod)]
    if started := earliest([job.running_at, *(pod.started_at for pod in pods)]):
        return started
    placed = [pod for pod in pods if pod.node]
    # A job is submitted before it queues, so that time only dates what something else has proved.
    if job.status in PLACED or job.phase == "succeeded" or (placed and job.phase != "queued"):
        return earliest(pod.created_at for pod in placed or pods) or moment(item.GmtSubmittedTime) or job.created_at
    return None


def _links(job_id: str, region: str | None, workspace: str | None) -> Links:
    workspace = workspace if re.fullmatch(WORKSPACE_ID, workspace or "") else None
    query = urlencode({name: value for name, value in (("regionId", region), ("workspaceId", workspace)) if value})
    page = f"https://pai.console.aliyun.com/?{query}#/dlc/jobs/{quote(job_id, safe='')}"
    return Links(overview=f"{page}/overview", monitor=f"{page}/monitor")
