"""What ended each attempt of a job."""

from dataclasses import replace

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.diagnosis.conclusion import cite_text
from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.logs.analysis import analyse_logs
from trainsleuth.diagnosis.logs.endings import Ending, add_attempts, earlier_errors
from trainsleuth.diagnosis.logs.exits import cause_of_exit
from trainsleuth.diagnosis.messages import classify
from trainsleuth.diagnosis.pods import want_earlier_logs
from trainsleuth.diagnosis.restarts import Round, Run, earlier_rounds, latest_attempt
from trainsleuth.logs.digest import Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Restart
from trainsleuth.model.verdict import Verdict

# Logs are read of the first attempt and of the latest ones: 24 at the most.
_ROUNDS_READ = 4
_PODS_READ = 6
_PODS_CLASSIFIED = 32

# An account of how an attempt ended, and whether it names an origin.
_Account = tuple[Ending, bool]


def review(dossier: Dossier, verdict: Verdict) -> list[Want]:
    if not _has_attempts_to_tell(dossier, verdict):
        return []
    job, logs = dossier.job, dossier.log_analysis
    rounds = earlier_rounds(job)
    latest = logs.latest_ending(verdict)
    if latest.node is None and latest.cause != "none" and len(dossier.training_pods) == 1:
        latest = replace(latest, node=dossier.training_pods[0].node)
    number = latest_attempt(job, rounds)
    # A platform that restarts the processes in place keeps all the attempts in one log.
    logged = {ending.number: ending for ending in logs.earlier_endings} if latest.number == number else {}
    if not rounds and (logs.earlier_endings or number == 1):
        add_attempts(verdict, [*logs.earlier_endings, latest])
        return []
    endings = logged | {each.number: _ending(each, dossier, logged.get(each.number)) for each in rounds}
    earlier = [endings[key] for key in sorted(endings)]
    others = [
        each.model_copy(update={"attempt": None}) for each in logs.earlier_errors if not (logged and each.attempt)
    ]
    verdict.earlier_errors = earlier_errors(earlier, others)
    add_attempts(verdict, [*earlier, replace(latest, number=number)])
    if earlier and len(earlier) < number - 1:
        verdict.notes.append(Phrase("attempts.unrecorded", count=number - 1 - len(earlier)))
    return _wants(rounds, dossier)


def _has_attempts_to_tell(dossier: Dossier, verdict: Verdict) -> bool:
    if verdict.health is None:
        return verdict.scenario == "failure"
    if dossier.job.has_failed:
        return True
    # Where the budget is nearly spent, the verdict's cause is that of the restarts, and not of the latest attempt.
    return any(each.name == "restarts" and each.rating == "warning" for each in verdict.health.dimensions)


def _wants(rounds: list[Round], dossier: Dossier) -> list[Want]:
    job = dossier.job
    if not dossier.asks_for_logs or "job_log" in job.supplies:
        return []
    asked = {want.pod for want in want_earlier_logs(dossier)}
    return [
        Want("run_log", run.successor, run.position, optional=True)
        for each in (rounds if len(rounds) <= _ROUNDS_READ else [rounds[0], *rounds[1 - _ROUNDS_READ :]])
        for run in _worth_reading(each)
        if not (run.successor in asked and _is_the_last(run, dossier))
        # Where a pod keeps its name, only a uid of its own tells an earlier run's log from the current one's.
        if "earlier_logs" in job.supplies
        or (run.pod.id == run.successor and run.pod.uid not in (None, dossier.pods[run.successor].uid))
    ]


def _worth_reading(ended: Round) -> list[Run]:
    """The pod that set the restart off, the one that prints the steps, and then the first to fail."""
    blamed = {record.pod for record in ended.records}
    ran = [run for run in ended.runs if run.pod.is_witness and not run.pod.never_started]
    ran.sort(key=lambda run: (run.pod.id not in blamed, run.pod.node_rank != 0, run.pod.phase != "failed"))
    return ran[:_PODS_READ]


def _is_the_last(run: Run, dossier: Dossier) -> bool:
    return run.position == len(dossier.pods[run.successor].earlier) - 1


def _log_of(run: Run, dossier: Dossier) -> list[Digest]:
    of_the_last = dossier.earlier_logs.get(run.successor, []) if _is_the_last(run, dossier) else []
    return of_the_last or dossier.run_logs.get((run.successor, run.position), [])


def _ending(ended: Round, dossier: Dossier, in_current_logs: Ending | None) -> Ending:
    """An origin before a symptom, a specific one before a vague one, and then the layer underneath."""
    by_log = _by_its_logs(ended, dossier) or (
        (in_current_logs, in_current_logs.cause != "unknown") if in_current_logs else None
    )
    troubled = [run.pod for run in ended.runs if run.pod.reason or run.pod.exit_code][:_PODS_CLASSIFIED]
    states = [Restart(message=pod.reason or "", pod=pod.id, node=pod.node) for pod in troubled]
    accounts: list[_Account] = [
        (_said(ended, pod.stated_cause, state), True)
        for pod, state in zip(troubled, states, strict=True)
        if pod.stated_cause
    ]
    accounts += [by_log] if by_log else []
    accounts += [_by_record(ended, record, dossier) for record in ended.records[:_PODS_CLASSIFIED]]
    for pod, state in zip(troubled, states, strict=True):
        ending, is_origin = _by_record(ended, state, dossier)
        cause = cause_of_exit(pod.exit_code) if pod.exit_code and ending.cause == "unknown" else ending.cause
        # Of several pods that ended without a reason, the first is only the first to be seen.
        accounts.append(
            (replace(ending, cause=cause, node=pod.node if is_origin or len(troubled) == 1 else None), is_origin)
        )
    best, _ = min(accounts, key=_precedence, default=(Ending(ended.number, "unknown"), False))
    # Where the ranks failed alike, the pod that set off the restart was only the first.
    is_everyones = by_log is not None and by_log == (best, True) and len(dossier.training_pods) > 1
    if best.node is None and not is_everyones:
        best = replace(best, node=next((record.node for record in ended.records if record.node), None))
    return replace(best, step=by_log[0].step, read_whole=by_log[0].read_whole) if by_log else best


def _precedence(account: _Account) -> tuple[bool, bool, bool, bool, int]:
    ending, is_origin = account
    cause = load_causes()[ending.cause]
    # When the resources were taken away, whatever the logs show followed from that.
    was_interrupted = ending.cause.startswith("resource.")
    return ending.cause == "unknown", not is_origin, not was_interrupted, cause.yields, LAYERS.index(cause.layer)


def _by_its_logs(ended: Round, dossier: Dossier) -> _Account | None:
    logs = [log for run in ended.runs if (log := _log_of(run, dossier))]
    if not logs:
        return None
    all_read = len(logs) >= sum(pod.is_witness for pod in dossier.job.pods)
    analysis = analyse_logs([digest for log in logs for digest in log], all_pods_read=all_read)
    conclusion = analysis.conclusion
    ending = replace(analysis.latest_ending(conclusion), number=ended.number)
    if conclusion.cause in ("none", "runtime.straggler"):
        return replace(ending, cause="unknown", node=None, rank=None, evidence=None), False
    # Counted from the start of a tail, a line's number would mislead.
    evidence = next((item.model_copy(update={"line": None}) for item in conclusion.evidence), None)
    return replace(ending, evidence=evidence), conclusion.is_origin


def _by_record(ended: Round, record: Restart, dossier: Dossier) -> _Account:
    match = classify(dossier.matcher, f"{record.message}\n{record.reason}")
    if match is None:
        return _said(ended, "unknown", record), False
    return _said(ended, match.signature.cause or "unknown", record, match.anchor), match.signature.role == "origin"


def _said(ended: Round, cause: str, record: Restart, focus: str = "") -> Ending:
    text = " ".join((record.message or record.reason).splitlines())
    evidence = cite_text(record.node or record.pod or "restart record", text, focus) if text else None
    return Ending(ended.number, cause, record.node, evidence=evidence)
