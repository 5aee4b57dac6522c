"""Why a job failed: the platform's account weighed against the logs."""

from dataclasses import replace

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Assessment, Dossier, Want
from trainsleuth.diagnosis.logs.exits import cause_of_exit
from trainsleuth.diagnosis.messages import cause_in_events, sanity_conclusion, stated_reason
from trainsleuth.diagnosis.nodes import beneath, want_nodes
from trainsleuth.diagnosis.pods import (
    add_first_failure,
    add_probe_kill,
    cannot_start,
    stated_by_pods,
    troubled_pods,
    want_earlier_logs,
)
from trainsleuth.diagnosis.timeline import stage_of, timeline
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Pod
from trainsleuth.model.verdict import Culprit

_PODS_WITH_EVENTS = 6
_LISTED_PODS = 8
# What a shell exits with when it cannot run a command.
_COMMAND_EXIT_CODES = (126, 127)


def diagnose_failure(dossier: Dossier) -> Assessment:
    job, logs = dossier.job, dossier.log_analysis
    conclusion = failure_conclusion(dossier)
    affected = [pod for pod in job.pods if pod.evicted] or [pod for pod in job.pods if pod.phase != "succeeded"]
    named = [f"{pod.id} ({pod.sub_status or pod.status})" for pod in affected]
    if conclusion.culprit and conclusion.culprit.pod and conclusion.culprit.pod not in dossier.pods and job.pods_gone:
        named = [f"{conclusion.culprit.pod} (deleted)"]
    elif conclusion.cause == "resource.spot_reclaimed" and conclusion.culprit and conclusion.culprit.node:
        reclaimed = [pod for pod in job.pods if pod.node == conclusion.culprit.node]
        named = [f"{pod.id} ({pod.sub_status or pod.status})" for pod in reclaimed]
    from_logs = logs.details
    if conclusion.cause != logs.conclusion.cause:
        from_logs["distinctive_lines"] = [] if conclusion.is_origin else logs.distinctive_lines
    verdict = dossier.verdict(
        conclusion,
        scenario="failure",
        stage=stage_of(job, logs.progress),
        timeline=timeline(job, cause_in_events(dossier)),
        affected_pods=named[:_LISTED_PODS],
        affected_pod_count=len(named) or job.pods_gone,
        **from_logs,
    )
    return Assessment(verdict, failure_wants(dossier, conclusion))


def failure_wants(dossier: Dossier, conclusion: Conclusion) -> list[Want]:
    job, logs = dossier.job, dossier.log_analysis
    by_suspicion = sorted(job.pods, key=lambda pod: _suspicion(pod, dossier))
    culprit = [conclusion.culprit.pod] if conclusion.culprit and conclusion.culprit.pod in dossier.pods else []
    wants = [Want("job_events"), *dossier.want_logs()]
    wants += [Want("pod_events", pod) for pod in (*culprit, *(pod.id for pod in by_suspicion[:_PODS_WITH_EVENTS]))]
    wants += want_earlier_logs(dossier)
    if dossier.job_events is not None or Want("job_events") in dossier.gaps:
        # Only now is it known which nodes matter.
        wants += want_nodes(dossier, _from_job_and_pods(dossier))
    if job.sanity_check_enabled:
        wants.append(Want("sanity_checks"))
    tails = [digest.source.pod or "" for digest in dossier.digests if digest.source.starts_late]
    deeper = [] if conclusion.cause.startswith("resource.") else logs.pods_to_read_deeper
    if logs.progress is None or logs.progress.checkpoint_step is None:
        # The first rank prints the steps and checkpoints; in Megatron, the last.
        ends = [pod.id for pod in (*dossier.training_pods[:1], *dossier.training_pods[-1:])]
        deeper = [*(pod for pod in ends if pod in tails), *deeper]
    return wants + dossier.want_more_of(deeper + (tails if conclusion.cause == "unknown" else []))


def _suspicion(pod: Pod, dossier: Dossier) -> tuple[bool, bool, bool, float]:
    ended = (pod.finished_at or dossier.now).timestamp()
    return not pod.evicted, pod.phase not in ("unknown", "pending"), pod.phase != "failed", ended


def failure_conclusion(dossier: Dossier) -> Conclusion:
    job, conclusion = dossier.job, beneath(dossier, _from_job_and_pods(dossier))
    add_probe_kill(dossier, conclusion)
    add_first_failure(dossier, conclusion)
    restarts = job.restarts
    if job.phase == "failing" and any(pod.previous_run or pod.earlier for pod in job.pods):
        conclusion.notes.append(Phrase("note.crash_loop", restarts=restarts))
    elif "backofflimit" in f"{job.reason_code}{job.reason_message}".lower().replace(" ", "") and restarts.budget:
        conclusion.notes.append(Phrase("note.budget_spent", restarts=restarts))
    if job.pods_gone and not conclusion.is_origin:
        conclusion.steps = [Phrase("step.keep_pods")]
    return conclusion


def _from_job_and_pods(dossier: Dossier) -> Conclusion:
    logs = dossier.log_analysis.conclusion
    logs = replace(logs, notes=list(logs.notes), evidence=list(logs.evidence))
    stated, in_events = stated_reason(dossier), cause_in_events(dossier)
    event = in_events.conclusion if in_events else None
    if by_pod := stated_by_pods(dossier, logs, event):
        return _joined(by_pod, logs)
    if interruption := _interruption(dossier, stated, event):
        return interruption
    for account in (sanity_conclusion(dossier), event, stated):
        if account and _explains(account, logs):
            return _joined(account, logs)
    # The others wait for such a pod, and fail when it does not come.
    blocked = cannot_start([pod for pod in troubled_pods(dossier) if pod.phase == "pending"])
    if blocked and (logs.cause == "network.rendezvous" or not logs.is_origin):
        return replace(blocked, evidence=blocked.evidence + logs.evidence[:1])
    return logs if logs.cause not in ("none", "unknown") else _from_exit_codes(dossier, logs)


def _interruption(dossier: Dossier, stated: Conclusion | None, event: Conclusion | None) -> Conclusion | None:
    """When the job's status says that its resources were taken, whatever the logs show followed from that."""
    # A pod that states its own cause has been weighed against the logs already.
    evicted = [pod for pod in dossier.job.pods if pod.evicted and not pod.stated_cause]
    ended = dossier.job.finished_at
    if ended and dossier.log_analysis.conclusion.is_origin:
        # Pods are also evicted in the clean-up after a crash.
        evicted = [pod for pod in evicted if pod.finished_at is None or pod.finished_at <= ended]
    if stated is None and evicted:
        evidence = [cite_text("status", f"{pod.id}: {pod.sub_status}") for pod in evicted[:1]]
        stated = Conclusion("resource.evicted", "direct", evidence)
    if stated is None or not stated.cause.startswith("resource."):
        return None
    if event and event.cause.startswith("resource.") and stated.cause == "resource.evicted":
        return replace(event, evidence=event.evidence + stated.evidence)
    return stated


def _explains(account: Conclusion, logs: Conclusion) -> bool:
    """Whether the platform's account lies beneath what the logs show."""
    if logs.cause in ("none", "unknown"):
        return True
    own, logged = load_causes()[account.cause], load_causes()[logs.cause]
    if account.cause == logs.cause or not account.is_origin:
        return False
    if not logs.is_origin:
        return not own.yields or own.layer != "application"
    vague = logged.yields or logs.basis == "inferred"
    return (not own.yields and vague) or (LAYERS.index(own.layer) < LAYERS.index(logged.layer) and not own.yields)


def _joined(account: Conclusion, logs: Conclusion) -> Conclusion:
    """The platform knows the pod; the logs know which of its ranks."""
    same_pod = logs.culprit and (account.culprit is None or account.culprit.pod == logs.culprit.pod)
    culprit = (
        logs.culprit if same_pod and not account.cause.startswith(("resource.", "config.time")) else account.culprit
    )
    shown = logs.evidence[:2] if logs.cause != "none" else []
    return replace(account, culprit=culprit, evidence=account.evidence + shown)


def _from_exit_codes(dossier: Dossier, logs: Conclusion) -> Conclusion:
    job = dossier.job
    has_exited = job.phase == "stopped" and any(pod.exit_code for pod in job.pods)
    if not (job.has_failed or has_exited or dossier.dead_pods or (dossier.training_pods and not dossier.digests)):
        return logs
    exited = [pod for pod in troubled_pods(dossier) or job.pods if pod.exit_code]
    codes = {pod.exit_code or 0 for pod in exited}
    causes = {"runtime.command" if code in _COMMAND_EXIT_CODES else cause_of_exit(code) for code in codes}
    unexplained = logs if logs.cause == "unknown" else Conclusion("unknown", "symptom")
    if job.reason_message:
        unexplained.evidence.append(cite_text("status", job.reason_message))
    if last := dossier.log_analysis.last_activity:
        unexplained.evidence.append(last)
    if len(causes) == 1:
        unexplained.cause = causes.pop()
    if exited:
        unexplained.notes.append(
            Phrase("note.exit_code", code=exited[0].exit_code, pod=exited[0].id, count=len(exited))
        )
        unexplained.culprit = unexplained.culprit or (
            Culprit(pod=exited[0].id) if len(exited) == 1 < len(job.pods) else None
        )
    if len(dossier.dead_pods) == 1:
        unexplained.culprit = unexplained.culprit or Culprit(pod=dossier.dead_pods[0].id)
    if logs.cause == "none":
        unexplained.notes.append(Phrase("note.no_error_logged" if dossier.digests else "note.no_logs"))
    return unexplained
