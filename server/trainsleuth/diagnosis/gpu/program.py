"""Brings what log analysis makes of a program's logs into the evidence on a node."""

from datetime import datetime

from trainsleuth.model.gpu_evidence import Capture, CardId, Message
from trainsleuth.model.verdict import Evidence, Verdict


def program_capture(verdict: Verdict, source: str, ended_at: datetime | None = None) -> Capture:
    capture = Capture(source, "application", time=ended_at)
    if verdict.cause not in ("none", "unknown") and verdict.evidence:
        capture.source = verdict.evidence[0].source
        capture.messages.append(stated_message(verdict, verdict.evidence[0]))
    return capture


def stated_message(verdict: Verdict, quoted: Evidence) -> Message:
    card = CardId.within(quoted.text)
    return Message(quoted.text, quoted.line, card=card, cause=verdict.cause, is_symptom=verdict.basis == "symptom")
