"""Finds how often a job restarted and how often it is allowed to, in the several places that can say."""

import re

from trainsleuth.model.job import Restart, Restarts
from trainsleuth.platforms.pai.dlc_wire import JobItem, RestartError, RestartItem
from trainsleuth.platforms.pai.lifecycle import restarted_at

_DEFAULT_BUDGET = 3


def translate_restarts(item: JobItem) -> Restarts:
    used, _, allowed = item.RestartTimes.partition("/")
    count, count_source = _count(item, _whole(used))
    budget, budget_source = _budget(item, _whole(allowed))
    records = sorted((_record(each, item) for each in item.RestartRecord), key=lambda record: record.number or 0)
    return Restarts(count=count, budget=budget, count_source=count_source, budget_source=budget_source, records=records)


def _count(item: JobItem, stated: int | None) -> tuple[int | None, str | None]:
    if stated is not None:
        return stated, "RestartTimes"
    if counts := [record.JobRestartCount for record in item.RestartRecord if record.JobRestartCount is not None]:
        return max(counts), "RestartRecord"
    if longest := max((len(pod.HistoryPods) for pod in item.Pods), default=0):
        return longest, "HistoryPods"
    return None, None


def _budget(item: JobItem, stated: int | None) -> tuple[int | None, str | None]:
    """Never 0, which stands for no budget and cannot be divided by."""
    if stated:
        return stated, "RestartTimes"
    flags = item.Settings.ErrorMonitoringArgs
    if flag := re.search(r"--max-num-of-job-restart[= ]+[\"']?([0-9]{1,9})", flags):
        return (int(flag[1]), "ErrorMonitoringArgs") if int(flag[1]) else (None, None)
    if item.Settings.EnableErrorMonitoringInAIMaster and re.search(r"(?i)--enable-job-restart[= ]+[\"']?true", flags):
        return _DEFAULT_BUDGET, "default"
    return None, None


def _whole(text: str) -> int | None:
    return int(text) if re.fullmatch(r" ?[0-9]{1,9} ?", text) else None


def _record(item: RestartItem, job: JobItem) -> Restart:
    error = max(item.DetailErrorInfoList, key=lambda error: error.TriggerRestart, default=RestartError())
    messages = dict.fromkeys([error.ErrorMsg, error.DetailErrorMsg, item.RestartFailReason])
    return Restart(
        number=item.JobRestartCount,
        time=restarted_at(job, item),
        reason=item.Reason or error.ErrorCode,
        message="; ".join(filter(None, messages)),
        pod=error.Pod or None,
        node=error.Node or None,
    )
