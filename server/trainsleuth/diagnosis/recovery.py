"""Chooses among the platform's means of getting a job going again."""

from datetime import timedelta

from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.missing_logs import review_logs
from trainsleuth.diagnosis.mounts import review_mounts
from trainsleuth.diagnosis.standing import policy_steps
from trainsleuth.diagnosis.timeline import stage_of
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job
from trainsleuth.model.recovery import Action, Hold, RecoveryFindings, Remedy
from trainsleuth.model.verdict import Dimension, Stage, Verdict

_AT_SUBMISSION = timedelta(minutes=5)
_STEPS_OF_THE_CAUSE = 2
_UNCLEAR = ("unknown", "runtime.killed", "runtime.native_crash")
# One bad node can be behind these, as it is behind every fault of the hardware and the driver.
_OF_A_NODE = (
    "network.collective_timeout",
    "network.peer_lost",
    "network.fabric",
    "runtime.stalled",
    "system.node_lost",
)
# Another attempt can get past these with nothing changed.
_PASSING = (*_OF_A_NODE, "network.rendezvous", "system.storage_io", "system.platform")
# The fault is in what the job's definition holds: its image, command, size, variables or mounts.
_OF_THE_DEFINITION = (
    "runtime.command",
    "runtime.missing_dependency",
    "runtime.version_mismatch",
    "runtime.gpu_oom",
    "runtime.host_oom",
)
_OF_THE_QUEUE = ("resource.", "config.node_blacklist")
_OF_THE_PLACE = ("config.placement", "image.incompatible")


def review(dossier: Dossier, verdict: Verdict) -> list[Want]:
    job, means = dossier.job, dossier.job.recovery
    if means is None:
        return []
    verdict.stage = _stage(job, verdict)
    review_mounts(dossier, means.mounts, verdict)
    found = verdict.recovery = RecoveryFindings(
        **means.model_dump(include={"attempt", "retries_automatically", "retries_left", "latest", "hold"}),
    )
    if means.hold:
        _explain_hold(dossier, means.hold, verdict, found)
    found.logs_needed = review_logs(dossier, verdict, means.log_setting)
    is_blocked = verdict.cause == "config.node_blacklist" and verdict.queue is None
    if is_blocked and dossier.quota and (standing := dossier.quota.standing):
        verdict.notes += [Phrase("queue.policies", standing=standing)] if standing.policies else []
        verdict.next_steps = policy_steps(verdict.cause, standing)
    if not verdict.forbids_advice:
        _advise(dossier, verdict, found, means.offers)
    return [Want("quota")] if is_blocked else []


def _stage(job: Job, verdict: Verdict) -> Stage | None:
    if verdict.scenario in ("queue", "starting"):
        return verdict.stage
    if job.phase == "succeeded" or (job.recovery and job.recovery.hold and not job.has_failed):
        return "ending"
    if job.phase == "running" or job.scheduled_at or job.running_at:
        return stage_of(job, verdict.progress) or "running"
    if any(gap.source == "pods" for gap in job.gaps):
        return None
    has_waited = job.created_at and job.finished_at and job.finished_at - job.created_at > _AT_SUBMISSION
    was_queued = has_waited or job.phase != "failed" or job.pods or verdict.cause.startswith(_OF_THE_QUEUE)
    return "queue" if was_queued else "submission"


def _explain_hold(dossier: Dossier, hold: Hold, verdict: Verdict, found: RecoveryFindings) -> None:
    found.hold_seconds_left = max(0, round((hold.until - dossier.now).total_seconds())) if hold.until else None
    if verdict.health is None or dossier.job.has_failed or verdict.cause not in ("none", "unknown", "runtime.stalled"):
        return
    # Pods that are only being kept print nothing, and that is no hang.
    quiet = Dimension(name="hang", rating="not_rated", finding=Phrase("hang.finished"))
    verdict.health.dimensions = [quiet if each.name == "hang" else each for each in verdict.health.dimensions]
    verdict.cause, verdict.basis, verdict.culprit, verdict.next_steps = "none", "direct", None, []
    verdict.summary = Phrase("summary.held", seconds=found.hold_seconds_left)


def _advise(dossier: Dossier, verdict: Verdict, found: RecoveryFindings, offers: list[Remedy]) -> None:
    job, first, steps = dossier.job, [], verdict.next_steps
    can_enter = found.hold is not None and found.hold_seconds_left != 0
    if verdict.cause == "unknown" and verdict.scenario == "failure" and _never_had_a_pod(job, verdict):
        steps = [Phrase("step.supply_events")]
    if found.latest:
        first.append(Phrase("step.follow_retry", latest=found.latest))
    if can_enter:
        first.append(Phrase("step.enter_held_pod", hold=found.hold))
    found.action = "follow_retry" if found.latest else _action(job, verdict)
    if found.latest is None and verdict.scenario in ("failure", "health", "starting"):
        found.remedies = [each for each in _remedies(job, verdict, found, can_enter=can_enter) if each in offers]
    last = [_remedy_step(job, remedy) for remedy in found.remedies]
    if found.action and not found.latest:
        node = verdict.culprit.node if verdict.culprit and _lies_beneath(verdict.cause) else None
        needs_a_fix = not (node or _can_pass(verdict) or verdict.cause == "none")
        last.append(Phrase(f"step.{found.action}", node=node, needs_a_fix=needs_a_fix, stop_first=not job.ended))
        last += [Phrase("step.confirm_checkpoint", progress=verdict.progress)] if _has_trained(verdict) else []
    verdict.next_steps = [*first, *(steps[:_STEPS_OF_THE_CAUSE] if last else steps), *last]


def _lies_beneath(cause: str) -> bool:
    """Whether the fault is the node's own."""
    return load_causes()[cause].layer in ("hardware", "driver") or cause in ("system.node_lost", "network.fabric")


def _can_pass(verdict: Verdict) -> bool:
    """Not once it has ended two attempts in a row."""
    has_recurred = [each.cause for each in verdict.attempts[-2:]] == [verdict.cause] * 2
    return (verdict.cause in _PASSING or _lies_beneath(verdict.cause)) and not has_recurred


def _never_had_a_pod(job: Job, verdict: Verdict) -> bool:
    return job.has_failed and not job.pods and verdict.stage in ("submission", "queue")


def _has_trained(verdict: Verdict) -> bool:
    return verdict.scenario == "stopped" or (verdict.progress is not None and verdict.progress.last_step is not None)


def _remedies(job: Job, verdict: Verdict, found: RecoveryFindings, *, can_enter: bool) -> list[Remedy]:
    cause, remedies = verdict.cause, list[Remedy]()
    # A job that still runs, or is being held, can be entered as it is. One whose container never started cannot be.
    if cause in _UNCLEAR and job.has_failed and job.running_at and not can_enter:
        remedies.append("debug_resubmit")
    is_singled_out = verdict.culprit is not None and verdict.culprit.node is not None
    nodes = len({pod.node or pod.id for pod in job.pods}) or sum(role.pods for role in job.roles)
    if (cause in (*_OF_A_NODE, "runtime.straggler") or _lies_beneath(cause)) and nodes > 1 and not is_singled_out:
        remedies.append("bisect")
    if _can_pass(verdict) and not found.retries_automatically:
        remedies.append("fault_tolerance")
    return remedies


def _remedy_step(job: Job, remedy: Remedy) -> Phrase:
    volumes = [mount.path for mount in job.recovery.mounts if mount.keeps_outputs] if job.recovery else []
    return Phrase(f"step.{remedy}", volumes=volumes[:2])


def _action(job: Job, verdict: Verdict) -> Action | None:
    cause = verdict.cause
    if verdict.scenario == "stopped":
        return "resubmit" if job.running_at and job.ended else None
    if cause == "none" or job.phase == "succeeded" or verdict.queue:
        return None
    if cause in _OF_THE_PLACE or (cause == "unknown" and _never_had_a_pod(job, verdict)):
        return "create_anew"
    if cause in _UNCLEAR:
        return None
    in_the_definition = cause in _OF_THE_DEFINITION or cause.startswith(("config.", "image."))
    return "clone_and_edit" if in_the_definition and cause != "config.node_blacklist" else "resubmit"
