"""Synthetic GPU nodes."""

from tests.support.kubernetes.api import condition, stamp
from tests.support.kubernetes.resources import Resource

GPU = "nvidia.com/gpu"

_HEALTHY = [
    ("MemoryPressure", False, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", False, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", False, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", True, "KubeletReady", "kubelet is posting ready status"),
]


class Node(Resource):
    reporter = "kubelet"

    def stop_kubelet(self):
        """Makes the logs of this node's pods unreachable."""
        self.set_status(daemonEndpoints={"kubeletEndpoint": {"Port": self.kube.cluster.kubelet.dead_port}})

    def lose(self, at=None):
        """What missed heartbeats lead to. The real controller follows with the `unreachable` taints."""
        self.stop_kubelet()
        silence = ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.", at)
        self.set_conditions(*(condition(kind, *silence) for kind, *_ in _HEALTHY))
        message = f"Node {self.name} status is now: NodeNotReady"
        self.event("NodeNotReady", message, "Normal", at, reporter="node-controller")
        for body in self.kube.api.list("Pod", fieldSelector=f"spec.nodeName={self.name}"):
            pod = Resource(self.kube, "Pod", body)
            pod.set_conditions(condition("Ready", False, at=at))
            pod.event("NodeNotReady", "Node is not ready", at=at, reporter="node-controller")


def node(kube, name=None, *, gpus=8, labels=None, taints=(), conditions=(), cordoned=False, allocatable=None):
    """A Ready node, by default gpu-0, gpu-1 and so on. Taints are written as for kubectl: `key=value:NoSchedule`.

    `allocatable` changes what pods can have, as when a GPU is unhealthy; it can also add other resources.
    """
    name = name or f"gpu-{len(kube.made('Node'))}"
    capacity = {"cpu": "96", "memory": "1024Gi", "ephemeral-storage": "2Ti", "pods": "110"}
    if gpus:
        capacity[GPU] = str(gpus)
    by_type = {each["type"]: each for each in [*(condition(*row) for row in _HEALTHY), *conditions]}
    if cordoned:
        taints = [*taints, "node.kubernetes.io/unschedulable:NoSchedule"]
    status = {
        "capacity": (allocatable or {}) | capacity,
        "allocatable": capacity | (allocatable or {}),
        "conditions": [{**each, "lastHeartbeatTime": stamp()} for each in by_type.values()],
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kube.cluster.kubelet.port}},
    }
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
    spec = {"unschedulable": cordoned, "taints": [_taint(text) for text in taints]}
    return kube.create("Node", name, labels=labels, spec=spec, status=status, handle=Node)


def nodes(kube, count, **options):
    return [node(kube, **options) for _ in range(count)]


def _taint(text):
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}
