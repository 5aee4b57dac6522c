"""Rates the four dimensions of a job's health."""

from collections import defaultdict

from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.conclusion import cite_text
from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.diagnosis.messages import events_between_starts, failed_sanity_checks
from trainsleuth.diagnosis.nodes import node_fault
from trainsleuth.diagnosis.pods import explained_restarts
from trainsleuth.diagnosis.silence import (
    COLLECTIVE_HANG_MINUTES,
    HANG_MINUTES,
    QUIET_MINUTES,
    Silence,
    is_restarting,
    zoned,
)
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Restart, Restarts
from trainsleuth.model.verdict import Dimension, DimensionName, Rating, RestartCause

_NOTABLE_DROP = 0.2
_MOST_OF_THE_BUDGET = 0.8
_LISTED_CAUSES = 3


def _rated(name: DimensionName, rating: Rating, finding: str, **values: object) -> Dimension:
    return Dimension(name=name, rating=rating, finding=Phrase(f"{name}.{finding}", **values))


def rate_throughput(dossier: Dossier, hang: Dimension) -> Dimension:
    logs = dossier.log_analysis
    if logs.conclusion.cause in ("runtime.straggler", "runtime.numerics"):
        return _rated("throughput", "bad", "fault", cause=logs.conclusion.cause, trend=logs.trend)
    if logs.trend is None:
        return _rated("throughput", "not_rated", "no_steps" if dossier.digests else "no_logs")
    slowed = not logs.trend.is_jitter and (logs.trend.drop or 0) >= _NOTABLE_DROP
    rating: Rating = "bad" if logs.trend.is_marked else "warning" if slowed else "good"
    if rating == "good" and hang.rating == "bad":
        return _rated("throughput", "not_rated", "before_hang", trend=logs.trend)
    return _rated("throughput", rating, "trend", trend=logs.trend, slowed=slowed)


def rate_hang(dossier: Dossier, silence: Silence | None) -> Dimension:
    if dossier.job.phase == "failing":
        return _rated("hang", "not_rated", "failing")
    if dossier.dead_pods:
        return _rated("hang", "bad", "pod_down", pod=dossier.dead_pods[0], count=len(dossier.dead_pods))
    if is_restarting(dossier.job):
        return _rated("hang", "not_rated", "restarting")
    if dossier.job.phase != "running":
        return _rated("hang", "not_rated", "finished" if dossier.job.ended else "not_started")
    if silence is None:
        return _rated("hang", "not_rated", "unmeasured")
    logs = dossier.log_analysis
    activity = logs.progress.last_activity if logs.progress else None
    if logs.conclusion.cause in ("network.collective_timeout", "runtime.collective_mismatch"):
        activity = "collective"
    if silence.still_printing and activity != "collective":
        return _rated("hang", "warning", "others_print", silence=silence, activity=activity)
    minutes = silence.seconds / 60
    if minutes >= QUIET_MINUTES:
        hung = minutes >= (COLLECTIVE_HANG_MINUTES if activity == "collective" else HANG_MINUTES)
        hung = hung or bool(logs.dumps and logs.dumps.conclusion.is_origin)
        return _rated("hang", "bad" if hung else "warning", "silent", silence=silence, activity=activity)
    step_times = [zoned(series.recent[-1].stamp) for digest in dossier.digests for series in digest.latest.series]
    if step_times and all(step_times):
        since_step = (dossier.now - max(filter(None, step_times))).total_seconds()
        if since_step >= HANG_MINUTES * 60:
            return _rated("hang", "warning", "no_step", seconds=since_step, activity=activity)
    return _rated("hang", "good", "active", silence=silence)


def rate_hardware(dossier: Dossier) -> Dimension:
    logged = dossier.log_analysis.conclusion.cause
    if load_causes()[logged].layer in ("hardware", "driver"):
        return _rated("hardware", "bad", "logged", cause=logged)
    if "nodes" in dossier.job.supplies:
        return _rate_nodes(dossier)
    if not dossier.job.sanity_check_enabled:
        return _rated("hardware", "not_rated", "disabled" if "sanity_checks" in dossier.job.supplies else "no_checks")
    checks = dossier.sanity_checks
    if not checks:
        return _rated("hardware", "not_rated", "unread" if checks is None else "no_results")
    if failed := failed_sanity_checks(checks):
        return _rated("hardware", "bad", "failed", check=failed[0])
    if earlier := [check for check in checks if check.passed is False]:
        return _rated("hardware", "warning", "failed_earlier", check=earlier[-1])
    if undecided := [check for check in checks if check.passed is None]:
        return _rated("hardware", "not_rated", "undecided", check=undecided[-1])
    return _rated("hardware", "good", "passed", count=len(checks))


def _rate_nodes(dossier: Dossier) -> Dimension:
    if (fault := node_fault(dossier)) and fault.culprit:
        return _rated("hardware", "bad", "node_fault", cause=fault.cause, node=fault.culprit.node)
    if not (seen := sum(node.seen for node in dossier.nodes.values())):
        return _rated("hardware", "not_rated", "nodes_unread")
    total = len({pod.node for pod in dossier.job.pods if pod.node} | dossier.nodes.keys())
    return _rated("hardware", "good", "nodes_quiet", count=seen, total=total)


def rate_restarts(restarts: Restarts, causes: list[RestartCause]) -> Dimension:
    if restarts.count is None:
        return _rated("restarts", "not_rated", "unknown")
    share = restarts.count / restarts.budget if restarts.budget else None
    rating: Rating = "good" if not restarts.count else "bad" if (share or 0) > _MOST_OF_THE_BUDGET else "warning"
    return _rated("restarts", rating, "counted", restarts=restarts, share=share, causes=causes)


def restart_causes(dossier: Dossier) -> list[RestartCause]:
    """From the platform's records, or else from the attempts that the logs show, or else from the events."""
    by_cause: dict[str, list[Restart]] = defaultdict(list)
    for restart, cause, _ in explained_restarts(dossier):
        by_cause[cause].append(restart)
    if not by_cause:
        for error in dossier.log_analysis.earlier_errors:
            if error.attempt is not None:
                by_cause[error.cause].append(Restart(message=error.evidence.text))
    if not by_cause and dossier.job.restarts.count:
        for cause, event in events_between_starts(dossier):
            by_cause[cause].append(Restart(message=event.message))
    causes = [
        RestartCause(
            cause=cause,
            count=len(restarts),
            nodes=sorted({restart.node for restart in restarts if restart.node})[:_LISTED_CAUSES],
            text=cite_text("", restarts[-1].message or restarts[-1].reason).text,
        )
        for cause, restarts in by_cause.items()
    ]
    return sorted(causes, key=lambda each: -each.count)[:_LISTED_CAUSES]
