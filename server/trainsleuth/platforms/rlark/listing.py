"""Lists jobs. Their phases come from their pods' objects, without the events and logs that a diagnosis adds."""

from collections import defaultdict
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job, JobFilter, JobList
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.rlark import routes
from trainsleuth.platforms.rlark.gateway import Gateway
from trainsleuth.platforms.rlark.jobs import STATED_PHASES, translate_job
from trainsleuth.platforms.rlark.objects import JobObject, PodObject
from trainsleuth.platforms.rlark.reading import Found
from trainsleuth.platforms.rlark.tasks import LONG_AGO, tasks_of
from trainsleuth.platforms.wire import echo

_STATUSES = (*STATED_PHASES, "Queued", "Starting", "Failing")


async def list_jobs(gateway: Gateway, wanted: JobFilter, limit: int, now: datetime) -> JobList:
    status = (wanted.status or "").strip().capitalize().replace("Queuing", "Queued")
    if status and status not in _STATUSES:
        raise TrainsleuthError("bad_status", value=echo(wanted.status or ""), choices=", ".join(_STATUSES))
    listing = JobList(jobs=[])
    wires = [wire for wire in await gateway.select(routes.JOBS) if wire.metadata.name]
    wires.sort(key=lambda wire: (wire.metadata.creationTimestamp or LONG_AGO, wire.metadata.name), reverse=True)
    reading = gateway.select(routes.PODS)
    pods = await (reading if wanted.node else or_gap(reading, "pods", listing.gaps))
    by_task: defaultdict[str, list[PodObject]] = defaultdict(list)
    for pod in pods or []:
        by_task[pod.spec.taskName].append(pod)
    anyones = wanted.model_copy(update={"user": None})
    jobs = [
        job
        for wire in wires
        if anyones.admits(job := _listed(wire, None if pods is None else by_task, now))
        and status in ("", job.status, job.phase.capitalize())
        and (not wanted.node or any(pod.node == wanted.node for pod in job.pods))
    ]
    listing.jobs, listing.total = jobs[:limit], len(jobs)
    listing.notes += [Phrase("note.rlark_no_owner")] if wanted.mine or wanted.user else []
    listing.notes += (
        [Phrase("note.rlark_present_pods")] if wanted.node and any(wire.spec.stopped for wire in wires) else []
    )
    return listing


def _listed(wire: JobObject, pods: defaultdict[str, list[PodObject]] | None, now: datetime) -> Job:
    found = Found(wire, tasks_of(wire), pods_known=pods is not None)
    for task in found.tasks:
        task.take_pods([] if pods is None else pods[task.name])
    job = translate_job(found, now)
    # All its pods run and yet a task is not ready: a container is down.
    if job.phase == "running" and pods is not None and any(t.phase in ("Pending", "Failed") for t in found.tasks):
        job.phase = "failing"
    job.launch, job.notes = None, []
    return job
