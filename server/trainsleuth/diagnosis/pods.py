"""Reads causes from the pods' own states, and from the logs of their earlier runs."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.logs.analysis import analyse_logs
from trainsleuth.diagnosis.messages import classify, conclude_from
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Pod, Restart
from trainsleuth.model.verdict import Culprit, Evidence

# A dying pod's peers can be seen to end before it, since each node has its own clock and its own delay.
_SAME_FAILURE = timedelta(seconds=5)
_SAME_RESTART = timedelta(minutes=10)
_EARLIER_LOGS = 16
_PROBE_KILL = re.compile(r"failed (?:liveness|startup) probe")
_REFINES_AN_EVICTION = ("resource.spot_reclaimed", "resource.preempted", "system.node_lost")


def troubled_pods(dossier: Dossier) -> list[Pod]:
    """Those that never started come first, and then the others in the order in which they ended."""
    troubled = (pod for pod in dossier.job.pods if pod.reason)
    return sorted(troubled, key=lambda pod: (pod.finished_at is not None, pod.finished_at or dossier.now))


def state_of(pod: Pod) -> Evidence:
    return cite_text(f"{pod.id} status", " ".join((pod.reason or "").splitlines()), leading=True)


def cannot_start(blocked: list[Pod]) -> Conclusion | None:
    """A pod says that it cannot start, and no more than that."""
    if not blocked:
        return None
    culprit = Culprit(pod=blocked[0].id) if len(blocked) == 1 else None
    summary, steps = Phrase("summary.cannot_start"), [Phrase("step.describe_pod", pod=blocked[0].id)]
    return Conclusion("unknown", "symptom", [state_of(blocked[0])], culprit, summary=summary, steps=steps)


def add_probe_kill(dossier: Dossier, conclusion: Conclusion) -> None:
    """The kubelet's event is the only record of who sent the signal."""
    kills = [
        (event, pod)
        for event in dossier.events
        if _PROBE_KILL.search(event.message) and (pod := dossier.pods.get(event.pod or "")) and pod.exit_code
        if f"Container {pod.container} " in event.message
        if event.time and pod.finished_at and abs(pod.finished_at - event.time) < _SAME_RESTART
    ]
    if kills and not conclusion.is_origin:
        event, pod = kills[0]
        conclusion.evidence.insert(0, cite_text(f"{pod.id} events", event.message, leading=True))
        conclusion.cause, conclusion.summary = "runtime.killed", Phrase("summary.probe_kill")
        conclusion.culprit = Culprit(pod=pod.id) if len({each.id for _, each in kills}) == 1 else None
        conclusion.steps = [Phrase("step.check_probe", pod=pod.id)]


def stated_by_pods(dossier: Dossier, logs: Conclusion | None, event: Conclusion | None) -> Conclusion | None:
    """What a pod's state names as the cause, unless another pod had already failed with an error of its own."""
    found = [(pod, conclusion) for pod in troubled_pods(dossier) if (conclusion := _stated_by(dossier, pod, logs))]
    if not found:
        return None
    pod, conclusion = found[0]
    logged_by = dossier.pods.get(logs.culprit.pod or "") if logs and logs.culprit and logs.is_origin else None
    if (
        logged_by
        and logged_by.finished_at
        and pod.finished_at
        and logged_by.finished_at + _SAME_FAILURE < pod.finished_at
    ):
        return None
    alike = [each for each, other in found if other.cause == conclusion.cause]
    if len(alike) > 1:
        conclusion.notes.append(Phrase("note.pods_alike", count=len(alike)))
    if len(alike) == 1 or _ended_first(pod, alike):
        conclusion.culprit = Culprit(pod=pod.id)
    if event and conclusion.cause == "resource.evicted" and event.cause in _REFINES_AN_EVICTION:
        return replace(conclusion, cause=event.cause, evidence=event.evidence + conclusion.evidence)
    return conclusion


def _stated_by(dossier: Dossier, pod: Pod, logs: Conclusion | None) -> Conclusion | None:
    if pod.stated_cause:
        return Conclusion(pod.stated_cause, "direct", [state_of(pod)])
    match = classify(dossier.matcher, pod.reason or "")
    if match is None or match.signature.role != "origin":
        return None
    # The message of a container that ran is at most the end of its log, which says more when it can be read.
    is_excerpt = pod.started_at is not None or load_causes()[match.signature.cause or "unknown"].yields
    if is_excerpt and logs and logs.is_origin:
        return None
    return conclude_from(match, f"{pod.id} status", pod.reason or "")


def _ended_first(pod: Pod, among: list[Pod]) -> bool:
    others = [each.finished_at for each in among if each is not pod]
    return all(pod.finished_at and other and pod.finished_at + _SAME_FAILURE < other for other in others)


def add_first_failure(dossier: Dossier, conclusion: Conclusion) -> None:
    """Adds the state of the pod that failed first, where the conclusion does not already tell what it would."""
    troubled = troubled_pods(dossier)
    if not troubled:
        return
    first = dossier.pods.get(conclusion.culprit.pod or "", troubled[0]) if conclusion.culprit else troubled[0]
    if conclusion.is_origin:
        # The log does not say that it is an init container's.
        conclusion.evidence += [state_of(first)] if first.never_started else []
        return
    if first.reason:
        conclusion.evidence.append(state_of(first))
    # A pod that is gone, or still runs on a lost node, can have failed before any of them.
    all_ended = not dossier.job.pods_gone and all(pod.phase != "running" for pod in dossier.training_pods)
    if conclusion.culprit is None and len(troubled) > 1 and all_ended and _ended_first(first, troubled):
        conclusion.notes.append(Phrase("note.failed_first", pod=first.id))
        conclusion.culprit = Culprit(pod=first.id) if conclusion.cause in ("unknown", "runtime.killed") else None


def want_earlier_logs(dossier: Dossier) -> list[Want]:
    if "earlier_logs" not in dossier.job.supplies or dossier.given_logs is not None:
        return []
    return [Want("earlier_logs", pod) for pod in list(_last_restart(dossier))[:_EARLIER_LOGS]]


def _last_restart(dossier: Dossier) -> dict[str, Pod]:
    """The runs that ended in the latest restart, by the pod that followed each, the first to end first."""
    runs: list[tuple[datetime, str, Pod]] = [
        (run.finished_at, pod.id, run) for pod in dossier.job.pods for run in pod.earlier[-1:] if run.finished_at
    ]
    latest = max((time for time, _, _ in runs), default=dossier.now)
    return {pod: run for time, pod, run in sorted(runs, key=lambda each: each[:2]) if latest - time < _SAME_RESTART}


def explained_restarts(dossier: Dossier) -> list[tuple[Restart, str, str]]:
    """Each restart record with its cause and the words that show it. An earlier run's log says more than its exit."""
    digests = [digest for _, each in sorted(dossier.earlier_logs.items()) for digest in each]
    logged = analyse_logs(digests, all_pods_read=False).conclusion if digests else None
    runs = {(run.id, run.finished_at) for run in _last_restart(dossier).values()}
    explained = []
    for restart in dossier.job.restarts.records:
        match = classify(dossier.matcher, f"{restart.message}\n{restart.reason}")
        cause, focus = (match.signature.cause or "unknown", match.anchor) if match else ("unknown", "")
        is_vague = match is None or match.signature.role != "origin"
        if is_vague and logged and logged.is_origin and logged.evidence and (restart.pod, restart.time) in runs:
            cause, restart = logged.cause, restart.model_copy(update={"message": logged.evidence[0].text})
        explained.append((restart, cause, focus))
    return explained
