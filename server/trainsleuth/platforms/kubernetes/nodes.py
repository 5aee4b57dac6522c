"""What a node says about its own health."""

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job
from trainsleuth.model.telemetry import NodeHealth, NodeSign
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes.events import describe, events_of
from trainsleuth.platforms.kubernetes.objects import Condition, NodeObject
from trainsleuth.platforms.kubernetes.pods import NODE_SHUTDOWN
from trainsleuth.platforms.kubernetes.resources import NODES, Cluster

_SPOT = "resource.spot_reclaimed"
_SPOT_TAINT = "aws-node-termination-handler/spot-itn"
_SPOT_EVENTS = ("SpotInterruption", "SpotInterrupted", "InstanceToBeTerminated")
SPOT_LABELS = {
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "eks.amazonaws.com/capacityType": "SPOT",
    "karpenter.sh/capacity-type": "spot",
}
_NEWEST_EVENTS = 30


async def read_node_health(cluster: Cluster, job: Job, name: str) -> NodeHealth:
    health = NodeHealth()
    node = await or_gap(cluster.get(NODES, None, name), "node", health.gaps)
    health.seen = node is not None
    if node is None and health.gaps:
        return health
    if node is None:
        health.gaps.append(TrainsleuthError("node_gone", node=name).as_gap("node"))
    # Node events are filed under `default`, and outlive the node.
    events = await or_gap(events_of(cluster, "default", "Node", name), "node", health.gaps) or []
    health.signs = [
        NodeSign(time=event.last_seen, message=describe(event), cause=_SPOT if event.reason in _SPOT_EVENTS else None)
        for event in events[-_NEWEST_EVENTS:]
    ]
    if node:
        health.signs += [_sign(each) for each in node.status.conditions if is_abnormal(each)]
        health.signs += _reclaims(node, job)
    return health


def is_abnormal(condition: Condition) -> bool:
    """Most conditions name a problem. A few name what is well, and are true while it is."""
    if condition.type.endswith(("Ready", "Healthy")):
        return condition.status == "False" or (condition.type, condition.status) == ("Ready", "Unknown")
    return condition.status == "True"


def _sign(condition: Condition) -> NodeSign:
    cause = None
    if (condition.type, condition.status) == ("Ready", "Unknown"):
        cause = "system.node_lost"
    elif condition.type == "InstanceExpired" and "InstanceToBeTerminated" in condition.text:
        cause = _SPOT
    return NodeSign(time=condition.lastTransitionTime, message=condition.text, holds=True, cause=cause)


def _reclaims(node: NodeObject, job: Job) -> list[NodeSign]:
    signs = [
        NodeSign(time=taint.timeAdded, message=f"taint {taint.key}", holds=True, cause=_SPOT)
        for taint in node.spec.taints
        if taint.key == _SPOT_TAINT
    ]
    label = next((f"{key}={value}" for key, value in SPOT_LABELS.items() if node.metadata.labels.get(key) == value), "")
    for pod in job.pods:
        if label and pod.node == node.metadata.name and NODE_SHUTDOWN in (pod.reason or ""):
            signs.append(NodeSign(time=pod.finished_at, message=f"shut down, and labelled {label}", cause=_SPOT))
    return signs
