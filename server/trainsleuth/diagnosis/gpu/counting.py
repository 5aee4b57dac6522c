"""Compares the cards that sources see with those that the node has, and with those that it offers."""

from collections.abc import Iterator

from trainsleuth.diagnosis.gpu.cards import Cards
from trainsleuth.diagnosis.gpu.signs import Sign, gauge_sign
from trainsleuth.model.gpu_evidence import Capture, CardId, NodeEvidence, NodeState

_USUAL_COUNTS = (1, 2, 4, 8, 16)


def count_signs(evidence: NodeEvidence, cards: Cards, stated: int | None) -> Iterator[Sign]:
    """`stated` is how many cards the caller says that the node has."""
    state = evidence.state or NodeState()
    on_bus = [len(set(each.cards)) for each in evidence.of_kind("lspci")]
    counts = [(each, each.count) for each in evidence.captures if each.count]
    offered = None if state.divided else state.capacity
    expected = stated or max(filter(None, (state.installed, offered, *on_bus)), default=0)
    for capture, count in counts:
        seen, absent = int(count.value), cards.absent_from(capture)
        known = expected or _shown_by_indexes(capture) or _shown_by_addresses(capture, absent, evidence)
        if seen < known:
            # A container is given one, two or four cards, and a node seldom loses that many.
            is_part = not stated and seen in _USUAL_COUNTS and known - seen > 1
            card = absent[0] if len(absent) == 1 and len(capture.cards) == seen and not is_part else None
            sign = gauge_sign("part_listed" if is_part else "missing", capture, count.text, count.line, card)
            sign.meaning = sign.meaning._replace(code=f"{seen}/{known}")
            yield sign
        elif not known and seen % 2 and seen > 1:
            yield gauge_sign("odd_count", capture, count.text, count.line)
    for capture in evidence.of_kind("node")[-1:]:
        yield from _offer_signs(capture, state, stated or state.installed)


def _shown_by_indexes(capture: Capture) -> int:
    """A lost card leaves a hole in the numbering until the driver is reloaded. So does `nvidia-smi -i`."""
    numbers = {card.number for card in capture.cards if card.number is not None}
    has_one_hole = len(numbers) > 2 and max(numbers) == len(numbers)
    return len(numbers) + 1 if has_one_hole else 0


def _shown_by_addresses(capture: Capture, absent: list[CardId], evidence: NodeEvidence) -> int:
    """A card that stays lost after a reboot leaves no hole, but its slot is in the log or in an earlier listing."""
    slots = {card.pci for each in evidence.of_kind("kernel_log", "smi", "smi_summary", "dcgm") for card in each.cards}
    slots |= {message.card.pci for each in evidence.of_kind("kernel_log") for message in each.messages}
    seen, gone = len(capture.cards), sum(card.pci in slots for card in absent if card.pci)
    # Beside fewer cards, another slot can be outside the container; beside more, on the host before a redeployment.
    return seen + gone if gone and 4 < seen < 8 else 0


def _offer_signs(capture: Capture, state: NodeState, installed: int | None) -> Iterator[Sign]:
    if state.capacity is None or state.allocatable is None or state.ready is False:
        return
    text = f"nvidia.com/gpu: capacity {state.capacity}, allocatable {state.allocatable}"
    if state.allocatable == 0 and (state.capacity or (installed and not state.divided)):
        yield gauge_sign("none_offered", capture, text)
    elif installed and not state.divided and state.capacity < installed:
        sign = gauge_sign("missing", capture, text)
        sign.meaning = sign.meaning._replace(code=f"{state.capacity}/{installed}")
        yield sign
    elif state.allocatable < state.capacity:
        yield gauge_sign("withheld", capture, text)
