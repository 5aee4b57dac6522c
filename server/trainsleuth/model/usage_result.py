"""What `resource_usage` returns. None always means "not known"; keys can be added, and none is ever removed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from trainsleuth.model.base import Model, Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Phase
from trainsleuth.model.results import Result
from trainsleuth.model.usage import WorkloadType

Check = Literal["active", "input", "size", "communication", "replicas"]


class Filters(Model):
    region: str | None = None
    cluster: str | None = None
    pool: str | None = None
    workload_type: WorkloadType | None = None
    user: str | None = None


class Task(Model):
    job_id: str
    name: str
    type: WorkloadType
    kind: str
    user: str | None
    region: str | None
    cluster: str | None
    pool: str | None
    instance_type: str | None
    instances: float | None
    pods: int | None
    # What it asks for.
    gpus: float | None
    holding: bool
    gpus_held: float | None
    gpu_utilisation: float | None
    cpu_utilisation: float | None
    utilisation_age_seconds: int | None
    running_seconds: int | None
    status: str
    phase: Phase
    created_at: datetime | None
    preemptible: bool
    preempted: bool | None


class Total(Model):
    """`gpus` adds up the counts that are known."""

    gpus: float | None
    jobs: int


class UserTotal(Total):
    user: str | None


class PoolTotal(Total):
    pool: str | None


class TypeTotal(Total):
    type: WorkloadType


class LowTask(Model):
    job_id: str
    name: str
    type: WorkloadType
    user: str | None
    pool: str | None
    gpus: float
    # The mean over `low_seconds`.
    gpu_utilisation: float
    cpu_utilisation: float | None
    utilisation_age_seconds: int
    low_seconds: int
    # False when the samples do not reach back to its start or to a busier hour.
    onset_known: bool
    gpu_hours_wasted: float
    checks: list[Check]


class LowUtilisation(Model):
    threshold: float
    # The tasks that hold GPUs: those with enough samples, with none that are recent, and with too few so far.
    measured: int
    unmeasured: int
    too_new: int
    # Those under the threshold. None when no task could be judged.
    jobs: int | None
    gpus: float | None
    gpu_hours_wasted: float | None
    tasks: list[LowTask]
    checks: dict[Check, Phrase]


class Idle(Model):
    submitted: int
    gpu_hours: float | None
    mean_runtime_seconds: float | None
    first_preemption_p50_seconds: float | None
    preempted: int | None
    preemption_rate: float | None


class TrendPoint(Model):
    """The idle tasks submitted in one step of the period."""

    start: datetime
    submitted: int
    preempted: int | None
    first_preemption_mean_seconds: float | None
    first_preemption_p50_seconds: float | None


class Reading(Model):
    name: Literal["more_tasks_less_time", "preempted_sooner", "uneven_running_times"]
    # None when the records do not allow the comparison.
    holds: bool | None
    text: Phrase


class IdleUser(Model):
    user: str | None
    tasks: int
    pods: int | None
    gpus_requested: float | None
    cpus_requested: float | None
    gpu_hours: float | None
    preempted: int | None
    outlier: list[Literal["tasks", "gpus_requested"]] = []


class IdleDetails(Model):
    since: datetime
    until: datetime
    trend_step_seconds: int
    trend: list[TrendPoint]
    readings: list[Reading]
    users: list[IdleUser]
    notes: list[Phrase]


class IdleView(Model):
    """The idle figures for one choice of the dashboard's filters."""

    hours: int | None
    field: str | None
    value: str | None
    idle: Idle
    details: IdleDetails


class Waiting(Model):
    """Who holds what one job waits for."""

    job_id: str
    name: str
    status: str
    queued: bool
    gpus: float | None
    pool: str | None
    # False on public resources, which other accounts hold.
    holders_visible: bool
    held: Total
    # Parts of what is held.
    gpus_under_threshold: float | None
    gpus_preemptible: float | None
    # The others that wait for the same.
    also_queued: Total
    by_user: list[UserTotal]
    tasks: list[Task]


class UsageResult(Result):
    layout = "reports/usage"

    schema_version: int = 1
    platform: str
    as_of: datetime
    filters: Filters
    # Where the tasks are.
    regions: list[str]
    clusters: list[str]
    # The listing was cut short, so every total is a lower bound.
    partial: bool
    listed: int
    platform_total: int | None
    waiting: Waiting | None
    held: Total
    queued: Total
    ended: int
    by_user: list[UserTotal]
    by_pool: list[PoolTotal]
    by_type: list[TypeTotal]
    low_utilisation: LowUtilisation
    idle: Idle
    idle_details: IdleDetails
    # Those that hold resources, the largest first; then those that wait; then those that ended.
    # Kept out of the repr, which `asyncio.run` takes of its result.
    tasks: list[Task] = Field(repr=False)
    definitions: dict[str, Phrase]
    gaps: list[Gap]
    # How many rows each list lost to the size limit. The totals include them.
    omitted: dict[str, int] = {}
    idle_views: list[IdleView] = Field(default=[], exclude=True, repr=False)
