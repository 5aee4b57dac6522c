"""Places a job on its way from submission to the end."""

from datetime import datetime

from trainsleuth.diagnosis.messages import EventCause
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job
from trainsleuth.model.verdict import Moment, Progress, Stage


def stage_of(job: Job, progress: Progress | None) -> Stage | None:
    if job.running_at or (progress and progress.last_step is not None):
        return "ending" if progress and progress.last_activity == "finished" else "running"
    if job.scheduled_at:
        return "environment"
    if job.pods_gone or not (job.history or job.stated_cause or job.pods):
        return None
    return "submission" if (job.stated_cause or "").startswith("config.") else "queue"


def timeline(job: Job, cause: EventCause | None = None) -> list[Moment]:
    moments = [
        Moment(time=job.created_at, what=Phrase("moment.created")),
        Moment(time=dated_scheduling(job), what=Phrase("moment.scheduled")),
        Moment(time=job.running_at, what=Phrase("moment.running")),
    ]
    last = job.restarts.records[-1] if job.restarts.records else None
    # A retry that is a job of its own was created after the restart.
    if last and not (last.time and job.created_at and last.time <= job.created_at):
        moments.append(Moment(time=last.time, what=Phrase("moment.restarted", count=job.restarts.count or 1)))
    if cause:
        moments.append(Moment(time=cause.event.time, what=Phrase("moment.event", cause=cause.conclusion.cause)))
    if job.ended:
        moments.append(Moment(time=job.finished_at, what=_ending(job)))
    if job.recovery and (latest := job.recovery.latest):
        moments.append(Moment(time=latest.created_at, what=Phrase("moment.latest_attempt", latest=latest)))
    dated = [(moment.time, moment) for moment in moments if moment.time]
    return [moment for _, moment in sorted(dated, key=lambda pair: pair[0])]


def _ending(job: Job) -> Phrase:
    # A stop that nobody asked for is diagnosed as a failure, and is still called what the platform calls it.
    phase = "stopped" if job.status.startswith("Stop") else job.phase
    if job.phase == "failed" and job.recovery and (left := job.recovery.retries_left) is not None:
        return Phrase("moment.ended_with_retries", phase=phase, left=left, budget=job.restarts.budget)
    return Phrase("moment.ended", phase=phase)


def waited_seconds(job: Job, now: datetime) -> int | None:
    """Time in the queue: the current wait if it was sent back there, or else the first."""
    if job.phase == "queued":
        start, end = job.waiting_since or (job.scheduled_at and entered_status_at(job)) or job.created_at, now
    elif (job.pods_gone and not job.scheduled_at) or job.scheduled_at != dated_scheduling(job):
        return None
    else:
        start, end = job.created_at, job.scheduled_at or job.running_at or job.finished_at or now
    return max(0, round((end - start).total_seconds())) if start else None


def dated_scheduling(job: Job) -> datetime | None:
    """A platform that shows only that a job was scheduled gives the time of its creation."""
    return job.scheduled_at if job.history or job.pods or job.scheduled_at != job.created_at else None


def entered_status_at(job: Job) -> datetime | None:
    return next((change.time for change in reversed(job.history) if change.status == job.status), None)
