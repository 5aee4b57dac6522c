"""Corrects a verdict by how far the job's start got, where the platform's states hide that."""

import re

from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.diagnosis.logs.analysis import analyse_logs
from trainsleuth.model.base import Phrase
from trainsleuth.model.first_run import Launch, Sighting, StartLog
from trainsleuth.model.verdict import Culprit, Evidence, Verdict

# What the other pods show when one of them is missing or has gone.
_KNOCK_ON = ("network.rendezvous", "network.peer_lost", "runtime.stalled", "runtime.killed", "none", "unknown")
# The head prints the metrics that show these, wherever they arise.
_OF_ALL_WORKERS = ("runtime.numerics", "runtime.straggler")
_USUAL_START_SECONDS = 30 * 60
_STEPS_OF_SLACK = 3
_ADDRESS = re.compile(r"\bip=([\w.:]+)")
_LISTED_PODS = 3
_NEEDED = ("pods", "logs")
_UNRATED = Phrase("summary.unrated")


def look_through(dossier: Dossier, launch: Launch, verdict: Verdict) -> None:
    log = launch.head_log
    is_knock_on = verdict.cause in _KNOCK_ON
    if launch.flaws and (is_knock_on or verdict.scenario == "queue") and not (log and log.last_step):
        flaw = launch.flaws[0]
        evidence = _cited(flaw.shown_by, (log.awaited or log.gave_up) if log else None)
        _adopt(dossier, verdict, Conclusion(flaw.cause, "direct", evidence, summary=flaw.summary, steps=[flaw.step]))
        verdict.notes = [note for note in verdict.notes if note.values.get("summary") != flaw.summary]
        return
    if log and is_knock_on and verdict.scenario != "queue" and (found := _by_stage(dossier, launch, log, verdict)):
        _adopt(dossier, verdict, found)
    elif verdict.summary == _UNRATED and (gap := next((g for g in verdict.coverage.gaps if g.source in _NEEDED), None)):
        verdict.next_steps = [gap.reason.remedy()]
    if log:
        _amend_findings(dossier, launch, log, verdict)
    _place_relayed_error(dossier, launch, verdict)


def _by_stage(dossier: Dossier, launch: Launch, log: StartLog, verdict: Verdict) -> Conclusion | None:
    if log.completed:
        verdict.ended = False
        evidence = _cited(log.last_step, log.ended)
        return Conclusion("none", "inferred", evidence, summary=Phrase("launch.completed"), steps=_steps("stop_job"))
    if dossier.pods[launch.head or ""].phase == "failed":
        return _head_down(dossier, launch.head or "", log)
    if log.stage == "waiting" and log.awaited and (log.awaited.number or 0) > launch.pods:
        figures = {"nodes": log.awaited.number, "pods": launch.pods}
        summary, steps = Phrase("launch.too_few_pods", **figures), _steps("match_nodes", **figures)
        return Conclusion("config.argument", "direct", _cited(log.awaited), summary=summary, steps=steps)
    if dossier.job.phase == "starting":
        return _starting(dossier, launch, log, verdict)
    if log.stage in ("joining", "waiting"):
        return _not_joined(dossier, launch, log)
    if log.stage == "idle" and dossier.job.phase == "running":
        summary = Phrase("launch.idle")
        return Conclusion(
            "config.argument", "direct", _cited(log.last_line), summary=summary, steps=_steps("add_script")
        )
    return _untimed(dossier, launch, log, verdict) if verdict.summary == _UNRATED else None


def _head_down(dossier: Dossier, head: str, log: StartLog) -> Conclusion | None:
    """Every worker loses its connection when the head ends, so only the head's log can say why."""
    digests = [digest for digest in dossier.digests if digest.source.pod == head]
    own = analyse_logs(digests, all_pods_read=False).conclusion if digests else None
    if own is None or own.cause not in ("none", "unknown"):
        return own
    evidence = [*own.evidence[:2], *_cited(log.last_line, log.ended)]
    if not log.ended:
        evidence.append(cite_text(f"{head} events", dossier.pods[head].reason or ""))
    summary = Phrase("launch.head_down", ended=log.ended is not None, preparing=log.stage == "preparing")
    steps = _steps("previous_run", pod=head) + (_steps("keep_foreground") if log.ended and not log.last_step else [])
    return Conclusion("unknown", "symptom", evidence, Culprit(pod=head), summary=summary, steps=steps)


def _starting(dossier: Dossier, launch: Launch, log: StartLog, verdict: Verdict) -> Conclusion | None:
    if any(pod.phase == "pending" for pod in dossier.job.pods):
        return None
    summary = Phrase(
        "launch.starting", stage=log.stage, joined=log.joined, pods=launch.pods, late=verdict.cause != "none"
    )
    evidence = _cited(log.counted or log.last_line)
    if verdict.cause == "none":
        return Conclusion("none", "inferred", evidence, summary=summary, steps=[Phrase("step.ask_later")])
    return Conclusion("unknown", "symptom", evidence, summary=summary, steps=_steps("read_log", pod=launch.head))


def _not_joined(dossier: Dossier, launch: Launch, log: StartLog) -> Conclusion | None:
    # A log whose beginning is gone shows no stage.
    absent = [
        pod
        for pod, each in launch.logs.items()
        if pod != launch.head and (each.ended or each.stage not in ("joined", None))
    ]
    seeking = [pod for pod in absent if launch.logs[pod].stage == "joining"]
    down = [pod for pod in absent if dossier.pods[pod].phase == "failed"]
    if stuck := next((pod for pod in down if launch.logs[pod].stage == "preparing"), None):
        summary, steps = Phrase("launch.worker_down", pod=stuck), _steps("previous_run", pod=stuck)
        evidence = _cited(launch.logs[stuck].last_line, log.awaited or log.counted)
        return Conclusion("unknown", "symptom", evidence, Culprit(pod=stuck), summary=summary, steps=steps)
    if not (seeking or log.gave_up or log.awaited):
        return None if down else _slow_join(launch, log, absent)
    first = next(iter(seeking or absent), None)
    evidence = _cited(log.awaited or log.counted, log.gave_up, launch.logs[first].last_line if first else None)
    summary = Phrase("launch.not_joined", pods=absent[:_LISTED_PODS], count=len(absent), seeking=seeking == absent)
    culprit = Culprit(pod=first) if len(absent) == 1 and len(launch.logs) == len(dossier.job.pods) else None
    steps = _steps("reach_head", pod=first) if seeking else _steps("read_log", pod=first or launch.head)
    return Conclusion("network.rendezvous", "inferred", evidence, culprit, summary=summary, steps=steps)


def _slow_join(launch: Launch, log: StartLog, absent: list[str]) -> Conclusion:
    summary = Phrase("launch.starting", stage="joining", joined=log.joined, pods=launch.pods, late=True)
    evidence = _cited(log.counted or log.last_line, *(launch.logs[pod].last_line for pod in absent[:1]))
    steps = _steps("read_log", pod=next(iter(absent), launch.head))
    return Conclusion("unknown", "symptom", evidence, summary=summary, steps=steps)


def _untimed(dossier: Dossier, launch: Launch, log: StartLog, verdict: Verdict) -> Conclusion | None:
    """Lines have no times. The head's age against the program's own clock bounds how long it can have been silent."""
    started = dossier.pods[launch.head or ""].started_at
    if verdict.coverage.unread_pods or not launch.pods_known or started is None:
        return None
    age = max(0, round((dossier.now - started).total_seconds()))
    step = log.last_step.number if log.last_step else verdict.progress and verdict.progress.last_step
    evidence = _cited(log.last_step or log.last_line)
    untold = max(0, age - (log.trained_seconds or 0))
    in_order = untold < _USUAL_START_SECONDS + _STEPS_OF_SLACK * (log.step_seconds or 0)
    if not step:
        summary = Phrase("launch.no_step_yet", seconds=age, late=not in_order, whole=log.whole)
        steps = [Phrase("step.ask_later")] if in_order else _steps("read_log", pod=launch.head)
        notes = []
    else:
        summary = Phrase("launch.trains", step=step, known=in_order)
        steps = _steps("compare_step", step=step, seconds=log.step_seconds)
        notes = [Phrase("launch.clock", age=age, trained=log.trained_seconds)] if log.trained_seconds else []
    if in_order:
        return Conclusion("none", "inferred", evidence, notes=notes, summary=summary, steps=steps)
    return Conclusion("unknown", "symptom", evidence, notes=notes, summary=summary, steps=steps)


def _amend_findings(dossier: Dossier, launch: Launch, log: StartLog, verdict: Verdict) -> None:
    if dossier.pods[launch.head or ""].phase == "failed" and verdict.cause != "network.rendezvous":
        verdict.groups = [group for group in verdict.groups if group.cause not in _KNOCK_ON]
    if verdict.cause not in ("none", "unknown"):
        verdict.coverage.gaps = [gap for gap in verdict.coverage.gaps if gap.source != "recent_output"]
    for dimension in verdict.health.dimensions if verdict.health else ():
        if dimension.rating != "not_rated":
            continue
        if dimension.name == "hang" and log.stage == "waiting":
            dimension.rating, dimension.finding = "bad", Phrase("hang.waits_for_nodes")
        elif dimension.name == "throughput" and log.step_seconds:
            dimension.finding = Phrase("throughput.mean_only", seconds=log.step_seconds)


def _place_relayed_error(dossier: Dossier, launch: Launch, verdict: Verdict) -> None:
    """Ray prints every worker's errors in the head's log, with the address of the pod that they happened in."""
    head, log = dossier.pods.get(launch.head or ""), launch.head_log
    if not (head and log and head.relays and verdict.evidence and verdict.evidence[0].source == head.id):
        return
    if verdict.basis == "symptom" or verdict.cause in ("none", "system.node_lost"):
        # The pod that reports another's loss is not the one that was lost.
        return
    quoted = _ADDRESS.search(verdict.evidence[0].text)
    address = quoted[1] if quoted else log.raised_at
    if address is None and verdict.cause in _OF_ALL_WORKERS:
        return
    pods = [dossier.pods[pod] for pod in launch.addresses.get(address, [])] if address else [head]
    nodes = {pod.node for pod in pods}
    culprit = (verdict.culprit or Culprit()).model_copy(
        update={"pod": pods[0].id if len(pods) == 1 else None, "node": nodes.pop() if len(nodes) == 1 else None}
    )
    if verdict.summary.key == "summary.cause":
        placed = Conclusion(verdict.cause, verdict.basis, verdict.evidence, culprit if culprit != Culprit() else None)
        worded = placed.verdict(scenario=verdict.scenario)
        verdict.culprit, verdict.summary, verdict.next_steps = worded.culprit, worded.summary, worded.next_steps


def _adopt(dossier: Dossier, verdict: Verdict, conclusion: Conclusion) -> None:
    worded = dossier.verdict(conclusion, scenario=verdict.scenario)
    if verdict.summary == _UNRATED:
        # Those notes are about the pods, and not about a cause that is being replaced.
        worded.notes = [*conclusion.notes, *verdict.notes]
    for name in ("cause", "basis", "summary", "culprit", "evidence", "notes", "next_steps"):
        setattr(verdict, name, getattr(worded, name))
    verdict.groups, verdict.distinctive_lines, verdict.waiting = [], [], None


def _cited(*sightings: Sighting | None) -> list[Evidence]:
    return [cite_text(each.source, each.text) for each in sightings if each]


def _steps(name: str, **values: object) -> list[Phrase]:
    return [Phrase(f"step.{name}", **values)]
