"""What a cluster's Node objects and events say about GPUs."""

import re
from collections.abc import Iterable

from trainsleuth.model.gpu_evidence import Capture, CardId, Message, NodeState
from trainsleuth.platforms.kubernetes.events import describe
from trainsleuth.platforms.kubernetes.gpu_resources import GpuNode
from trainsleuth.platforms.kubernetes.nodes import is_abnormal
from trainsleuth.platforms.kubernetes.objects import EventObject
from trainsleuth.platforms.kubernetes.quantities import amounts

GPU = "nvidia.com/gpu"
SHARES = ("nvidia.com/mig-", "nvidia.com/gpu.shared", "aliyun.com/gpu-mem", "aliyun.com/gpu-core")

_COUNT_LABELS = ("nvidia.com/gpu.count", "aliyun.accelerator/nvidia_count")
_INSTANCE = re.compile(r"\bi-[a-z0-9]+$")


def has_gpus(node: GpuNode) -> bool:
    """By its labels too, since a node whose driver or device plugin has failed can offer none."""
    offers = any(name.startswith((GPU, *SHARES)) and size for name, size in amounts(node.status.capacity).items())
    labels = node.metadata.labels
    return offers or labels.get("nvidia.com/gpu.present") == "true" or any(name in labels for name in _COUNT_LABELS)


def node_capture(node: GpuNode, source: str) -> Capture:
    instance = _INSTANCE.findall(node.spec.providerID)
    hostname = node.metadata.labels.get("kubernetes.io/hostname")
    aliases = filter(None, (hostname, *instance, *(each.address for each in node.status.addresses)))
    capture = Capture(source, "node", node.metadata.name, True, tuple(dict.fromkeys(aliases)), state=_state(node))
    for condition in filter(is_abnormal, node.status.conditions):
        since, text = condition.lastTransitionTime, " ".join(condition.text.split())
        cause = "system.node_lost" if condition.type == "Ready" else None
        capture.messages.append(Message(text, None, since, since, CardId.within(text), holds=True, cause=cause))
    return capture


def _state(node: GpuNode) -> NodeState:
    labels, status = node.metadata.labels, node.status
    capacity, allocatable = amounts(status.capacity), amounts(status.allocatable)
    stated = next(
        (int(text) for name in _COUNT_LABELS if re.fullmatch(r"[0-9]{1,3}", text := labels.get(name, ""))), None
    )
    # Under MIG's single strategy, the label counts slices as well.
    is_sliced = "MIG" in labels.get("nvidia.com/gpu.product", "")
    is_shared = any(name.startswith(SHARES) and size for name, size in capacity.items())
    is_replicated = labels.get("nvidia.com/gpu.replicas", "1") not in ("0", "1") or capacity.get(GPU, 0) > (
        stated or 16
    )
    ready = next((each.status == "True" for each in status.conditions if each.type == "Ready"), None)
    is_ack = any(name.startswith(("ack.", "aliyun.")) for name in labels) or node.spec.providerID.startswith("cn-")
    return NodeState(
        cordoned=node.spec.unschedulable,
        ready=ready,
        capacity=int(capacity[GPU]) if GPU in capacity else None,
        allocatable=int(allocatable.get(GPU, 0)) if GPU in capacity and allocatable else None,
        installed=None if is_sliced else stated,
        divided=is_sliced or is_shared or is_replicated,
        uses_cgpu=labels.get("ack.node.gpu.schedule") in ("cgpu", "core_mem") or labels.get("cgpu") == "true",
        can_withhold=is_ack or (False if "://" in node.spec.providerID else None),
    )


def event_captures(events: Iterable[EventObject], source: str) -> list[Capture]:
    """One for each node. A controller's events name none."""
    captures: dict[str | None, Capture] = {}
    for event in events:
        about = event.involvedObject
        node = about.name if about.kind == "Node" else event.source.host or None
        capture = captures.setdefault(node, Capture(source, "events", node, is_node_name=True))
        if event.reason == "Rebooted" and (time := event.first_seen):
            capture.has_boot, capture.booted_at = True, max(time, capture.booted_at or time)
        # A node's readiness is in its condition, which an event can only be older than.
        elif event.reason != "NodeNotReady":
            text = " ".join(describe(event, ("Node", node or "")).split())
            capture.messages.append(Message(text, None, event.first_seen, event.last_seen, CardId.within(text)))
    return list(captures.values())
