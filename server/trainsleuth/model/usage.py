"""Who holds a platform's resources. None always means "not known"."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from trainsleuth.model.base import Model, Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Job, Phase

WorkloadType = Literal["training", "notebook", "service", "other"]
LOW_PERCENT = 20.0


class UsageQuery(Model):
    """A platform may use the filters to read less. The analysis applies them in any case."""

    since: datetime
    pool: str | None = None
    workload_type: WorkloadType | None = None
    user: str | None = None
    # GPU utilisation under this percentage is low.
    threshold: float = LOW_PERCENT
    # A queued job: whatever holds what it waits for belongs in the listing, in any workspace or namespace.
    waiting: Job | None = None
    # On the event loop's clock. By then a platform returns what it has read, and says that it is not complete.
    deadline: float | None = None


# There are tens of thousands, and as models they would take ten times the memory.
@dataclass(slots=True, kw_only=True)
class Workload:
    id: str
    name: str = ""
    type: WorkloadType = "training"
    # The platform's own words for the type and the state.
    kind: str = ""
    status: str = ""
    phase: Phase = "unknown"
    user: str | None = None
    user_id: str | None = None
    region: str | None = None
    cluster: str | None = None
    workspace: str | None = None
    namespace: str | None = None
    # A quota, a queue or a namespace. The id is what `Job.pool_id` holds.
    pool: str | None = None
    pool_id: str | None = None
    instance_type: str | None = None
    instances: float | None = None
    gpu_type: str | None = None
    pods: int | None = None
    # What all its pods ask for, and how much of that they hold now. Without `gpus_held`, the phase decides.
    gpus: float | None = None
    gpus_held: float | None = None
    cpus: float | None = None
    # Whether it holds what `UsageQuery.waiting` waits for. None leaves that to a comparison of their pools.
    in_the_way: bool | None = None
    created_at: datetime | None = None
    # When it left the queue with its resources.
    started_at: datetime | None = None
    finished_at: datetime | None = None
    # Set where it queued again between runs, so that the times above overstate it.
    running_seconds: float | None = None
    # It runs on idle or spot resources.
    preemptible: bool = False
    preempted: bool | None = None
    first_preempted_at: datetime | None = None
    # Means in percent, over `measured_seconds` up to `measured_at`. `platforms/sampling.py` fills them.
    gpu_utilisation: float | None = None
    cpu_utilisation: float | None = None
    # The newest few minutes of the GPU figure.
    gpu_utilisation_latest: float | None = None
    measured_at: datetime | None = None
    measured_seconds: float | None = None
    # Epoch seconds and hourly means, oldest first. Read only where the figure is low, to tell for how long it has been.
    gpu_history: Sequence[tuple[float, float]] = ()


class Workloads(Model):
    """All that have not ended, however old, and all that ended or were created in the period."""

    platform: str
    items: list[Workload]
    # False when the platform has more than were read.
    complete: bool = True
    total: int | None = None
    gaps: list[Gap] = []
    notes: list[Phrase] = []
