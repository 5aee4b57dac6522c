"""The verdict on one node: trigger, diagnosis, isolation, confirmation, recovery and return to service."""

from dataclasses import dataclass
from typing import Any, Literal

from trainsleuth.diagnosis.conclusion import distinct
from trainsleuth.diagnosis.gpu import plan
from trainsleuth.diagnosis.gpu.cards import card_name
from trainsleuth.diagnosis.gpu.commands import Commands
from trainsleuth.diagnosis.gpu.confirmation import alarm, confirm
from trainsleuth.diagnosis.gpu.examination import Examination
from trainsleuth.diagnosis.gpu.layers import check_layers
from trainsleuth.diagnosis.gpu.signs import Sign
from trainsleuth.diagnosis.gpu.ticket import write_ticket
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.gpu import Card, Finding, GpuNodeFindings, Step
from trainsleuth.model.gpu_evidence import Capture, CardId, NodeEvidence
from trainsleuth.model.gpu_verdict import NodeVerdict
from trainsleuth.model.verdict import Coverage, Culprit, Evidence

_Standing = Literal["fault", "explained", "dismissed", "note"]

_LISTED_FINDINGS = 6
_LISTED_CARDS = 8
_LISTED_JOBS = 8
_QUOTED_LINES = 4


@dataclass(frozen=True)
class Asker:
    """What the caller says of themselves, for the ticket and the commands."""

    job: str | None = None
    platform: str | None = None
    context: str | None = None


def node_verdict(examination: Examination, asker: Asker, gaps: list[Gap], others: int = 0) -> NodeVerdict:
    """`others` is the number of further nodes in the input, all without a fault."""
    evidence, lead = examination.evidence, examination.lead
    commands, jobs = Commands(_cluster_name(evidence), asker.context), plan.affected_jobs(examination)
    job_count = len(jobs or []) + sum(each.withheld_tenants for each in evidence.captures)
    findings = GpuNodeFindings(
        node=evidence.name,
        cards=faulty_cards(examination),
        card_unknown=examination.card_unknown,
        cards_seen=max((int(each.count.value) for each in evidence.captures if each.count), default=0),
        findings=list_findings(examination),
        layers=check_layers(examination, commands),
        isolate=plan.isolate(examination, commands),
        jobs=jobs and jobs[:_LISTED_JOBS],
        job_count=job_count if examination.isolation != "none" else 0,
        confirmation=confirm(examination),
        recover=plan.recover(examination, commands, jobs),
        lift=plan.lift(examination, commands, gaps),
        ticket=write_ticket(examination, asker.job, asker.platform or ("kubernetes" if evidence.state else None)),
    )
    if lead:
        summary = Phrase("gpu.summary", what=lead.what, node=evidence.name, cards=_names(examination))
    else:
        state = _state_without_fault(examination, findings)
        summary = Phrase("gpu.summary.no_fault", state=state, node=evidence.name, seen=findings.cards_seen)
    return NodeVerdict(
        **headline(examination),
        summary=summary,
        evidence=quote(examination),
        coverage=coverage(evidence.captures, gaps),
        next_steps=[Phrase("gpu.next", step=step) for step in _next_steps(examination, findings)],
        notes=[*_other_names(evidence), *([Phrase("gpu.report.other_nodes", count=others)] if others else [])],
        gpu_node=findings,
    )


def _cluster_name(evidence: NodeEvidence) -> str | None:
    """kubectl knows no node by its ECS instance id."""
    kinds = {each.kind for each in evidence.captures if each.node == evidence.name}
    return None if kinds == {"cloud_events"} else evidence.name


def _state_without_fault(examination: Examination, findings: GpuNodeFindings) -> str:
    if raised := alarm(examination):
        is_over = raised.dismissal and (raised.capture.kind != "alerts" or raised.meaning.code)
        return "over" if is_over else "false_alarm"
    hardware = findings.layers[0].state
    return "partly_checked" if hardware == "no_fault" and not (findings.lift and findings.lift.met) else hardware


def _other_names(evidence: NodeEvidence) -> list[Phrase]:
    """Evidence from the wrong node would look like a second witness."""
    known = {evidence.name, *(alias for each in evidence.of_kind("node") for alias in each.aliases)}
    known |= {name.partition(".")[0] for name in known if name}
    strangers = (each for each in evidence.captures if each.node and not known & {each.node, *each.aliases})
    return [Phrase("gpu.report.other_name", source=each.source, host=each.node) for each in strangers][:1]


def headline(examination: Examination) -> dict[str, Any]:
    """The keys that say what is wrong and what to do."""
    lead, name = examination.lead, examination.evidence.name
    is_inferred = lead is not None and lead.fault.gauge in ("missing", "nvlinks_down", "pcie_degraded")
    return {
        "scenario": "gpu_node",
        "cause": lead.fault.cause if lead else "none",
        "basis": "symptom" if lead and lead.is_weak else "inferred" if is_inferred else "direct",
        "culprit": Culprit(node=name) if lead and name and lead.layer != "application" else None,
        "layer": lead and lead.layer,
        "isolation": examination.isolation,
        "drain": examination.drain,
    }


def coverage(captures: list[Capture], gaps: list[Gap]) -> Coverage:
    return Coverage(read=list(dict.fromkeys(each.kind for each in captures)), gaps=gaps)


def faulty_cards(examination: Examination) -> list[Card]:
    return [Card(index=each.number, pci=each.pci, uuid=each.uuid) for each in examination.faulty_cards[:_LISTED_CARDS]]


def _names(examination: Examination) -> list[str]:
    lead = examination.lead
    cards = {sign.card for sign in examination.own if lead and sign.what == lead.what}
    return [card_name(card) for card in examination.faulty_cards if card in cards]


def _ranked(examination: Examination) -> list[tuple[_Standing, Sign]]:
    own = {id(sign) for sign in examination.own}
    # An ordinary state is named only to answer an alarm over it.
    shown = ("note", "ordinary") if alarm(examination) and not examination.lead else ("note",)
    notes = [
        sign for sign in examination.signs if sign.fault.severity in shown and not (sign.message and sign.message.ended)
    ]
    named = {_place(sign) for sign in examination.dismissed if sign.fault.meaning}
    groups: dict[_Standing, list[Sign]] = {
        "fault": examination.own,
        "explained": [sign for sign in examination.standing if id(sign) not in own],
        "dismissed": [sign for sign in examination.dismissed if sign.fault.meaning or _place(sign) not in named],
        "note": sorted(notes, key=lambda sign: sign.capture.kind != "alerts"),
    }
    return [(standing, sign) for standing, signs in groups.items() for sign in signs]


def _place(sign: Sign) -> tuple[str, CardId | None]:
    return sign.fault.cause, sign.card


def list_findings(examination: Examination) -> list[Finding]:
    findings: dict[str, Finding] = {}
    causes = {sign.fault.cause for sign in examination.own}
    for standing, sign in _ranked(examination):
        is_aftermath = sign.fault.cause in causes if sign.meaning.code is None else sign.meaning.code == "Xid 45"
        if standing in ("explained", "note") and causes and is_aftermath:
            continue
        new = Finding(what=sign.what, cause=sign.fault.cause, layer=sign.layer, standing=standing)
        finding = findings.setdefault(repr(sign.what), new)
        is_listed = finding.standing == standing and len(finding.cards) < _LISTED_CARDS
        if sign.card and is_listed and card_name(sign.card) not in finding.cards:
            finding.cards.append(card_name(sign.card))
    return list(findings.values())[:_LISTED_FINDINGS]


def quote(examination: Examination) -> list[Evidence]:
    """A line from each source that shows the leading fault, and then one for each other finding."""
    ranked = [sign for standing, sign in _ranked(examination) if standing != "note" or not examination.lead]
    firsts: dict[tuple[str, str], Sign] = {}
    told = set()
    for sign in ranked:
        if sign.fault.meaning or (sign.capture.kind, sign.fault.cause) not in told:
            firsts.setdefault((sign.capture.kind, repr(sign.what)), sign)
        told.add((sign.capture.kind, sign.fault.cause))
    in_order = sorted(firsts.values(), key=lambda sign: sign.fault.cause != ranked[0].fault.cause)
    return distinct([sign.cite() for sign in in_order[:_QUOTED_LINES]])


def _next_steps(examination: Examination, findings: GpuNodeFindings) -> list[Step]:
    if examination.lead is None:
        unchecked = [each for each in findings.layers[:2] if each.collect]
        collecting = [Step(what=Phrase("gpu.step.collect"), command=each.collect) for each in unchecked[:1]]
        state = examination.evidence.state
        is_isolated = findings.confirmation is not None or bool(state and state.cordoned)
        return [*collecting, *(findings.lift.steps if findings.lift and is_isolated else ())]
    confirmation = findings.confirmation
    checking = (
        [confirmation.check] if confirmation and confirmation.check and confirmation.outcome != "confirmed" else []
    )
    # The disruptive steps come only with those that must go before them.
    recovery = [Step(what=Phrase("gpu.step.recover"))] if examination.drain else list(findings.recover)
    return [*findings.isolate[:1], *checking, *recovery]
