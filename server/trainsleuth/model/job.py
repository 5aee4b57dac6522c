"""A training job and its pods. All times are timezone-aware, and None always means "not known"."""

from datetime import datetime
from typing import Literal

from trainsleuth.model.base import Model, Phrase
from trainsleuth.model.first_run import Launch
from trainsleuth.model.gap import Gap
from trainsleuth.model.recovery import Recovery

# A failing job has not ended, but its pods have failed or keep failing.
Phase = Literal["queued", "starting", "running", "failing", "succeeded", "failed", "stopped", "unknown"]
PodPhase = Literal["pending", "running", "succeeded", "failed", "unknown"]
Supply = Literal["sanity_checks", "utilisation", "diagnosis_api", "nodes", "gpu_readings", "earlier_logs", "job_log"]
ChosenBy = Literal["name", "newest"]
ResourceName = Literal["gpu", "cpu", "memory_gib"]
RESOURCE_NAMES: tuple[ResourceName, ...] = ("gpu", "cpu", "memory_gib")


class Resources(Model):
    gpu: float | None = None
    cpu: float | None = None
    memory_gib: float | None = None

    def amount(self, name: ResourceName) -> float | None:
        amount: float | None = getattr(self, name)
        return amount


class Role(Model):
    """A group of identical pods, such as the workers."""

    name: str
    pods: int
    per_pod: Resources = Resources()
    instance_type: str | None = None
    gpu_type: str | None = None
    image: str | None = None
    spot: bool = False


class Pod(Model):
    id: str
    uid: str | None = None
    role: str = ""
    # Its place among the pods that train, from 0. None for a helper, such as a controller.
    node_rank: int | None = None
    phase: PodPhase = "unknown"
    status: str = ""
    sub_status: str | None = None
    evicted: bool = False
    node: str | None = None
    exit_code: int | None = None
    created_at: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    earlier: list["Pod"] = []
    # The container that the exit code, the times and the log belong to, and whether to its run before the latest.
    container: str | None = None
    previous_run: bool = False
    # All whose log can be asked for.
    containers: list[str] = []
    # Why it ended badly or cannot start, in the platform's words, and the cause id that this states by itself.
    reason: str | None = None
    stated_cause: str | None = None
    # Its log holds the output of processes in other pods, as that of an MPI launcher does.
    relays: bool = False

    @property
    def never_started(self) -> bool:
        """Whether its own state shows that its program did not begin."""
        return self.reason is not None and self.started_at is None and self.stated_cause is None

    @property
    def is_witness(self) -> bool:
        """Whether its log is evidence about the job."""
        return self.node_rank is not None or self.relays or (self.phase == "failed" and self.container is not None)


class Restart(Model):
    number: int | None = None
    time: datetime | None = None
    reason: str = ""
    message: str = ""
    pod: str | None = None
    node: str | None = None


class Restarts(Model):
    count: int | None = None
    budget: int | None = None
    # The platform's fields that the two figures came from.
    count_source: str | None = None
    budget_source: str | None = None
    records: list[Restart] = []


class StatusChange(Model):
    status: str
    phase: Phase
    time: datetime | None = None


class Links(Model):
    overview: str
    monitor: str


class Job(Model):
    platform: str
    id: str
    name: str = ""
    kind: str = ""
    region: str | None = None
    cluster: str | None = None
    workspace: str | None = None
    namespace: str | None = None
    user_id: str | None = None
    user: str | None = None
    priority: int | None = None
    phase: Phase = "unknown"
    # The platform's own words for the state.
    status: str = ""
    sub_status: str | None = None
    reason_code: str | None = None
    reason_message: str | None = None
    # The cause id that the reason code states by itself. Most codes state none.
    stated_cause: str | None = None
    # The platform is starting its processes again.
    restarting: bool = False
    created_at: datetime | None = None
    # When it left the queue with its resources, and when its program started. None if it never did.
    scheduled_at: datetime | None = None
    running_at: datetime | None = None
    finished_at: datetime | None = None
    # When its present wait began, where that is known and can differ from its creation.
    waiting_since: datetime | None = None
    history: list[StatusChange] = []
    # Of the time zone that the job sets for its containers, if it sets one.
    utc_offset_seconds: int | None = None
    # What the job draws on, as the platform names it. None for public resources.
    pool_id: str | None = None
    has_quota: bool = False
    preemptible: bool = False
    sanity_check_enabled: bool = False
    roles: list[Role] = []
    pods: list[Pod] = []
    restarts: Restarts = Restarts()
    links: Links | None = None
    # What its platform can supply beyond events and logs.
    supplies: list[Supply] = ["sanity_checks", "utilisation", "diagnosis_api"]
    # Pods that it had and that are no longer to be found, and what else could not be read of the job itself.
    pods_gone: int = 0
    gaps: list[Gap] = []
    # Facts of the platform's own that belong in any verdict.
    notes: list[Phrase] = []
    recovery: Recovery | None = None
    launch: Launch | None = None
    # Set when the caller did not give its id.
    chosen_by: ChosenBy | None = None

    @property
    def has_failed(self) -> bool:
        return self.phase in ("failed", "failing")

    @property
    def ended(self) -> bool:
        return self.phase in ("succeeded", "failed", "stopped")

    def demand(self, name: ResourceName) -> float | None:
        """What all pods ask for together, or None when a role's request is not known."""
        amounts = [(role.pods, role.per_pod.amount(name)) for role in self.roles if role.pods]
        if not amounts or any(amount is None for _, amount in amounts):
            return None
        return sum(pods * (amount or 0) for pods, amount in amounts)


class Period(Model):
    since: datetime | None = None
    until: datetime | None = None

    def holds(self, time: datetime) -> bool:
        return (self.since or time) <= time <= (self.until or time)


class JobFilter(Period):
    """The period selects the jobs that existed during it: created before its end, and not ended before its start."""

    status: str | None = None
    # Those of whoever the credentials belong to.
    mine: bool = False
    # A name or an id.
    user: str | None = None
    # Part of the display name, in any case.
    name: str | None = None
    node: str | None = None

    def admits(self, job: Job) -> bool:
        """By its name, user and times. What the status, `mine` and the node mean is up to the platform."""
        return (
            (self.name or "").casefold() in job.name.casefold()
            and (not self.user or self.user.casefold() in {(each or "").casefold() for each in (job.user, job.user_id)})
            and not (self.until and job.created_at and job.created_at > self.until)
            and not (self.since and job.ended and (job.finished_at or job.created_at or self.since) < self.since)
        )


class JobList(Model):
    jobs: list[Job]
    total: int | None = None
    gaps: list[Gap] = []
    # Such as that the search did not reach every job.
    notes: list[Phrase] = []
