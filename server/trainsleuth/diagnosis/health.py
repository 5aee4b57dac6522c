"""How a job is doing, or how it did."""

from dataclasses import replace
from statistics import fmean

from trainsleuth.diagnosis import dimensions
from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Assessment, Dossier, Want
from trainsleuth.diagnosis.failure import failure_conclusion, failure_wants
from trainsleuth.diagnosis.idle_gpus import compare_gpus
from trainsleuth.diagnosis.logs.hangs import ranks_behind
from trainsleuth.diagnosis.logs.speed import leading_series
from trainsleuth.diagnosis.messages import sanity_conclusion
from trainsleuth.diagnosis.nodes import node_fault, want_nodes
from trainsleuth.diagnosis.pods import want_earlier_logs
from trainsleuth.diagnosis.silence import Silence, is_restarting, measure_silence
from trainsleuth.diagnosis.timeline import timeline
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Pod
from trainsleuth.model.telemetry import PodUtilisation
from trainsleuth.model.verdict import Culprit, Evidence, HealthFindings, Utilisation

_STEPS_FOR_A_TREND = 20
_LOWEST_PODS = 3
# The pods that outlast a job are ended by a signal.
_FIRST_SIGNAL_CODE = 128
# Faults that a job runs on with.
_CHRONIC = ("runtime.numerics", "runtime.straggler")
_HANGS = ("runtime.stalled", "runtime.collective_mismatch", "network.collective_timeout")
_CAPTURE = tuple(Phrase(f"step.capture_{tool}") for tool in ("stacks", "faulthandler", "flight"))
_OUTPUT = ("logs", "recent_output")
_SLOW_WORK = ("checkpoint", "evaluation", "compilation", "loading")


def diagnose_health(dossier: Dossier, *, utilisation: bool) -> Assessment:
    job, logs = dossier.job, dossier.log_analysis
    silence, wants = measure_silence(dossier) if job.phase == "running" else (None, [])
    causes = dimensions.restart_causes(dossier)
    hang = dimensions.rate_hang(dossier, silence)
    findings = HealthFindings(
        dimensions=[
            dimensions.rate_throughput(dossier, hang),
            hang,
            dimensions.rate_hardware(dossier),
            dimensions.rate_restarts(job.restarts, causes),
        ],
        restarts=job.restarts.count,
        restart_budget=job.restarts.budget,
        restart_budget_source=job.restarts.budget_source,
        restart_causes=causes,
        silent_seconds=silence.seconds if silence else None,
        # Figures that were fetched unasked serve only to tell the pods apart.
        utilisation=_utilisation(dossier.utilisation or []) if utilisation else None,
    )
    has_failed = job.has_failed or bool(dossier.dead_pods)
    conclusion = failure_conclusion(dossier) if has_failed else _conclude(dossier, findings, silence)
    conclusion.notes += _notes_on_pods(dossier)
    is_quiet = not has_failed and hang.rating in ("warning", "bad")
    if is_quiet:
        _add_gpu_use(dossier, conclusion)
    elif logs.dumps and logs.dumps.conclusion.cause != "none" and hang.rating == "good":
        conclusion.notes.append(Phrase("stacks.outdated"))
    if utilisation and dossier.utilisation is not None and findings.utilisation is None:
        conclusion.notes.append(Phrase("note.no_utilisation"))
    verdict = dossier.verdict(
        conclusion,
        scenario="health",
        timeline=timeline(job),
        health=findings,
        progress=logs.progress,
        stacks=logs.dumps.findings_beside(conclusion) if logs.dumps else None,
        earlier_errors=[] if causes else logs.earlier_errors,
    )
    wants += failure_wants(dossier, conclusion) if has_failed else _wants(dossier)
    if utilisation or (is_quiet and "utilisation" in job.supplies and len(dossier.training_pods) > 1):
        wants.append(Want("utilisation", optional=not utilisation))
    return Assessment(verdict, wants)


def _add_gpu_use(dossier: Dossier, conclusion: Conclusion) -> None:
    training = {pod.id for pod in dossier.training_pods if pod.node_rank is not None}
    pod, notes = compare_gpus([each for each in dossier.utilisation or [] if each.pod in training])
    is_open = conclusion.cause in _HANGS and conclusion.culprit is None
    conclusion.notes += notes if pod or is_open else []
    if pod and is_open:
        conclusion.culprit = Culprit(pod=pod)
        conclusion.steps = [Phrase("step.start_with_pod", pod=pod), *_CAPTURE[:2]]


def _notes_on_pods(dossier: Dossier) -> list[Phrase]:
    """What is amiss without stopping the job, where the platform reports on containers."""
    job, notes = dossier.job, []
    pods = [pod for pod in job.pods if pod.container]
    if job.phase == "running" and (late := [pod for pod in pods if pod.phase == "pending"]):
        notes.append(Phrase("note.runs_short", count=len(late), pod=late[0].id))
    if ailing := next((pod for pod in pods if pod.phase == "running" and pod.sub_status), None):
        notes.append(Phrase("note.sidecar_fails", pod=ailing.id, state=ailing.sub_status))
    if job.phase == "succeeded" and (failed := _failed_by_its_log(dossier)):
        notes.append(Phrase("note.failed_in_success", pod=failed.id, code=failed.exit_code))
    return notes


def _failed_by_its_log(dossier: Dossier) -> Pod | None:
    """A job can count as a success once its master has exited with 0, whatever became of the others."""
    logged = dossier.log_analysis.conclusion
    pod = dossier.pods.get(logged.culprit.pod or "") if logged.culprit and logged.is_origin else None
    return pod if pod and pod.container and pod.exit_code and pod.exit_code < _FIRST_SIGNAL_CODE else None


def _wants(dossier: Dossier) -> list[Want]:
    wants = [*dossier.want_logs(), *([Want("sanity_checks")] if dossier.job.sanity_check_enabled else [])]
    wants += [*want_nodes(dossier), *want_earlier_logs(dossier)]
    wants.append(Want("job_events"))
    leading = leading_series(dossier.digests)
    if leading is None:
        short = [*dossier.digests[:1], *dossier.digests[-1:]]
    else:
        short = [leading[0]] if leading[1].count < _STEPS_FOR_A_TREND else []
    pods = [digest.source.pod for digest in short if digest.source.starts_late and digest.source.pod]
    return wants + dossier.want_more_of(pods + dossier.log_analysis.pods_to_read_deeper)


def _conclude(dossier: Dossier, findings: HealthFindings, silence: Silence | None) -> Conclusion:
    logs = dossier.log_analysis
    throughput, hang, hardware, restarts = findings.dimensions
    logged = replace(logs.conclusion, notes=list(logs.conclusion.notes))
    # An error counts only if something shows that it stopped the job.
    stopped = _failed_by_its_log(dossier) if dossier.job.phase == "succeeded" else logs.crashed or hang.rating == "bad"
    if dossier.job.phase == "running" and hang.rating != "good" and not is_restarting(dossier.job):
        # Whoever brings dumps, or logs that the platform cannot date, has seen the job stand still.
        stopped = stopped or bool(logs.dumps and logs.dumps.conclusion.is_origin) or _cannot_be_timed(dossier, silence)
    if hardware.rating == "bad":
        return sanity_conclusion(dossier) or node_fault(dossier) or logged
    if stopped and logged.cause not in ("none", "unknown", *_CHRONIC):
        return logged
    if hang.rating == "bad":
        return _stalled(dossier, silence)
    if logged.cause in _CHRONIC:
        return logged
    if restarts.rating == "bad":
        return _restarting(findings)
    evidence = [logs.last_activity] if logs.last_activity else []
    if throughput.rating == "bad":
        steps = [Phrase("step.time_each_rank")]
        steps += [Phrase("step.check_utilisation")] if "utilisation" in dossier.job.supplies else []
        return Conclusion(
            "unknown", "symptom", evidence, summary=Phrase("summary.slowdown", trend=logs.trend), steps=steps
        )
    return _nothing_to_rate(dossier, silence) or _healthy(findings, evidence)


def _cannot_be_timed(dossier: Dossier, silence: Silence | None) -> bool:
    has_no_source = any(gap.kind == "not_supplied" for want, gap in dossier.gaps.items() if want.kind in _OUTPUT)
    return silence is None and has_no_source


def _nothing_to_rate(dossier: Dossier, silence: Silence | None) -> Conclusion | None:
    job = dossier.job
    if is_restarting(job):
        return Conclusion(
            "unknown", "symptom", summary=Phrase("summary.being_restarted"), steps=[Phrase("step.ask_later")]
        )
    if job.phase == "running" and job.pods_gone:
        summary = Phrase("summary.pods_missing", count=job.pods_gone)
        return Conclusion("unknown", "symptom", summary=summary, steps=[Phrase("step.check_operator")])
    if not (job.running_at or dossier.digests) and job.phase not in ("running", "succeeded"):
        return Conclusion("none", "inferred", summary=Phrase("summary.never_ran"), steps=[])
    if not dossier.digests or (job.phase == "running" and silence is None):
        return Conclusion("unknown", "symptom", summary=Phrase("summary.unrated"), steps=[Phrase("step.check_setup")])
    if silence and silence.seconds and not silence.exact and dossier.failed_to_read("recent_output"):
        summary = Phrase("summary.silence_unmeasured", silence=silence)
        return Conclusion("unknown", "symptom", summary=summary, steps=[Phrase("step.ask_later"), _CAPTURE[0]])
    return None


def _healthy(findings: HealthFindings, evidence: list[Evidence]) -> Conclusion:
    warned = [dimension.name for dimension in findings.dimensions if dimension.rating == "warning"]
    steps = [Phrase(f"step.watch_{name}") for name in warned]
    steps += _CAPTURE[:1] if "hang" in warned else ()
    return Conclusion("none", "inferred", evidence, summary=Phrase("summary.healthy", warned=warned), steps=steps)


def _stalled(dossier: Dossier, silence: Silence | None) -> Conclusion:
    logs = dossier.log_analysis
    evidence = [logs.last_activity] if logs.last_activity else []
    # A job that has never printed a step can be writing its log to a file.
    explained = logs.progress is None or logs.progress.last_activity in _SLOW_WORK
    summary = Phrase("summary.stalled", silence=silence, explained=explained)
    conclusion = Conclusion("runtime.stalled", "symptom" if explained else "inferred", evidence, summary=summary)
    conclusion.steps = list(_CAPTURE)
    if logs.dumps and logs.conclusion.cause != "none":
        conclusion.notes += logs.dumps.conclusion.notes
    behind = ranks_behind(dossier.digests)
    if len(behind) == 1 and len(dossier.digests) == len(dossier.training_pods):
        rank = behind.pop()
        pod = next(d.source.pod for d in dossier.digests if any(series.rank == rank for series in d.latest.series))
        conclusion.culprit = Culprit(rank=rank, pod=pod)
        conclusion.notes.append(Phrase("note.rank_behind", rank=rank))
        conclusion.steps = [Phrase("step.start_with_pod", pod=pod), *_CAPTURE[:2]]
    return conclusion


def _restarting(findings: HealthFindings) -> Conclusion:
    summary = Phrase("summary.restarting", count=findings.restarts, budget=findings.restart_budget)
    commonest = findings.restart_causes[0] if findings.restart_causes else None
    if commonest is None or commonest.cause == "unknown" or commonest.count * 2 <= (findings.restarts or 0):
        return Conclusion("unknown", "symptom", summary=summary)
    culprit = Culprit(node=commonest.nodes[0]) if len(commonest.nodes) == 1 and commonest.count > 1 else None
    return Conclusion(
        commonest.cause, "inferred", [cite_text("restart record", commonest.text)], culprit, summary=summary
    )


def _utilisation(pods: list[PodUtilisation]) -> Utilisation | None:
    measured = sorted((pod for pod in pods if pod.gpu is not None), key=lambda pod: pod.gpu or 0)
    memory = [pod.gpu_memory for pod in pods if pod.gpu_memory is not None]
    if not measured and not memory:
        return None
    return Utilisation(
        pods=max(len(measured), len(memory)),
        gpu=round(fmean(pod.gpu or 0 for pod in measured), 1) if measured else None,
        gpu_memory=round(fmean(memory), 1) if memory else None,
        lowest=measured[:_LOWEST_PODS] if len(measured) > 1 else [],
    )
