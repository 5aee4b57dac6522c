"""Reads dcgm-exporter's metrics, and the few others that bear on a node, from a scrape or from Prometheus."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from trainsleuth.model.gpu_evidence import Capture, CardId, Message, Reading, SourceKind
from trainsleuth.platforms.gpu.sheet import Sheet

GAUGES = {
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": "ecc_uncorrected",
    "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL": "ecc_uncorrected_ever",
    "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL": "ecc_corrected",
    "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": "remapped_uncorrectable",
    "DCGM_FI_DEV_ROW_REMAP_FAILURE": "remap_failed",
    "DCGM_FI_DEV_ROW_REMAP_PENDING": "remap_pending",
    "DCGM_FI_DEV_RETIRED_PENDING": "retirement_pending",
    "DCGM_FI_DEV_RETIRED_DBE": "retired_pages",
    "DCGM_FI_DEV_RETIRED_SBE": "retired_pages",
    "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": "pcie_replays",
    "DCGM_FI_DEV_PCIE_LINK_WIDTH": "pcie_width",
    "DCGM_FI_DEV_GPU_TEMP": "temperature",
    "DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL": "nvlink_errors",
    "DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL": "nvlink_errors",
    "DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL": "nvlink_errors",
    "DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL": "nvlink_errors",
}
LAST_XID = "DCGM_FI_DEV_XID_ERRORS"
XID_COUNT = "DCGM_EXP_XID_ERRORS_COUNT"
HEALTH = "DCGM_EXP_GPU_HEALTH_STATUS"
CLOCK_MASKS = ("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS")
BOOT_TIME = "node_boot_time_seconds"
# In the order of trust. The exporter's own host name is that of its pod, unless it is told the node's.
NODE_LABELS = ("node", "nodename", "NodeName", "node_name", "kubernetes_node", "Hostname", "hostname", "instance")

_QUOTED_LABELS = ("gpu", "UUID", "xid", "health_watch", "health_error_code")
_BITS = {"idle": 0x1, "power_cap": 0x4, "hw_slowdown": 0x8, "thermal_slowdown": 0x60, "power_brake": 0x80}
_HEALTH_FAILED = 20
# DCGM writes "no value" as a number at the top of its type's range.
_BLANKS = (range(0x7FFFFFF0, 0x80000000), range(2**47, 2**64))
_SAMPLE = re.compile(
    r"\s*+(?:(?P<comment># (?:HELP|TYPE) )|[A-Za-z][\w:]*_[\w:]++(?:\{\w+=\"|\{\} | \S+(?: \d+)?\s*$)|DCGM_\w*+(?!,))"
)
_LOSS = re.compile(r"(?:^|[_:])(?:loss|grad_norm)(?:_|$)")
_SPEED = re.compile(r"(?:samples|tokens|steps|iterations)_per_sec|throughput")


class Sample(NamedTuple):
    name: str
    labels: Mapping[str, str]
    value: float
    text: str
    line: int | None = None


def sample_of(labels: Mapping[str, str], value: float) -> Sample:
    """For a query's result. Its text leaves out the labels that name a pod, which can be another tenant's."""
    name = labels.get("__name__", "")
    shown = ",".join(f'{label}="{labels[label]}"' for label in _QUOTED_LABELS if label in labels)
    return Sample(name, labels, value, f"{name}{{{shown}}} {value:.15g}")


def names_in(labels: Mapping[str, str]) -> list[str]:
    """What the labels call the node, the best name first."""
    return [re.sub(r":\d+$", "", labels[name]) for name in NODE_LABELS if labels.get(name)]


def card_in(labels: Mapping[str, str]) -> CardId:
    return CardId.of(labels.get("pci_bus_id"), labels.get("UUID") or labels.get("uuid"), labels.get("gpu"))


def read_scrape(sheet: Sheet) -> list[Capture]:
    lines = list(sheet.find(_SAMPLE))
    if not any(found["comment"] or "{" in found[0] or found[0].lstrip().startswith("DCGM_") for _, found in lines):
        return []
    samples: list[Sample] = []
    for number, found in lines:
        text = found.string.strip()
        try:
            families = [] if found["comment"] else list(text_string_to_metric_families(text))
        except (ValueError, IndexError, OverflowError):
            if text.startswith("DCGM_"):
                sheet.take(number)
                sheet.report("gpu_truncated")
            continue
        sheet.take(number)
        samples += [Sample(each.name, each.labels, each.value, text, number) for f in families for each in f.samples]
    captures = captures_of(samples, sheet.name, None)
    for capture in captures:
        tells = capture.kind != "dcgm" or any(each.gauge in ("temperature", "last_xid") for each in capture.readings)
        capture.complete = tells and not sheet.problems
    return captures


def captures_of(samples: Iterable[Sample], source: str, time: datetime | None) -> list[Capture]:
    captures: dict[tuple[SourceKind, str | None], Capture] = {}
    seen: set[tuple[str | None, CardId]] = set()
    node = None
    for sample in samples:
        if (kind := _kind(sample.name)) is None:
            continue
        # A series with no labels belongs with those around it.
        names = names_in(sample.labels)
        node = names[0] if names else node
        if (capture := captures.get((kind, node))) is None:
            capture = captures[kind, node] = Capture(source, kind, node, aliases=tuple(names[1:]), time=time)
        if kind == "dcgm":
            card = card_in(sample.labels)
            if card != CardId() and (node, card) not in seen:
                seen.add((node, card))
                capture.cards.append(card)
                capture.count = Reading(CardId(), "cards", len(capture.cards), sample.text, sample.line)
            _add_dcgm(capture, card, sample)
        elif kind == "boot_time" and 1e9 < sample.value < 1e11:
            capture.booted_at = datetime.fromtimestamp(sample.value, UTC)
        elif kind == "application" and (cause := _program_fault(sample)):
            capture.messages.append(Message(sample.text, sample.line, holds=True, cause=cause))
    return list(captures.values())


def _kind(name: str) -> SourceKind | None:
    if name.startswith("DCGM_"):
        return "dcgm"
    if name == BOOT_TIME:
        return "boot_time"
    return "application" if _LOSS.search(name) or _SPEED.search(name) else None


def _program_fault(sample: Sample) -> str | None:
    if _LOSS.search(sample.name):
        # A summary with no observations reads NaN too.
        return None if math.isfinite(sample.value) or "quantile" in sample.labels else "runtime.numerics"
    return "runtime.stalled" if sample.value == 0 and not sample.name.endswith(("_sum", "_count", "_bucket")) else None


def _add_dcgm(capture: Capture, card: CardId, sample: Sample) -> None:
    if not 0 <= sample.value < 2**64 or any(int(sample.value) in blanks for blanks in _BLANKS):
        return
    name, value = sample.name, int(sample.value)
    values: dict[str, int] = {}
    if name in GAUGES:
        values = {GAUGES[name]: value}
    elif name in CLOCK_MASKS:
        values = {gauge: int(bool(value & bits)) for gauge, bits in _BITS.items()}
    elif name == HEALTH:
        values = {"diagnostic_failed": int(value >= _HEALTH_FAILED)}
    elif name == LAST_XID:
        values = {"last_xid": value}
    elif name == XID_COUNT and value and re.fullmatch(r"[0-9]{1,3}", code := sample.labels.get("xid", "")):
        values = {"last_xid": int(code)}
    capture.readings += [Reading(card, gauge, each, sample.text, sample.line) for gauge, each in values.items()]
