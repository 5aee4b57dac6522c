"""Weighs the signs from the bottom up: which fault leads, what it explains, and how much must be taken out."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import get_args

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.catalog.gpu_faults import WITHOUT_A_DRAIN, Remedy, Scope
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.gpu.cards import Cards
from trainsleuth.diagnosis.gpu.counting import count_signs
from trainsleuth.diagnosis.gpu.dismissal import dismiss, is_before, predates_boot
from trainsleuth.diagnosis.gpu.signs import Sign, find_signs
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gpu import Isolation
from trainsleuth.model.gpu_evidence import CardId, NodeEvidence

MOST_REPORTS = 500

_SCOPES: tuple[Scope, ...] = get_args(Scope)
_REMEDIES: tuple[Remedy, ...] = get_args(Remedy)
_PROGRAM_XIDS = ("Xid 13", "Xid 31", "Xid 43")
_CLOCK_DRIFT = timedelta(minutes=2)


@dataclass
class Examination:
    evidence: NodeEvidence
    cards: Cards
    signs: list[Sign]

    @cached_property
    def standing(self) -> list[Sign]:
        """The faults that stand, the leading one first."""
        faults = [sign for sign in self.signs if sign.fault.severity == "fault" and sign.dismissal is None]
        by_programs = {sign.card for sign in faults if sign.meaning.code in _PROGRAM_XIDS}
        # A program's own fault wedges the context switch that follows it.
        return sorted((s for s in faults if s.meaning.code != "Xid 109" or s.card not in by_programs), key=_precedence)

    @cached_property
    def dismissed(self) -> list[Sign]:
        return sorted((sign for sign in self.signs if sign.dismissal), key=_precedence)

    @property
    def lead(self) -> Sign | None:
        return self.standing[0] if self.standing else None

    @cached_property
    def agreeing(self) -> list[Sign]:
        """The leading fault, and the others of its cause on its card."""
        if (lead := self.lead) is None:
            return []
        same = (sign for sign in self.standing if sign.fault.cause == lead.fault.cause)
        return [sign for sign in same if lead.card is None or sign.card in (None, lead.card)]

    @cached_property
    def own(self) -> list[Sign]:
        """The faults that no other explains, and so need a remedy of their own."""
        found: list[Sign] = []
        # Repeated readings explain nothing more than the first of them.
        kinds: dict[tuple[int, CardId | None], Sign] = {}
        for sign in self.standing:
            if not any(_explains(each, sign) for each in kinds.values()):
                found.append(sign)
                kinds.setdefault((id(sign.fault), sign.card), sign)
        return found

    @cached_property
    def faulty_cards(self) -> list[CardId]:
        named = (sign.card for sign in self.own if sign.card)
        return sorted(set(named), key=lambda card: (card.number is None, card.number or 0, str(card)))

    @cached_property
    def isolation(self) -> Isolation:
        of_cards = [sign for sign in self.own if sign.fault.scope == "card"]
        if "node" in (sign.fault.scope for sign in self.own) or "reboot" in self.remedies:
            return "node"
        if not of_cards:
            return "none"
        named, state = {sign.card for sign in of_cards if sign.card}, self.evidence.state
        is_withheld = all(sign.fault.gauge == "withheld" for sign in of_cards)
        # A card can be withheld only where pods have whole cards.
        return "gpu" if is_withheld or (len(named) == 1 and not (state and state.uses_cgpu)) else "node"

    @cached_property
    def remedies(self) -> list[Remedy]:
        """The most drastic first."""
        remedies = {sign.fault.remedy for sign in self.own}
        codes = {sign.meaning.code for sign in self.standing}
        # The driver's own request holds, even where another fault explains it.
        remedies |= {sign.fault.remedy for sign in self.standing if _is_request(sign)}
        if self.came_back and remedies & {"reset", "reboot"} and self.lead and self.lead.layer == "hardware":
            remedies.add("repair")
        if "Xid 95" in codes and not self._uses_mig:
            remedies.add("restart")
        return sorted(remedies, key=_REMEDIES.index, reverse=True)

    @property
    def card_unknown(self) -> bool:
        is_of_a_card = all(sign.fault.scope != "node" for sign in self.own)
        return self.isolation == "node" and is_of_a_card and not self.faulty_cards

    @property
    def drain(self) -> bool:
        return any(remedy not in WITHOUT_A_DRAIN for remedy in self.remedies)

    @cached_property
    def came_back(self) -> bool:
        """The same fault was on the same card before the last boot."""
        if (lead := self.lead) is None:
            return False
        if predates_boot(lead, self.evidence):
            return any(predates_boot(sign, self.evidence) is False for sign in self.agreeing)
        old = (sign for sign in self.dismissed if sign.message and sign.message.ended == "boot")
        return any((sign.what, sign.card) == (lead.what, lead.card) and _is_another_event(sign, lead) for sign in old)

    @property
    def _uses_mig(self) -> bool:
        return any(
            each.gauge == "mig" and each.value for capture in self.evidence.captures for each in capture.readings
        )


def examine(evidence: NodeEvidence, matcher: Matcher, stated_cards: int | None = None) -> Examination:
    """Raises `TrainsleuthError` for more than one node can give, since each report is weighed against every other."""
    if sum(bool(each.messages or each.readings) for each in evidence.captures) > MOST_REPORTS:
        raise TrainsleuthError("gpu_too_many_reports", limit=MOST_REPORTS)
    cards = Cards(evidence)
    signs = [*find_signs(evidence, cards, matcher), *count_signs(evidence, cards, stated_cards)]
    dismiss(signs, evidence, cards)
    return Examination(evidence, cards, signs)


def _is_another_event(one: Sign, other: Sign) -> bool:
    """A bug report holds the same log twice, with other prefixes."""
    if one.first and other.first:
        return bool(is_before(one.first, other.first - _CLOCK_DRIFT))
    return one.first == other.first and one.text != other.text


def _is_request(sign: Sign) -> bool:
    return sign.meaning.code == "Xid 154" or sign.fault.gauge in ("needs_reset", "needs_reboot")


def _precedence(sign: Sign) -> tuple[int, ...]:
    """A symptom never outranks an origin, and then the layer underneath explains the one above."""
    fault, layer = sign.fault, sign.layer
    is_about_a_program = fault.scope == "process" and layer in ("application", None)
    return (
        is_about_a_program,
        sign.is_weak,
        LAYERS.index(layer) if layer else len(LAYERS) - (fault.cause == "system.node_lost") * 2,
        load_causes()[fault.cause].yields,
        # A program sees that a card failed, and the node's own sources how far that reaches.
        sign.capture.kind == "application",
        -_SCOPES.index(fault.scope),
        -_REMEDIES.index(fault.remedy),
        sign.meaning.code is None,
        sign.fault.meaning is None,
        sign.card is None,
        sign.capture.kind != "kernel_log",
    )


def _explains(lower: Sign, upper: Sign) -> bool:
    if lower.fault.cause == upper.fault.cause:
        # The same fault, told by a source that knows less about it.
        is_vaguer = (
            upper.is_weak
            or (upper.card is None and lower.card is not None)
            or upper.capture.kind == "application"
            or (upper.fault.meaning is None and upper.fault.remedy == lower.fault.remedy)
        )
        return is_vaguer and (upper.card in (None, lower.card))
    # A slow card fails nothing, and a fault that is confined to one program reaches nothing else.
    if lower.fault.cause == "hardware.gpu_throttled" or lower.fault.gauge == "pcie_degraded":
        return upper.fault.gauge in ("withheld", "diagnostic_failed")
    if lower.fault.scope == "process":
        return upper.layer == "application" or (upper.fault.cause == "unknown" and upper.card in (None, lower.card))
    is_above = (
        lower.layer is not None and upper.layer is not None and LAYERS.index(lower.layer) < LAYERS.index(upper.layer)
    )
    if upper.is_weak or upper.layer == "application":
        return lower.fault.scope == "node" or upper.card in (None, lower.card) or upper.fault.scope == "process"
    is_elsewhere = upper.layer == "driver" and lower.fault.scope == "card" and upper.card != lower.card
    return is_above and not is_elsewhere
