"""Jobs of every kind share one shape, in which each kind fills its own fields."""

from pydantic import AliasChoices, Field

from trainsleuth.platforms.kubernetes.objects.common import Marks, Object, Status
from trainsleuth.platforms.kubernetes.objects.pods import PodSpec
from trainsleuth.platforms.moments import Time
from trainsleuth.platforms.wire import LenientWire


class Template(LenientWire):
    metadata: Marks = Field(default_factory=Marks)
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
    manualSelector: bool = False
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

    @property
    def templates(self) -> list[Template]:
        groups = (*self.replicaSpecs.values(), *self.tasks, self.rayClusterSpec.headGroupSpec)
        replicated = (job.template.spec for job in self.replicatedJobs)
        return [each.template for each in (self, *groups, *replicated) if each]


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
