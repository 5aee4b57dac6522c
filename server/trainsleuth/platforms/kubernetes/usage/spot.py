"""Which workloads run on resources that can be taken back, and what the cluster still knows of that happening."""

import re
from collections.abc import Container
from datetime import datetime, timedelta
from functools import lru_cache

from trainsleuth.model.usage import Workload
from trainsleuth.platforms.kubernetes.events import USUAL_LIFETIME
from trainsleuth.platforms.kubernetes.pods import NODE_SHUTDOWN
from trainsleuth.platforms.kubernetes.usage import marks
from trainsleuth.platforms.kubernetes.usage.folding import Group
from trainsleuth.platforms.kubernetes.usage.records import PodRecord

_YIELDING = re.compile(r"(?:^|[.-])(?<!non-)(?<!no-)(?:spot|preempt[ai]ble|idle|low|lowest|scavenger|best-?effort)\b")
# A pod that was created later than this after its job started replaces another.
_CREATION = timedelta(minutes=2)


def is_preemptible(group: Group, spot_nodes: Container[str]) -> bool:
    if group.entry and group.entry.priority < 0:
        return True
    for pod in group.pods:
        if pod.size.gpus and (pod.priority < 0 or _yields(pod.priority_class) or _is_on_spot(pod, spot_nodes)):
            return True
    if not (own := group.marks):
        return False
    priority_class = marks.first_of(marks.PRIORITY_CLASSES, own) or ""
    return marks.is_spot(own) or own.get(marks.PREEMPTABLE) == "true" or _yields(priority_class)


@lru_cache(maxsize=256)
def _yields(priority_class: str) -> bool:
    return bool(_YIELDING.search(priority_class))


def _is_on_spot(pod: PodRecord, spot_nodes: Container[str]) -> bool:
    is_virtual_spot = pod.annotations and pod.annotations.get(marks.ECI_SPOT, "").startswith("Spot")
    return bool(is_virtual_spot) or pod.node in spot_nodes or marks.is_spot(pod.selector)


def add_preemptions(workload: Workload, group: Group, spot_nodes: Container[str], now: datetime) -> None:
    taken = [pod for pod in group.pods if (pod.disruption or pod.reason) and _was_taken(pod, spot_nodes)]
    times = [
        *group.preemptions,
        *(pod.disruption.lastTransitionTime if pod.disruption else pod.finished for pod in taken),
    ]
    entry = group.entry
    if entry and (entry.preemptions or entry.preempted):
        workload.preempted = True
        # Kueue dates only the latest, and only until it admits the workload again.
        if entry.preemptions <= 1 and entry.preempted and entry.preempted.holds:
            workload.first_preempted_at = last = entry.preempted.time
            if last and entry.past_seconds:
                workload.started_at = last - timedelta(seconds=entry.past_seconds)
    elif times:
        workload.preempted = True
        first = min(filter(None, times), default=None)
        # Without the pods that ran then, there is no start to measure it from.
        workload.first_preempted_at = first if first and workload.started_at and workload.started_at <= first else None
    elif _is_all_on_record(group, now):
        workload.preempted = False


def _was_taken(pod: PodRecord, spot_nodes: Container[str]) -> bool:
    reason, message = (pod.disruption.reason, pod.disruption.message) if pod.disruption else ("", "")
    if reason == "PreemptionByScheduler" or pod.reason in ("Preempting", "BidFailed"):
        return True
    return _is_on_spot(pod, spot_nodes) and (NODE_SHUTDOWN in message or reason == "DeletionByPodGC")


def _is_all_on_record(group: Group, now: datetime) -> bool:
    """Whether a preemption would show: its event has not expired, or every pod is the one first created."""
    job, created = group.job, [pod.created for pod in group.pods if pod.created]
    if job is None:
        return group.key.word == "pod"
    if job.created is None or now - job.created < USUAL_LIFETIME:
        return job.created is not None
    if not created:
        return job.started is None and job.ran is None and job.state in ("", "Pending")
    # A Job whose pods take turns keeps those that have ended.
    first = sorted(created)[: max(group.declared.pods, 1)]
    return len(created) >= group.declared.pods and first[-1] - (job.started or job.created) <= _CREATION
