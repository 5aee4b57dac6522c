"""The evidence gathered about one job, and how an analysis asks for more."""

import re
from collections import Counter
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
from trainsleuth.model.gpu_evidence import Capture
from trainsleuth.model.job import Job, Phase, Pod
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.telemetry import Event, Events, NodeHealth, PodUtilisation, SanityCheck
from trainsleuth.model.verdict import Coverage, Verdict

WantKind = Literal[
    "job_events",
    "pod_events",
    "logs",
    "earlier_logs",
    "run_log",
    "sanity_checks",
    "quota",
    "utilisation",
    "recent_output",
    "node",
    "gpu_readings",
]

# The name of a log in which the pods' lines are not told apart.
WHOLE_JOB = "job log"

_LISTED_PODS = 3
# Why a log is missing that the user can still get.
_WITHHELD = ("permission_denied", "forbidden", "not_supplied")


@dataclass(frozen=True, slots=True)
class Want:
    kind: WantKind
    pod: str | None = None
    # Lines of a log, minutes of recent output, or the index of an earlier run.
    amount: int = 0
    node: str | None = None
    # A recording that lacks it has no gap: an older release did not ask.
    optional: bool = field(default=False, compare=False)

    @property
    def source(self) -> str:
        return "earlier_logs" if self.kind == "run_log" else self.kind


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
    nodes: dict[str, NodeHealth] = field(default_factory=dict)
    gpu_readings: dict[str, list[Capture]] = field(default_factory=dict)
    # The log of the run before each pod's current one.
    earlier_logs: dict[str, list[Digest]] = field(default_factory=dict)
    # The logs of runs before that one, by pod and index among its earlier runs.
    run_logs: dict[tuple[str, int], list[Digest]] = field(default_factory=dict)
    # What the caller brought: whole logs and dumps by pod or else by name, events, and the files that were unreadable.
    given_logs: dict[str, list[Digest]] | None = None
    given_events: list[Event] = field(default_factory=list)
    undated_events: list[Digest] = field(default_factory=list)
    given_gaps: list[Gap] = field(default_factory=list)
    # False when the caller's logs stand for the whole job.
    asks_for_logs: bool = True
    gaps: dict[Want, Gap] = field(default_factory=dict)
    _logs: dict[str, list[Digest]] = field(default_factory=dict)
    _read_deeply: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.job.phase == "unknown":
            self.job = self.job.model_copy(update={"phase": _phase_by_times(self.job)})

    def give_logs(self, logs: dict[str, list[Digest]], *, is_all: bool) -> None:
        """A pod's own output replaces the platform's log of it. A dump or a kernel log is read beside that."""
        self.given_logs = logs or None
        for name, digests in logs.items():
            if output := [digest for digest in digests if _is_output(digest)]:
                self._logs[name] = output
                self._read_deeply.add(name)
        # Output of no known pod would be counted twice beside the platform's.
        self.asks_for_logs = not is_all and all(name in self.pods for name in self._logs)

    def add_log(self, want: Want, digests: list[Digest]) -> None:
        self._logs[want.pod or WHOLE_JOB] = digests
        if want.amount > limits.LOG_LINES:
            self._read_deeply.add(want.pod or "")
        self.__dict__.pop("log_analysis", None)
        self.__dict__.pop("digests", None)

    @cached_property
    def pods(self) -> dict[str, Pod]:
        return {pod.id: pod for pod in self.job.pods}

    @cached_property
    def training_pods(self) -> list[Pod]:
        """Those that started, and so can have a log."""
        return [pod for pod in self.job.pods if pod.is_witness and pod.phase != "pending" and not _was_refused(pod)]

    @cached_property
    def dead_pods(self) -> list[Pod]:
        """Training pods that are down in a job that is said to run."""
        down = (
            pod
            for pod in self.job.pods
            if pod.node_rank is not None and (pod.evicted or (pod.status and pod.phase in ("failed", "unknown")))
        )
        return list(down) if self.job.phase == "running" else []

    @cached_property
    def digests(self) -> list[Digest]:
        given = self.given_logs or {}
        names = dict.fromkeys([*(pod.id for pod in self.training_pods), *given, WHOLE_JOB])
        beside = (
            digest for digests in given.values() for digest in digests if not (_is_output(digest) or digest.is_dump)
        )
        return [*(digest for name in names for digest in self._logs.get(name, [])), *beside, *self.undated_events]

    @property
    def dumps(self) -> list[Digest]:
        return [digest for digests in (self.given_logs or {}).values() for digest in digests if digest.is_dump]

    @cached_property
    def log_analysis(self) -> LogAnalysis:
        all_read = all(pod.id in self._logs for pod in self.job.pods if pod.is_witness)
        return analyse_logs([*self.digests, *self.dumps], all_pods_read=all_read and not self.job.pods_gone)

    @property
    def events(self) -> list[Event]:
        of_pods = (
            event for pod in self.job.pods if pod.id in self.pod_events for event in self.pod_events[pod.id].items
        )
        return [*(self.job_events.items if self.job_events else []), *of_pods, *self.given_events]

    def failed_to_read(self, *kinds: WantKind) -> bool:
        """Whether a source that the platform does have gave no answer."""
        return any(want.kind in kinds and gap.kind != "not_supplied" for want, gap in self.gaps.items())

    def want_logs(self) -> list[Want]:
        """The likeliest pods come first, in case time runs out."""
        if not self.asks_for_logs:
            return []
        if "job_log" in self.job.supplies:
            return [] if self._logs.keys() - {WHOLE_JOB} else [Want("logs", amount=limits.DEEP_LOG_LINES)]
        return self._wanted_tails

    @cached_property
    def _wanted_tails(self) -> list[Want]:
        states = Counter((pod.status, pod.sub_status, pod.exit_code) for pod in self.training_pods)
        named = set(re.findall(r"[\w-]+", self.job.reason_message or ""))

        def suspicion(pod: Pod) -> tuple[bool, bool, datetime, int]:
            alike = states[pod.status, pod.sub_status, pod.exit_code]
            return pod.id not in named and alike > 1, pod.phase != "failed", pod.finished_at or self.now, alike

        pods = sorted((pod for pod in self.training_pods if pod.id not in self._read_deeply), key=suspicion)
        return [Want("logs", pod.id, limits.LOG_LINES) for pod in pods]

    def want_more_of(self, pods: list[str]) -> list[Want]:
        fetched = self._read_deeply - (self.given_logs or {}).keys()
        can_read = self.asks_for_logs and "job_log" not in self.job.supplies
        room = max(0, limits.DEEP_LOG_PODS - len(fetched)) if can_read else 0
        unread = [pod for pod in dict.fromkeys(pods) if pod in self.pods and pod not in self._read_deeply]
        return [Want("logs", pod, limits.DEEP_LOG_LINES) for pod in unread[:room]]

    def verdict(self, conclusion: Conclusion, **details: Any) -> Verdict:
        job, culprit = self.job, conclusion.culprit
        blamed = self.pods.get(culprit.pod or "") if culprit else None
        if culprit and blamed and blamed.relays and blamed.started_at and not blamed.stated_cause:
            # The process ran elsewhere: in the pod whose name the log gives as its host, if it gives one.
            culprit = culprit.model_copy(
                update={"pod": culprit.node if culprit.node in self.pods else None, "node": None}
            )
            conclusion.culprit = culprit if culprit.model_dump(exclude_none=True) else None
        # Until the job has ended, only the pod that was interrupted has a reason.
        stated = blamed if blamed and blamed.stated_cause and blamed.evicted and not job.ended else None
        if culprit and culprit.pod in self.pods:
            culprit.node = self.pods[culprit.pod].node or culprit.node
        verdict = conclusion.verdict(
            coverage=self._coverage(),
            platform=job.platform,
            job_id=job.id,
            job_name=job.name,
            chosen_by=job.chosen_by,
            status=job.status,
            ended=job.ended,
            reason_code=stated.sub_status if stated else job.reason_code,
            reason_message=(stated.reason or "").partition(": ")[2] if stated else job.reason_message,
            links=job.links,
            **details,
        )
        verdict.notes = [*verdict.notes, *job.notes]
        withheld = (gap for want, gap in self.gaps.items() if want.kind == "logs" and gap.kind in _WITHHELD)
        if verdict.next_steps and not conclusion.is_origin and (gap := next(withheld, None)):
            verdict.next_steps = [gap.reason.remedy()]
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
        facts = self.quota or QueueFacts()
        has_quota = facts.quota or (facts.scheduler and (facts.scheduler.checks or not facts.statements))
        sources: dict[str, object] = {
            "job_events": self.job_events or self.given_events or None,
            "job_log": self._logs.get(WHOLE_JOB),
            "dumps": self.dumps or None,
            "pod_events": self.pod_events or None,
            "sanity_checks": self.sanity_checks,
            "quota": has_quota or None,
            "scheduler": None if has_quota else facts.scheduler,
            "utilisation": self.utilisation,
            "earlier_logs": self.earlier_logs or self.run_logs or None,
            "node": any(node.seen for node in self.nodes.values()) or (facts.statements and facts.nodes) or None,
            "gpu_readings": self.gpu_readings or None,
        }
        # One line for each kind of source and failure, however many pods it hit.
        by_want = sorted(self.gaps.items(), key=lambda pair: (pair[0].kind, pair[0].pod or "", pair[0].node or ""))
        gaps: dict[tuple[str, str], Gap] = {(want.source, gap.kind): gap for want, gap in by_want}
        gaps.pop(("pod_events", "not_supplied"), None)
        if self.given_events:
            gaps.pop(("job_events", "not_supplied"), None)
        events = (self.job_events or Events(), *(each for _, each in sorted(self.pod_events.items())))
        parts: tuple[Job | Events | NodeHealth, ...] = (
            self.job,
            *events,
            *(node for _, node in sorted(self.nodes.items())),
        )
        gaps |= {(gap.source, gap.kind): gap for part in parts for gap in part.gaps}
        unread = [want.pod for want, _ in by_want if want.kind == "logs" and want.pod and want.pod not in self._logs]
        of_quota = [gap for gap in facts.gaps if gap not in gaps.values()]
        of_pods = [logs for name, logs in self._logs.items() if name != WHOLE_JOB]
        return Coverage(
            pods=max(len(of_pods), sum(pod.is_witness for pod in self.job.pods) + self.job.pods_gone),
            pods_read=len(of_pods),
            unread_pods=unread[:_LISTED_PODS],
            pods_truncated=sum(logs[0].source.starts_late or logs[0].source.ends_early for logs in of_pods),
            read=[kind for kind, content in sources.items() if content is not None],
            gaps=[*gaps.values(), *of_quota, *self.given_gaps],
        )


def _phase_by_times(job: Job) -> Phase:
    """Places a status that is new to us."""
    if job.finished_at:
        return "failed"
    return "running" if job.running_at else "starting" if job.scheduled_at else "queued"


def _is_output(digest: Digest) -> bool:
    return digest.holds_program_output and not digest.is_dump


def _was_refused(pod: Pod) -> bool:
    """By its node, before it had a container."""
    return pod.never_started and pod.exit_code is None
