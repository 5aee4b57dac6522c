"""A container's log. The API gives its end, or what follows a time, and nothing that leads up to one."""

from datetime import datetime, timedelta
from functools import partial

from trainsleuth.model.job import Period, Pod
from trainsleuth.model.telemetry import PodLog
from trainsleuth.platforms.kubernetes.resources import Cluster
from trainsleuth.platforms.moments import moment

# How far before a period's end each further request starts.
_LOOKS_BACK = (timedelta(seconds=30), timedelta(minutes=10), timedelta(hours=3), timedelta(days=3650))


async def read_log(cluster: Cluster, namespace: str, pod: Pod, limit: int, period: Period) -> PodLog:
    read = partial(cluster.log, namespace, pod.id, pod.container, previous=pod.previous_run)
    newest = await read(limit, since=period.since)
    log = PodLog(pod=pod.id, lines=_within(newest, period), truncated=len(newest) >= limit)
    if not (period.until and log.truncated and _passes(newest, period.until)):
        return log
    log.reaches_end = bool(log.lines)
    for length in _LOOKS_BACK:
        start = max(filter(None, (period.since, period.until - length)))
        following = await read(None, since=start)
        if not _passes(following, period.until):
            # The size limit came first, and can have cut the last line.
            log.lines = log.lines or _within(following[:-1], period)[-limit:]
            return log
        lines = _within(following, period)
        is_all = start == period.since or length == _LOOKS_BACK[-1]
        log.lines, log.truncated, log.reaches_end = lines[-limit:], len(lines) > limit or not is_all, True
        if is_all or len(lines) >= limit:
            break
    return log


def _within(lines: list[str], period: Period) -> list[str]:
    if not (period.since or period.until):
        return lines
    return [line for line in lines if (time := _time_of(line)) and period.holds(time)]


def _passes(lines: list[str], end: datetime) -> bool:
    return any((time := _time_of(line)) and time > end for line in reversed(lines))


def _time_of(line: str) -> datetime | None:
    return moment(line.partition(" ")[0])
