"""Lists a namespace's jobs of every kind."""

from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, JobList
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.finding import as_found, owner_of, unless_forbidden, with_pods
from trainsleuth.platforms.kubernetes.jobs import STATUSES, translate_job
from trainsleuth.platforms.kubernetes.resources import Cluster
from trainsleuth.platforms.kubernetes.seats import LONG_AGO
from trainsleuth.platforms.wire import echo

_PHASES = {word.lower(): phase for phase, status in STATUSES.items() for word in (phase, status)} | {
    "queuing": "queued",
    "complete": "succeeded",
    "crashloopbackoff": "failing",
}
# Telling a job that runs from one that waits takes its pods.
_JOBS_WITH_PODS = 100


async def list_jobs(cluster: Cluster, namespace: str, status: str | None, limit: int, now: datetime) -> JobList:
    wanted = (status or "").strip().lower()
    if wanted and wanted not in (*_PHASES, "suspended"):
        raise TrainsleuthError("bad_status", value=echo(status or ""), choices=", ".join(STATUSES.values()))
    listed_kinds = [kind for kind in kinds.KINDS if kind is not kinds.POD]
    listings, denials = await unless_forbidden(cluster.select(kind.resource, namespace) for kind in listed_kinds)
    if listings[listed_kinds.index(kinds.JOB)] is None and not any(listings):
        raise denials[-1]
    everything = [as_found(kind, job) for kind, jobs in zip(listed_kinds, listings, strict=True) for job in jobs or []]
    listed = {(found.kind, found.name) for found in everything}
    tops = [f for f in everything if not (owner := owner_of(f.job.metadata)) or (owner[0], owner[1].name) not in listed]
    tops.sort(key=lambda found: (found.job.metadata.creationTimestamp or LONG_AGO, found.name), reverse=True)
    shown = tops if wanted else tops[:limit]
    unended = [found for found in shown if not translate_job(found, now).ended][:_JOBS_WITH_PODS]
    await unless_forbidden(with_pods(cluster, found) for found in unended)
    jobs = [job for found in shown if _has_status(job := translate_job(found, now), wanted)]
    gaps = [denial.as_gap("job") for denial in denials]
    return JobList(jobs=jobs[:limit], total=len(jobs if wanted else tops), gaps=gaps)


def _has_status(job: Job, wanted: str) -> bool:
    return wanted in ("", job.status.lower()) or _PHASES.get(wanted) == job.phase
