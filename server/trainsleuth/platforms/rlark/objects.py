"""The fields that are kept of the gateway's replies. Environments, scripts and keys are not among them."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from trainsleuth.platforms.moments import Time
from trainsleuth.platforms.wire import LenientWire, Wire

DISPLAY_NAME = "rlark.io/display-name"
GPU_MODEL = "rlark.io/gpu-model"
DEVICE_MODEL = "rlark.io/device-model"


def _kept_annotations(annotations: dict[str, str]) -> dict[str, str]:
    return {name: annotations[name] for name in (DISPLAY_NAME, GPU_MODEL, DEVICE_MODEL) if name in annotations}


def _label_values(labels: Any) -> Any:
    """In a file written by hand, `true` is often left unquoted."""
    if not isinstance(labels, dict):
        return labels
    return {name: str(value).lower() if isinstance(value, bool) else value or "" for name, value in labels.items()}


def _lines(text: Any) -> Any:
    return (text.removesuffix("\n").split("\n") if text else []) if isinstance(text, str) else text


# Only whether it is there is kept.
Present = Annotated[bool, BeforeValidator(bool)]
Quantities = dict[str, str]


class Metadata(LenientWire):
    name: str = ""
    namespace: str = ""
    creationTimestamp: Time = None
    labels: Annotated[dict[str, str], BeforeValidator(_label_values)] = {}
    annotations: Annotated[dict[str, str], AfterValidator(_kept_annotations)] = {}


class Object(LenientWire):
    metadata: Metadata = Field(default_factory=Metadata)


class EventObject(LenientWire):
    type: str = ""
    reason: str = ""
    message: str = ""
    lastTime: Time = None
    count: int = 1
    objectName: str = ""


# Jobs and tasks


class Requirements(LenientWire):
    requests: Quantities = {}
    limits: Quantities = {}


class Mount(LenientWire):
    name: str = ""
    mountPath: str = ""


class Container(LenientWire):
    name: str = ""
    image: str = ""
    resources: Requirements = Field(default_factory=Requirements)
    volumeMounts: list[Mount] = []


class Volume(LenientWire):
    name: str = ""
    persistentVolumeClaim: Present = False
    hostPath: Present = False
    nfs: Present = False
    csi: Present = False
    cephfs: Present = False


class PodSpec(LenientWire):
    containers: list[Container] = []
    initContainers: list[Container] = []
    volumes: list[Volume] = []


class Template(LenientWire):
    spec: PodSpec = Field(default_factory=PodSpec)


class Workload(LenientWire):
    kind: str = ""
    replicas: Annotated[int, Field(ge=0, lt=2**31)] = 1
    template: Template = Field(default_factory=Template)


class KubernetesSpec(LenientWire):
    workload: Workload = Field(default_factory=Workload)


class TaskEntry(LenientWire):
    name: str = ""
    head: bool = False
    role: str = ""
    agentType: str = ""
    nodeSelector: dict[str, str] = {}
    prepareScript: Present = False
    runScript: Present = False
    kubernetes: KubernetesSpec = Field(default_factory=KubernetesSpec)


class JobSpec(LenientWire):
    domain: str = ""
    stopped: bool = False
    tasks: list[TaskEntry] = []


class TaskSummary(LenientWire):
    name: str = ""
    phase: str = ""
    message: str = ""


class JobStatus(LenientWire):
    phase: str = ""
    tasks: list[TaskSummary] = []
    endTime: Time = None


class JobObject(Object):
    spec: JobSpec = Field(default_factory=JobSpec)
    status: JobStatus = Field(default_factory=JobStatus)


class Pull(LenientWire):
    image: str = ""
    downloaded: int = 0
    total: int = 0
    status: str = ""
    message: str = ""


class TaskStatus(LenientWire):
    phase: str = ""
    message: str = ""
    events: list[EventObject] = []
    pullProgress: list[Pull] = []


class TaskObject(Object):
    status: TaskStatus = Field(default_factory=TaskStatus)


# Pods and nodes


class PodReference(LenientWire):
    taskName: str = ""
    podName: str = ""


class PodStatus(LenientWire):
    phase: str = ""
    message: str = ""
    node: str = ""
    ip: str = ""


class PodObject(Object):
    """It is named by the UID of the pod that it mirrors."""

    spec: PodReference = Field(default_factory=PodReference)
    status: PodStatus = Field(default_factory=PodStatus)


class NodeSpec(LenientWire):
    agentType: str = ""
    unschedulable: bool = False


class NodeInfo(LenientWire):
    architecture: str = ""


class NodeStatus(LenientWire):
    phase: str = ""
    diskPressure: bool | None = None
    capacity: Quantities = {}
    allocatable: Quantities = {}
    used: Quantities = {}
    nodeInfo: NodeInfo = Field(default_factory=NodeInfo)
    events: list[EventObject] = []


class NodeObject(Object):
    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)


# Whole replies. Their lists are required, so that a reply of another shape is never read as an empty one.

ItemT = TypeVar("ItemT", bound=Object)


class Continuation(LenientWire):
    next_page: str = Field(default="", validation_alias=AliasChoices("continue", "next_page"))


class Page(Wire, Generic[ItemT]):
    items: list[ItemT] | None
    # A gateway with a database gives the total; one without, a continuation.
    total: int | None = None
    metadata: Continuation = Field(default_factory=Continuation)


class LogEntry(LenientWire):
    podName: str = ""
    logs: Annotated[list[str], BeforeValidator(_lines)] = []


class Logs(Wire):
    pods: list[LogEntry] | None


class PodEvents(Wire):
    events: list[EventObject] | None


class StorageEntry(LenientWire):
    clusters: list[str] = []
    bucket: str = ""


class StorageClasses(Wire):
    data: dict[str, StorageEntry]


class RegistryEntry(LenientWire):
    name: str = ""
    registry: str = ""


class Registries(Wire):
    items: list[RegistryEntry]

    @model_validator(mode="before")
    @classmethod
    def _from_bare_list(cls, reply: Any) -> Any:
        return {"items": reply} if isinstance(reply, list) else reply


class Refusal(LenientWire):
    error: str = Field(default="", validation_alias=AliasChoices("error", "message"))
