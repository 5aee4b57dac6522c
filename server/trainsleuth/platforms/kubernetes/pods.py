"""Translates one pod: which of its containers matters, how that ended, and what the pod's own status blames."""

import re
from datetime import datetime, timedelta

from trainsleuth.model.job import Pod, PodPhase
from trainsleuth.platforms.kubernetes.objects import (
    DEFAULT_CONTAINER,
    Condition,
    Container,
    ContainerStatus,
    PodObject,
    PodSpec,
    StateDetail,
)
from trainsleuth.platforms.kubernetes.quantities import container_request

CRASH_LOOP = "CrashLoopBackOff"
NODE_SHUTDOWN = "imminent node shutdown"

_PHASES: dict[str, PodPhase] = {
    "Pending": "pending",
    "Running": "running",
    "Succeeded": "succeeded",
    "Failed": "failed",
}
_TRAINER_NAMES = re.compile(r"pytorch|node|train(?:er|ing)?|main|worker|master|mpi.*|ray-.*")
_SIDECAR_NAMES = re.compile(
    r"istio|linkerd|envoy|proxy|sidecar|fluent|filebeat|logtail|vault|exporter|tensorboard|fuse"
)
_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing")
_CAUSES = {
    "OOMKilled": "runtime.host_oom",
    "Evicted": "resource.evicted",
    "Preempting": "resource.preempted",
    "DeadlineExceeded": "config.time_limit",
    "NodeLost": "system.node_lost",
    "BidFailed": "resource.spot_reclaimed",
    "PreemptionByScheduler": "resource.preempted",
    "EvictionByEvictionAPI": "resource.evicted",
    "TerminationByKubelet": "resource.evicted",
    "DeletionByTaintManager": "resource.evicted",
    "DeletionByDeviceTaintManager": "resource.evicted",
    "DeletionByPodGC": "system.node_lost",
}
# Between the clocks of a node and of the control plane.
CLOCK_SLACK = timedelta(seconds=5)


def training_container(spec: PodSpec, default: str | None = None) -> Container | None:
    def unlikeliness(container: Container) -> tuple[bool, bool, bool, bool]:
        has_gpu = any("gpu" in name and amount for name, amount in container_request(container).items())
        name = container.name
        return not has_gpu, name != default, not _TRAINER_NAMES.fullmatch(name), bool(_SIDECAR_NAMES.search(name))

    return min(spec.containers, key=unlikeliness, default=None)


def restart_count(wire: PodObject) -> int:
    status = _telling_status(wire)
    return status.restartCount if status else 0


def translate_pod(wire: PodObject) -> Pod:
    """Its `earlier` holds the container's previous run, if it had one."""
    status = _telling_status(wire) or ContainerStatus(name=_trainer_name(wire))
    pod = Pod(
        id=wire.metadata.name,
        uid=wire.metadata.uid or None,
        phase=_PHASES.get(wire.status.phase or "Pending", "unknown"),
        status=wire.status.phase or "Pending",
        node=wire.spec.nodeName or None,
        created_at=wire.metadata.creationTimestamp,
        container=status.name or None,
        containers=[each.name for each in (*wire.spec.containers, *wire.spec.initContainers)],
    )
    is_init = status in wire.status.initContainerStatuses
    state, last = status.state, status.lastState.terminated
    earlier = [_ended(pod.model_copy(update={"previous_run": True}), last, wire, is_init)] if last else []
    if state.terminated and not (last and state.terminated.reason == "ContainerStatusUnknown"):
        _ended(pod, state.terminated, wire, is_init)
    elif earlier and (state.terminated or (state.waiting and state.waiting.reason == CRASH_LOOP)):
        pod = earlier.pop()
        pod.status, pod.phase = CRASH_LOOP if state.waiting else pod.status, "failed"
    elif state.running and not is_init:
        pod.started_at, pod.sub_status = state.running.startedAt, _looping_sidecar(wire)
        pod.phase = "running" if pod.phase == "pending" else pod.phase
    elif state.waiting or state.running:
        _waiting(pod, status, is_init)
    pod.earlier = earlier
    _blame(pod, wire)
    return pod


def _trainer_name(wire: PodObject) -> str:
    container = training_container(wire.spec, wire.metadata.annotations.get(DEFAULT_CONTAINER))
    return container.name if container else ""


def _telling_status(wire: PodObject) -> ContainerStatus | None:
    """The training container's, unless another container is what keeps the pod from starting."""
    name = _trainer_name(wire)
    trainer = next((each for each in wire.status.containerStatuses if name in (each.name, "")), None)
    has_ended = trainer and (trainer.state.terminated or trainer.lastState.terminated)
    blocked = [each for each in wire.status.containerStatuses if _is_blocked(each)]
    if blocked and trainer not in blocked and not has_ended:
        return blocked[0]
    if trainer and (trainer.state.running or has_ended):
        return trainer
    sidecars = {each.name for each in wire.spec.initContainers if each.restartPolicy == "Always"}
    for status in wire.status.initContainerStatuses:
        state = status.state
        is_done = state.running if status.name in sidecars else state.terminated and not state.terminated.exitCode
        if not is_done:
            return status
    return trainer


def _is_blocked(status: ContainerStatus) -> bool:
    wait = status.state.waiting
    return bool(wait and wait.reason not in _ORDINARY_WAITS and not status.lastState.terminated)


def _looping_sidecar(wire: PodObject) -> str | None:
    statuses = (*wire.status.initContainerStatuses, *wire.status.containerStatuses)
    looping = (each for each in statuses if each.state.waiting and each.state.waiting.reason == CRASH_LOOP)
    return next((f"{each.name}: {CRASH_LOOP}" for each in looping), None)


def _describe(pod: Pod, is_init: bool, words: str, message: str) -> str:
    return ": ".join(filter(None, (f"{'init ' if is_init else ''}container {pod.container} {words}", message.strip())))


def _ended(pod: Pod, end: StateDetail, wire: PodObject, is_init: bool) -> Pod:
    pod.exit_code, pod.finished_at = end.exitCode, end.finishedAt
    pod.started_at = None if is_init or end.reason in ("StartError", "ContainerCannotRun") else end.startedAt
    # A container is also marked OOMKilled when it outlived a child that was, and exited with 0.
    if not end.exitCode:
        pod.phase = "succeeded" if pod.phase != "failed" else pod.phase
        return pod
    pod.phase, pod.sub_status, pod.stated_cause = "failed", end.reason or None, _CAUSES.get(end.reason)
    words = f"terminated: {end.reason or 'Error'} (exit code {end.exitCode})"
    for container in (*wire.spec.initContainers, *wire.spec.containers):
        if end.reason == "OOMKilled" and container.name == pod.container and "memory" in container.resources.limits:
            words += f", memory limit {container.resources.limits['memory']}"
    pod.reason = _describe(pod, is_init, words, end.message)
    return pod


def _waiting(pod: Pod, status: ContainerStatus, is_init: bool) -> None:
    wait = status.state.waiting or StateDetail()
    pod.phase = "pending" if pod.phase == "running" else pod.phase
    pod.sub_status = f"Init:{status.name}" if is_init and status.state.running else wait.reason or None
    if wait.reason not in _ORDINARY_WAITS:
        pod.reason = _describe(pod, is_init, f"waiting: {wait.reason}", wait.message)


def _blame(pod: Pod, wire: PodObject) -> None:
    """What was done to the pod outranks how its container took it."""
    status = wire.status
    if pod.phase == "succeeded" and not wire.metadata.deletionTimestamp:
        return
    expired = status.condition("ContainerInstanceExpired")
    disruption = expired or status.condition("DisruptionTarget")
    if disruption and not _came_after(disruption, pod.finished_at if status.phase != "Running" else None):
        reason, message, time = disruption.reason, disruption.message, disruption.lastTransitionTime
    elif status.reason and status.phase in ("Failed", "Unknown"):
        reason, message, time = status.reason, status.message, None
    else:
        return
    pod.phase, pod.sub_status = "failed", status.reason or reason or None
    pod.reason = ": ".join(filter(None, (reason, (message or status.message).strip())))
    pod.stated_cause = "system.node_lost" if NODE_SHUTDOWN in message else _CAUSES.get(reason)
    if expired or status.reason == "BidFailed":
        pod.stated_cause = "resource.spot_reclaimed"
    pod.evicted = (pod.stated_cause or "").startswith("resource.")
    pod.finished_at = min(filter(None, (time, pod.finished_at)), default=None)


def _came_after(disruption: Condition, finished: datetime | None) -> bool:
    """A drain also evicts the pods that failed before it."""
    return bool(finished and disruption.lastTransitionTime and disruption.lastTransitionTime > finished + CLOCK_SLACK)
