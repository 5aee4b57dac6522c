"""A job's statuses, and when it began and ended."""

from collections.abc import Iterable
from datetime import datetime

from trainsleuth.model.job import Phase
from trainsleuth.platforms.moments import CHINA, moment
from trainsleuth.platforms.pai.dlc_wire import JobItem, RestartItem

PHASES: dict[str, Phase] = {
    "Creating": "queued",
    "Queuing": "queued",
    "Bidding": "starting",
    "Dequeued": "starting",
    "WaitingConfig": "starting",
    "EnvPreparing": "starting",
    "SanityChecking": "starting",
    "Running": "running",
    "Restarting": "running",
    "Stopping": "stopped",
    "Stopped": "stopped",
    "SucceededReserving": "succeeded",
    "Succeeded": "succeeded",
    "FailedReserving": "failed",
    "Failed": "failed",
}
# A job that is bidding still waits for its resources. Only one that was given them reaches the second group.
WAITING = ("Creating", "Queuing", "Bidding")
PLACED = ("Dequeued", "EnvPreparing", "SanityChecking", "Running", "Restarting")
# It has ended, and its pods are still there.
RETAINED = ("Stopping", "FailedReserving", "SucceededReserving")
OPEN_STATUSES = (*PLACED, *WAITING, *RETAINED)


def earliest(times: Iterable[datetime | None]) -> datetime | None:
    return min(filter(None, times), default=None)


def first_in(item: JobItem, *statuses: str) -> datetime | None:
    return earliest(moment(step.StartTime) for step in item.StatusHistory if step.Status in statuses)


def restarted_at(item: JobItem, record: RestartItem) -> datetime | None:
    """A time without a zone is in UTC+8, as those of events are, unless that puts it before the job began."""
    local, began = moment(record.OccurTime, CHINA), moment(item.GmtCreateTime)
    return moment(record.OccurTime) if local and began and local < began else local


def finished_at(item: JobItem) -> datetime | None:
    own = {"succeeded": item.GmtSuccessedTime, "failed": item.GmtFailedTime, "stopped": item.GmtStoppedTime}
    if (phase := PHASES.get(item.Status, "unknown")) not in own:
        return None
    # The outcome's own time comes first: a job that is retained after its end finishes later.
    stated = moment(own[phase]) or moment(item.GmtFinishTime)
    return stated or first_in(item, *(status for status, its_phase in PHASES.items() if its_phase == phase))
