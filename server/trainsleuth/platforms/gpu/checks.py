"""Reads the short checks that a plan asks for: lists of cards and links, `lspci`, `dcgmi diag` and the boot time."""

import re

from trainsleuth.model.gpu_evidence import PCI_ADDRESS, Capture, CardId, Reading
from trainsleuth.platforms.gpu.sheet import Sheet

_LISTED = re.compile(r"\s*+GPU (\d{1,3}): .{1,200} \(UUID: ([\w-]+)\)\s*$")
_LINK = re.compile(r"\s*+Link \d+: (?:(?P<up>[\d.]+ GB/s)|<inactive>|(?P<counter>[^:]+): (?P<count>[0-9]{1,18}))")
_PCI_DEVICE = re.compile(rf"({PCI_ADDRESS}) (?:3D|VGA compatible) controller[^:]*: NVIDIA", re.IGNORECASE)
_DIAGNOSTIC = re.compile(r"\s*+\|(?P<test>[^|]*)\| *(?:GPU(?P<card>\d+): )?(?P<result>Pass|Fail)\b(?P<cards>[^|]*)\|")
_BOOT = re.compile(r"\s*+(?:system boot\s+)?(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?)\s*$")
# These say that the node was busy or is set up otherwise, and not that a card is faulty.
_SETUP_TESTS = ("Persistence Mode", "Graphics Processes", "Environment Variables", "Permissions and OS Blocks")


def read_checks(sheet: Sheet) -> list[Capture]:
    readers = (_read_card_list, _read_pci_devices, _read_diagnostic, _read_boot_time)
    return [capture for read in readers if (capture := read(sheet))]


def _read_card_list(sheet: Sheet) -> Capture | None:
    """`nvidia-smi -L`, and `nvidia-smi nvlink -s` or `-e`, which add a card's links below it."""
    capture = Capture(sheet.name, "nvlink")
    for number, found in sheet.find(_LISTED):
        card, heading = CardId.of(uuid=found[2], number=found[1]), sheet.take(number)
        if card not in capture.cards[-64:]:
            capture.cards.append(card)
        capture.count = Reading(CardId(), "cards", len(capture.cards), heading, number)
        capture.readings += [Reading(card, "lost", 0, heading, number), *_read_links(sheet, card, number)]
    return capture if capture.cards else None


def _read_links(sheet: Sheet, card: CardId, heading: int) -> list[Reading]:
    states, errors = [], []
    for number in range(heading + 1, len(sheet.lines) + 1):
        if link := _LINK.match(sheet.lines[number - 1]):
            text = sheet.take(number)
            if link["counter"] is None:
                states.append(Reading(card, "nvlinks_up", bool(link["up"]), text, number))
            elif "error" in link["counter"].lower():
                errors.append(Reading(card, "nvlink_errors", int(link["count"]), text, number))
        elif "all links are inActive" in sheet.lines[number - 1]:
            states.append(Reading(card, "nvlinks_up", 0, sheet.take(number), number))
        elif sheet.lines[number - 1].strip():
            break
    readings = [max(errors, key=lambda each: each.value)] if errors else []
    if states:
        readings.append(min(states, key=lambda each: each.value)._replace(value=sum(each.value for each in states)))
    return readings


def _read_pci_devices(sheet: Sheet) -> Capture | None:
    capture = Capture(sheet.name, "lspci")
    for number, found in sheet.find(_PCI_DEVICE):
        card, text = CardId.of(found[1]), sheet.take(number)
        capture.cards.append(card)
        # A card that is still listed can be dead to the driver, so only the bad sign counts.
        if "(rev ff)" in text:
            capture.readings.append(Reading(card, "lost", 1, text, number))
    return capture if capture.cards else None


def _read_diagnostic(sheet: Sheet) -> Capture | None:
    capture, test = Capture(sheet.name, "diagnostic"), ""
    for number, found in sheet.find(_DIAGNOSTIC):
        text, test = sheet.take(number), found["test"].strip() or test
        failed = found["result"] == "Fail" and test not in _SETUP_TESTS
        numbers = re.findall(r"[0-9]+", found["card"] or found["cards"])[:64] or [None]
        capture.readings += [
            Reading(CardId.of(number=each), "diagnostic_failed", failed, text, number) for each in numbers
        ]
    if any(each.value and each.card != CardId() for each in capture.readings):
        # DCGM 4 fails the test as a whole, and then names the cards.
        capture.readings = [each for each in capture.readings if each.card != CardId()]
    return capture if capture.readings else None


def _read_boot_time(sheet: Sheet) -> Capture | None:
    """`who -b`, or `uptime -s` if its date stands alone or under the command."""
    is_alone = sum(bool(line.strip()) for line in sheet.lines[:50]) == 1 and len(sheet.lines) < 50
    for number, found in sheet.find(_BOOT):
        if "boot" in found[0] or is_alone or "uptime -s" in sheet.lines[max(0, number - 2)]:
            return Capture(sheet.name, "boot_time", booted_at=sheet.clock.read(sheet.take(number)))
    return None
