"""The answer to a diagnosis, as `--json` prints it. Keys can be added; none is ever renamed or removed."""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from trainsleuth.model.attempts import AttemptOutcome
from trainsleuth.model.base import Model, Phrase
from trainsleuth.model.first_run import FirstRun
from trainsleuth.model.gap import Gap
from trainsleuth.model.gpu import GpuNodeFindings, Isolation, Layer
from trainsleuth.model.job import ChosenBy, Links, ResourceName, Resources
from trainsleuth.model.queue import CheckName, Holder, HyperNode, Obstacle, QueuePlace, Quota, Standing
from trainsleuth.model.recovery import RecoveryFindings
from trainsleuth.model.stacks import StackFindings
from trainsleuth.model.telemetry import PodUtilisation

Scenario = Literal["queue", "failure", "health"]
Basis = Literal["direct", "inferred", "symptom"]
Stage = Literal["submission", "queue", "environment", "running", "ending"]
Rating = Literal["good", "warning", "bad", "not_rated"]
DimensionName = Literal["throughput", "hang", "hardware", "restarts"]


class Culprit(Model):
    rank: int | None = None
    pod: str | None = None
    node: str | None = None
    local_rank: int | None = None


class ToolCall(Model):
    tool: str
    arguments: dict[str, str | int]


class Evidence(Model):
    source: str
    line: int | None = None
    text: str
    # The call that shows it among its neighbours. A file has its name and line instead.
    open: ToolCall | None = Field(default=None, exclude_if=lambda call: call is None)


class Coverage(Model):
    pods: int = 0
    pods_read: int = 0
    # The first few whose log could not be read.
    unread_pods: list[str] = []
    # Pods of whose log only a part was read.
    pods_truncated: int = 0
    read: list[str] = []
    gaps: list[Gap] = []


class RankGroup(Model):
    """What several ranks said, as one line."""

    cause: str
    role: Literal["origin", "symptom"]
    count: int
    ranks: str | None = None
    pods: int
    text: str


class EarlierError(Model):
    """An error of an earlier attempt, or one that the job went on past."""

    attempt: int | None = None
    cause: str
    rank: int | None = None
    evidence: Evidence


class Progress(Model):
    last_step: int | None = None
    total_steps: int | None = None
    loss: float | None = None
    checkpoint_step: int | None = None
    incomplete_checkpoint_step: int | None = None
    steps_lost: int | None = None
    # Whether the latest attempt resumed from a checkpoint; None when the logs show neither.
    resumed: bool | None = None
    resumed_from_step: int | None = None
    last_activity: str | None = None


class Moment(Model):
    time: datetime | None = None
    what: Phrase


class Shortfall(Model):
    resource: ResourceName
    requested: float | None = None
    used: float | None = None
    limit: float | None = None
    gap: float | None = None


class CheckResult(Model):
    name: CheckName
    passed: bool | None = None
    shortfalls: list[Shortfall] = []
    blocking_workloads: list[str] = []


class UnavailableNodes(Model):
    reason: str
    obstacle: Obstacle
    count: int
    examples: list[str]


class Fragmentation(Model):
    free_gpus: float
    gpus_per_pod: float
    pods: int
    pods_that_fit: int


class Demand(Model):
    role: str
    pods: int
    per_pod: Resources
    instance_type: str | None = None


class QueueFindings(Model):
    quota_id: str | None = None
    waited_seconds: int | None = None
    state: Literal["waiting", "ran", "never_ran"]
    stopped: bool = False
    demand: list[Demand] = []
    total_gpus: float | None = None
    # Why the scheduler's own diagnosis is missing.
    diagnosis_api: Gap | None = None
    checks: list[CheckResult] = []
    # False when even an empty quota could not hold the job.
    can_ever_fit: bool | None = None
    strategy: str | None = None
    quota: Quota | None = None
    quota_shortfalls: list[Shortfall] = []
    place: QueuePlace | None = None
    standing: Standing | None = None
    holders: list[Holder] = []
    schedulable_pods: int | None = None
    unavailable_nodes: list[UnavailableNodes] = []
    fragmentation: Fragmentation | None = None
    hyper_nodes: list[HyperNode] = []
    hyper_node_count: int = 0
    hyper_nodes_that_fit: int = 0


class Waiting(Model):
    """What a starting job waits on. `step` is the platform's name for it."""

    step: str
    seconds: int | None = None
    pod: str | None = None
    pods_waiting: int = 0


class Dimension(Model):
    name: DimensionName
    rating: Rating
    finding: Phrase


class Utilisation(Model):
    pods: int
    gpu: float | None = None
    gpu_memory: float | None = None
    lowest: list[PodUtilisation] = []


class RestartCause(Model):
    cause: str
    count: int
    nodes: list[str] = []
    text: str


class HealthFindings(Model):
    dimensions: list[Dimension]
    restarts: int | None = None
    restart_budget: int | None = None
    restart_budget_source: str | None = None
    restart_causes: list[RestartCause] = []
    silent_seconds: int | None = None
    utilisation: Utilisation | None = None


class NodeHistory(Model):
    """Other recent jobs on the culprit's node, by id, newest first."""

    node: str
    # Their own diagnosis blames this node.
    culprit_in: list[str] = []
    # They ended on it without that, and so many of them succeeded.
    present_in: list[str] = []
    succeeded: int = 0
    # Jobs that were listed and could not be examined, or were beyond the limit.
    not_examined: int = 0
    # False when the platform's jobs could not all be searched.
    complete: bool = True
    # How far back the search went. None for recordings.
    days: int | None = None


class Verdict(Model):
    # The template in `prompts/`, for a kind of verdict that has its own.
    layout: ClassVar[str | None] = None

    schema_version: Literal[1] = 1
    scenario: Scenario | Literal["starting", "stopped", "gpu_node"]
    cause: str
    basis: Basis
    # The answer in one sentence.
    summary: Phrase
    culprit: Culprit | None = None
    evidence: list[Evidence] = []
    coverage: Coverage = Coverage()
    next_steps: list[Phrase] = []
    # How the answer follows from the evidence, and what is missing.
    notes: list[Phrase] = []

    platform: str | None = None
    job_id: str | None = None
    job_name: str | None = None
    chosen_by: ChosenBy | None = None
    status: str | None = None
    ended: bool | None = None
    reason_code: str | None = None
    reason_message: str | None = None
    links: Links | None = None
    stage: Stage | None = None
    timeline: list[Moment] = []
    affected_pods: list[str] = []
    affected_pod_count: int = 0
    # For a stopped job: the scenario that explains what it was doing.
    suggested_scenario: Scenario | None = None

    groups: list[RankGroup] = []
    # Lines that only one pod printed, when nothing else explains the failure.
    distinctive_lines: list[Evidence] = []
    earlier_errors: list[EarlierError] = []
    progress: Progress | None = None
    queue: QueueFindings | None = None
    waiting: Waiting | None = None
    health: HealthFindings | None = None
    # Oldest first.
    attempts: list[AttemptOutcome] = []
    node_history: NodeHistory | None = None
    stacks: StackFindings | None = None
    recovery: RecoveryFindings | None = None
    first_run: FirstRun | None = None
    # Set when a GPU node was examined.
    layer: Layer | None = None
    isolation: Isolation | None = None
    drain: bool | None = None
    gpu_node: GpuNodeFindings | None = None
    # Details were left out to keep within the size limit.
    shortened: bool = False
    # Set when the full report broke this rule, and only the bare facts are given.
    broken_rule: str | None = None

    @property
    def forbids_advice(self) -> bool:
        return self.cause.startswith("resource.")
