"""Verifies a job's start against its definition."""

from pathlib import PurePosixPath
from posixpath import normpath

from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.launch import look_through
from trainsleuth.model.base import Phrase
from trainsleuth.model.first_run import CheckName, CheckStatus, FirstRun, FirstRunCheck, Launch, PlacedPod, StartLog
from trainsleuth.model.job import Job
from trainsleuth.model.verdict import Verdict

_LISTED_PODS = 8

_Outcome = tuple[CheckStatus, Phrase]


def review(dossier: Dossier, verdict: Verdict) -> list[Want]:
    job, launch = dossier.job, dossier.job.launch
    if launch is None or job.phase == "stopped":
        return []
    look_through(dossier, launch, verdict)
    if (launch.head or launch.logs) and any(pod.phase != "pending" for pod in job.pods):
        verdict.first_run = _record(dossier, launch, verdict)
        _qualify(verdict, verdict.first_run)
    # The record rests on the logs in every scenario.
    return dossier.want_logs() if launch.logs else []


def _qualify(verdict: Verdict, record: FirstRun) -> None:
    """A job that trains is not called faultless while its record has a failure."""
    failed = [check.name for check in record.checks if check.status == "failed"]
    signal = next(check for check in record.checks if check.name == "training_signal")
    if verdict.cause != "none" or signal.status != "verified" or not failed:
        return
    if verdict.summary.key != "launch.completed":
        verdict.summary = Phrase("launch.trains_with_failures", failed=failed)
    if "output_path" in failed:
        verdict.next_steps = [Phrase("step.save_output"), *verdict.next_steps]


def _record(dossier: Dossier, launch: Launch, verdict: Verdict) -> FirstRun:
    job, log = dossier.job, launch.head_log
    outcomes: dict[CheckName, _Outcome | None] = {
        "placement": _placement(job, launch),
        "ray_membership": _membership(log, launch) if log else None,
        "final_config": _config(log, launch) if log else None,
        "training_signal": _signal(log, verdict),
        "output_path": _output(log, launch) if log else None,
    }
    why = "unread" if log is None else "not_printed" if log.whole else "scrolled_away"
    if log is None and all(pod.phase == "pending" for pod in job.pods if pod.id == launch.head) and launch.pods_known:
        why = "no_head"
    checks = []
    for name, outcome in outcomes.items():
        status, finding = outcome or ("not_seen", Phrase(f"first_run.{why}"))
        checks.append(FirstRunCheck(name=name, status=status, finding=finding))
    placed = [PlacedPod(pod=pod.id, node=pod.node, node_rank=pod.node_rank) for pod in job.pods[:_LISTED_PODS]]
    return FirstRun(checks=checks, placement=placed)


def _placement(job: Job, launch: Launch) -> _Outcome:
    if not launch.pods_known:
        return "not_seen", Phrase("first_run.pods_unread")
    placed = [pod for pod in job.pods if pod.node]
    if len(placed) < launch.pods:
        unplaced = next((pod.id for pod in job.pods if not pod.node), None)
        # A workload creates its next pod only when the one before is ready.
        status: CheckStatus = "not_seen" if job.phase == "starting" else "failed"
        return status, Phrase("first_run.unplaced", placed=len(placed), pods=launch.pods, pod=unplaced)
    holders: dict[int, str] = {}
    for pod, log in launch.logs.items():
        if log.rank is not None and holders.setdefault(log.rank, pod) != pod:
            return "failed", Phrase("first_run.same_rank", rank=log.rank, pods=[holders[log.rank], pod])
    return "verified", Phrase("first_run.placed", pods=placed[:4], count=len(placed))


def _membership(log: StartLog, launch: Launch) -> _Outcome | None:
    joined, pods = log.joined, launch.pods
    if joined is not None and joined >= pods:
        return "verified", Phrase("first_run.joined", pods=pods, late=log.gave_up is not None)
    if log.gave_up:
        # With no count at all, it is the check that did not run.
        return "not_seen" if joined is None else "failed", Phrase("first_run.gave_up", joined=joined, pods=pods)
    if joined is None:
        return None
    # The program counts no more nodes than it is configured for.
    return "not_seen", Phrase("first_run.joined_so_far", joined=joined, pods=pods)


def _config(log: StartLog, launch: Launch) -> _Outcome | None:
    stated = log.configured_nodes or log.awaited
    if stated and stated.number != launch.pods:
        return "failed", Phrase("first_run.other_size", nodes=stated.number, pods=launch.pods)
    return ("verified", Phrase("first_run.configured", pods=launch.pods)) if log.configured_nodes else None


def _signal(log: StartLog | None, verdict: Verdict) -> _Outcome | None:
    if log and log.first_step and log.last_step:
        return "verified", Phrase("first_run.stepped", first=log.first_step.number, last=log.last_step.number)
    if verdict.progress and verdict.progress.last_step:
        return "verified", Phrase("first_run.stepped", first=None, last=verdict.progress.last_step)
    if log and log.whole and (log.ended or log.stage == "idle"):
        return "failed", Phrase("first_run.no_step", idle=not log.ended)
    return None


def _output(log: StartLog, launch: Launch) -> _Outcome | None:
    for path in log.outputs:
        losing = [task for task, mounts in launch.mounts.items() if path.startswith("/") and not _is_kept(path, mounts)]
        if losing:
            return "failed", Phrase("first_run.output_lost", path=path, tasks=losing[:4])
    if relative := next((path for path in log.outputs if not path.startswith("/")), None):
        return "not_seen", Phrase("first_run.output_relative", path=relative)
    return ("verified", Phrase("first_run.output_kept", path=log.outputs[0])) if log.outputs else None


def _is_kept(path: str, mounts: dict[str, bool]) -> bool:
    """The innermost mount decides."""
    covering = [point for point in mounts if PurePosixPath(normpath(path)).is_relative_to(point)]
    return bool(covering) and mounts[max(covering, key=len)]
