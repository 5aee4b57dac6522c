"""Finds the signs that no longer stand: those from before the last boot, and those that later readings refute."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from trainsleuth.catalog.gpu_faults import gauge_fault
from trainsleuth.diagnosis.gpu.cards import Cards
from trainsleuth.diagnosis.gpu.signs import Sign
from trainsleuth.model.base import Phrase
from trainsleuth.model.gpu_evidence import Capture, NodeEvidence, Reading

PREDATES_BOOT = "gpu.why.predates_boot"

_WIDEST_OFFSET = timedelta(hours=14)
_BY_HAND = ("repair", "power", "reseat")
_FULL_NODE = 8
_SEES_CARDS = ("smi", "smi_summary", "nvlink")
# What a comparison between cards was made from.
_COMPARED = {"nvlinks_down": "nvlinks_up", "pcie_degraded": "pcie_width"}


def is_before(earlier: datetime | None, later: datetime | None) -> bool | None:
    """None when a time is missing, or when the answer depends on the node's zone and that is not known."""
    if earlier is None or later is None:
        return None
    if (earlier.tzinfo is None) == (later.tzinfo is None):
        return earlier < later
    difference = later.replace(tzinfo=later.tzinfo or UTC) - earlier.replace(tzinfo=earlier.tzinfo or UTC)
    return difference > timedelta(0) if abs(difference) > _WIDEST_OFFSET else None


def predates_boot(sign: Sign, evidence: NodeEvidence) -> bool | None:
    message = sign.message
    if message and (message.holds or message.ended == "boot"):
        return not message.holds
    orders = [is_before(sign.last, each.booted_at) for each in evidence.captures if each.booted_at]
    if any(orders):
        return True
    return False if False in orders or sign.capture.has_boot else None


def dismiss(signs: list[Sign], evidence: NodeEvidence, cards: Cards) -> None:
    faults = [sign for sign in signs if sign.fault.severity == "fault"]
    refuters = Refuters(signs, evidence, cards)
    for sign in faults:
        ended = sign.message and sign.message.ended
        # A restart repairs no hardware, and a detector forgets an error after one.
        outlasts_boot = sign.fault.remedy in _BY_HAND or _is_still_lost(sign, evidence, cards)
        if later := next((each for each in refuters.of(sign) if _is_later(each, sign)), None):
            sign.dismissal = Phrase("gpu.why.refuted", source=later.source)
        elif tested := _tested_since(sign, evidence, cards):
            sign.dismissal = Phrase("gpu.why.tested", source=tested.source)
        elif _is_ready_again(sign, evidence):
            sign.dismissal = Phrase("gpu.why.refuted", source=evidence.of_kind("node")[-1].source)
        if outlasts_boot and ended in (None, "boot"):
            continue
        if predates_boot(sign, evidence):
            sign.dismissal = Phrase(PREDATES_BOOT)
        elif ended:
            sign.dismissal = Phrase(f"gpu.why.{ended}")
    if not any(sign.dismissal is None and sign.fault.gauge != "withheld" for sign in faults):
        _excuse_withholding(faults, evidence)


def _is_ready_again(sign: Sign, evidence: NodeEvidence) -> bool:
    is_past = sign.fault.cause == "system.node_lost" and sign.capture.kind == "events"
    return is_past and bool(evidence.state and evidence.state.ready)


def _is_still_lost(sign: Sign, evidence: NodeEvidence, cards: Cards) -> bool:
    """Eight cards in other slots are another host's, after a redeployment."""
    if sign.fault.cause != "hardware.gpu_lost" or not (sign.card and sign.card.pci):
        return False
    listings = [each for each in evidence.captures if each.count and not is_before(each.time, sign.last)]
    return bool(listings) and all(
        0 < len(each.cards) < _FULL_NODE
        and all(card.pci for card in each.cards)
        and sign.card in cards.absent_from(each)
        for each in listings
    )


def _tested_since(sign: Sign, evidence: NodeEvidence, cards: Cards) -> Capture | None:
    """No log marks a reset and no gauge shows such a fault, so it takes a later reading and a passed diagnostic."""
    if sign.message is None or sign.message.holds or sign.fault.shown_by or sign.fault.remedy != "reset":
        return None
    tests = [each for each in evidence.of_kind("diagnostic") if each.readings]
    if not tests or any(reading.value for each in tests for reading in each.readings):
        return None
    later = (each for each in evidence.of_kind("smi") if each.complete and is_before(sign.last, each.time))
    return tests[0] if any(sign.card not in cards.absent_from(each) for each in later) else None


def _is_later(capture: Capture, sign: Sign) -> bool:
    """An alert only repeats a metric, so the metric itself outweighs it unless it is known to be older."""
    order = is_before(sign.last, capture.time)
    return bool(order) or (sign.capture.kind == "alerts" and capture.kind == "dcgm" and order is None)


class Refuters:
    """For a sign, the captures that would show its fault and do not, whenever they were made."""

    def __init__(self, signs: list[Sign], evidence: NodeEvidence, cards: Cards) -> None:
        self._cards = cards
        self._captures = [each for each in evidence.captures if each.readings]
        self._partial = {id(sign.capture) for sign in signs if sign.fault.gauge == "part_listed"}
        faults = [sign for sign in signs if sign.fault.severity == "fault"]
        self._shown = {(id(sign.capture), sign.fault.cause, card) for sign in faults for card in (sign.card, None)}

    def of(self, sign: Sign) -> Iterator[Capture]:
        gauge = sign.fault.gauge
        gauges = sign.fault.shown_by or ([_COMPARED.get(gauge, gauge)] if gauge else [])
        for capture in self._captures:
            if (id(capture), sign.fault.cause, sign.card) in self._shown:
                continue
            if sign.card is None and id(capture) in self._partial:
                continue
            if capture.source == sign.capture.source and sign.last in (None, capture.time):
                continue
            telling = (each for each in capture.readings if each.gauge in gauges)
            readings = [each for each in telling if sign.card in (None, self._cards.whole(each.card))]
            if readings and _covers(capture, sign, gauges, readings):
                yield capture


def _covers(capture: Capture, sign: Sign, gauges: list[str], readings: list[Reading]) -> bool:
    if any(each.value >= fault.at_least for each in readings if (fault := gauge_fault(each.gauge))):
        return False
    if "lost" in gauges and sign.fault.cause.startswith("hardware") and sign.card is None:
        # With no card named, only a count that is known to be whole shows that none is gone.
        count = len(capture.cards)
        return count == 1 or (capture.complete and capture.kind in _SEES_CARDS and count % 2 == 0)
    # The first gauge is the one that tells. A scrape often has only the others.
    has_telling_gauge = any(each.gauge == gauges[0] for each in readings)
    return has_telling_gauge and (capture.complete or sign.card is not None)


def _excuse_withholding(faults: list[Sign], evidence: NodeEvidence) -> None:
    """A card that was isolated by hand stays withheld after its repair."""
    if all(any(each.complete for each in evidence.of_kind(kind)) for kind in ("smi", "kernel_log")):
        for sign in faults:
            if sign.fault.gauge == "withheld":
                sign.meaning = sign.meaning._replace(fault=sign.fault.model_copy(update={"severity": "note"}))
