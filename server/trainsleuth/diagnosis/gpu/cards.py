"""Joins PCI addresses, UUIDs and indexes, so that one card has one name."""

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gpu_evidence import Capture, CardId, NodeEvidence

MOST_CARDS = 128


class Cards:
    """A card is its slot first. An index counts least: those after a lost card shift down."""

    def __init__(self, evidence: NodeEvidence) -> None:
        self._cards: list[CardId] = []
        self._places: dict[CardId, int | None] = {CardId(): None}
        mentioned = [card for each in evidence.captures for card in each.cards]
        mentioned += [item.card for each in evidence.captures for item in each.messages]
        mentioned += [item.card for each in evidence.captures for item in each.readings]
        for card in sorted(dict.fromkeys(mentioned), key=lambda each: (not each.pci, not each.uuid)):
            if card not in self._places:
                self._places[card] = self._join(card)
            if len(self._cards) > MOST_CARDS:
                raise TrainsleuthError("gpu_too_many_cards", limit=MOST_CARDS)

    def whole(self, card: CardId) -> CardId | None:
        """The card with all that is known of it, or None if none is named."""
        place = self._places[card] if card in self._places else self._find(card)
        return None if place is None else self._cards[place]

    def absent_from(self, listing: Capture) -> list[CardId]:
        """The cards that other sources name and a whole listing does not."""
        listed = set(map(self.whole, listing.cards))
        return [card for card in self._cards if card not in listed] if listing.complete and listed else []

    def _join(self, card: CardId) -> int:
        if (place := self._find(card)) is None:
            is_taken = any(each.number == card.number for each in self._cards)
            self._cards.append(card._replace(number=None) if is_taken and (card.pci or card.uuid) else card)
            return len(self._cards) - 1
        known = self._cards[place]
        number = card.number if known.number is None else known.number
        self._cards[place] = CardId(known.pci or card.pci, known.uuid or card.uuid, number)
        return place

    def _find(self, card: CardId) -> int | None:
        for part in range(len(card)):
            for place, known in enumerate(self._cards):
                differs = any(
                    ours and theirs and ours != theirs for ours, theirs in zip(card[:part], known, strict=False)
                )
                if card[part] is not None and card[part] == known[part] and not differs:
                    return place
        return None


def card_name(card: CardId) -> str:
    if card.number is None:
        return f"GPU {card.pci}" if card.pci else card.uuid or ""
    return f"GPU {card.number} ({card.pci})" if card.pci else f"GPU {card.number}"
