"""The routine inspection: every GPU node, the worst first."""

from collections import Counter

from trainsleuth.catalog.cause import LAYERS
from trainsleuth.diagnosis.gpu.commands import Commands
from trainsleuth.diagnosis.gpu.confirmation import confirm
from trainsleuth.diagnosis.gpu.examination import Examination
from trainsleuth.diagnosis.gpu.layers import ERRORS, READINGS
from trainsleuth.diagnosis.gpu.node import coverage, headline, quote
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.gpu import Inspection, NodeRow
from trainsleuth.model.gpu_verdict import InspectionVerdict

_LISTED_NODES = 20


def inspection_verdict(
    examinations: list[Examination], gaps: list[Gap], context: str | None, *, from_files: bool
) -> InspectionVerdict:
    ranked = sorted(examinations, key=_urgency)
    worst, faulty = ranked[0], [each for each in ranked if each.lead]
    listed = [each for each in ranked if each.lead or _notes(each) or _is_cordoned(each)]
    inspection = Inspection(
        total=len(ranked),
        faulty=len(faulty),
        to_isolate=sum(each.isolation != "none" for each in faulty),
        by_cause=dict(Counter(each.lead.fault.cause for each in faulty if each.lead).most_common()),
        cordoned=sum(map(_is_cordoned, ranked)),
        hardware_not_checked=sum(not each.lead and not _has_hardware_evidence(each) for each in ranked),
        nodes=[_row(each) for each in listed[:_LISTED_NODES]],
        to_report=len(listed),
    )
    has_unnamed = any(each.evidence.name is None for each in ranked) and len(ranked) > 1
    return InspectionVerdict(
        **headline(worst),
        summary=Phrase("gpu.all.summary", inspection=inspection, has_gaps=bool(gaps)),
        evidence=quote(worst)[:2] if faulty else [],
        notes=[Phrase("gpu.all.unnamed")] if has_unnamed else [],
        coverage=coverage([capture for each in ranked for capture in each.evidence.captures], gaps),
        next_steps=[
            Phrase("gpu.all.next", command=Commands(worst.evidence.name, context).diagnose(), from_files=from_files)
        ]
        if faulty
        else [],
        inspection=inspection,
    )


def _has_hardware_evidence(examination: Examination) -> bool:
    return any(each.complete for each in examination.evidence.of_kind(*READINGS, *ERRORS))


def _is_cordoned(examination: Examination) -> bool:
    return bool(examination.evidence.state and examination.evidence.state.cordoned)


def _notes(examination: Examination) -> list[Phrase]:
    return [sign.what for sign in examination.signs if sign.fault.severity == "note"]


def _urgency(examination: Examination) -> tuple[bool, int, bool, bool, int, bool, str]:
    """A faulty node that still takes pods is worse than one that is cordoned."""
    lead = examination.lead
    return (
        lead is None,
        ("node", "gpu", "none").index(examination.isolation),
        not examination.drain,
        _is_cordoned(examination) == (lead is not None),
        LAYERS.index(lead.layer) if lead and lead.layer else len(LAYERS),
        lead is None or lead.is_weak,
        examination.evidence.name or "",
    )


def _row(examination: Examination) -> NodeRow:
    lead, confirmation = examination.lead, confirm(examination)
    return NodeRow(
        node=examination.evidence.name,
        cause=lead.fault.cause if lead else "none",
        what=lead.what if lead else next(iter(_notes(examination)), Phrase("gpu.all.no_fault")),
        layer=lead.layer if lead else None,
        isolation=examination.isolation,
        drain=examination.drain,
        outcome=confirmation.outcome if confirmation else None,
        cordoned=_is_cordoned(examination),
    )
