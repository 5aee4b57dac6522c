"""The time windows sent with requests. Left out, they would be the 7 days before the server's now.

They come from the job and the call's clock alone, so that a replay asks exactly what the live run asked.
"""

from datetime import UTC, datetime, timedelta

from trainsleuth.model.job import Job, Period, Pod
from trainsleuth.platforms.moments import stamp
from trainsleuth.platforms.pai.tail import Window
from trainsleuth.platforms.recording import ResolvedTarget

# Pods outlive their job by seconds, and the caller's clock is not the platform's.
MARGIN = timedelta(minutes=10)
_BEFORE_ANY_JOB = datetime(2000, 1, 1, tzinfo=UTC)


def lifetime(job: Job, pod: Pod | None, now: datetime) -> Window:
    start = (job.created_at or _BEFORE_ANY_JOB) - MARGIN
    pods = [pod] if pod else job.pods
    finishes = [each.finished_at for each in pods if each.finished_at]
    last = max([job.finished_at, *finishes]) if job.finished_at else now
    latest = min(pod.finished_at or last, last) if pod else last
    # A job that is stopping, or retained after its end, still has pods that can write.
    end = now if job.status == "Stopping" or job.status.endswith("Reserving") else last
    return Window(start, max(end, latest, start + MARGIN) + MARGIN, max(latest, start + MARGIN))


def narrowed(window: Window, period: Period) -> Window | None:
    """None when they have no time in common."""
    start, end = max(window.start, period.since or window.start), min(window.end, period.until or window.end)
    return Window(start, end, max(start, min(window.latest, end))) if start <= end else None


def listing_arguments(target: ResolvedTarget, now: datetime) -> dict[str, str | None]:
    """For `ListJobs`: newest first, however old."""
    return {
        "WorkspaceId": target.workspace,
        "StartTime": stamp(_BEFORE_ANY_JOB),
        "EndTime": stamp(now + MARGIN),
        "SortBy": "GmtCreateTime",
        "Order": "desc",
    }
