"""Turns readings and messages into signs: what each means, on which card, and on whose word."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from trainsleuth.catalog.cause import Layer
from trainsleuth.catalog.gpu_faults import (
    Fault,
    Meaning,
    cause_fault,
    first_fitting,
    gauge_fault,
    line_meaning,
    xid_meaning,
)
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.conclusion import cite_text
from trainsleuth.diagnosis.gpu.cards import Cards
from trainsleuth.model.base import Phrase
from trainsleuth.model.gpu_evidence import Capture, CardId, Message, NodeEvidence, Reading
from trainsleuth.model.verdict import Evidence

# Sources that repeat one another are one witness.
_WITNESSES = {"smi_summary": "smi", "nvlink": "smi", "alerts": "dcgm"}
_WITNESSES |= dict.fromkeys(("events", "pods", "node_list"), "node")
_CGPU_HOOK = "prestart hook #0: exit status 2"
_ACK_CONDITION = re.compile(r"NvidiaXID\d+Error")
_ABOUT_GPUS = re.compile(r"\S*(?:gpu|nvidia|accelerat)", re.IGNORECASE)
_OF_PROGRAMS = ("runtime.", "config.", "image.")
_PEERS_TO_COMPARE = 3


@dataclass
class Sign:
    meaning: Meaning
    capture: Capture
    text: str
    line: int | None = None
    card: CardId | None = None
    # The line or event that it is, as against a reading.
    message: Message | None = None
    # Why it does not stand.
    dismissal: Phrase | None = None

    @property
    def fault(self) -> Fault:
        return self.meaning.fault

    @property
    def layer(self) -> Layer | None:
        return self.fault.in_layer

    @property
    def is_weak(self) -> bool:
        return self.meaning.is_symptom or self.fault.follows

    @property
    def first(self) -> datetime | None:
        return (self.message and self.message.first) or self.capture.time

    @property
    def last(self) -> datetime | None:
        return (self.message and self.message.last) or self.capture.time

    @property
    def witness(self) -> str:
        """A problem detector reads its Xids from the kernel log, and so adds no witness to it."""
        witness = _WITNESSES.get(self.capture.kind, self.capture.kind)
        return "kernel_log" if witness == "node" and self.meaning.code else witness

    @property
    def what(self) -> Phrase:
        return Phrase("gpu.what", code=self.meaning.code, meaning=self.fault.meaning, cause=self.fault.cause)

    def cite(self) -> Evidence:
        return cite_text(self.capture.source, self.text, self.meaning.focus, line=self.line)


def find_signs(evidence: NodeEvidence, cards: Cards, matcher: Matcher) -> list[Sign]:
    uses_cgpu = bool(evidence.state and evidence.state.uses_cgpu)
    signs = []
    for capture in evidence.captures:
        for message in capture.messages:
            if meaning := _meaning_of(message, capture, matcher, uses_cgpu):
                signs.append(Sign(meaning, capture, message.text, message.line, cards.whole(message.card), message))
        for reading in (*_without_umbrellas(capture.readings), *_compared(capture.readings)):
            if meaning := _reading_meaning(reading):
                signs.append(Sign(meaning, capture, reading.text, reading.line, cards.whole(reading.card)))
    return signs


def gauge_sign(gauge: str, capture: Capture, text: str, line: int | None = None, card: CardId | None = None) -> Sign:
    fault = gauge_fault(gauge)
    assert fault is not None
    return Sign(Meaning(fault), capture, text, line, card)


def _reading_meaning(reading: Reading) -> Meaning | None:
    if not reading.value:
        return None
    if reading.gauge == "last_xid":
        return xid_meaning(int(reading.value))
    fault = gauge_fault(reading.gauge)
    return Meaning(fault) if fault and reading.value >= fault.at_least else None


def _meaning_of(message: Message, capture: Capture, matcher: Matcher, uses_cgpu: bool) -> Meaning | None:
    text, kind = message.text, capture.kind
    meaning = line_meaning(text, matcher, of_program=kind == "events")
    stated = "system.cgpu" if uses_cgpu and _CGPU_HOOK in text else message.cause
    if stated and (meaning is None or meaning.fault.cause != stated or meaning.fault.severity != "fault"):
        # A lost peer or a full disk is the fault of neither the program nor a GPU.
        own = Fault(cause=stated, severity="fault" if stated.startswith(_OF_PROGRAMS) else "note")
        return Meaning(cause_fault(stated, text) or own, is_symptom=message.is_symptom)
    if kind == "cloud_events":
        is_specific = meaning and meaning.fault.severity == "fault" and meaning.fault.in_layer == "hardware"
        if meaning and is_specific:
            return meaning._replace(fault=meaning.fault.model_copy(update={"scope": "node", "remedy": "provider"}))
        return first_fitting("cloud_events", text)
    if kind == "alerts" and not (meaning and meaning.code):
        return first_fitting("alerts", text) or meaning
    if kind == "node" and meaning is None and _ABOUT_GPUS.match(text):
        # A detector names its conditions as freely as alerts are named.
        return first_fitting("alerts", text.replace(": ", "_", 1))
    if meaning and meaning.fault.severity == "note" and meaning.fault.dispute and _ACK_CONDITION.match(text):
        # ACK is about to restart the node, whatever NVIDIA makes of the code.
        update = {"severity": "fault", "scope": "node", "remedy": "reboot"}
        return meaning._replace(fault=meaning.fault.model_copy(update=update))
    return meaning


def _without_umbrellas(readings: list[Reading]) -> Iterator[Reading]:
    """A hardware slowdown is reported beside its reason."""
    explained = {each.card for each in readings if each.value and each.gauge in ("power_brake", "thermal_slowdown")}
    return (each for each in readings if each.gauge != "hw_slowdown" or each.card not in explained)


def _compared(readings: list[Reading]) -> Iterator[Reading]:
    """Links differ between machines, so only a card that differs from most of its peers is at fault."""
    widest = {each.card: each.value for each in readings if each.gauge == "pcie_max_width"}
    idle = {each.card for each in readings if each.gauge == "idle" and each.value}
    for gauge, fault in (("nvlinks_up", "nvlinks_down"), ("pcie_width", "pcie_degraded")):
        peers = [each for each in readings if each.gauge == gauge]
        usual, count = Counter(each.value for each in peers).most_common(1)[0] if peers else (0, 0)
        can_compare = count >= _PEERS_TO_COMPARE or (gauge == "nvlinks_up" and len(peers) > 1)
        for each in peers:
            # An idle card narrows its link to save power.
            is_excused = gauge == "pcie_width" and (each.card in idle or each.value >= widest.get(each.card, usual))
            if can_compare and each.value < usual and not is_excused:
                yield each._replace(gauge=fault, value=1)
            elif gauge == "pcie_width" and each.value < widest.get(each.card, 0):
                yield each._replace(gauge="pcie_narrow", value=1)
