"""Why a job's pods have no node, or do not exist. RLark has no quota and no queue."""

import re
from collections import defaultdict

from trainsleuth.model.base import Phrase
from trainsleuth.model.inventory import InventoryNode
from trainsleuth.model.queue import NodeGroup, Obstacle, QueueFacts, SchedulerView, Statement
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.rlark import routes
from trainsleuth.platforms.rlark.events import describe
from trainsleuth.platforms.rlark.gateway import Gateway
from trainsleuth.platforms.rlark.inventory import translate_node
from trainsleuth.platforms.rlark.reading import Found
from trainsleuth.platforms.rlark.tasks import NOWHERE, Task

# The scheduler's words for a node that would do at another time.
_PASSING = re.compile(
    r"Insufficient|Too many pods|anti-affinity|free ports|unschedulable|not-ready|unreachable|pressure"
)
# The agent adds these to the control plane's copy of a node, and not to the node that the scheduler sees.
_MIRROR_LABELS = ("rlark.io/cluster-id", "rlark.io/agent-type")


async def read_queue_facts(gateway: Gateway, found: Found) -> QueueFacts:
    facts = QueueFacts()
    unplaced = [(task, pod) for task, pod in found.pods if not pod.status.node]
    if not unplaced:
        if absent := next((task for task in found.tasks if task.lacks_pods and found.pods_known), None):
            _explain_absence(absent, facts)
        return facts
    task, pod = unplaced[0]
    refusals = [event for event in found.events.get(pod.spec.podName, []) if event.reason == "FailedScheduling"]
    said = describe(refusals[-1]) if refusals else ""
    if said:
        facts.statements.append(Statement(source=pod.spec.podName, text=said))
    if re.search(r"(?i)persistentvolumeclaim", said):
        facts.statements[0].cause = "config.mount"
    elif nodes := await or_gap(gateway.select(routes.NODES), "node", facts.gaps):
        _compare(task, [translate_node(node) for node in nodes], said, facts)
    return facts


def _explain_absence(task: Task, facts: QueueFacts) -> None:
    if task.message:
        facts.statements.append(Statement(source=task.name, text=task.message))
    facts.held_by = Phrase("summary.rlark_no_pod", task=task.entry.name, cluster=task.namespace)
    if task.namespace == NOWHERE:
        facts.can_ever_fit = False
    elif task.namespace and not (task.message or task.is_skipped):
        facts.notes.append(Phrase("note.rlark_agent_silent"))


def _compare(task: Task, nodes: list[InventoryNode], said: str, facts: QueueFacts) -> None:
    """Each replica needs a node of its own, whatever is free on the others."""
    nodes = [node for node in nodes if node.namespace == task.namespace]
    if not nodes:
        return
    taken = {pod.status.node for pod in task.pods}
    suited = [node for node in nodes if node.satisfies(task.entry.nodeSelector)]
    groups: defaultdict[tuple[Obstacle, str], list[str]] = defaultdict(list)
    for node in suited:
        if node.name not in taken and (obstacle := _obstacle(task, node)):
            groups[obstacle].append(node.name)
    too_small = sum(len(names) for (obstacle, _), names in groups.items() if obstacle == "too_small")
    large, ready = len(suited) - too_small, len(suited) - sum(map(len, groups.values()))
    replicas = len(task.pods) if task.workload.kind == "DaemonSet" else task.workload.replicas
    facts.scheduler = SchedulerView(
        unavailable=[NodeGroup(obstacle=kind, reason=reason, nodes=names) for (kind, reason), names in groups.items()]
    )
    if large >= replicas and (ready >= replicas or (said and not _PASSING.search(said))):
        # The scheduler knows of obstacles that the nodes do not show, such as taints.
        mirrored = [label for label in _MIRROR_LABELS if label in task.entry.nodeSelector]
        if mirrored and "node affinity/selector" in said:
            facts.notes.append(Phrase("note.rlark_mirror_label", label=mirrored[0]))
        return
    figures = {"replicas": replicas, "matching": len(suited), "large": large, "ready": ready}
    facts.notes.append(Phrase("note.rlark_nodes", task=task.entry.name, cluster=task.namespace, **figures))
    shown = f"replicas: {replicas}; matching nodes: {len(suited)}; large enough: {large}; with room: {ready}"
    cause = "config.placement" if large < replicas else "resource.capacity"
    facts.statements.append(Statement(source=task.name, text=shown, cause=cause))
    facts.can_ever_fit = False if large < replicas else None


def _obstacle(task: Task, node: InventoryNode) -> tuple[Obstacle, str] | None:
    def short_in(amounts: dict[str, float]) -> str:
        return ", ".join(name for name, need in sorted(task.request.items()) if need > amounts.get(name, 0))

    # First, because a node that is down can report no devices.
    if not node.usable:
        return ("unhealthy", "Offline") if node.schedulable else ("cordoned", "unschedulable")
    if short := short_in(node.allocatable):
        # A device that has failed stays in its node's capacity.
        has_failed = "/" in short and not short_in(node.capacity)
        return "unhealthy" if has_failed else "too_small", short
    if node.disk_pressure:
        return "unhealthy", "DiskPressure"
    return ("full", short) if (short := short_in(node.free)) else None
