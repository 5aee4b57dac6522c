"""Pods and their templates."""

from pydantic import Field

from trainsleuth.platforms.kubernetes.objects.common import Object, Ownership, Quantities, Reference, Status
from trainsleuth.platforms.moments import Time
from trainsleuth.platforms.wire import LenientWire


class Requirements(LenientWire):
    requests: Quantities = {}
    limits: Quantities = {}


class SizedContainer(LenientWire):
    restartPolicy: str = ""
    resources: Requirements = Field(default_factory=Requirements)


class Container(SizedContainer):
    name: str = ""
    image: str = ""


class Taint(LenientWire):
    """A toleration too, which adds the operator."""

    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    timeAdded: Time = None


class Expression(LenientWire):
    key: str = ""
    operator: str = ""
    values: list[str] = []


class Term(LenientWire):
    matchExpressions: list[Expression] = []
    matchFields: list[Expression] = []


class NodeSelector(LenientWire):
    nodeSelectorTerms: list[Term] = []


class NodeAffinity(LenientWire):
    requiredDuringSchedulingIgnoredDuringExecution: NodeSelector = Field(default_factory=NodeSelector)


class Affinity(LenientWire):
    nodeAffinity: NodeAffinity = Field(default_factory=NodeAffinity)


class ClaimSource(LenientWire):
    claimName: str = ""


class Volume(LenientWire):
    persistentVolumeClaim: ClaimSource | None = None


class PodSpec(LenientWire):
    nodeName: str = ""
    schedulerName: str = ""
    priority: int | None = None
    containers: list[Container] = []
    initContainers: list[Container] = []
    overhead: Quantities = {}
    nodeSelector: dict[str, str] = {}
    affinity: Affinity = Field(default_factory=Affinity)
    tolerations: list[Taint] = []
    schedulingGates: list[Reference] = []
    volumes: list[Volume] = []


class StateDetail(LenientWire):
    reason: str = ""
    message: str = ""
    exitCode: int | None = None
    startedAt: Time = None
    finishedAt: Time = None


class ContainerState(LenientWire):
    waiting: StateDetail | None = None
    running: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(LenientWire):
    name: str = ""
    restartCount: int = 0
    state: ContainerState = Field(default_factory=ContainerState)
    lastState: ContainerState = Field(default_factory=ContainerState)


class PodStatus(Status):
    reason: str = ""
    message: str = ""
    nominatedNodeName: str = ""
    containerStatuses: list[ContainerStatus] = []
    initContainerStatuses: list[ContainerStatus] = []


class PodObject(Object):
    spec: PodSpec = Field(default_factory=PodSpec)
    status: PodStatus = Field(default_factory=PodStatus)


class TenantSpec(LenientWire):
    nodeName: str = ""
    containers: list[SizedContainer] = []
    initContainers: list[SizedContainer] = []
    overhead: Quantities = {}


class Tenant(LenientWire):
    """Another job's pod, of which only the owner and the size matter."""

    metadata: Ownership = Field(default_factory=Ownership)
    spec: TenantSpec = Field(default_factory=TenantSpec)
