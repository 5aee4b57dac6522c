"""Why no node takes a pod: from the scheduler's message, and from the nodes where they can be read."""

import re
from collections import defaultdict
from collections.abc import Mapping

from trainsleuth.model.queue import NodeGroup, Obstacle
from trainsleuth.platforms.kubernetes.objects import Expression, NodeObject, PodSpec, Taint
from trainsleuth.platforms.kubernetes.quantities import Amounts, amounts, pod_request, room_for

LASTING = ("too_small", "placement")

_VERDICT = re.compile(r"0/(?P<nodes>\d{1,7}) nodes are (?:un)?available: (?P<reasons>.*?)(?:\.\s|\.?$)")
_COUNTED = re.compile(r"(?:^|, )(\d{1,7}) (.+?)(?=, \d{1,7} |$)")
# The first match wins.
_OBSTACLES: tuple[tuple[Obstacle, str], ...] = (
    ("full", r"Insufficient |Too many pods|resource fit failed|pod number exceeded|free ports"),
    ("cordoned", r"unschedulable"),
    ("unhealthy", r"node\.kubernetes\.io/|not ready"),
    ("placement", r"taint|didn't match|didn't satisfy|affinity"),
)
# What `obstacle` below works out by itself.
_RECOMPUTED = re.compile(r"Insufficient |resource fit failed|unschedulable|taint|node affinity/selector|node selector")


def scheduler_groups(message: str) -> list[NodeGroup]:
    if not (verdict := _VERDICT.search(message)):
        return []
    # Preemption is ruled out for a node that would be too small even if it were empty.
    hopeless = f" {verdict['nodes']} Preemption is not helpful" in message
    groups = []
    for count, reason in _COUNTED.findall(verdict["reasons"]):
        obstacle = next((each for each, pattern in _OBSTACLES if re.search(pattern, reason)), "other")
        if hopeless and reason.startswith("Insufficient"):
            obstacle = "too_small"
        groups.append(NodeGroup(reason=reason, obstacle=obstacle, unnamed=int(count)))
    return groups


def rule_out_for_good(stated: list[NodeGroup]) -> bool:
    """Other pods leave, and a taint that is not named can be that of a node which is down for now."""
    passing = re.compile(r"(?<!node )affinity|topology spread|taint\(s\)")
    return bool(stated) and all(group.obstacle in LASTING and not passing.search(group.reason) for group in stated)


def node_groups(
    spec: PodSpec,
    nodes: list[NodeObject],
    used: Mapping[str, Amounts] | None,
    daemons: Mapping[str, Amounts],
    stated: list[NodeGroup],
) -> list[NodeGroup]:
    """Names the nodes and the taints, which the scheduler only counts."""
    names: dict[tuple[Obstacle, str], list[str]] = defaultdict(list)
    said_full = next((group.reason for group in stated if group.obstacle == "full"), None)
    request = pod_request(spec)
    for node in nodes:
        found = obstacle(spec, node)
        if found is None and (scarce := _scarce(request, free_on(node, daemons))):
            found = "too_small", f"{scarce}: {node.status.allocatable[scarce]} - DaemonSets"
        elif found is None and used is None and said_full:
            found = "full", said_full
        elif found is None and used is not None and (scarce := _scarce(request, free_on(node, used))):
            found = "full", f"Insufficient {scarce}"
        if found:
            names[found].append(node.metadata.name)
    groups = [NodeGroup(obstacle=kind, reason=reason, nodes=each) for (kind, reason), each in names.items()]
    return groups + [group for group in stated if not _RECOMPUTED.search(group.reason)]


def obstacle(spec: PodSpec, node: NodeObject) -> tuple[Obstacle, str] | None:
    """What would keep the pod off the node even if it were empty. What lasts comes before what passes."""
    request, status = pod_request(spec), node.status
    if scarce := _scarce(request, amounts(status.when_repaired)):
        return "too_small", f"{scarce}: {status.when_repaired.get(scarce, 0)}"
    if unmet := _unmet_selector(spec, node):
        return "placement", unmet
    taints = [each for each in node.spec.taints if each.effect != "PreferNoSchedule" and not tolerates(spec, each)]
    if lasting := next((each for each in taints if not each.key.startswith("node.kubernetes.io/")), None):
        return "placement", f"taint {'='.join(filter(None, (lasting.key, lasting.value)))}:{lasting.effect}"
    if node.spec.unschedulable:
        return "cordoned", "SchedulingDisabled"
    if not taints and (scarce := _scarce(request, amounts(status.allocatable))):
        return "unhealthy", f"{scarce}: allocatable {status.allocatable.get(scarce, 0)}/{status.capacity[scarce]}"
    return ("unhealthy", taints[0].key) if taints else None


def free_on(node: NodeObject, used: Mapping[str, Amounts], *, repaired: bool = False) -> Amounts:
    taken, size = used.get(node.metadata.name, {}), node.status.when_repaired if repaired else node.status.allocatable
    return {name: amount - taken.get(name, 0) for name, amount in amounts(size).items()}


def _scarce(request: Amounts, free: Amounts) -> str | None:
    """A resource of which there is too little, devices first."""
    lacking = [name for name, pods in room_for(request, free).items() if not pods]
    return min(lacking, key=lambda name: ("/" not in name, name), default=None)


def _unmet_selector(spec: PodSpec, node: NodeObject) -> str | None:
    labels = node.metadata.labels
    for key, value in spec.nodeSelector.items():
        if labels.get(key) != value:
            return f"nodeSelector {key}={value}"
    terms = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
    unmet = [
        [each for each in term.matchExpressions if not _holds(each, labels.get(each.key))]
        + [each for each in term.matchFields if not _holds(each, node.metadata.name)]
        for term in terms
    ]
    if unmet and all(unmet):
        first = unmet[0][0]
        return f"nodeAffinity {first.key} {first.operator} {','.join(first.values)}".strip()
    return None


def _holds(expression: Expression, value: str | None) -> bool:
    match expression.operator:
        case "In" | "NotIn":
            return (value in expression.values) == (expression.operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) == (expression.operator == "Exists")
    try:
        difference = int(value or "") - int(expression.values[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if expression.operator == "Gt" else difference < 0


def tolerates(spec: PodSpec, taint: Taint) -> bool:
    return any(
        each.effect in ("", taint.effect)
        and each.key in ("", taint.key)
        and (each.operator == "Exists" or each.value == taint.value)
        for each in spec.tolerations
    )
