"""The jobs that use a node's GPUs, and what their pods say about it."""

import asyncio
import re
from collections import defaultdict
from datetime import datetime

from trainsleuth.model.gpu_evidence import Capture, CardId, Message, Tenant
from trainsleuth.model.scope import Scope
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.finding import Found, as_found, top_of
from trainsleuth.platforms.kubernetes.gpu_nodes import GPU, SHARES
from trainsleuth.platforms.kubernetes.gpu_resources import NODE_RANGE, RAY_SIZES, VISIBLE_DEVICES, VOLCANO_SIZES, GpuPod
from trainsleuth.platforms.kubernetes.objects import PodObject, PodSpec, Taint
from trainsleuth.platforms.kubernetes.placement import tolerates
from trainsleuth.platforms.kubernetes.quantities import pod_request
from trainsleuth.platforms.kubernetes.resources import Cluster

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_HOST_KEYS = ("kubernetes.io/hostname", "metadata.name")
_MOST_PODS = 256


def uses_gpus(pod: GpuPod) -> bool:
    if any(owner.kind in ("DaemonSet", "Node") for owner in pod.metadata.ownerReferences):
        return False
    asks = any(name.startswith((GPU, *SHARES)) and size for name, size in pod_request(pod.spec).items())
    return asks or pod.variable(VISIBLE_DEVICES) not in ("", "none", "void")


def pinned_node(spec: PodSpec) -> str | None:
    """The one host that its selector or affinity admits."""
    terms = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
    admitted = [
        {
            value
            for each in (*term.matchExpressions, *term.matchFields)
            if each.key in _HOST_KEYS and each.operator == "In"
            for value in each.values
        }
        for term in terms
    ]
    hosts = set().union(*admitted) if all(admitted) else set()
    return spec.nodeSelector.get(_HOST_KEYS[0]) or (hosts.pop() if len(hosts) == 1 else None)


async def read_tenants(cluster: Cluster, pods: list[GpuPod], names: list[str], scope: Scope, source: str) -> Capture:
    """`pods` are those on the node or waiting for it, and `names` what it goes by, its own name first."""
    pods = [pod for pod in pods if uses_gpus(pod)]
    shown = [pod for pod in pods if scope.admits(namespace=pod.metadata.namespace)]
    capture = Capture(source, "pods", names[0], True, messages=_refusals(shown, pods), tenants=[])
    by_owner: dict[str, list[GpuPod]] = defaultdict(list)
    for pod in [pod for pod in pods if pod.status.phase not in ("Succeeded", "Failed")][:_MOST_PODS]:
        by_owner[pod.metadata.owner].append(pod)
    withheld = [each for each in by_owner.values() if not scope.admits(namespace=each[0].metadata.namespace)]
    capture.withheld_tenants = len(withheld)
    groups = [each for each in by_owner.values() if each not in withheld]
    tops = await asyncio.gather(
        *(top_of(cluster, as_found(kinds.POD, PodObject(metadata=each[0].metadata))) for each in groups)
    )
    jobs: dict[str, tuple[Found, list[GpuPod]]] = {}
    for top, group in zip(tops, groups, strict=True):
        jobs.setdefault(top.id, (top, []))[1].extend(group)
    capture.tenants = list(await asyncio.gather(*(_tenant(cluster, *each, names) for each in jobs.values())))
    return capture


async def _tenant(cluster: Cluster, job: Found, pods: list[GpuPod], names: list[str]) -> Tenant:
    # Once a pod is bound, only its job's template shows whether it had asked for the node by name.
    is_assigned = any(each.spec.nodeName in names for each in job.pod_sets)
    devices = [each.strip() for pod in pods for each in pod.variable(VISIBLE_DEVICES).split(",")]
    return Tenant(
        job.id,
        pods=len(pods),
        running=any(pod.status.phase == "Running" for pod in pods),
        tolerates_cordon=any(tolerates(pod.spec, _CORDON) for pod in pods),
        pinned_to_node=is_assigned or any(pinned_node(pod.spec) in names for pod in pods),
        pinned_cards=[card for each in devices if (card := CardId.of(uuid=each, number=each)) != CardId()],
        sees_all_cards="all" in devices,
        elastic=await _can_shrink(cluster, job, pods[0]),
    )


async def _can_shrink(cluster: Cluster, job: Found, pod: GpuPod) -> bool:
    if job.job.spec.elasticPolicy.minReplicas:
        return job.spare_pods("worker") > 0
    if sizes := re.fullmatch(r"([0-9]{1,6}):([0-9]{1,6})", pod.variable(NODE_RANGE)):
        return int(sizes[1]) < int(sizes[2])
    ray = next((each.name for each in pod.metadata.ownerReferences if each.kind == RAY_SIZES.kind), None)
    if ray is None and job.kind is not kinds.VOLCANO_JOB:
        return False
    sized = await or_gap(cluster.get(RAY_SIZES if ray else VOLCANO_SIZES, job.namespace, ray or job.name), "job", [])
    return sized is not None and sized.can_shrink


def started_at(pod: GpuPod) -> datetime | None:
    states = (each.state.running for each in pod.status.containerStatuses)
    return max((each.startedAt for each in states if each and each.startedAt), default=None)


def _refusals(pods: list[GpuPod], all_pods: list[GpuPod]) -> list[Message]:
    """Failed pods linger, so a refusal is over once another pod has started with GPUs."""
    last_start = max(filter(None, map(started_at, all_pods)), default=None)
    messages = []
    for pod in pods:
        status, since = pod.status, pod.status.startTime or pod.metadata.creationTimestamp
        said = [(status.reason, status.message, since)]
        for container in (*status.initContainerStatuses, *status.containerStatuses):
            states = (container.state.waiting, container.state.terminated, container.lastState.terminated)
            said += [
                (each.reason, each.message, each.finishedAt or since)
                for each in states
                if each and not container.state.running
            ]
        for reason, message, time in said:
            if message and reason not in ("Error", "CrashLoopBackOff"):
                text = " ".join(f"{pod.metadata.namespace}/{pod.metadata.name} {reason}: {message}".split())
                is_over = bool(time and last_start and last_start > time)
                messages.append(
                    Message(text, None, time, time, CardId.within(text), ended="recovered" if is_over else None)
                )
    return messages
