"""Reads `nvidia-smi -q`. The same label stands under several headings, so a field is known by its path."""

import re

from trainsleuth.model.gpu_evidence import PCI_ADDRESS, Capture
from trainsleuth.platforms.gpu.sheet import Sheet
from trainsleuth.platforms.gpu.smi_fields import Block, Field, Query, capture_of

_LANDMARK = re.compile(
    rf"\s*+(?:(?P<title>=++NVSMI LOG=+)|GPU (?P<address>(?i:{PCI_ADDRESS}))\s*$"
    r"|(?P<label>Timestamp|Attached GPUs|(?:Driver|CUDA) Version)\s++: (?P<value>.*))"
)
_LAST_SECTION = "processes"


def read_queries(sheet: Sheet) -> list[Capture]:
    queries = [Query()]
    for number, found in sheet.find(_LANDMARK):
        query, indent, text = queries[-1], _indent(found.string), sheet.take(number)
        if found["title"] or (found["label"] and query.blocks):
            queries.append(query := Query())
        if found["address"]:
            query.blocks.append(_read_block(sheet, Block(found["address"], text, number), indent))
        elif found["label"] == "Timestamp":
            query.time = sheet.clock.read(found["value"])
        elif found["label"] == "Attached GPUs":
            query.note_attached(found["value"].strip(), text, number)
    for query in queries:
        last = query.blocks[-1].fields if query.blocks else []
        # With `-d`, only some sections are printed, and the product's name is not among them.
        is_full_query = not last or last[0].path.startswith("product")
        query.cut_short = is_full_query and not any(each.path.endswith(_LAST_SECTION) for each in last)
    return [capture_of(query, sheet) for query in queries if query.blocks or query.attached]


def _read_block(sheet: Sheet, block: Block, indent: int) -> Block:
    headings: list[tuple[int, str]] = []
    for number in range(block.line + 1, len(sheet.lines) + 1):
        line = sheet.lines[number - 1]
        if not line.strip():
            continue
        if (depth := _indent(line)) <= indent or "NVRM:" in line:
            break
        text = sheet.take(number)
        label, _, value = text.partition(":")
        headings = [each for each in headings[:8] if each[0] < depth] + [(depth, "_".join(label[:80].lower().split()))]
        block.fields.append(Field("/".join(name for _, name in headings), value.strip(), text, number))
    return block


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))
