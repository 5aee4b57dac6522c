"""Restarts that only events record: Kubeflow creates a failed pod anew under its old name, and keeps no count."""

import re
from collections import Counter

from trainsleuth.model.job import Job, Restart, Restarts
from trainsleuth.platforms.kubernetes.events import describe
from trainsleuth.platforms.kubernetes.objects import EventObject
from trainsleuth.platforms.kubernetes.seats import LONG_AGO

# Matched from the start: the count of events that were "combined from similar events" is that of several pods.
_CREATED = re.compile(r"Created pod: (\S+)")
_EXITED = re.compile(r"Pod: [^.\s]+\.(\S+) exited with code [1-9]")


def add_recreations(job: Job, said: list[EventObject]) -> None:
    """A lower bound, since events expire."""
    created = {pod.id: pod.created_at for pod in job.pods}
    creations: Counter[str] = Counter()
    records = []
    for event in (each for each in said if each.involvedObject.kind == job.kind):
        if named := _CREATED.match(event.message):
            creations[named[1]] += event.count
        # The operator repeats this for as long as the pod exists. It is a restart if the present pod is newer.
        named, time = _EXITED.match(event.message), event.first_seen
        if named and time and time <= (created.get(named[1]) or LONG_AGO):
            records.append(Restart(time=time, message=describe(event), pod=named[1]))
    again = (creations - Counter(creations.keys())) | Counter(record.pod or "" for record in records)
    if not again:
        return
    counted = job.restarts
    if not (counted.count and counted.budget is not None):
        # These are not charged to the budget.
        job.restarts = Restarts(count=(counted.count or 0) + again.total(), count_source="SuccessfulCreatePod")
    job.restarts.records = sorted([*counted.records, *records], key=lambda record: record.time or LONG_AGO)
