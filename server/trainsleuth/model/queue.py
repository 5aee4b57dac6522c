"""What a platform knows about a quota, its queue and its nodes."""

from typing import Literal

from trainsleuth.model.base import Model
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import ResourceName, Resources

CheckName = Literal["own_quota", "ancestor_quota", "user_limit", "queue_strategy"]
Obstacle = Literal["full", "blocklist", "placement", "unhealthy", "cordoned", "other"]


class QuotaCheck(Model):
    name: CheckName
    passed: bool | None = None
    exceeded: list[ResourceName] = []
    used: Resources = Resources()
    limit: Resources = Resources()
    blocking_workloads: list[str] = []


class NodeGroup(Model):
    """Nodes that cannot take the job's pods for one reason, given in the platform's words."""

    reason: str
    obstacle: Obstacle
    nodes: list[str]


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


class QueueFacts(Model):
    """Each part is None when it was not read. `gaps` says why."""

    scheduler: SchedulerView | None = None
    # Why the scheduler's account is missing, when asking for it failed. It is not repeated in `gaps`.
    scheduler_gap: Gap | None = None
    quota: Quota | None = None
    place: QueuePlace | None = None
    holders: list[Holder] | None = None
    # All of the quota's nodes; a partial listing is left out, because it would understate the room.
    nodes: list[Node] | None = None
    gaps: list[Gap] = []
