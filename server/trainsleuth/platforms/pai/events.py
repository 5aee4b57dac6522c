"""Events, which arrive as strings that begin with a local time and do not name its zone."""

import re
from datetime import UTC, datetime, timedelta

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.telemetry import Event, Events
from trainsleuth.platforms.moments import moment
from trainsleuth.platforms.pai.tail import Stream, Window

_USUAL_OFFSET = timedelta(hours=8)
_OPENING = timedelta(minutes=5)
_STEP = re.compile(r"pod sub status changed from \w* to (\w+)")
_PREFIX = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d{1,9})?)(Z|[+-]\d\d:\d\d)?\s+", re.ASCII)


async def read_events(stream: Stream, window: Window, limit: int, created: datetime | None, pod: str | None) -> Events:
    """`created` is when the job or pod was created, by a field whose zone is known."""
    tail = await stream.tail(window, limit)
    offset = await _offset(stream, tail.lines, created)
    items = [_event(line, offset, window, pod) for line in tail.lines]
    if all(item.time for item in items):
        items.sort(key=lambda item: item.time or datetime.min.replace(tzinfo=UTC))
    return Events(items=items, truncated=tail.truncated, reaches_end=tail.reaches_end)


async def _offset(stream: Stream, lines: list[str], created: datetime | None) -> timedelta:
    first = _first_local_time(lines)
    if first is None or created is None or abs(first - _USUAL_OFFSET - created) <= _OPENING:
        return _USUAL_OFFSET
    # The first event at hand can be hours younger than the job. One that the server places at its creation is not.
    try:
        first = _first_local_time(await stream.read(created - _OPENING, created + _OPENING, 1))
    except TrainsleuthError:
        return _USUAL_OFFSET
    half_hours = round((first - created) / timedelta(minutes=30)) if first else None
    return timedelta(minutes=30 * half_hours) if half_hours is not None and abs(half_hours) <= 28 else _USUAL_OFFSET


def _first_local_time(lines: list[str]) -> datetime | None:
    prefixes = filter(None, map(_PREFIX.match, lines))
    return min(filter(None, (moment(prefix[1]) for prefix in prefixes if not prefix[2])), default=None)


def _event(line: str, offset: timedelta, window: Window, pod: str | None) -> Event:
    prefix = _PREFIX.match(line)
    time = moment(prefix[0].strip()) if prefix else None
    if prefix is None or time is None:
        return Event(message=line, pod=pod)
    if not prefix[2]:
        time -= offset
    # The server chose the event by this window, so a time outside it shows that the offset is wrong.
    time = time if window.start <= time <= window.end else None
    step = _STEP.search(line)
    return Event(time=time, message=line[prefix.end() :], pod=pod, step=step[1] if step else None)
