"""Reads the JSON that monitors send: Alertmanager's and Prometheus's alerts, query results, and ECS system events."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from trainsleuth.model.gpu_evidence import Capture, Ending, Message
from trainsleuth.platforms.gpu import metrics
from trainsleuth.platforms.gpu.clock import Clock

CLOUD_EVENT = re.compile(
    r"\b(?:Instance:)?(?P<type>(?:System(?:Maintenance|Failure)|Instance(?:Failure|Expiration)|AccountUnbalanced)\.\w+"
    r"|PreemptibleInstanceInterruption)"
)
_CLOUD_STATE = re.compile(r"\b(Executed|Avoided|Cancell?ed)\b")
_INSTANCE = re.compile(r"\bi-[a-z0-9]{6,}")
_ABOUT_GPUS = re.compile(r"gpu|xid|dcgm|nvidia|nvlink|nvswitch|cuda", re.IGNORECASE)
_DEEPEST = 6


def read_notices(documents: list[Any], source: str, clock: Clock) -> list[Capture]:
    captures, samples = [], []
    for record in _records(documents, _DEEPEST):
        if isinstance(record.get("labels"), dict) and "alertname" in _strings(record["labels"]):
            captures.append(_alert_record(record, source, clock))
        elif isinstance(record.get("metric"), dict):
            samples += _sample(record)
        elif capture := _cloud_record(record, source, clock):
            captures.append(capture)
    return captures + metrics.captures_of(samples, source, None)


def _records(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    """Webhooks and APIs wrap the same records in different envelopes."""
    if isinstance(value, dict) and value.keys() & {"labels", "metric", "EventType", "content"}:
        yield value
    elif depth and isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _records(each, depth - 1)


def _strings(value: Any) -> dict[str, str]:
    items = value.items() if isinstance(value, dict) else ()
    return {str(name): str(each) for name, each in items if not isinstance(each, dict | list | None)}


def _alert_record(record: dict[str, Any], source: str, clock: Clock) -> Capture:
    state = record.get("status") or record.get("state")
    began = clock.read(record.get("startsAt") or record.get("activeAt"))
    notes = _strings(record.get("annotations"))
    said = " ".join(notes[name] for name in ("summary", "description", "message") if name in notes)
    return alert(
        source, _strings(record["labels"]), said, began, "resolved" if state in ("resolved", "inactive") else None
    )


def alert(
    source: str, labels: Mapping[str, str], said: str = "", began: datetime | None = None, ended: Ending | None = None
) -> Capture:
    names, card = metrics.names_in(labels), metrics.card_in(labels)
    code = labels.get("err_code") or labels.get("xid") or ""
    text = labels["alertname"] + (f" (Xid {code})" if code.isdecimal() else "") + (f": {said}" if said else "")
    capture = Capture(source, "alerts", aliases=tuple(names[1:]))
    if any(each is not None for each in card) or _ABOUT_GPUS.search(text):
        capture.node, capture.is_node_name = (names[0] if names else None), "node" in labels
        capture.messages.append(Message(" ".join(text.split()), None, began, began, card, holds=not ended, ended=ended))
    return capture


def _sample(record: dict[str, Any]) -> list[metrics.Sample]:
    labels = _strings(record["metric"])
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        return [metrics.sample_of(labels, float((record.get("value") or record["values"][-1])[1]))]
    return []


def _cloud_record(record: dict[str, Any], source: str, clock: Clock) -> Capture | None:
    """As DescribeInstanceHistoryEvents gives it, or as CloudMonitor pushes it."""
    content = record.get("content")
    if isinstance(content, str):
        with suppress(ValueError, RecursionError):
            content = json.loads(content)
    named = {name: _strings(record.get(name)).get("Name", "") for name in ("EventType", "EventCycleStatus")}
    fields = {name.lower(): value for name, value in (named | _strings(record) | _strings(content)).items()}
    name = fields.get("name") or f"{fields['eventtype']}:{fields['eventcyclestatus']}"
    instance = _INSTANCE.search(f"{fields.get('instanceid')} {fields.get('resourceid')}")
    text = " ".join(filter(None, (name, instance and instance[0], fields.get("reason"), fields.get("reasoncode"))))
    began = clock.read(fields.get("eventpublishtime") or fields.get("publishtime") or fields.get("eventtime"))
    finished = clock.read(fields.get("eventfinishtime") or fields.get("executefinishtime"))
    return cloud_event(source, " ".join(text.split()), None, began, finished)


def cloud_event(
    source: str, text: str, line: int | None, began: datetime | None, finished: datetime | None = None
) -> Capture | None:
    if not (event := CLOUD_EVENT.search(text)):
        return None
    state, instance = _CLOUD_STATE.search(text), _INSTANCE.search(text)
    message = Message(text, line, began, began, holds=not state, ended="resolved" if state else None)
    capture = Capture(source, "cloud_events", instance and instance[0], messages=[message])
    if state and state[1] == "Executed" and re.search("Reboot|Redeploy", event["type"]):
        capture.booted_at = finished
    return capture
