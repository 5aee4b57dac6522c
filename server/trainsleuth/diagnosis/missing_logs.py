"""What to say of a job whose platform does not hand over its pods' logs."""

from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.diagnosis.silence import last_output
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Verdict

_LISTED_PODS = 4


def review_logs(dossier: Dossier, verdict: Verdict, setting: str | None) -> list[str]:
    """Asks for the logs that could say more, and returns the first few of their pods.

    `setting` names the variable with which the platform would fetch a log itself.
    """
    job = dossier.job
    if verdict.health and verdict.cause == "unknown" and _is_up(dossier):
        _rate_by_status(dossier, verdict)
    is_open = verdict.basis == "symptom" or (verdict.cause == "runtime.command" and not dossier.digests)
    if not is_open or verdict.forbids_advice or verdict.scenario not in ("failure", "health"):
        return []
    started = [pod for pod in dossier.training_pods if not pod.never_started]
    unread = [pod for pod in started if pod.id not in (dossier.given_logs or {})]
    # Files that name no pod can still be one for each.
    has_them = len(dossier.given_logs or {}) >= max(len(started), 1)
    if has_them or not (unread or job.running_at) or (len(started) == 1 and dossier.digests):
        return []
    ends = (*started[:1], *started[-1:])
    # The first rank prints the steps; in Megatron, the last.
    unread.sort(key=lambda pod: (pod.phase != "failed", not pod.relays, pod not in ends))
    pods = [pod.id for pod in unread[:_LISTED_PODS]]
    steps = [Phrase("step.supply_these_logs", pods=pods, count=len(unread), setting=setting)]
    failures = (gap for want, gap in dossier.gaps.items() if want.kind == "logs" and want.pod is None)
    steps += [gap.reason.remedy() for gap in failures if gap.kind not in ("timeout", "not_recorded")]
    if dossier.digests:
        steps += verdict.next_steps[: verdict.cause != "unknown"]
    elif job.phase == "running" and len(started) > 1 and job.recovery and "bisect" in job.recovery.offers:
        steps.append(Phrase("step.bisect_if_stuck"))
    verdict.next_steps = steps
    return pods


def _is_up(dossier: Dossier) -> bool:
    job = dossier.job
    is_whole = not (job.pods_gone or dossier.dead_pods) and all(pod.phase == "running" for pod in job.pods)
    return job.phase == "succeeded" or (job.phase == "running" and is_whole)


def _rate_by_status(dossier: Dossier, verdict: Verdict) -> None:
    """Says what is known, in place of advice on permissions that would not help."""
    if verdict.summary != Phrase("summary.unrated"):
        return
    if dossier.job.phase == "succeeded":
        verdict.cause, verdict.basis, verdict.next_steps = "none", "direct", []
        verdict.summary = Phrase("summary.succeeded_unread")
    elif not dossier.digests:
        verdict.summary = Phrase("summary.running_unread")
    elif ends := [time for each in dossier.digests if each.source.ends_early and (time := last_output(each, dossier))]:
        verdict.summary = Phrase("summary.running_old_logs", seconds=round((dossier.now - max(ends)).total_seconds()))
        verdict.next_steps = [Phrase("step.save_logs_again")]
    elif dossier.log_analysis.conclusion.cause == "none":
        if verdict.progress and verdict.progress.last_step is not None:
            verdict.cause, verdict.basis = "none", "inferred"
        verdict.summary = Phrase("summary.running_undated")
        verdict.next_steps = [Phrase("step.compare_steps", progress=verdict.progress)]
