"""Gathers what a cluster, live or saved, says about its GPU nodes."""

import asyncio
import re
from collections import defaultdict
from datetime import timedelta

from trainsleuth import limits
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.model.gpu_evidence import Capture, SourceKind
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.gpu.recognition import ProgramLog, Reception
from trainsleuth.platforms.kubernetes.events import events_of
from trainsleuth.platforms.kubernetes.gpu_nodes import event_captures, has_gpus, node_capture
from trainsleuth.platforms.kubernetes.gpu_resources import GPU_NODES, GPU_PODS, NODE_EVENTS, GpuPod
from trainsleuth.platforms.kubernetes.gpu_tenants import pinned_node, read_tenants, uses_gpus
from trainsleuth.platforms.kubernetes.resources import EVENTS, Cluster
from trainsleuth.platforms.kubernetes.saved import SavedCluster

_SYSTEM_PODS: dict[SourceKind, str] = {
    "container_log": r"(nvidia|gpushare|gpu)[\w-]*device-plugin",
    "cgpu_log": r"cgpu-(core-)?installer",
}
_PODS_LOOKED_INTO = 3
_RECENT = timedelta(hours=6)


async def read_saved(reception: Reception) -> None:
    cluster, source = SavedCluster(reception.objects), ", ".join(reception.object_files)
    nodes = await or_gap(cluster.select(GPU_NODES, None), "node", []) or []
    captures = [node_capture(node, source) for node in [each for each in nodes if has_gpus(each)] or nodes]
    names = {name: [each.node or "", *each.aliases] for each in captures for name in (each.node, *each.aliases)}
    others = {node.metadata.name for node in nodes} - names.keys()
    events = event_captures(await or_gap(cluster.select(EVENTS, None), "events", []) or [], source)
    captures += [each for each in events if each.node not in others]
    by_node: dict[str, list[GpuPod]] = defaultdict(list)
    for pod in await or_gap(cluster.select(GPU_PODS, None), "pods", []) or []:
        if uses_gpus(pod) and (node := pod.spec.nodeName or pinned_node(pod.spec)):
            by_node[names.get(node, [node])[0]].append(pod)
    for node, pods in by_node.items():
        captures.append(await read_tenants(cluster, pods, names.get(node, [node]), reception.scope, source))
    reception.captures += captures
    if not captures:
        reception.problems.append(TrainsleuthError("gpu_unrecognised", path=source))


async def read_all_nodes(cluster: Cluster, reception: Reception, gaps: list[Gap]) -> None:
    nodes = [node_capture(node, "nodes") for node in await cluster.select(GPU_NODES, None) if has_gpus(node)]
    if not nodes:
        raise TrainsleuthError("gpu_no_nodes", context=cluster.context)
    reception.captures += nodes
    # Node events are filed under `default`.
    events = await or_gap(
        cluster.select(NODE_EVENTS, "default", fields="involvedObject.kind=Node"), "node events", gaps
    )
    reception.captures += event_captures(events or [], "node events")


async def read_node(cluster: Cluster, name: str) -> Capture:
    if (node := await cluster.get(GPU_NODES, None, name)) is None:
        raise TrainsleuthError("gpu_no_such_node", node=name, context=cluster.context)
    return node_capture(node, f"node {name}")


async def read_surroundings(cluster: Cluster, names: list[str], reception: Reception, gaps: list[Gap]) -> None:
    """The node's events and pods, and the logs of its device plugin and of pods that have just failed on it."""

    async def read_events() -> None:
        events = await or_gap(events_of(cluster, "default", "Node", names[0]), "node events", gaps)
        reception.captures += event_captures(events or [], "node events")

    _, pods, waiting = await asyncio.gather(
        read_events(),
        or_gap(cluster.select(GPU_PODS, None, fields=f"spec.nodeName={names[0]}"), "pods", gaps),
        or_gap(cluster.select(GPU_PODS, None, fields="spec.nodeName=,status.phase=Pending"), "pods", gaps),
    )
    if pods is None:
        return
    pinned = [pod for pod in waiting or [] if pinned_node(pod.spec) in names]
    reception.captures.append(await read_tenants(cluster, pods + pinned, names, reception.scope, "pods"))
    shown = [pod for pod in pods if reception.scope.admits(namespace=pod.metadata.namespace)]
    stuck = [pod for pod in shown if uses_gpus(pod) and pod.status.phase == "Pending"]
    for pod in stuck[:_PODS_LOOKED_INTO]:
        said = events_of(cluster, pod.metadata.namespace, "Pod", pod.metadata.name, pod.metadata.uid)
        for capture in event_captures(await or_gap(said, "pod_events", gaps) or [], "pod events"):
            capture.node = names[0]
            reception.captures.append(capture)
    await _read_logs(cluster, shown, names[0], reception, gaps)


async def _read_logs(cluster: Cluster, pods: list[GpuPod], node: str, reception: Reception, gaps: list[Gap]) -> None:
    async def log(pod: GpuPod, container: str | None) -> tuple[str, str]:
        namespace, name = pod.metadata.namespace, pod.metadata.name
        lines = await or_gap(cluster.log(namespace, name, container, limits.LOG_LINES, False), "logs", gaps)
        return f"{namespace}/{name}", "\n".join(lines or [])

    for kind, pattern in _SYSTEM_PODS.items():
        named = (pod for pod in pods if re.search(pattern, pod.metadata.name) and pod.spec.containers)
        if pod := next((each for each in named if each.status.phase == "Running"), None):
            reception.add_system_log(*await log(pod, pod.spec.containers[0].name), kind, node)
    failed = [
        (ended.finishedAt, pod, container.name)
        for pod in filter(uses_gpus, pods)
        for container in pod.status.containerStatuses
        if (ended := container.state.terminated) and ended.exitCode and ended.startedAt and ended.finishedAt
        if ended.finishedAt > reception.clock.now - _RECENT
    ]
    for time, pod, container in sorted(failed, key=lambda each: each[0], reverse=True)[:_PODS_LOOKED_INTO]:
        source, text = await log(pod, container)
        reception.programs += [ProgramLog(source, text, node=node, ended_at=time)] if text else []
