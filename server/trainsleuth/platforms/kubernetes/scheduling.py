"""The wait of pods that exist and have no node."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable

from trainsleuth.model.base import Phrase
from trainsleuth.model.queue import Holder, Node, QueueFacts, SchedulerView, Statement
from trainsleuth.platforms.kubernetes import placement
from trainsleuth.platforms.kubernetes.events import describe, events_of
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.jobs import pod_sets
from trainsleuth.platforms.kubernetes.objects import NodeObject, PodObject, Tenant
from trainsleuth.platforms.kubernetes.quantities import Amounts, amounts, pod_request, resources, room_for, total
from trainsleuth.platforms.kubernetes.resources import NODES, TENANTS, Cluster, or_gap
from trainsleuth.platforms.kubernetes.seats import seat_pods

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

# Up to here a request for each node costs less than a listing of the whole cluster.
_NODES_ASKED_SINGLY = 64
_MOST_TENANTS = 5000
_CLAIMS = 3


def holders(uses: Iterable[tuple[str, Amounts]]) -> list[Holder]:
    by_name: dict[str, list[Amounts]] = defaultdict(list)
    for name, use in uses:
        by_name[name].append(use)
    return [Holder(user=name, used=resources(total(each))) for name, each in by_name.items()]


def holders_among(tenants: list[Tenant]) -> list[Holder]:
    return holders((pod.metadata.owner, pod_request(pod.spec)) for pod in tenants)


def others_than(found: Found, tenants: list[Tenant]) -> list[Tenant]:
    own = {(found.namespace, pod.metadata.name) for pod in found.pods}
    return [pod for pod in tenants if (pod.metadata.namespace, pod.metadata.name) not in own]


async def add_node_sizes(cluster: Cluster, facts: QueueFacts) -> None:
    """All that nodes can say before there is a pod: admission can still add tolerations and selectors."""
    if nodes := await or_gap(cluster.select(NODES, None), "node", facts.gaps):
        facts.nodes = [_node(node, None) for node in nodes]


async def add_scheduling(cluster: Cluster, found: Found, waiting: list[PodObject], facts: QueueFacts) -> None:
    pod = max(waiting, key=_telling)
    refused = pod.status.condition("PodScheduled", "False")
    if refused is None:
        facts.held_by = Phrase("summary.no_scheduler", scheduler=pod.spec.schedulerName)
        return
    facts.statements.append(Statement(source=pod.metadata.name, text=refused.message or refused.text))
    if pod.spec.schedulingGates:
        facts.held_by = Phrase("summary.gated", gates=[gate.name for gate in pod.spec.schedulingGates])
        return
    if pod.status.nominatedNodeName:
        facts.notes.append(Phrase("note.nominated", node=pod.status.nominatedNodeName))
    if re.search(r"(?i)persistentvolumeclaim", refused.message):
        facts.statements[-1].cause = "config.mount"
        await _add_claims(cluster, pod, facts)
        return
    said = " ".join(statement.text for statement in reversed(facts.statements))
    stated = placement.scheduler_groups(refused.message) or placement.scheduler_groups(said)
    if not stated and not re.search(r"gang unschedulable|minAvailable", said):
        return
    seated = seat_pods(found)
    pods = sum(each.pods for each in pod_sets(found, seated))
    # A gang scheduler binds no pod until all fit, and says how many would.
    would_fit = re.search(r"(\d{1,7}) Schedulable", said)
    placed = sum(bool(each.node) for each in seated)
    view = facts.scheduler = facts.scheduler or SchedulerView()
    view.placed, view.pods, view.unavailable = False, pods, stated
    view.schedulable_pods = int(would_fit[1]) if would_fit else placed if "minAvailable" not in said else None
    if nodes := await or_gap(cluster.select(NODES, None), "node", facts.gaps):
        await _add_nodes(cluster, found, pod, nodes, facts)
    elif stated and all(group.obstacle in ("too_small", "placement") for group in stated) and not placed:
        facts.can_ever_fit = False
    events = await or_gap(events_of(cluster, found.namespace, "Pod", pod.metadata.name), "pod_events", facts.gaps)
    if growth := next((event for event in reversed(events or []) if event.reason == "TriggeredScaleUp"), None):
        # Today's nodes say nothing about those that are on their way.
        facts.statements.insert(
            0, Statement(source=pod.metadata.name, text=describe(growth), cause="resource.capacity")
        )
        facts.can_ever_fit = facts.nodes = None


def _telling(pod: PodObject) -> tuple[bool, float]:
    """In a gang, the pods that would fit wait too."""
    refused = pod.status.condition("PodScheduled", "False")
    return bool(refused and "minAvailable" not in refused.message), resources(pod_request(pod.spec)).gpu or 0


async def _add_claims(cluster: Cluster, pod: PodObject, facts: QueueFacts) -> None:
    claims = [volume.persistentVolumeClaim.claimName for volume in pod.spec.volumes if volume.persistentVolumeClaim]
    for claim in claims[:_CLAIMS]:
        reading = events_of(cluster, pod.metadata.namespace, "PersistentVolumeClaim", claim)
        events = await or_gap(reading, "volume", facts.gaps)
        if events and events[-1].reason != "ProvisioningSucceeded":
            facts.statements.append(Statement(source=f"pvc/{claim}", text=describe(events[-1])))


async def _add_nodes(
    cluster: Cluster, found: Found, pod: PodObject, nodes: list[NodeObject], facts: QueueFacts
) -> None:
    assert facts.scheduler is not None
    obstacles = {node.metadata.name: (placement.obstacle(pod.spec, node) or [None])[0] for node in nodes}
    suitable = [node for node in nodes if obstacles[node.metadata.name] not in ("too_small", "placement")]
    names = [node.metadata.name for node in suitable if obstacles[node.metadata.name] is None]
    tenants = await or_gap(_tenants_on(cluster, names), "holders", facts.gaps)
    used = None
    if tenants is not None:
        used, others = _use_by_node(tenants), others_than(found, tenants)
        facts.gpus_held = _gpus(tenants) - _gpus(others)
        wants_gpus = bool(resources(pod_request(pod.spec)).gpu)
        facts.holders = [holder for holder in holders_among(others) if holder.used.gpu or not wants_gpus]
    facts.scheduler.unavailable = placement.node_groups(pod.spec, nodes, used, facts.scheduler.unavailable)
    facts.nodes = [
        _node(node, used, ready=obstacles[node.metadata.name] is None)
        for node in (nodes if set(obstacles.values()) == {"too_small"} else suitable)
    ]
    request = pod_request(pod.spec)
    alike = sum(each.pods for each in pod_sets(found, seat_pods(found)) if pod_request(each.spec) == request)
    room = sum(min(room_for(request, amounts(node.status.allocatable)).values(), default=alike) for node in suitable)
    if room < alike:
        facts.can_ever_fit = False
    elif all(group.nodes for group in facts.scheduler.unavailable):
        facts.can_ever_fit = True


async def _tenants_on(cluster: Cluster, nodes: list[str]) -> list[Tenant]:
    if len(nodes) > _NODES_ASKED_SINGLY:
        tenants = await cluster.select(TENANTS, None, fields=f"spec.nodeName!=,{UNFINISHED}", most=_MOST_TENANTS)
        wanted = set(nodes)
        return [pod for pod in tenants if pod.spec.nodeName in wanted]
    readings = [cluster.select(TENANTS, None, fields=f"spec.nodeName={node},{UNFINISHED}") for node in nodes]
    tenants = []
    for listing in await asyncio.gather(*readings, return_exceptions=True):
        if isinstance(listing, BaseException):
            raise listing
        tenants += listing
    return tenants


def _gpus(tenants: list[Tenant]) -> float:
    return resources(total(pod_request(pod.spec) for pod in tenants)).gpu or 0


def _use_by_node(tenants: list[Tenant]) -> dict[str, Amounts]:
    used: dict[str, Amounts] = {}
    for pod in tenants:
        used[pod.spec.nodeName] = total([used.get(pod.spec.nodeName, {}), pod_request(pod.spec)])
    return used


def _node(node: NodeObject, used: dict[str, Amounts] | None, *, ready: bool = True) -> Node:
    name, capacity = node.metadata.name, resources(amounts(node.status.allocatable))
    taken = resources({}, None) if used is None else resources(used.get(name, {}))
    return Node(name=name, ready=ready, capacity=capacity, used=taken)
