"""Translates a job of any kind, and places it in a phase by its own status and by its pods."""

from dataclasses import dataclass
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job, Phase, Pod, Restart, Restarts, Role
from trainsleuth.platforms.kubernetes import kinds, seats
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.pods import CRASH_LOOP, training_container
from trainsleuth.platforms.kubernetes.quantities import pod_request, resources

STATUSES: dict[Phase, str] = {
    "queued": "Pending",
    "starting": "Starting",
    "running": "Running",
    "failing": "Failing",
    "succeeded": "Succeeded",
    "failed": "Failed",
    "stopped": "Stopped",
    "unknown": "Unknown",
}

_STATED_CAUSES = {
    "DeadlineExceeded": "config.time_limit",
    "PreRunningDeadlineExceeded": "config.time_limit",
    "MPIJobEvicted": "resource.evicted",
    "ValidationFailed": "config.argument",
    "PyTorchJobFailedValidation": "config.argument",
    "TrainingRuntimeNotSupported": "config.argument",
}
_KEPT_RESTARTS = 50


@dataclass(frozen=True)
class _Ending:
    phase: Phase
    reason: str
    message: str
    time: datetime | None


def translate_job(found: Found, now: datetime | None, *, creation_refused: bool = False) -> Job:
    """Without `now`, a pod that runs is taken to be running well."""
    metadata, pods = found.job.metadata, seats.seat_pods(found)
    ending = _ending(found, pods)
    is_short = _runs_short(found, pods)
    spare = [pod.model_copy(update={"node_rank": None}) for pod in pods if is_short and _can_wait(pod)]
    pods = [pod for pod in pods if not (is_short and _can_wait(pod))]
    waits = (creation_refused and not is_short) or any(pod.phase == "pending" and not pod.node for pod in pods)
    phase = ending.phase if ending else _phase(found, pods, now, waits)
    if ending and phase == "stopped" and any(pod.phase == "failed" and not pod.evicted for pod in pods):
        # Volcano's policies also abort a job when one of its pods fails.
        phase = "failed" if found.kind is kinds.VOLCANO_JOB else phase
    restarts = _restarts(found, pods)
    job = Job(
        platform="kubernetes",
        id=found.id,
        name=found.name,
        kind=found.kind.resource.kind,
        namespace=found.namespace,
        user=found.user,
        priority=next((pod.spec.priority for pod in found.pods), None),
        phase=phase,
        status=_status(found, pods, phase),
        created_at=metadata.creationTimestamp or min(filter(None, (pod.created_at for pod in pods)), default=None),
        scheduled_at=_scheduled_at(found, pods, phase),
        running_at=_running_at(found, pods, phase),
        pool_id=found.kueue_queue or found.volcano_queue,
        has_quota=True,
        roles=[_role(each) for each in pod_sets(found, pods)],
        pods=[*(seats.at_last_failure(pods) if phase in ("failed", "failing") else pods), *spare],
        restarts=restarts,
        supplies=["nodes", "earlier_logs"],
        gaps=list(found.gaps),
    )
    if ending:
        job.reason_code, job.reason_message = ending.reason or None, ending.message or None
        job.stated_cause, job.finished_at = _STATED_CAUSES.get(ending.reason), ending.time
    if phase == "queued":
        job.waiting_since = _waiting_since(found, pods)
    elif phase == "failing" and waits:
        job.waiting_since = _waiting_since(found, pods) or job.created_at
        job.notes.append(_failed_and_waiting(found, pods))
    elif job.ended or job.has_failed:
        job.pods_gone = missing_pods(found) if found.pods_were_read else 0
    elif phase == "running" and now and found.job.spec.replicaSpecs and found.pods and not is_short:
        # Other kinds create their pods in stages, or scale them.
        job.pods_gone = missing_pods(found)
    if (gone := job.pods_gone) and phase != "stopped":
        job.gaps.append(TrainsleuthError("pods_gone", count=gone, total=gone + len(job.pods)).as_gap("pods"))
    return job


def _can_wait(pod: Pod) -> bool:
    return pod.role == "worker" and pod.phase == "pending" and not pod.reason


def _has_crashed(pod: Pod) -> bool:
    return pod.phase == "failed" and not pod.evicted and pod.stated_cause != "system.node_lost"


def _failed_and_waiting(found: Found, pods: list[Pod]) -> Phrase:
    unplaced = sum(pod.phase == "pending" and not pod.node for pod in pods) + missing_pods(found)
    failed = next(filter(_has_crashed, pods))
    return Phrase("note.failed_and_waiting", count=unplaced, pod=failed.id, code=failed.exit_code)


def _runs_short(found: Found, pods: list[Pod]) -> bool:
    """Whether it is elastic, and has started with fewer pods than it asks for."""
    absent = {
        each.role: each.pods - sum(pod.role == each.role and pod.phase != "pending" for pod in pods)
        for each in found.pod_sets
    }
    return absent.get("worker", 0) > 0 and all(count <= found.spare_pods(role) for role, count in absent.items())


def missing_pods(found: Found) -> int:
    pods = seats.seat_pods(found)
    return sum(max(0, each.pods - sum(pod.role == each.role for pod in pods)) for each in found.pod_sets)


def pod_sets(found: Found, pods: list[Pod]) -> list[kinds.PodSet]:
    """As declared, but sized by a real pod where there is one: admission adds defaults and sidecars."""
    specs = {seats.role_of(found, pod): pod.spec for pod in found.pods}
    declared = [each._replace(spec=specs.get(each.role, each.spec)) for each in found.pod_sets]
    others = sorted(specs.keys() - {each.role for each in declared})
    return declared + [kinds.PodSet(role, sum(pod.role == role for pod in pods), specs[role]) for role in others]


def _role(pod_set: kinds.PodSet) -> Role:
    container = training_container(pod_set.spec)
    size = resources(pod_request(pod_set.spec))
    return Role(name=pod_set.role, pods=pod_set.pods, per_pod=size, image=container.image if container else None)


def _ending(found: Found, pods: list[Pod]) -> _Ending | None:
    status, state = found.job.status, found.job.status.state
    if found.kind is kinds.POD:
        wire, pod = found.pods[0].status, pods[0]
        phase: Phase = "succeeded" if wire.phase == "Succeeded" and not pod.evicted else "failed"
        has_ended = wire.phase in ("Succeeded", "Failed")
        return _Ending(phase, wire.reason, wire.message, pod.finished_at) if has_ended else None
    # Ray's `jobStatus` is that of the latest try, and final only when no other follows.
    ray_word = status.jobStatus if status.jobDeploymentStatus == "Complete" else ""
    for phase, words in kinds.ENDINGS.items():
        if condition := next(filter(None, map(status.condition, words)), None):
            return _Ending(phase, condition.reason, condition.message, condition.lastTransitionTime)
        if state.phase in words:
            return _Ending(phase, state.reason, state.message, state.lastTransitionTime)
        if ray_word in words or status.jobDeploymentStatus in words:
            return _Ending(phase, status.reason, status.message, status.endTime)
    if found.is_suspended and not found.kueue_queue:
        suspended = status.condition("Suspended")
        return _Ending("stopped", "Suspended", "", suspended.lastTransitionTime if suspended else None)
    return None


def _phase(found: Found, pods: list[Pod], now: datetime | None, waits: bool) -> Phase:
    if found.is_suspended or (waits and not any(map(_has_crashed, pods))):
        return "queued"
    if not pods:
        return _phase_without_pods(found)
    if any(pod.phase in ("failed", "unknown") or (now and seats.is_looping(found, pod, now)) for pod in pods):
        return "failing"
    if any(pod.phase == "pending" for pod in pods):
        return "starting"
    if all(pod.phase == "succeeded" for pod in pods) and not found.was_read:
        return "succeeded"
    return "running" if any(pod.is_witness for pod in pods) else "starting"


def _phase_without_pods(found: Found) -> Phase:
    status = found.job.status
    if status.ready or status.condition("Running") or "Running" in (status.state.phase, status.jobDeploymentStatus):
        return "running"
    return "unknown" if status.active else "failing" if status.failed else "queued"


def _status(found: Found, pods: list[Pod], phase: Phase) -> str:
    if phase == "failing" and any(pod.status == CRASH_LOOP for pod in pods):
        return CRASH_LOOP
    return "Suspended" if found.is_suspended and phase in ("queued", "stopped") else STATUSES[phase]


def _waiting_since(found: Found, pods: list[Pod]) -> datetime | None:
    """A job that was preempted has waited only since then."""
    if found.is_suspended and (suspended := found.job.status.condition("Suspended")):
        return suspended.lastTransitionTime
    return min((pod.created_at for pod in pods if pod.created_at and not pod.node), default=None)


def _scheduled_at(found: Found, pods: list[Pod], phase: Phase) -> datetime | None:
    """When every seat first had a node."""
    if phase == "queued" or not pods or not all(pod.node for pod in pods):
        return None
    placed = {
        pod.metadata.name: (condition.lastTransitionTime if condition else None) or pod.metadata.creationTimestamp
        for pod in found.pods
        for condition in [pod.status.condition("PodScheduled")]
    }
    return max(filter(None, (placed[(pod.earlier or [pod])[0].id] for pod in pods)), default=None)


def _running_at(found: Found, pods: list[Pod], phase: Phase) -> datetime | None:
    """When every seat had first started, as far as Kubernetes remembers."""
    if phase in ("queued", "starting") or any(pod.never_started and not pod.earlier for pod in pods):
        return None
    runs = ((*pod.earlier, pod) for pod in pods if pod.node_rank is not None or pod.relays)
    firsts = (min(filter(None, (run.started_at for run in each)), default=None) for each in runs)
    running = found.job.status.condition("Running")
    return max(filter(None, firsts), default=running.lastTransitionTime if running else None)


def _restarts(found: Found, pods: list[Pod]) -> Restarts:
    seen = seats.restarts_seen(found, pods)
    restarts = found.kind.restarts(found.runner or found.job, found.pods, seen)
    if not found.was_read or (seen and not restarts.count):
        # Restarts that the controller does not count are not charged to its budget.
        restarts = Restarts(count=seen, count_source="restartCount")
    runs = sorted((run for pod in pods for run in pod.earlier if run.reason), key=_end_of)
    restarts.records = [
        Restart(time=run.finished_at, message=run.reason or "", pod=run.id, node=run.node)
        for run in runs[-_KEPT_RESTARTS:]
    ]
    return restarts


def _end_of(run: Pod) -> datetime:
    return run.finished_at or seats.LONG_AGO
