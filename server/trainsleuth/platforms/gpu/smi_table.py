"""Reads the table that plain `nvidia-smi` prints."""

import re

from trainsleuth.model.gpu_evidence import PCI_ADDRESS, Capture, CardId, Reading
from trainsleuth.platforms.gpu.sheet import Sheet

_TITLE = re.compile(r"\s*+\| NVIDIA-SMI \d")
_FIRST_ROW = re.compile(rf"\| *(\d{{1,3}}) [^|]*\| *({PCI_ADDRESS})[^|]*\|([^|]*)\|", re.IGNORECASE)
_SECOND_ROW = re.compile(r"\| *(\S+) +(\S+) +([^|]*)\|[^|]*\|[^|]*\|")
_ERROR = "ERR!"


def read_tables(sheet: Sheet) -> list[Capture]:
    return [_read_table(sheet, number) for number, _ in sheet.find(_TITLE)]


def _read_table(sheet: Sheet, start: int) -> Capture:
    time = sheet.clock.read(sheet.take(start - 2)) if start > 2 and "NVRM" not in sheet.lines[start - 3] else None
    capture = Capture(sheet.name, "smi_summary", time=time)
    rows: list[tuple[int, str]] = []
    for number in range(start, len(sheet.lines) + 1):
        line = sheet.lines[number - 1].strip()
        if (line and line[0] not in "|+") or (rows and _TITLE.match(line)):
            break
        if line:
            rows.append((number, sheet.take(number)))
    for (number, row), (next_number, next_row) in zip(rows, [*rows[1:], (0, "")], strict=True):
        if first := _FIRST_ROW.match(row):
            card = CardId.of(first[2], number=first[1])
            capture.cards.append(card)
            capture.readings.append(Reading(card, "lost", 0, row, number))
            if re.fullmatch(r"[0-9]{1,18}", errors := first[3].strip()):
                capture.readings.append(Reading(card, "ecc_uncorrected", int(errors), row, number))
            capture.readings += _second_row(card, next_row, next_number)
    capture.complete = bool(capture.cards) and re.fullmatch(r"\+[-+]{70,}\+", rows[-1][1]) is not None
    if capture.complete:
        capture.count = Reading(
            CardId(), "cards", len(capture.cards), capture.readings[-1].text, capture.readings[-1].line
        )
    else:
        sheet.report("gpu_truncated")
    return capture


def _second_row(card: CardId, row: str, number: int) -> list[Reading]:
    if not (found := _SECOND_ROW.match(row)):
        return []
    fan, temperature, power = found.groups()
    unreadable = _ERROR in temperature + power
    values = {"unreadable": int(unreadable), "fan_unreadable": int(fan == _ERROR and not unreadable)}
    if degrees := re.fullmatch(r"([0-9]{1,3})C", temperature):
        values["temperature"] = int(degrees[1])
    return [Reading(card, gauge, value, row, number) for gauge, value in values.items()]
