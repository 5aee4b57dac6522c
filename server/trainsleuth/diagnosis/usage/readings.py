"""The three ways to read the idle trends. The first two compare the halves of the period."""

from collections.abc import Sequence

from trainsleuth.diagnosis.usage.figures import IdleTask, figures, mean_and_p50, preemption_times, running_times
from trainsleuth.model.base import Phrase
from trainsleuth.model.usage_result import Reading

# Below these, a difference is chance.
_FEWEST_TASKS = 5
_FEWEST_PREEMPTIONS = 3
_CHANGE = 0.2
_RATE_CHANGE = 0.05
_UNEVEN = 1.5


def readings(tasks: Sequence[IdleTask], since: float, until: float, *, partial: bool) -> list[Reading]:
    """`tasks` includes those from before the period, because they use GPUs in it."""
    middle = (since + until) / 2
    first = [task for task in tasks if since <= task.submitted_at < middle]
    second = [task for task in tasks if middle <= task.submitted_at <= until]
    if partial or min(len(first), len(second)) < _FEWEST_TASKS:
        # A listing that was cut short lacks the older tasks, which would look like a rise.
        why = Phrase("usage.reading.partial" if partial else "usage.reading.too_few", fewest=_FEWEST_TASKS)
        compared = [Reading(name=name, holds=None, text=why) for name in ("more_tasks_less_time", "preempted_sooner")]
    else:
        # Used in each half, and not by its tasks: those of the second half have had less time to run.
        hours = [sum(task.gpu_hours_within(*half) for task in tasks) for half in ((since, middle), (middle, until))]
        compared = [_more_tasks_less_time(first, second, *hours), _preempted_sooner(first, second)]
    return [*compared, _uneven_running_times(first + second)]


def _more_tasks_less_time(first: list[IdleTask], second: list[IdleTask], before: float, after: float) -> Reading:
    if not before or any(task.gpu_hours is None for task in first + second):
        return Reading(name="more_tasks_less_time", holds=None, text=Phrase("usage.reading.no_gpu_hours"))
    growth = len(second) / len(first) - 1
    holds = growth >= _CHANGE and after / before - 1 < growth / 2
    text = Phrase("usage.reading.volume", holds=holds, tasks=(len(first), len(second)), hours=(before, after))
    return Reading(name="more_tasks_less_time", holds=holds, text=text)


def _preempted_sooner(first: list[IdleTask], second: list[IdleTask]) -> Reading:
    before, after = figures(first), figures(second)
    if before.preemption_rate is None or after.preemption_rate is None:
        return Reading(name="preempted_sooner", holds=None, text=Phrase("usage.reading.no_preemptions"))
    holds: bool | None = after.preemption_rate - before.preemption_rate >= _RATE_CHANGE
    times = None
    if min(len(preemption_times(half)) for half in (first, second)) >= _FEWEST_PREEMPTIONS:
        times = before.first_preemption_p50_seconds or 0, after.first_preemption_p50_seconds or 0
        holds = holds and times[1] < times[0] * (1 - _CHANGE)
    elif holds:
        holds = None
    rates = before.preemption_rate, after.preemption_rate
    text = Phrase("usage.reading.stability", holds=holds, rates=rates, times=times)
    return Reading(name="preempted_sooner", holds=holds, text=text)


def _uneven_running_times(tasks: list[IdleTask]) -> Reading:
    spreads = [
        (before_preemption, *mean_and_p50(seconds), max(seconds))
        for before_preemption, seconds in ((False, running_times(tasks)), (True, preemption_times(tasks)))
        if len(seconds) >= _FEWEST_TASKS
    ]
    if not spreads:
        text = Phrase("usage.reading.too_few_ran", fewest=_FEWEST_TASKS)
        return Reading(name="uneven_running_times", holds=None, text=text)
    uneven = [each for each in spreads if _far_apart(each[1] or 0, each[2] or 0)]
    before_preemption, mean, p50, longest = (uneven or spreads)[0]
    text = Phrase(
        "usage.reading.spread", holds=bool(uneven), first=before_preemption, mean=mean, p50=p50, longest=longest
    )
    return Reading(name="uneven_running_times", holds=bool(uneven), text=text)


def _far_apart(one: float, other: float) -> bool:
    return max(one, other) > _UNEVEN * min(one, other)
