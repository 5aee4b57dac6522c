"""What a platform knows about a quota, its queue and its nodes."""

from datetime import datetime
from typing import Literal

from trainsleuth.model.base import Model, Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import ResourceName, Resources

CheckName = Literal["own_quota", "ancestor_quota", "user_limit", "queue_strategy"]
Obstacle = Literal["full", "blocklist", "placement", "unhealthy", "cordoned", "too_small", "other"]


class QuotaCheck(Model):
    name: CheckName
    passed: bool | None = None
    exceeded: list[ResourceName] = []
    used: Resources = Resources()
    limit: Resources = Resources()
    # The gap as the platform states it, where the limit is not a plain figure.
    short: Resources = Resources()
    blocking_workloads: list[str] = []


class NodeGroup(Model):
    """Nodes that cannot take the job's pods for one reason, given in the platform's words."""

    reason: str
    obstacle: Obstacle
    nodes: list[str] = []
    # Nodes that the platform counts and does not name.
    unnamed: int = 0

    @property
    def size(self) -> int:
        return len(self.nodes) + self.unnamed


class HyperNode(Model):
    name: str
    nodes: int | None = None
    available_nodes: int | None = None
    required_nodes: int | None = None
    fits: bool | None = None
    status: str | None = None


class SchedulerView(Model):
    """The scheduler's own account of why a job waits."""

    strategy: str | None = None
    checks: list[QuotaCheck] = []
    placed: bool | None = None
    pods: int | None = None
    schedulable_pods: int | None = None
    available_nodes: list[str] = []
    unavailable: list[NodeGroup] = []
    hyper_nodes: list[HyperNode] = []


class Quota(Model):
    id: str
    name: str = ""
    strategy: str | None = None
    capacity: Resources = Resources()
    used: Resources = Resources()


class Node(Model):
    name: str
    ready: bool = True
    status: str = ""
    capacity: Resources = Resources()
    used: Resources = Resources()


class Holder(Model):
    user: str
    workloads: int | None = None
    used: Resources = Resources()


class QueuePlace(Model):
    """`ahead` is counted, so it does not depend on where the platform's numbering starts."""

    ahead: int
    gpus_ahead: float | None = None
    # The platform's own note on this workload's wait.
    reason: str | None = None


class Statement(Model):
    """A scheduler's or a controller's own words on a wait, with the cause id that they state by themselves."""

    source: str
    text: str
    cause: str | None = None


class Allowance(Model):
    """A quota that counts instances of one type."""

    scope: Literal["pool", "user"]
    instance_type: str
    requested: int | None = None
    limit: int
    used: int | None = None
    # It can be less than what is unused, while nodes are down.
    available: int | None = None

    @property
    def short(self) -> int:
        return 0 if self.requested is None or self.available is None else max(0, self.requested - self.available)

    @property
    def is_too_small(self) -> bool:
        return bool(self.short) and (self.requested or 0) > self.limit


class NodePolicy(Model):
    """Keeps the job off a node, or confines it to the nodes of such policies."""

    id: str
    node: str
    effect: Literal["excludes", "confines"]
    scope: str
    reason: str | None = None
    expires_at: datetime | None = None
    # The job's status names this node.
    named: bool = False


class Rival(Model):
    """A job that waits in the same pool, with a higher priority or since longer."""

    job_id: str
    name: str
    user: str | None = None
    priority: str | None = None
    gpus: float | None = None


class Standing(Model):
    """How the job stands in a pool that has no scheduler's account to give."""

    priority: str | None = None
    # A guaranteed job cannot be preempted. An idle pool's resources can be taken back.
    guaranteed: bool | None = None
    pool_class: str | None = None
    pool_is_idle: bool = False
    allowances: list[Allowance] = []
    ahead_by_priority: dict[str, int] = {}
    own_ahead: int | None = None
    # Both lists hold the first few.
    rivals: list[Rival] = []
    policies: list[NodePolicy] = []
    # None when the policies were not all read.
    excluded_nodes: int | None = None
    confined_to_nodes: int | None = None


class QueueFacts(Model):
    """Each part is None when it was not read. `gaps` says why."""

    scheduler: SchedulerView | None = None
    # Why the scheduler's account is missing, when asking for it failed. It is not repeated in `gaps`.
    scheduler_gap: Gap | None = None
    quota: Quota | None = None
    place: QueuePlace | None = None
    holders: list[Holder] | None = None
    standing: Standing | None = None
    # All of the quota's nodes; a partial listing is left out, because it would understate the room.
    nodes: list[Node] | None = None
    # What the job's pods that have a node hold already. It is part of the nodes' use.
    gpus_held: float = 0
    # The most telling first.
    statements: list[Statement] = []
    # False where the quota's figures are not what limits the job: it can borrow, or another limit applies.
    quota_is_limit: bool = True
    # Set where the platform knows better than a comparison with the quota.
    can_ever_fit: bool | None = None
    # What holds the job, where that is known and is none of the causes.
    held_by: Phrase | None = None
    notes: list[Phrase] = []
    gaps: list[Gap] = []
