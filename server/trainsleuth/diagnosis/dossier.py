"""The evidence gathered about one job, and how an analysis asks for more."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.conclusion import Conclusion
from trainsleuth.diagnosis.logs.analysis import LogAnalysis, analyse_logs
from trainsleuth.logs.digest import Digest
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Job, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.telemetry import Event, Events, PodUtilisation, SanityCheck
from trainsleuth.model.verdict import Coverage, Verdict

WantKind = Literal["job_events", "pod_events", "logs", "sanity_checks", "quota", "utilisation", "recent_output"]


@dataclass(frozen=True)
class Want:
    kind: WantKind
    pod: str | None = None
    # Lines of a log, or minutes of recent output.
    amount: int = 0


@dataclass(frozen=True)
class Assessment:
    """The best verdict so far, and the evidence that could improve it."""

    verdict: Verdict
    wants: list[Want]


@dataclass
class Dossier:
    job: Job
    now: datetime
    matcher: Matcher
    job_events: Events | None = None
    pod_events: dict[str, Events] = field(default_factory=dict)
    sanity_checks: list[SanityCheck] | None = None
    quota: QueueFacts | None = None
    utilisation: list[PodUtilisation] | None = None
    # Whether a pod printed anything in the last so many minutes.
    recent_output: dict[tuple[str, int], bool] = field(default_factory=dict)
    gaps: dict[Want, Gap] = field(default_factory=dict)
    _logs: dict[str, list[Digest]] = field(default_factory=dict)
    _read_deeply: set[str] = field(default_factory=set)

    def add_log(self, want: Want, digests: list[Digest]) -> None:
        self._logs[want.pod or ""] = digests
        if want.amount > limits.LOG_LINES:
            self._read_deeply.add(want.pod or "")
        self.__dict__.pop("log_analysis", None)

    @cached_property
    def pods(self) -> dict[str, Pod]:
        return {pod.id: pod for pod in self.job.pods}

    @cached_property
    def training_pods(self) -> list[Pod]:
        """Those that started, and so can have a log."""
        return [pod for pod in self.job.pods if pod.node_rank is not None and pod.phase != "pending"]

    @property
    def digests(self) -> list[Digest]:
        return [digest for pod in self.training_pods for digest in self._logs.get(pod.id, [])]

    @cached_property
    def log_analysis(self) -> LogAnalysis:
        expected = [pod for pod in self.job.pods if pod.node_rank is not None]
        return analyse_logs(self.digests, all_pods_read=len(self._logs) == len(expected))

    @property
    def events(self) -> list[Event]:
        of_pods = (event for pod in self.job.pods for event in self.pod_events.get(pod.id, Events()).items)
        return [*(self.job_events.items if self.job_events else []), *of_pods]

    def want_logs(self) -> list[Want]:
        """Failed pods and the earliest to end come first, in case time runs out."""
        pods = sorted(self.training_pods, key=lambda pod: (pod.phase != "failed", pod.finished_at or self.now))
        return [Want("logs", pod.id, limits.LOG_LINES) for pod in pods]

    def want_more_of(self, pods: list[str]) -> list[Want]:
        room = max(0, limits.DEEP_LOG_PODS - len(self._read_deeply))
        unread = [pod for pod in dict.fromkeys(pods) if pod in self.pods and pod not in self._read_deeply]
        return [Want("logs", pod, limits.DEEP_LOG_LINES) for pod in unread[:room]]

    def verdict(self, conclusion: Conclusion, **details: Any) -> Verdict:
        job, culprit = self.job, conclusion.culprit
        if culprit and culprit.pod in self.pods:
            culprit.node = self.pods[culprit.pod].node or culprit.node
        verdict = conclusion.verdict(
            coverage=self._coverage(),
            platform=job.platform,
            job_id=job.id,
            job_name=job.name,
            status=job.status,
            ended=job.ended,
            reason_code=job.reason_code,
            reason_message=job.reason_message,
            links=job.links,
            **details,
        )
        # Counted from the start of a tail, a line's number would mislead.
        tails = {digest.source.name for digest in self.digests if digest.source.starts_late}
        for item in (
            *verdict.evidence,
            *verdict.distinctive_lines,
            *(each.evidence for each in verdict.earlier_errors),
        ):
            item.line = None if item.source in tails else item.line
        return verdict

    def _coverage(self) -> Coverage:
        sources: dict[WantKind, object] = {
            "job_events": self.job_events,
            "pod_events": self.pod_events or None,
            "sanity_checks": self.sanity_checks,
            "quota": self.quota and (self.quota.scheduler or self.quota.quota),
            "utilisation": self.utilisation,
        }
        # One line for each kind of source and failure, however many pods it hit.
        gaps = {(want.kind, gap.kind): gap for want, gap in sorted(self.gaps.items(), key=lambda pair: repr(pair[0]))}
        return Coverage(
            pods=sum(pod.node_rank is not None for pod in self.job.pods),
            pods_read=len(self._logs),
            pods_truncated=sum(logs[0].source.starts_late or logs[0].source.ends_early for logs in self._logs.values()),
            read=[kind for kind, content in sources.items() if content is not None],
            gaps=[*gaps.values(), *(self.quota.gaps if self.quota else [])],
        )
