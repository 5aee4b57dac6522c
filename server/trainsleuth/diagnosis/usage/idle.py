"""How the tasks on idle or spot resources fared in a period, and who submitted them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from statistics import median_low
from typing import Literal

from trainsleuth.diagnosis.usage.figures import IdleTask, count_preempted, figures, mean_and_p50, preemption_times
from trainsleuth.diagnosis.usage.readings import readings
from trainsleuth.diagnosis.usage.tasks import known_sum
from trainsleuth.model.base import Phrase
from trainsleuth.model.usage_result import Idle, IdleDetails, IdleUser, IdleView, TrendPoint

_STEP_HOURS = (1, 3, 6, 12, 24, 48, 168)
_MOST_STEPS = 16
_SHORTER_VIEW_HOURS = (168, 72, 24)
_MOST_VIEWED_PLACES = 30

_OUTLIER_FACTOR = 3
_OUTLIER_SHARE = 0.05
_OUTLIER_MARGINS: dict[Literal["tasks", "gpus_requested"], int] = {"tasks": 5, "gpus_requested": 8}


def idle_statistics(
    tasks: Sequence[IdleTask], since: datetime, until: datetime, *, partial: bool
) -> tuple[Idle, IdleDetails]:
    start, end = since.timestamp(), until.timestamp()
    submitted = [task for task in tasks if start <= task.submitted_at <= end]
    step = _step_seconds(end - start)
    details = IdleDetails(
        since=since,
        until=until,
        trend_step_seconds=step,
        trend=_trend(submitted, since, until, step) if submitted else [],
        readings=readings(tasks, start, end, partial=partial) if submitted else [],
        users=_users(submitted),
        notes=list(_notes(submitted, [task for task in tasks if task.submitted_at < start], start, end)),
    )
    return figures(submitted), details


def idle_views(tasks: Sequence[IdleTask], since: datetime, until: datetime, *, partial: bool) -> list[IdleView]:
    """Every choice of period and place that the dashboard offers, so that its page computes no statistic."""
    places: dict[tuple[str | None, str | None], Sequence[IdleTask]] = {(None, None): tasks}
    for field in ("region", "cluster", "pool"):
        groups: defaultdict[str, list[IdleTask]] = defaultdict(list)
        for task in tasks:
            groups[getattr(task.entry if field == "pool" else task.entry.workload, field)].append(task)
        if len(groups) > 1:
            largest = sorted(filter(None, groups), key=lambda value: -len(groups[value]))[:_MOST_VIEWED_PLACES]
            places |= {(field, value): groups[value] for value in sorted(largest)}
    starts: dict[int | None, datetime] = {None: since}
    starts |= {hours: start for hours in _SHORTER_VIEW_HOURS if (start := until - timedelta(hours=hours)) > since}
    views = []
    for (name, value), group in places.items():
        for hours, start in starts.items():
            idle, details = idle_statistics(group, start, until, partial=partial)
            views.append(IdleView(hours=hours, field=name, value=value, idle=idle, details=details))
    return views


def _step_seconds(period: float) -> int:
    least = period / 3600 / _MOST_STEPS
    return 3600 * next((hours for hours in _STEP_HOURS if hours >= least), 168 * math.ceil(least / 168))


def _trend(tasks: Sequence[IdleTask], since: datetime, until: datetime, step: int) -> list[TrendPoint]:
    start = since.timestamp()
    steps: list[list[IdleTask]] = [[] for _ in range(max(1, math.ceil((until - since).total_seconds() / step)))]
    for task in tasks:
        steps[min(int((task.submitted_at - start) // step), len(steps) - 1)].append(task)
    points = []
    for number, group in enumerate(steps):
        mean, p50 = mean_and_p50(preemption_times(group))
        points.append(
            TrendPoint(
                start=since + timedelta(seconds=number * step),
                submitted=len(group),
                preempted=count_preempted(group),
                first_preemption_mean_seconds=mean,
                first_preemption_p50_seconds=p50,
            )
        )
    return points


def _users(tasks: Sequence[IdleTask]) -> list[IdleUser]:
    groups: defaultdict[str | None, list[IdleTask]] = defaultdict(list)
    for task in tasks:
        groups[task.entry.user].append(task)
    users = [
        IdleUser(
            user=user,
            tasks=len(group),
            pods=known_sum([task.entry.workload.pods for task in group]),
            gpus_requested=known_sum([task.entry.workload.gpus for task in group]),
            cpus_requested=known_sum([task.entry.workload.cpus for task in group]),
            gpu_hours=known_sum([task.gpu_hours for task in group]),
            preempted=count_preempted(group),
            outlier=[],
        )
        for user, group in groups.items()
    ]
    # The tasks of no known user are not one person's.
    _mark_outliers([each for each in users if each.user])
    return sorted(users, key=lambda each: (not each.outlier, -(each.gpus_requested or 0), -each.tasks, str(each.user)))


def _mark_outliers(users: Sequence[IdleUser]) -> None:
    for figure, margin in _OUTLIER_MARGINS.items():
        values = [value for user in users if (value := getattr(user, figure)) is not None]
        if len(values) < 3:
            continue
        usual = median_low(values)
        bar = max(_OUTLIER_FACTOR * usual, usual + margin, _OUTLIER_SHARE * sum(values))
        for user in users:
            if (getattr(user, figure) or 0) >= bar:
                user.outlier.append(figure)


def _notes(submitted: Sequence[IdleTask], earlier: Sequence[IdleTask], start: float, end: float) -> Iterator[Phrase]:
    counts = {
        "undated": sum(not task.submitted_at for task in earlier),
        "never_ran": sum(not task.entry.ran for task in submitted),
        "unknown_hours": sum(task.gpu_hours is None for task in submitted),
        "unknown_preempted": sum(task.preempted is None for task in submitted),
        "unknown_time": sum(bool(task.preempted) and task.seconds_to_preemption is None for task in submitted),
    }
    yield from (Phrase(f"usage.idle.{name}", count=count) for name, count in counts.items() if count)
    if used := [hours for task in earlier if (hours := task.gpu_hours_within(start, end))]:
        yield Phrase("usage.idle.earlier", count=len(used), hours=sum(used))
