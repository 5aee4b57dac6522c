"""What the operations need from a platform."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from trainsleuth.model.job import Job, JobList, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Events, NodeHealth, PodLog, PodUtilisation, SanityCheck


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


class Platform(Protocol):
    """One target's platform, open for the length of one call. Methods raise `TrainsleuthError` and nothing else."""

    @property
    def now(self) -> datetime:
        """The moment the call began, or the recording's moment in a replay."""

    async def job(self) -> Job:
        """The job that the target names."""

    async def list_jobs(self, status: str | None, limit: int) -> JobList:
        """Newest first, however long ago they were created."""

    async def job_events(self, job: Job, limit: int) -> Events: ...

    async def pod_events(self, job: Job, pod: Pod, limit: int) -> Events: ...

    async def pod_log(self, job: Job, pod: Pod, limit: int) -> PodLog: ...

    async def logged_since(self, job: Job, pod: Pod, since: datetime) -> bool:
        """Whether the pod printed anything between then and now, by the platform's clock."""

    async def sanity_checks(self, job: Job) -> list[SanityCheck]: ...

    async def utilisation(self, job: Job) -> list[PodUtilisation]:
        """Over the last hour that the job ran."""

    async def node_health(self, job: Job, node: str) -> NodeHealth:
        """Asked only if the job `supplies` nodes."""

    async def queue_facts(self, job: Job) -> QueueFacts:
        """Never raises: what could not be read is among the result's gaps."""

    async def check_setup(self) -> Setup:
        """Never raises: what is wrong is in the result."""
