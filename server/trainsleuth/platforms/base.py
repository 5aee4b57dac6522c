"""What the operations need from a platform."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gpu_evidence import Capture
from trainsleuth.model.job import Job, JobFilter, JobList, Period, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, NodeHealth, PodLog, PodUtilisation, SanityCheck
from trainsleuth.model.usage import UsageQuery, Workloads


@dataclass(frozen=True)
class Target:
    """The caller's words for which job is meant and where. It never holds a secret or an address."""

    job_id: str | None = None
    platform: str | None = None
    region: str | None = None
    workspace: str | None = None
    profile: str | None = None
    context: str | None = None
    namespace: str | None = None
    cluster: str | None = None
    # Whose newest job is meant, if not that of the credentials' owner.
    user: str | None = None


class Platform(ABC):
    """One target's platform, open for the length of one call. Methods raise `TrainsleuthError` and nothing else."""

    # The moment the call began, or the recording's moment in a replay.
    now: datetime

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def job(self, job_id: str | None = None) -> Job:
        """The job that the target names, or another in the same place by the id that `list_jobs` gave it."""

    @abstractmethod
    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        """Newest first, however long ago they were created."""

    @abstractmethod
    async def queue_facts(self, job: Job) -> QueueFacts:
        """Never raises: what could not be read is among the result's gaps."""

    @abstractmethod
    async def check_setup(self) -> Setup:
        """Never raises: what is wrong is in the result."""

    async def job_events(self, job: Job, limit: int) -> Events:
        raise TrainsleuthError("not_supplied", what="events")

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events:
        raise TrainsleuthError("not_supplied", what="events")

    async def pod_log(self, job: Job, pod: Pod, limit: int, period: Period | None = None) -> PodLog:
        """The newest lines, of the period if one is given, from the pod's `container` and run."""
        raise TrainsleuthError("not_supplied", what="logs")

    async def job_log(self, job: Job, limit: int) -> PodLog:
        """The newest lines of all pods together. Asked, in place of the pods' logs, if the job `supplies` it."""
        raise TrainsleuthError("not_supplied", what="logs")

    async def logged_since(self, job: Job, pod: Pod, since: datetime) -> bool:
        """Whether the pod printed anything between then and now, by the platform's clock."""
        raise TrainsleuthError("not_supplied", what="log_times")

    async def sanity_checks(self, job: Job) -> list[SanityCheck]:
        return []

    async def utilisation(self, job: Job) -> list[PodUtilisation]:
        """Over the last hour that the job ran."""
        raise TrainsleuthError("not_supplied", what="utilisation")

    async def node_health(self, job: Job, node: str) -> NodeHealth:
        """Asked only if the job `supplies` nodes."""
        return NodeHealth(seen=False)

    async def gpu_readings(self, job: Job, node: str) -> list[Capture]:
        """What the node's GPUs read just after the job's pods there ended. Asked only if the job `supplies` them."""
        return []

    async def workloads(self, query: UsageQuery) -> Workloads:
        raise TrainsleuthError("not_supplied", what="usage")
