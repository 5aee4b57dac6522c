"""Which step a job that has its resources is still waiting on."""

from datetime import datetime

from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Assessment, Dossier, Want
from trainsleuth.diagnosis.messages import cause_in_events, sanity_conclusion, stated_reason
from trainsleuth.diagnosis.nodes import beneath, want_nodes
from trainsleuth.diagnosis.pods import cannot_start, stated_by_pods, troubled_pods
from trainsleuth.diagnosis.timeline import dated_scheduling, entered_status_at, timeline
from trainsleuth.model.base import Phrase
from trainsleuth.model.telemetry import Event
from trainsleuth.model.verdict import Culprit, Waiting

_PODS_WITH_EVENTS = 8
# Large images take this long to pull.
_USUAL_SECONDS = 30 * 60


def diagnose_start(dossier: Dossier) -> Assessment:
    job = dossier.job
    pending = sorted((pod for pod in job.pods if pod.phase != "running"), key=lambda pod: not pod.reason)
    slowest = _slowest_step(dossier)
    since = (slowest.time if slowest else None) or entered_status_at(job) or dated_scheduling(job)
    since = since or (None if job.scheduled_at else job.created_at)
    waiting = Waiting(
        step=(slowest.step if slowest else None) or job.status,
        seconds=max(0, round((dossier.now - since).total_seconds())) if since else None,
        pod=slowest.pod if slowest else None,
        pods_waiting=len(pending),
    )
    if pending and pending[0].container and (pending[0].reason or slowest is None):
        waiting.step, waiting.pod = pending[0].sub_status or waiting.step, pending[0].id
    in_events = cause_in_events(dossier)
    event = in_events.conclusion if in_events else None
    conclusion = sanity_conclusion(dossier) or stated_by_pods(dossier, None, event) or event
    conclusion = conclusion or _stated_fault(dossier) or cannot_start(troubled_pods(dossier))
    conclusion = beneath(dossier, conclusion or _no_error(dossier, waiting))
    verdict = dossier.verdict(
        conclusion, scenario="starting", stage="environment", timeline=timeline(job), waiting=waiting
    )
    wants = [Want("job_events"), *(Want("pod_events", pod.id) for pod in pending[:_PODS_WITH_EVENTS])]
    wants += want_nodes(dossier, conclusion) if conclusion.cause != "none" else []
    return Assessment(verdict, [*wants, Want("sanity_checks")] if job.sanity_check_enabled else wants)


def _stated_fault(dossier: Dossier) -> Conclusion | None:
    """The job's reason can still be that of its wait, which is over."""
    stated = stated_reason(dossier)
    is_of_the_wait = stated and stated.cause.startswith(("resource.", "config.placement", "config.node_blacklist"))
    return stated if stated and stated.is_origin and not is_of_the_wait else None


def _slowest_step(dossier: Dossier) -> Event | None:
    """Pods that are ready wait for the rest, so the step that counts is that of the pod which has taken fewest."""
    steps = [[event for event in events.items if event.step] for _, events in sorted(dossier.pod_events.items())]

    def lag(taken: list[Event]) -> tuple[int, datetime]:
        return len(taken), taken[-1].time or dossier.now

    return min(filter(None, steps), key=lag, default=[None])[-1]


def _no_error(dossier: Dossier, waiting: Waiting) -> Conclusion:
    events = [event for event in dossier.events if event.pod == waiting.pod]
    evidence = [cite_text(f"{event.pod or 'job'} events", event.message) for event in events[-2:]]
    overdue = (waiting.seconds or 0) >= _USUAL_SECONDS
    summary = Phrase("summary.starting", waiting=waiting, overdue=overdue)
    culprit = Culprit(pod=waiting.pod) if overdue and waiting.pod and waiting.pods_waiting == 1 else None
    steps = [Phrase("step.overdue_start"), Phrase("step.compare_nodes")] if overdue else [Phrase("step.wait_for_start")]
    if dossier.job.scheduled_at is None:
        steps = [Phrase("step.ask_later")]
    if dossier.failed_to_read("job_events", "pod_events"):
        # The usual steps say that the events show no error.
        return Conclusion("unknown", "symptom", evidence, culprit, summary=summary, steps=[Phrase("step.check_setup")])
    if overdue:
        return Conclusion("unknown", "symptom", evidence, culprit, summary=summary, steps=steps)
    return Conclusion("none", "inferred", evidence, summary=summary, steps=steps)
