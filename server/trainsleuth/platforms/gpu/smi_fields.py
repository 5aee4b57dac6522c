"""Turns the fields of `nvidia-smi -q`, as text or XML and from any driver, into readings."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from trainsleuth.model.gpu_evidence import Capture, CardId, Reading
from trainsleuth.platforms.gpu.sheet import Sheet

_REASON = r"clocks_(throttle|event)_reasons/(hw_slowdown/)?(clocks_(throttle|event)_reason_)?"
# By a field's path below its card. Fields that share a gauge are added up.
_GAUGES = {
    "ecc_uncorrected": r"ecc_errors/volatile/(.ram_uncorrectable[\w-]*|double_bit/total)",
    "ecc_uncorrected_ever": r"ecc_errors/aggregate/(.ram_uncorrectable[\w-]*|double_bit/total)",
    "ecc_corrected": r"ecc_errors/(volatile|aggregate)/(.ram_correctable|single_bit/total)",
    "sram_threshold": r"ecc_errors/.*sram_threshold_exceeded",
    "repair_pending": r"ecc_errors/(channel|tpc)_repair_pending",
    "unrepairable": r"ecc_errors/unrepairable_memory",
    "remap_pending": r"remapped_rows/(remapped_row_)?pending",
    "remap_failed": r"remapped_rows/(remapped_row_failure|remapping_failure_occurred)",
    "remapped_uncorrectable": r"remapped_rows/(remapped_row_unc|uncorrectable_error)",
    "banks_exhausted": r"remapped_rows/\w+histogram/(\w+_)?none",
    "retired_pages": r"retired_pages/(\w+/retired_count|(single|double)_bit_ecc)",
    "retirement_pending": r"retired_pages/pending\w*",
    "hw_slowdown": _REASON + "hw_slowdown",
    "thermal_slowdown": _REASON + "[hs]w_thermal_slowdown",
    "power_brake": _REASON + "hw_power_brake_slowdown",
    "power_cap": _REASON + "sw_power_cap",
    "idle": _REASON + "(gpu_)?idle",
    "temperature": r"temperature/gpu_(current_)?temp",
    "needs_reset": r"gpu_reset_status/(reset_required|drain_and_reset_recommended)",
    "pcie_width": r"pci/\w+/link_widths?/current(_link_width)?",
    "pcie_max_width": r"pci/\w+/link_widths?/max(_link_width)?",
    "pcie_replays": r"pci/(replay_counter|replays_since_reset)",
    "mig": r"mig_mode/current(_mig)?",
}
_FLAGS = {"yes": 1, "no": 0, "active": 1, "not active": 0, "enabled": 1, "disabled": 0}
_NUMBER = re.compile(r"[0-9]{1,18}")
# A gauge, the path of its field, and the words for which it reads 1 and 0.
_WORDED = [
    (gauge, re.compile(path), re.compile(set_by, re.IGNORECASE), re.compile(cleared_by, re.IGNORECASE))
    for gauge, path, set_by, cleared_by in (
        ("needs_reboot", "gpu_recovery_action", ".*reboot", "none|.*reset"),
        ("needs_reset", "gpu_recovery_action", ".*(reset|drain)", "none"),
        ("fabric_not_ready", "fabric/state", "in progress|not started", "completed"),
        (
            "fabric_unhealthy",
            "fabric/health/(summary|bandwidth|route_unhealthy)",
            "unhealthy|degraded|true",
            "healthy|full",
        ),
        ("unreadable", _GAUGES["temperature"], "unknown error|err!", "[0-9]"),
        ("fan_unreadable", "fan_speed", "unknown error|err!", "[0-9]"),
    )
]


class Field(NamedTuple):
    path: str
    value: str
    text: str
    line: int


@dataclass
class Block:
    """One card's fields."""

    address: str
    heading: str
    line: int
    fields: list[Field] = field(default_factory=list)

    def value(self, *paths: str) -> str | None:
        return next((each.value for each in self.fields if each.path in paths), None)


@dataclass
class Query:
    """One run of the command."""

    time: datetime | None = None
    attached: Reading | None = None
    blocks: list[Block] = field(default_factory=list)
    cut_short: bool = False
    # XML marks its end. Text that stops after a card does not.
    has_end: bool = False

    def note_attached(self, value: str, text: str, line: int) -> None:
        if _NUMBER.fullmatch(value):
            self.attached = Reading(CardId(), "cards", int(value), text, line)


def capture_of(query: Query, sheet: Sheet) -> Capture:
    lists_all = query.attached is not None and query.attached.value == len(query.blocks)
    if query.cut_short:
        sheet.report("gpu_truncated")
    elif query.attached and len(query.blocks) < query.attached.value:
        sheet.report(
            "gpu_some_cards", shown=len(query.blocks), attached=int(query.attached.value), is_whole=query.has_end
        )
    capture = Capture(sheet.name, "smi", time=query.time, count=query.attached)
    for position, block in enumerate(query.blocks):
        # Cards are printed in the order of their indexes. The minor number is another numbering.
        card = CardId.of(block.address, block.value("uuid", "gpu_uuid"), position if lists_all else None)
        capture.cards.append(card)
        capture.readings += _readings(card, block)
    is_full_query = all(block.value("product_name") for block in query.blocks)
    capture.complete = lists_all and is_full_query and bool(query.blocks) and not query.cut_short
    return capture


def _readings(card: CardId, block: Block) -> list[Reading]:
    parts: dict[str, list[Reading]] = defaultdict(list)
    parts["lost"].append(Reading(card, "lost", 0, block.heading, block.line))
    for each in block.fields:
        for gauge, value in _values(each.path, each.value):
            parts[gauge].append(Reading(card, gauge, value, each.text, each.line))
    return [
        max(each, key=lambda part: part.value)._replace(value=sum(part.value for part in each))
        for each in parts.values()
    ]


@lru_cache(maxsize=4096)
def _values(path: str, value: str) -> tuple[tuple[str, float], ...]:
    """`N/A` and `Unknown Error` are not zero, and give no reading."""
    if stated := {"gpu is lost": "lost", "gpu requires reset": "needs_reset"}.get(value.lower().strip("[]")):
        return ((stated, 1),)
    found = [
        (gauge, 1 if set_by.match(value) else 0)
        for gauge, pattern, set_by, cleared_by in _WORDED
        if pattern.fullmatch(path) and (set_by.match(value) or cleared_by.match(value))
    ]
    number = int(digits[0]) if (digits := _NUMBER.match(value)) else _FLAGS.get(value.lower())
    if number is not None:
        found += [(gauge, number) for gauge, pattern in _GAUGES.items() if re.fullmatch(pattern, path)]
    return tuple(found)
