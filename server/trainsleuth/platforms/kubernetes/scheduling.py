"""The wait of pods that exist and have no node."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable

from trainsleuth.model.base import Phrase
from trainsleuth.model.queue import Holder, Node, QueueFacts, SchedulerView, Statement
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes import packing, placement
from trainsleuth.platforms.kubernetes.events import describe, events_of
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.jobs import pod_sets
from trainsleuth.platforms.kubernetes.kinds import PodSet
from trainsleuth.platforms.kubernetes.objects import NodeObject, PodObject, Tenant
from trainsleuth.platforms.kubernetes.quantities import Amounts, amounts, pod_request, resources, total
from trainsleuth.platforms.kubernetes.resources import NODES, TENANTS, Cluster
from trainsleuth.platforms.kubernetes.seats import role_of, seat_pods

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

# Up to here a request for each node costs less than a listing of the whole cluster.
_NODES_ASKED_SINGLY = 64
_MOST_TENANTS = 5000
_CLAIMS = 3
# Of the cluster autoscaler, and of Karpenter.
_GROWTH = ("TriggeredScaleUp", "FailedScaleUp", "Nominated")
_GROWTH_PAUSED = "in backoff after failed scale-up"
# The labels of nodes in the pools of Karpenter, GKE, EKS, AKS and ACK, which an autoscaler can empty and fill.
_POOL_LABELS = {
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "alibabacloud.com/nodepool-id",
}
# The owners of pods that stay on a node for as long as it exists. A static pod's is the node.
_DAEMON_OWNERS = ("DaemonSet", "Node")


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


async def add_node_sizes(cluster: Cluster, found: Found, facts: QueueFacts) -> None:
    """All that nodes can say before there is a pod: admission can still add tolerations and selectors."""
    if not (nodes := await or_gap(cluster.select(NODES, None), "node", facts.gaps)):
        return
    sizes = [amounts(node.status.when_repaired) for node in nodes]
    has_pools = any(_POOL_LABELS & node.metadata.labels.keys() for node in nodes)
    can_grow = has_pools or not any(resources(size).gpu for size in sizes)
    # An autoscaler acts only on pods that exist, so a pool that is scaled to zero shows no sign of itself yet.
    if can_grow and any(packing.room_on(sizes, each) < each.pods for each in found.pod_sets):
        facts.notes.append(Phrase("note.nodes_can_grow"))
    else:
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
        await _add_nodes(cluster, found, pod, _waiting_sets(found, waiting), nodes, facts)
    elif placement.rule_out_for_good(stated) and not placed:
        facts.can_ever_fit = False
    events = await or_gap(events_of(cluster, found.namespace, "Pod", pod.metadata.name), "pod_events", facts.gaps)
    if growth := next((e for e in reversed(events or []) if e.reason in _GROWTH or _GROWTH_PAUSED in e.message), None):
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


def _waiting_sets(found: Found, waiting: list[PodObject]) -> list[PodSet]:
    """The pods that still need a node before the job can run."""
    seated = seat_pods(found)
    specs = {role_of(found, pod): pod.spec for pod in waiting}
    sets = []
    for role, size, _ in (each for each in pod_sets(found, seated) if each.role in specs):
        unplaced = sum(pod.role == role and not pod.node for pod in seated)
        unmade = max(0, size - sum(pod.role == role for pod in seated))
        sets.append(PodSet(role, max(0, unplaced + unmade - found.spare_pods(role)), specs[role]))
    return sets


async def _add_nodes(
    cluster: Cluster, found: Found, pod: PodObject, waiting: list[PodSet], nodes: list[NodeObject], facts: QueueFacts
) -> None:
    assert facts.scheduler is not None
    obstacles = {node.metadata.name: (placement.obstacle(pod.spec, node) or [None])[0] for node in nodes}
    names = [name for name, obstacle in obstacles.items() if obstacle is None]
    tenants = await or_gap(tenants_on(cluster, names), "holders", facts.gaps)
    own = [each for each in found.pods if each.spec.nodeName and each.status.phase not in ("Succeeded", "Failed")]
    daemons = [each for each in others_than(found, tenants or []) if is_daemon(each)]
    used = None
    if tenants is not None:
        used, others = use_by_node(tenants), others_than(found, tenants)
        facts.gpus_held = _gpus(tenants) - _gpus(others)
        wants_gpus = bool(resources(pod_request(pod.spec)).gpu)
        facts.holders = [holder for holder in holders_among(others) if holder.used.gpu or not wants_gpus]
    stated = facts.scheduler.unavailable
    facts.scheduler.unavailable = placement.node_groups(pod.spec, nodes, used, use_by_node(daemons), stated)
    if all(obstacle in placement.LASTING for obstacle in obstacles.values()):
        shown = nodes if set(obstacles.values()) == {"too_small"} else []
    else:
        # The job's other roles can have nodes of their own.
        sets, hosts = pod_sets(found, seat_pods(found)), {each.spec.nodeName for each in own}
        shown = [node for node in nodes if node.metadata.name in hosts or any(packing.suits(s, node) for s in sets)]
    facts.nodes = [_node(node, used, ready=obstacles[node.metadata.name] is None) for node in shown]
    staying = [each for each in own if not each.metadata.deletionTimestamp]
    fits = packing.can_ever_fit(waiting, nodes, use_by_node([*daemons, *staying]))
    is_all_computed = all(group.nodes for group in facts.scheduler.unavailable)
    facts.can_ever_fit = None if fits and not is_all_computed else fits


def is_daemon(pod: Tenant) -> bool:
    return any(owner.kind in _DAEMON_OWNERS for owner in pod.metadata.ownerReferences)


async def tenants_on(cluster: Cluster, nodes: list[str]) -> list[Tenant]:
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


def use_by_node(tenants: Iterable[Tenant | PodObject]) -> dict[str, Amounts]:
    used: dict[str, Amounts] = {}
    for pod in tenants:
        used[pod.spec.nodeName] = total([used.get(pod.spec.nodeName, {}), pod_request(pod.spec)])
    return used


def _node(node: NodeObject, used: dict[str, Amounts] | None, *, ready: bool = True) -> Node:
    size = node.status.allocatable if ready and used is not None else node.status.when_repaired
    name, capacity = node.metadata.name, resources(amounts(size))
    taken = resources({}, None) if used is None else resources(used.get(name, {}))
    return Node(name=name, ready=ready, capacity=capacity, used=taken)
