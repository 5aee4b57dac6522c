"""The fields that are kept of each kind of object. Environments, commands and other annotations are not among them."""

from datetime import UTC, datetime
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, AliasChoices, Field

from trainsleuth.platforms.wire import LenientWire, Wire

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
POD_GROUP = "scheduling.k8s.io/group-name"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
TASK_INDEX = "volcano.sh/task-index"
TASK = "volcano.sh/task-spec"
_KEPT_ANNOTATIONS = (DEFAULT_CONTAINER, POD_GROUP, COMPLETION_INDEX, INDEX_FAILURES, TASK_INDEX, TASK)


def _real_time(time: datetime) -> datetime:
    if not 2000 < time.year < 9000:
        raise ValueError("a container that never started is dated 1970")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _kept_annotations(annotations: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in annotations.items() if name in _KEPT_ANNOTATIONS}


Time = Annotated[datetime, AfterValidator(_real_time)] | None
Quantities = dict[str, str]


class Reference(LenientWire):
    apiVersion: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""


class Ownership(LenientWire):
    name: str = ""
    namespace: str = ""
    ownerReferences: list[Reference] = []

    @property
    def owner(self) -> str:
        return f"{self.namespace}/{self.ownerReferences[0].name if self.ownerReferences else self.name}"


class Metadata(Ownership):
    uid: str = ""
    creationTimestamp: Time = None
    deletionTimestamp: Time = None
    labels: dict[str, str] = {}
    annotations: Annotated[dict[str, str], AfterValidator(_kept_annotations)] = {}


class Object(LenientWire):
    metadata: Metadata = Field(default_factory=Metadata)


class Condition(LenientWire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    lastTransitionTime: Time = None

    @property
    def text(self) -> str:
        return ": ".join(filter(None, (f"{self.type}={self.status}", self.reason, self.message)))


class Status(LenientWire):
    phase: str = ""
    conditions: list[Condition] = []

    def condition(self, name: str, status: str = "True") -> Condition | None:
        return next((each for each in reversed(self.conditions) if (each.type, each.status) == (name, status)), None)


# Pods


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


# Jobs of every kind share one shape, in which each kind fills its own fields.


class Template(LenientWire):
    spec: PodSpec = Field(default_factory=PodSpec)


class Replicas(LenientWire):
    name: str = Field("", validation_alias=AliasChoices("name", "groupName"))
    replicas: int = Field(1, validation_alias=AliasChoices("replicas", "count"))
    numOfHosts: int = 1
    template: Template = Field(default_factory=Template)


class BatchSpec(LenientWire):
    parallelism: int = 1
    completions: int | None = None
    backoffLimit: int | None = None
    backoffLimitPerIndex: int | None = None
    template: Template = Field(default_factory=Template)


class BatchTemplate(LenientWire):
    spec: BatchSpec = Field(default_factory=BatchSpec)


class ReplicatedJob(LenientWire):
    name: str = ""
    replicas: int = 1
    template: BatchTemplate = Field(default_factory=BatchTemplate)


class SchedulingPolicy(LenientWire):
    queue: str = ""


class Policy(LenientWire):
    suspend: bool = False
    backoffLimit: int | None = None
    maxRestarts: int = 0
    schedulingPolicy: SchedulingPolicy = Field(default_factory=SchedulingPolicy)


class RayClusterSpec(LenientWire):
    headGroupSpec: Replicas | None = None
    workerGroupSpecs: list[Replicas] = []


class ElasticPolicy(LenientWire):
    minReplicas: int | None = None


class JobSpec(BatchSpec):
    elasticPolicy: ElasticPolicy = Field(default_factory=ElasticPolicy)
    suspend: bool = False
    runPolicy: Policy = Field(default_factory=Policy)
    failurePolicy: Policy = Field(default_factory=Policy)
    replicaSpecs: dict[str, Replicas] = Field(
        {}, validation_alias=AliasChoices("replicaSpecs", "pytorchReplicaSpecs", "mpiReplicaSpecs")
    )
    replicatedJobs: list[ReplicatedJob] = []
    rayClusterSpec: RayClusterSpec = Field(default_factory=RayClusterSpec)
    tasks: list[Replicas] = []
    maxRetry: int = 3
    queue: str = ""


class VolcanoState(LenientWire):
    phase: str = ""
    reason: str = ""
    message: str = ""
    lastTransitionTime: Time = None


class JobStatus(Status):
    startTime: Time = None
    endTime: Time = None
    ready: int = 0
    active: int = 0
    failed: int = 0
    restarts: int = 0
    restartsCountTowardsMax: int | None = None
    retryCount: int = 0
    state: VolcanoState = Field(default_factory=VolcanoState)
    jobStatus: str = ""
    jobDeploymentStatus: str = ""
    rayClusterName: str = ""
    reason: str = ""
    message: str = ""


class JobObject(Object):
    spec: JobSpec = Field(default_factory=JobSpec)
    status: JobStatus = Field(default_factory=JobStatus)


# Events and nodes


class Series(LenientWire):
    lastObservedTime: Time = None


class EventSource(LenientWire):
    host: str = ""


class EventObject(LenientWire):
    involvedObject: Reference = Field(
        default_factory=Reference, validation_alias=AliasChoices("involvedObject", "regarding")
    )
    type: str = ""
    reason: str = ""
    message: str = Field("", validation_alias=AliasChoices("message", "note"))
    source: EventSource = Field(default_factory=EventSource)
    firstTimestamp: Time = Field(None, validation_alias=AliasChoices("firstTimestamp", "deprecatedFirstTimestamp"))
    lastTimestamp: Time = Field(None, validation_alias=AliasChoices("lastTimestamp", "deprecatedLastTimestamp"))
    eventTime: Time = None
    series: Series = Field(default_factory=Series)

    @property
    def first_seen(self) -> datetime | None:
        return self.firstTimestamp or self.eventTime or self.lastTimestamp

    @property
    def last_seen(self) -> datetime | None:
        return self.series.lastObservedTime or self.lastTimestamp or self.first_seen


class NodeSpec(LenientWire):
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeStatus(Status):
    capacity: Quantities = {}
    allocatable: Quantities = {}

    @property
    def when_repaired(self) -> Quantities:
        """A device that its plugin reports as unhealthy stays in the capacity, and is not allocatable."""
        return self.allocatable | {name: amount for name, amount in self.capacity.items() if "/" in name}


class NodeObject(Object):
    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)


# Quotas and queues


class QuotaSpec(LenientWire):
    scopes: list[str] = []
    scopeSelector: Term | None = None


class QuotaStatus(LenientWire):
    hard: Quantities = {}
    used: Quantities = {}


class ResourceQuota(Object):
    spec: QuotaSpec = Field(default_factory=QuotaSpec)
    status: QuotaStatus = Field(default_factory=QuotaStatus)


class FlavorAmount(LenientWire):
    name: str = ""
    nominalQuota: str = ""
    total: str = ""


class Flavor(LenientWire):
    name: str = ""
    resources: list[FlavorAmount] = []


class ResourceGroup(LenientWire):
    flavors: list[Flavor] = []


class QueueSpec(LenientWire):
    clusterQueue: str = ""
    cohort: str = Field("", validation_alias=AliasChoices("cohort", "cohortName"))
    queueingStrategy: str = ""
    resourceGroups: list[ResourceGroup] = []
    capability: Quantities = {}


class QueueStatus(Status):
    flavorsReservation: list[Flavor] = []
    flavorsUsage: list[Flavor] = []
    state: str = ""
    allocated: Quantities = {}


class Queue(Object):
    """Kueue's LocalQueue or ClusterQueue, or Volcano's Queue."""

    spec: QueueSpec = Field(default_factory=QueueSpec)
    status: QueueStatus = Field(default_factory=QueueStatus)


class EntrySpec(LenientWire):
    queue: str = Field("", validation_alias=AliasChoices("queue", "queueName"))
    priority: int = 0
    active: bool = True
    podSets: list[Replicas] = []
    minResources: Quantities = {}


class AdmissionCheck(LenientWire):
    name: str = ""
    state: str = ""
    message: str = ""


class EntryStatus(Status):
    admissionChecks: list[AdmissionCheck] = []


class QueueEntry(Object):
    """Kueue's Workload, or Volcano's PodGroup."""

    spec: EntrySpec = Field(default_factory=EntrySpec)
    status: EntryStatus = Field(default_factory=EntryStatus)


# The API's own replies

ItemT = TypeVar("ItemT", bound=Wire)


class PageMetadata(LenientWire):
    next_page: str = Field("", validation_alias=AliasChoices("next_page", "continue"))
    remainingItemCount: int = 0


class Page(Wire, Generic[ItemT]):
    metadata: PageMetadata = Field(default_factory=PageMetadata)
    items: list[ItemT] | None


class GroupVersion(LenientWire):
    groupVersion: str = ""


class Group(LenientWire):
    versions: list[GroupVersion] = []


class Groups(Wire):
    groups: list[Group]


class GroupResources(LenientWire):
    resources: list[Reference] = []


class Refusal(LenientWire):
    message: str = ""
