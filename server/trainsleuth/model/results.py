"""What the fact tools return. Keys can be added; none is ever renamed or removed."""

from datetime import datetime
from typing import ClassVar

from pydantic import computed_field

from trainsleuth.model.base import Model, Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Links, Phase, Restarts, Role, Supply
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import Event, SanityCheck
from trainsleuth.model.verdict import Evidence, QueueFindings


class Result(Model):
    # The template in `prompts/`. By default that of `XResult` is `facts/x`.
    layout: ClassVar[str | None] = None

    notes: list[Phrase] = []
    # Long lines were cut, or long lists were.
    shortened: bool = False


class JobRow(Model):
    job_id: str
    name: str
    status: str
    phase: Phase
    user: str | None
    gpus: float | None
    created_at: datetime | None


class PodRow(Model):
    pod_id: str
    role: str
    status: str
    sub_status: str | None
    node: str | None
    exit_code: int | None
    reason: str | None


class JobResult(JobRow, Result):
    platform: str
    region: str | None
    cluster: str | None
    workspace: str | None
    namespace: str | None
    kind: str
    supplies: list[Supply]
    reason_code: str | None
    reason_message: str | None
    running_at: datetime | None
    finished_at: datetime | None
    quota_id: str | None
    preemptible: bool
    sanity_check_enabled: bool
    roles: list[Role]
    restarts: Restarts
    pod_counts: dict[str, int]
    pods: list[PodRow]
    links: Links | None


class JobsResult(Result):
    total: int | None
    jobs: list[JobRow]


class EventsResult(Result):
    job_id: str
    pod_id: str | None = None
    events: list[Event]
    truncated: bool


class LogsResult(Result):
    job_id: str
    pod_id: str
    lines: list[str]
    truncated: bool
    # How many lines held the text that was sought.
    matches: int | None = None


class SanityResult(Result):
    job_id: str
    available: bool = True
    enabled: bool
    checks: list[SanityCheck]


class QuotaResult(Result):
    job_id: str
    status: str
    cause: str
    summary: Phrase
    queue: QueueFindings
    evidence: list[Evidence]
    gaps: list[Gap]


class SetupResult(Result):
    version: str
    # Some platform can be read.
    ready: bool
    platforms: list[Setup]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def next_steps(self) -> list[Phrase]:
        # Someone who has set up one platform is not told to set up another.
        problems = [setup.problem for setup in [each for each in self.platforms if each.credentials] or self.platforms]
        problems += [each.detail for setup in self.platforms for each in setup.permissions if each.outcome == "denied"]
        return [problem.remedy() for problem in {problem.key: problem for problem in problems if problem}.values()]


class Violation(Model):
    rule: str
    line: int | None = None
    words: str = ""
    message: Phrase


class ValidationResult(Result):
    valid: bool
    rules_applied: list[str]
    violations: list[Violation]
