"""Examines the culprit's node of a job, from the node's own signs and readings and the job's evidence."""

from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.gpu.confirmation import confirm
from trainsleuth.diagnosis.gpu.examination import examine
from trainsleuth.diagnosis.gpu.grouping import is_name
from trainsleuth.diagnosis.gpu.node import faulty_cards, list_findings
from trainsleuth.diagnosis.gpu.program import stated_message
from trainsleuth.diagnosis.gpu.ticket import write_ticket
from trainsleuth.diagnosis.nodes import timely_signs
from trainsleuth.model.base import Phrase
from trainsleuth.model.gpu import GpuNodeFindings
from trainsleuth.model.gpu_evidence import Capture, CardId, Message, NodeEvidence
from trainsleuth.model.verdict import Verdict


def review(dossier: Dossier, verdict: Verdict) -> list[Want]:
    """Readings only add to a fault that is already known, since an exporter repeats a card's last Xid for weeks."""
    if load_causes()[verdict.cause].layer == "application" and verdict.cause != "runtime.cuda_error":
        return []
    name = verdict.culprit.node if verdict.culprit and is_name(verdict.culprit.node) else None
    captures = _captures(dossier, verdict, name)
    examination = examine(NodeEvidence(name, captures), dossier.matcher)
    if (lead := examination.lead) is None:
        return []
    if readings := dossier.gpu_readings.get(name or ""):
        metered = examine(NodeEvidence(name, captures + readings), dossier.matcher)
        if metered.lead and metered.lead.fault.cause == lead.fault.cause:
            examination = metered
        elif metered.lead:
            verdict.notes.append(Phrase("gpu.job.other_fault", node=name, cause=metered.lead.fault.cause))
    verdict.layer, verdict.isolation, verdict.drain = lead.layer, examination.isolation, examination.drain
    job = dossier.job
    pod = dossier.pods.get(verdict.culprit.pod or "") if verdict.culprit else None
    ticket = write_ticket(
        examination, job.id, job.platform, (pod and pod.finished_at) or job.finished_at or dossier.now
    )
    if ticket:
        ticket.pod = pod.id if pod else None
        verdict.gpu_node = GpuNodeFindings(
            node=name,
            cards=faulty_cards(examination),
            card_unknown=examination.card_unknown,
            findings=list_findings(examination)[:2],
            confirmation=confirm(examination),
            ticket=ticket,
        )
    can_be_read = name and ticket and "gpu_readings" in job.supplies
    return [Want("gpu_readings", node=name, optional=True)] if can_be_read else []


def _captures(dossier: Dossier, verdict: Verdict, node: str | None) -> list[Capture]:
    source = f"node {node}"
    messages = [
        Message(sign.message, None, sign.time, sign.time, CardId.within(sign.message), holds=sign.holds)
        for sign in timely_signs(dossier, node or "")
    ]
    captures = [Capture(source, "events", node, messages=messages)]
    for place, quoted in enumerate(verdict.evidence):
        if quoted.source != source and verdict.evidence[0].source in (quoted.source, source):
            # Only the leading line is known to state the cause. The others can be other ranks' symptoms.
            said = Message(quoted.text, quoted.line, card=CardId.within(quoted.text))
            message = said if place else stated_message(verdict, quoted)
            captures.append(Capture(quoted.source, "application", messages=[message]))
    return captures
