"""Events, which Kubernetes files by object and keeps for an hour."""

import asyncio
import re
from datetime import datetime, timedelta

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.model.telemetry import Event, Events
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.objects import EventObject, JobObject
from trainsleuth.platforms.kubernetes.resources import EVENTS, Cluster
from trainsleuth.platforms.kubernetes.seats import LONG_AGO

USUAL_LIFETIME = timedelta(hours=1)
_CHILD_JOBS = 4
_GONE_PODS = 8
_STEPS = ("Scheduled", "Pulling", "Pulled", "Created", "Started", "SuccessfulCreate", "SuccessfulCreatePod")
_REFUSALS = ("FailedCreate", "FailedCreatePod", "JobCreationFailed", "FailedToCreateWorkerPod", "FailedToCreateHeadPod")
_CREATED = re.compile(r"Created pod: ([a-z0-9][a-z0-9.-]*)")
_ASSIGNED = re.compile(r"Successfully assigned \S+ to ([a-z0-9][a-z0-9.-]*)")


async def events_of(cluster: Cluster, namespace: str | None, kind: str, name: str, uid: str = "") -> list[EventObject]:
    """Oldest first. With a `uid`, those of a deleted object of the same name are left out."""
    events = await cluster.select(EVENTS, namespace, fields=f"involvedObject.kind={kind},involvedObject.name={name}")
    return _in_order([event for event in events if not uid or event.involvedObject.uid in (uid, "")])


def _in_order(events: list[EventObject]) -> list[EventObject]:
    return sorted(events, key=lambda event: event.last_seen or LONG_AGO)


async def controller_events(cluster: Cluster, found: Found) -> list[EventObject]:
    """Those of the job and of the objects through which it creates its pods."""
    subjects = [(found.kind.resource.kind, found.name, found.job.metadata.uid)]
    if found.kind in (kinds.JOB_SET, kinds.TRAIN_JOB):
        selection = cluster.select(kinds.JOB.resource, found.namespace, {found.kind.name_label: found.name})
        children: list[JobObject] = await or_gap(selection, "job", found.gaps) or []
        children = sorted(children, key=lambda job: (not job.status.failed, job.status.active))
        subjects += [("Job", job.metadata.name, job.metadata.uid) for job in children[:_CHILD_JOBS]]
    if found.kind is kinds.MPI_JOB:
        subjects.append(("Job", f"{found.name}-launcher", ""))
    if found.runner:
        subjects.append(("JobSet", found.name, found.runner.metadata.uid))
    if re.fullmatch(r"[a-z0-9.-]+", found.job.status.rayClusterName):
        subjects.append(("RayCluster", found.job.status.rayClusterName, ""))
    events = [event for subject in subjects for event in await events_of(cluster, found.namespace, *subject)]
    return _in_order(since_creation(events, found))


def standing_refusal(events: list[EventObject]) -> EventObject | None:
    """The latest refusal to create a pod, unless a pod was created after it."""
    refusal = next((event for event in reversed(events) if event.reason in _REFUSALS), None)
    if refusal is None:
        return None
    created = (e for e in events if e.involvedObject == refusal.involvedObject and _CREATED.search(e.message))
    return None if any((e.last_seen or LONG_AGO) > (refusal.last_seen or LONG_AGO) for e in created) else refusal


async def job_history(cluster: Cluster, found: Found, gaps: list[Gap]) -> list[EventObject]:
    """With the events of its deleted pods, which are all that is left of a preemption or a lost node."""
    events = await controller_events(cluster, found)
    present = {pod.metadata.name: pod.metadata.uid for pod in found.pods}
    created = [named[1] for event in reversed(events) if (named := _CREATED.search(event.message))]
    gone = [name for name in dict.fromkeys(created) if name not in present][:_GONE_PODS]
    readings = (or_gap(events_of(cluster, found.namespace, "Pod", name), "pod_events", gaps) for name in gone)
    of_pods = [event for each in await asyncio.gather(*readings) for event in each or []]
    return _in_order([*events, *since_creation(of_pods, found)])


def since_creation(events: list[EventObject], found: Found) -> list[EventObject]:
    """An operator reuses its pods' names, and so does a job that is submitted again."""
    created = found.job.metadata.creationTimestamp or LONG_AGO
    uids = {found.job.metadata.uid, *(pod.metadata.uid for pod in found.pods)}
    return [event for event in events if event.involvedObject.uid in uids or (event.last_seen or created) >= created]


def describe(event: EventObject, subject: tuple[str, str] | None = None) -> str:
    """It names its object, unless that is the `subject`."""
    about = event.involvedObject
    named = "" if subject in (None, (about.kind, about.name)) else f" {about.kind.lower()}/{about.name}"
    return f"{event.type} {event.reason}{named}: {event.message}".strip()


def translate_events(events: list[EventObject], subject: tuple[str, str], limit: int) -> Events:
    # A blocked controller repeats itself, with another pod's name each time.
    latest = {(e.involvedObject.name, e.reason, "" if e.reason in _REFUSALS else e.message): e for e in events}
    items = sorted((_event(event, subject) for event in latest.values()), key=lambda event: event.time or LONG_AGO)
    return Events(items=items[-limit:], truncated=len(items) > limit)


def _event(event: EventObject, subject: tuple[str, str]) -> Event:
    is_step, assigned = event.reason in _STEPS, _ASSIGNED.search(event.message)
    # Trying a step again is no progress.
    time = event.first_seen if is_step else event.last_seen
    return Event(
        # Only the scheduler gives fractions of a second, which would put its events after the kubelet's.
        time=time.replace(microsecond=0) if time else None,
        message=describe(event, subject),
        pod=event.involvedObject.name if event.involvedObject.kind == "Pod" else None,
        step=event.reason if is_step else None,
        node=assigned[1] if assigned else event.source.host or None,
    )


def expiry(events: Events, ended: datetime | None, now: datetime, source: str) -> list[Gap]:
    if events.items or ended is None or now - ended < USUAL_LIFETIME:
        return []
    return [TrainsleuthError("events_expired").as_gap(source)]
