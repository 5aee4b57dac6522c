"""RLark's Nodes as an inventory, from the gateway or from a saved file."""

from collections.abc import Iterator, Sequence
from typing import Any

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.inventory import Inventory, InventoryNode
from trainsleuth.platforms.quantities import amounts
from trainsleuth.platforms.rlark.objects import DEVICE_MODEL, GPU_MODEL, NodeObject
from trainsleuth.platforms.wire import echo

_CLUSTER = "rlark.io/cluster-id"
_CATEGORY = "rlark.io/node-category"
_CATEGORIES = ("cloud", "edge", "robot")
# The cluster detail is {data: {nodes: [...]}}.
_WRAPPERS = ("items", "data", "nodes")
_DEEPEST = 8


def inventory_from(documents: Sequence[Any], name: str) -> Inventory:
    """From parsed Nodes, Lists of them, or the gateway's replies. `name` is the file's, for errors."""
    objects = list(_objects(list(documents), name, 0))
    nodes = [each for each in objects if each.get("kind") in ("Node", None) and not _is_other(each)]
    own = [each for each in nodes if str(each.get("apiVersion") or "rlinf.io/").startswith("rlinf.io/")]
    wires = [wire for each in own if (wire := NodeObject.model_validate(each)).metadata.name]
    if not wires:
        raise TrainsleuthError("no_rlark_nodes", path=echo(name, 200), of_kubernetes=len(nodes) > len(own))
    latest = {(node.namespace, node.name): node for node in map(translate_node, wires)}
    return Inventory(nodes=list(latest.values()))


def _objects(value: Any, name: str, depth: int) -> Iterator[dict[Any, Any]]:
    if isinstance(value, list) and depth <= _DEEPEST:
        for item in value:
            yield from _objects(item, name, depth + 1)
    elif isinstance(value, dict):
        inner = next((value[key] for key in _WRAPPERS if key in value), None)
        if isinstance(inner, list) and _has_more(value, len(inner)):
            raise TrainsleuthError("rlark_nodes_partial", path=echo(name, 200), count=len(inner))
        if inner is None:
            yield value
        elif depth <= _DEEPEST:
            yield from _objects(inner, name, depth + 1)


def _has_more(page: dict[Any, Any], count: int) -> bool:
    total, metadata = page.get("total"), page.get("metadata")
    return (isinstance(total, int) and total > count) or (isinstance(metadata, dict) and bool(metadata.get("continue")))


def _is_other(item: dict[Any, Any]) -> bool:
    """The gateway leaves out `kind`, so its other objects are told by their specs."""
    spec = item.get("spec")
    return isinstance(spec, dict) and any(key in spec for key in ("tasks", "role", "podName", "cidr"))


def translate_node(wire: NodeObject) -> InventoryNode:
    labels, notes = wire.metadata.labels, wire.metadata.annotations
    listed = [each.strip() for each in labels.get(_CATEGORY, "").split(",")]
    return InventoryNode(
        name=wire.metadata.name,
        namespace=wire.metadata.namespace or labels.get(_CLUSTER, ""),
        labels=labels,
        categories=[each for each in _CATEGORIES if each in listed or labels.get(f"{_CATEGORY}-{each}") == "true"],
        agent_type=wire.spec.agentType,
        phase=wire.status.phase,
        schedulable=not wire.spec.unschedulable,
        disk_pressure=wire.status.diskPressure,
        capacity=amounts(wire.status.capacity),
        allocatable=amounts(wire.status.allocatable or wire.status.capacity),
        used=amounts(wire.status.used),
        architecture=wire.status.nodeInfo.architecture or labels.get("kubernetes.io/arch"),
        gpu_model=notes.get(GPU_MODEL) or labels.get(GPU_MODEL),
        device_model=notes.get(DEVICE_MODEL) or labels.get(DEVICE_MODEL),
    )
