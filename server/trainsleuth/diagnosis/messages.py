"""Reads causes from what the platform says: reasons, events, restart records and sanity checks."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.catalog.matcher import Match, Matcher
from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.model.job import Job
from trainsleuth.model.telemetry import Event, SanityCheck
from trainsleuth.model.verdict import Basis, Culprit

_QUEUE_CAUSES = (
    "resource.quota",
    "resource.capacity",
    "resource.queue_order",
    "config.placement",
    "config.node_blacklist",
)
_INTERRUPTED = re.compile(r"(?<!not )(?:\bpre-?empted|(?P<evicted>\bevicted|被驱逐)|被抢占)", re.IGNORECASE)
_INTERRUPTIONS = ("resource.spot_reclaimed", "resource.preempted", "resource.evicted")
# Ray ends its reason with the end of the job's log.
_QUOTED_LOG = "last available logs"
# A lost node is noticed within a minute, and its pods are evicted five minutes later.
_REPORTED_WITHIN = timedelta(minutes=10)


@dataclass(frozen=True)
class EventCause:
    event: Event
    conclusion: Conclusion


def classify(matcher: Matcher, message: str) -> Match | None:
    """The most telling signature in a message, unless it is noise or shows no cause."""
    matches = [match for line in message.splitlines() if (match := matcher.match(line)) and _names_a_cause(match)]
    return min(matches, key=lambda match: match.signature.role != "origin", default=None)


def _names_a_cause(match: Match) -> bool:
    return match.signature.role != "noise" and match.signature.cause != "unknown"


def conclude_from(match: Match, source: str, message: str, culprit: Culprit | None = None) -> Conclusion:
    evidence = [cite_text(source, " ".join(message.splitlines()), match.anchor, leading=True)]
    basis: Basis = "direct" if match.signature.role == "origin" else "symptom"
    return Conclusion(match.signature.cause or "unknown", basis, evidence, culprit)


def stated_reason(dossier: Dossier) -> Conclusion | None:
    """What the job's own status says. The message can refine the code, but only within the code's category."""
    job = dossier.job
    message = job.reason_message or ""
    match = classify(dossier.matcher, message)
    word = _INTERRUPTED.search(message.partition(_QUOTED_LOG)[0])
    if (match is None or match.signature.role != "origin") and word:
        # A reason is about this job, so the bare word is enough, which it would not be in a log.
        cause = "resource.evicted" if word["evicted"] else "resource.preempted"
        return Conclusion(cause, "direct", [cite_text("status", message, word[0], leading=True)])
    category = job.stated_cause.partition(".")[0] if job.stated_cause else ""
    if match and (match.signature.cause or "").startswith(category):
        return conclude_from(match, "status", message)
    if job.stated_cause:
        return Conclusion(
            job.stated_cause, "direct", [cite_text("status", message or job.reason_code or "", leading=True)]
        )
    return None


def cause_in_events(dossier: Dossier) -> EventCause | None:
    """The most telling event that the job did not go on past."""
    found = [
        (event, match)
        for event in dossier.events
        if (match := classify(dossier.matcher, event.message))
        and match.signature.role == "origin"
        and _still_stands(event, match.signature.cause or "", dossier)
    ]
    if not found:
        return None

    def precedence(pair: tuple[Event, Match]) -> tuple[bool, int, bool, int, float]:
        event, match = pair
        cause_id = match.signature.cause or ""
        cause = load_causes()[cause_id]
        # A reclaimed instance's pods are also reported as preempted, and a preempted pod as evicted.
        interruption = _INTERRUPTIONS.index(cause_id) if cause_id in _INTERRUPTIONS else len(_INTERRUPTIONS)
        seconds = event.time.timestamp() if event.time else 0.0
        # A fault is explained by its first event; a wait, by its latest.
        order = -seconds if cause_id in _QUEUE_CAUSES else seconds
        return cause.yields, LAYERS.index(cause.layer), match.signature.generic, interruption, order

    event, match = min(found, key=precedence)
    pods = {each.pod for each, other in found if other.signature.cause == match.signature.cause} - {None}
    culprit = Culprit(pod=pods.pop()) if len(pods) == 1 and match.signature.cause not in _QUEUE_CAUSES else None
    return EventCause(event, conclude_from(match, f"{event.pod or 'job'} events", event.message, culprit))


def _still_stands(event: Event, cause: str, dossier: Dossier) -> bool:
    job = dossier.job
    if cause in _QUEUE_CAUSES and job.scheduled_at and job.phase != "queued":
        return event.time is not None and event.time > (attempt_start(job) or job.scheduled_at)
    if event.time is None:
        return job.running_at is None or cause in _INTERRUPTIONS
    # Clean-up makes errors of its own.
    if load_causes()[cause].yields and job.finished_at and event.time > job.finished_at:
        return False
    if "nodes" in job.supplies and cause in (*_INTERRUPTIONS, "system.node_lost"):
        # Pods that have ended stay on their nodes, and get the events of whatever happens there later.
        pod = dossier.pods.get(event.pod or "")
        if (ended := (pod and pod.finished_at) or job.finished_at) and event.time > ended + _REPORTED_WITHIN:
            return False
    if started := attempt_start(job):
        return event.time > started
    later_steps = (later.time for later in dossier.events if later.step and later.pod == event.pod and later.time)
    return cause in _INTERRUPTIONS or not any(time > event.time for time in later_steps)


def events_between_starts(dossier: Dossier) -> list[tuple[str, Event]]:
    """The faults that events report since the job first ran, with their causes."""
    first_start = dossier.job.running_at
    return [
        (match.signature.cause or "unknown", event)
        for event in dossier.events
        if first_start and event.time and (event.time > first_start or (event.pod and event.pod not in dossier.pods))
        if (match := classify(dossier.matcher, event.message)) and match.signature.cause not in _QUEUE_CAUSES
    ]


def attempt_start(job: Job) -> datetime | None:
    """When the latest attempt began to run."""
    changes = [change.time for change in job.history if change.phase == "running" and change.time]
    pods = [pod.started_at for pod in job.pods if pod.earlier and pod.started_at]
    return max([*changes[-1:], *pods, *filter(None, [job.running_at])], default=None)


def failed_sanity_checks(checks: list[SanityCheck]) -> list[SanityCheck]:
    """Those of the latest round. The platform replaces a bad node and checks again."""
    latest = max((check.number or 0 for check in checks), default=0)
    return [check for check in checks if (check.number or 0) == latest and check.passed is False]


def sanity_conclusion(dossier: Dossier) -> Conclusion | None:
    failed = failed_sanity_checks(dossier.sanity_checks or [])
    if not failed:
        return None
    text = f"{failed[0].phase} {failed[0].status}: {failed[0].message}"
    named = [pod for pod in dossier.job.pods if _names(text, pod.id) or (pod.node and _names(text, pod.node))]
    culprit = Culprit(pod=named[0].id) if len(named) == 1 else None
    match = classify(dossier.matcher, failed[0].message)
    if match and load_causes()[match.signature.cause or ""].layer != "application":
        return conclude_from(match, "sanity check", text, culprit)
    return Conclusion("hardware.sanity_check", "direct", [cite_text("sanity check", text, leading=True)], culprit)


def _names(text: str, name: str) -> bool:
    """So that worker-1 is not found in worker-12."""
    return any(not rest[:1].isalnum() for rest in text.split(name)[1:])


def cause_in_queue_events(dossier: Dossier) -> Conclusion | None:
    """The latest event that gives a reason for waiting, however the wait ended."""
    for event in reversed(dossier.events):
        match = classify(dossier.matcher, event.message)
        if match and match.signature.cause in (*_QUEUE_CAUSES, "config.mount"):
            return conclude_from(match, "job events", event.message)
    return None
