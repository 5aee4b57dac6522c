"""Reads `kubectl describe node` and `kubectl get nodes`. Events are left to the reader of logs."""

import re
from typing import Any

from trainsleuth.model.gpu_evidence import Capture, Message
from trainsleuth.platforms.gpu.sheet import Sheet
from trainsleuth.platforms.kubernetes.gpu_nodes import node_capture
from trainsleuth.platforms.kubernetes.gpu_resources import GpuNode

_NAME = re.compile(r"Name: ++(\S+)\s*$")
_SECTION = re.compile(r"([A-Z][\w -]{1,30}):\s*(.*)")
_DATE = r"\w{3}, \d\d \w{3} \d{4} [\d:]{8} [+-]\d{4}"
_CONDITION = re.compile(rf"(\S+) +(True|False|Unknown) +(?:{_DATE} +({_DATE}) *)?(\S*) *(.*)")
_LISTED = re.compile(r"\s*+([a-z0-9][a-z0-9.-]*+) ++(Ready|NotReady|Unknown)(?:,\w++)? ++\S++ ++\d\w*+ ++v\d")


def read_node_list(sheet: Sheet) -> list[Capture]:
    captures = []
    for number, found in sheet.find(_LISTED):
        down = Message(sheet.take(number), number, holds=True, cause="system.node_lost")
        captures.append(Capture(sheet.name, "node_list", found[1], True, messages=[down] * (found[2] != "Ready")))
    return captures


def read_descriptions(sheet: Sheet) -> list[Capture]:
    starts = [(number, found[1]) for number, found in sheet.find(_NAME)]
    return [
        _read(sheet, number, name)
        for number, name in starts
        if "".join(sheet.lines[number : number + 1]).startswith("Roles:")
    ]


def _read(sheet: Sheet, start: int, name: str) -> Capture:
    sections: dict[str, list[str]] = {}
    rows: list[str] = []
    sheet.take(start)
    for number in range(start + 1, len(sheet.lines) + 1):
        line = sheet.lines[number - 1]
        heading = _SECTION.match(line)
        if (heading and heading[1] in ("Events", "Name")) or (not heading and line[:1].strip()):
            break
        if heading:
            rows = sections[heading[1]] = []
        rows.append(heading[2].strip() if heading else line.strip())
        sheet.take(number)
    capture = node_capture(GpuNode.model_validate(_as_object(name, sections, sheet)), sheet.name)
    if "Allocatable" not in sections or list(sections)[-1] == "Allocatable":
        capture.complete = False
        sheet.report("gpu_truncated")
    return capture


def _as_object(name: str, sections: dict[str, list[str]], sheet: Sheet) -> dict[str, Any]:
    def pairs(section: str, separator: str) -> dict[str, str]:
        parts = (row.partition(separator) for row in sections.get(section, []))
        return {key.strip(): value.strip() for key, _, value in parts if key}

    conditions = [
        {
            "type": row[1],
            "status": row[2],
            "lastTransitionTime": sheet.clock.read(row[3]),
            "reason": row[4],
            "message": row[5],
        }
        for row in map(_CONDITION.match, sections.get("Conditions", []))
        if row
    ]
    return {
        "metadata": {"name": name, "labels": pairs("Labels", "=")},
        "spec": {
            "unschedulable": "true" in sections.get("Unschedulable", []),
            "providerID": "".join(sections.get("ProviderID", [])),
        },
        "status": {
            "conditions": conditions,
            "capacity": pairs("Capacity", ":"),
            "allocatable": pairs("Allocatable", ":"),
            "addresses": [{"address": each} for each in pairs("Addresses", ":").values()],
        },
    }
