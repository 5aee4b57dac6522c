"""Chooses the analysis from the job's status, unless the caller chose one."""

from dataclasses import replace

from trainsleuth.diagnosis import attempts, first_run, recovery
from trainsleuth.diagnosis.conclusion import Conclusion
from trainsleuth.diagnosis.dossier import Assessment, Dossier
from trainsleuth.diagnosis.failure import diagnose_failure, failure_conclusion
from trainsleuth.diagnosis.gpu import culprit
from trainsleuth.diagnosis.health import diagnose_health
from trainsleuth.diagnosis.queue import diagnose_queue
from trainsleuth.diagnosis.starting import diagnose_start
from trainsleuth.diagnosis.timeline import timeline, waited_seconds
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Phase
from trainsleuth.model.verdict import Scenario

_LONG_WAIT_SECONDS = 10 * 60
_BY_PHASE: dict[Phase, Scenario] = {
    "queued": "queue",
    "running": "health",
    "succeeded": "health",
    "failed": "failure",
    "failing": "failure",
}
# Each adds its findings to a verdict, and sees those of the ones before it.
_REVIEWS = (first_run.review, attempts.review, culprit.review, recovery.review)


def assess(dossier: Dossier, scenario: Scenario | None, *, utilisation: bool = False) -> Assessment:
    routed = _route(dossier, scenario, utilisation)
    further = [want for review in _REVIEWS for want in review(dossier, routed.verdict)]
    return Assessment(routed.verdict, routed.wants + further)


def _route(dossier: Dossier, scenario: Scenario | None, utilisation: bool) -> Assessment:
    phase = dossier.job.phase
    if phase == "failing" and dossier.job.waiting_since and scenario in (None, "queue"):
        return _failed_while_waiting(dossier, scenario)
    match scenario or _BY_PHASE.get(phase):
        case "queue":
            return diagnose_queue(dossier)
        case "failure":
            return diagnose_failure(dossier)
        case "health":
            return diagnose_health(dossier, utilisation=utilisation)
    return _stopped(dossier) if phase == "stopped" else diagnose_start(dossier)


def _failed_while_waiting(dossier: Dossier, scenario: Scenario | None) -> Assessment:
    """A pod that gave up on peers that have no node is a symptom of their wait. An error of its own outranks that."""
    job = dossier.job
    placed = replace(dossier, job=job.model_copy(update={"pods": [pod for pod in job.pods if pod.node]}))
    failure, conclusion = diagnose_failure(placed), failure_conclusion(placed)
    follows_from_wait = conclusion.cause.startswith(("network.rendezvous", "resource.", "config.placement"))
    if scenario is None and conclusion.is_origin and not follows_from_wait:
        return failure
    queue = diagnose_queue(replace(dossier, job=job.model_copy(update={"phase": "queued"})))
    return Assessment(queue.verdict, queue.wants + ([] if scenario else failure.wants))


def _stopped(dossier: Dossier) -> Assessment:
    job = dossier.job
    waited = waited_seconds(job, dossier.now)
    # Pods that are gone do not show that there never were any.
    ran = bool(job.scheduled_at or job.running_at or job.pods_gone)
    suggested: Scenario | None = "queue" if not ran or (waited or 0) >= _LONG_WAIT_SECONDS else None
    notes = [Phrase("note.stopped_after_wait", seconds=waited, ran=ran)] if suggested else []
    if job.reason_message:
        notes.insert(0, Phrase("note.stop_reason", code=job.reason_code, message=job.reason_message))
    if job.running_at:
        notes.append(Phrase("note.stopped_while_running"))
    conclusion = Conclusion("none", "direct", notes=notes, summary=Phrase("summary.stopped"))
    verdict = dossier.verdict(conclusion, scenario="stopped", timeline=timeline(job), suggested_scenario=suggested)
    return Assessment(verdict, [])
