"""The labels and annotations that usage goes by."""

from collections.abc import Mapping
from typing import Any

from trainsleuth.platforms.kubernetes import kinds, nodes
from trainsleuth.platforms.kubernetes.objects import USER_MARKS

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
VOLCANO_QUEUES = ("volcano.sh/queue-name", "scheduling.volcano.sh/queue-name")
# The second is no label: it is where a template's own field is kept among its labels.
PRIORITY_CLASSES = ("kueue.x-k8s.io/priority-class", "priorityClassName")
PREEMPTABLE = "volcano.sh/preemptable"
ECI_SPOT = "k8s.aliyun.com/eci-spot-strategy"
HUB_USER = "hub.jupyter.org/username"
RAY_SERVES = "ray.io/serve"
# Those that lead past a pod's direct owner, with the kind that they name.
OWNERS = {
    kinds.RAY_CLUSTER_LABEL: "RayCluster",
    kinds.JOB_SET.name_label: "jobset",
    "notebook-name": "Notebook",
    "serving.kserve.io/inferenceservice": "InferenceService",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
}
# Those that join pods which have no owner.
GROUPS = ("kueue.x-k8s.io/pod-group-name", "skypilot-cluster-name", "skypilot-cluster")
SPOT_LABELS = nodes.SPOT_LABELS | {"kubernetes.azure.com/scalesetpriority": "spot"}

_KEPT = {KUEUE_QUEUE, PREEMPTABLE, ECI_SPOT, RAY_SERVES}.union(
    USER_MARKS, VOLCANO_QUEUES, PRIORITY_CLASSES, OWNERS, GROUPS, SPOT_LABELS
)


def kept(marks: Mapping[str, Any]) -> dict[str, str] | None:
    if _KEPT.isdisjoint(marks):
        return None
    return {name: value for name, value in marks.items() if name in _KEPT and isinstance(value, str)}


def first_of(names: tuple[str, ...], marks: Mapping[str, str] | None) -> str | None:
    return next(filter(None, map(marks.get, names)), None) if marks else None


def is_spot(marks: Mapping[str, str] | None) -> bool:
    """Of a node's labels, or a pod's selector."""
    return bool(marks and marks.items() & SPOT_LABELS.items())
