"""What the diagnosis of a GPU node reads beyond a job's resources."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from trainsleuth.platforms.kubernetes.objects import (
    Container,
    NodeSpec,
    NodeStatus,
    Object,
    PodSpec,
    PodStatus,
)
from trainsleuth.platforms.kubernetes.resources import EVENTS, Resource
from trainsleuth.platforms.moments import Time
from trainsleuth.platforms.wire import LenientWire

VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
NODE_RANGE = "PET_NNODES"
_KEPT_LABELS = ("nvidia.com/gpu.", "aliyun.accelerator/", "ack.", "cgpu", "kubernetes.io/hostname")


def _kept_labels(labels: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if name.startswith(_KEPT_LABELS)}


def _kept_variables(variables: Any) -> Any:
    """No other variable is kept, since any of them can be a secret."""
    if not isinstance(variables, list):
        return []
    return [each for each in variables if isinstance(each, dict) and each.get("name") in (VISIBLE_DEVICES, NODE_RANGE)]


class NodeMetadata(LenientWire):
    name: str = ""
    labels: Annotated[dict[str, str], AfterValidator(_kept_labels)] = {}


class Address(LenientWire):
    address: str = ""


class GpuNodeSpec(NodeSpec):
    providerID: str = ""


class GpuNodeStatus(NodeStatus):
    addresses: list[Address] = []


class GpuNode(LenientWire):
    metadata: NodeMetadata = Field(default_factory=NodeMetadata)
    spec: GpuNodeSpec = Field(default_factory=GpuNodeSpec)
    status: GpuNodeStatus = Field(default_factory=GpuNodeStatus)


class Variable(LenientWire):
    name: str = ""
    value: str = ""


class GpuContainer(Container):
    env: Annotated[list[Variable], BeforeValidator(_kept_variables)] = []


class GpuPodSpec(PodSpec):
    containers: list[GpuContainer] = []  # type: ignore[assignment]


class GpuPodStatus(PodStatus):
    startTime: Time = None


class GpuPod(Object):
    spec: GpuPodSpec = Field(default_factory=GpuPodSpec)
    status: GpuPodStatus = Field(default_factory=GpuPodStatus)

    def variable(self, name: str) -> str:
        return next(
            (each.value for container in self.spec.containers for each in container.env if each.name == name), ""
        )


class Group(LenientWire):
    replicas: int = 1
    minReplicas: int | None = None


class SizeSpec(LenientWire):
    minAvailable: int | None = None
    tasks: list[Group] = []
    workerGroupSpecs: list[Group] = []


class Sized(LenientWire):
    """How far a Volcano job or a Ray cluster can shrink."""

    spec: SizeSpec = Field(default_factory=SizeSpec)

    @property
    def can_shrink(self) -> bool:
        spec = self.spec
        if spec.minAvailable:
            return spec.minAvailable < sum(task.replicas for task in spec.tasks)
        return any(each.minReplicas is not None and each.minReplicas < each.replicas for each in spec.workerGroupSpecs)


GPU_NODES = Resource("Node", "nodes", GpuNode, namespaced=False, page_size=1000)
# In one page, so that more nodes take no more requests.
NODE_EVENTS = replace(EVENTS, page_size=10_000)
GPU_PODS = Resource("Pod", "pods", GpuPod)
VOLCANO_SIZES = Resource("Job", "jobs", Sized, "batch.volcano.sh", ("v1alpha1",))
RAY_SIZES = Resource("RayCluster", "rayclusters", Sized, "ray.io")

GPU_RESOURCES: tuple[Resource[Any], ...] = (GPU_NODES, NODE_EVENTS, GPU_PODS, VOLCANO_SIZES, RAY_SIZES)
