"""Whether and when a job lost its resources to another. No field says so, but several show it."""

import re
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from trainsleuth.platforms.moments import moment
from trainsleuth.platforms.pai.dlc_wire import JobItem
from trainsleuth.platforms.pai.lifecycle import WAITING, earliest, finished_at, restarted_at

_TAKEN = re.compile(r"(?i)preempt(?!ible|able)|evict|reclaim|spot.{0,20}(?:interrupt|releas)|抢占(?!式)|驱逐|回收")
# The kubelet evicts a pod for using too much of its node, which no other job caused.
_OWN_DOING = re.compile(r"(?i)low on resource|ephemeral|(?:disk|memory|pid)pressure|exceeds the (?:total )?limit")


class Preemption(NamedTuple):
    # None when the job restarted, and its record does not say why.
    happened: bool | None
    first_at: datetime | None = None


class Step(NamedTuple):
    start: datetime
    status: str
    taken: bool


def steps_of(item: JobItem) -> list[Step]:
    """The job's history, oldest first."""
    steps = [
        Step(start, step.Status, _says_taken(step.ReasonCode, step.ReasonMessage))
        for step in item.StatusHistory
        if (start := moment(step.StartTime))
    ]
    return sorted(steps, key=itemgetter(0))


def preemption_of(item: JobItem, steps: list[Step], *, preemptible: bool) -> Preemption:
    times: list[datetime | None] = [
        *_in_history(steps, preemptible),
        *(
            restarted_at(item, record)
            for record in item.RestartRecord
            if _says_taken(record.Reason, " ".join(f"{e.ErrorCode} {e.ErrorMsg}" for e in record.DetailErrorInfoList))
        ),
    ]
    if _says_taken(item.ReasonCode, item.ReasonMessage):
        times.append(finished_at(item))
    elif not _OWN_DOING.search(item.ReasonMessage):
        pods = (each for pod in item.Pods for each in (pod, *pod.HistoryPods))
        times += [moment(pod.GmtFinishTime) for pod in pods if pod.SubStatus.lower() in ("evicted", "preempted")]
    # The SDK describes this sub-status as the retry after a preemption.
    if times or (preemptible and item.SubStatus == "Restarting"):
        return Preemption(True, earliest(times))
    restarted = item.RestartTimes.partition("/")[0].strip("0 ") or any(step.status == "Restarting" for step in steps)
    return Preemption(None if restarted and not item.RestartRecord else False)


def _in_history(steps: list[Step], preemptible: bool) -> list[datetime]:
    """A job on idle resources that goes back to the queue was put there, whatever reason is given."""
    times, interrupted = [], None
    for previous, step in pairwise(steps):
        if step.status == "Running":
            interrupted = None
        elif previous.status == "Running":
            interrupted = step.start
        if (step.taken and step.status != "Running") or (previous.taken and previous.status == "Running"):
            times.append(step.start)
        if preemptible and interrupted and step.status in WAITING:
            times.append(interrupted)
    return times


@lru_cache(maxsize=256)
def _says_taken(code: str, message: str) -> bool:
    return bool(_TAKEN.search(f"{code} {message[:1000]}")) and not _OWN_DOING.search(message)
