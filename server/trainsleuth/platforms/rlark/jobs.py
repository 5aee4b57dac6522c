"""Translates a job, with the phase that its pods show in place of the one that RLark states."""

from datetime import datetime

from trainsleuth.model.base import Phrase
from trainsleuth.model.first_run import Launch, StartLog
from trainsleuth.model.job import Job, Phase, Pod, Restarts, Role, StatusChange
from trainsleuth.platforms.quantities import resources
from trainsleuth.platforms.rlark.objects import DISPLAY_NAME, JobObject
from trainsleuth.platforms.rlark.pods import restart_count, translate_pod
from trainsleuth.platforms.rlark.reading import Found
from trainsleuth.platforms.rlark.tasks import NOWHERE, Task, find_flaws, uses_ray

STATED_PHASES: dict[str, Phase] = {
    "Pending": "queued",
    "Running": "running",
    "Succeeded": "succeeded",
    "Failed": "failed",
    "Stopped": "stopped",
}
# A worker that gave up before the head was there tries again within five minutes.
_JOIN_SECONDS = 6 * 60
_LISTED_FLAWS = 4


def display_name(wire: JobObject) -> str:
    return wire.metadata.annotations.get(DISPLAY_NAME) or wire.metadata.labels.get(DISPLAY_NAME) or wire.metadata.name


def translate_job(found: Found, now: datetime) -> Job:
    wire, launch = found.job, _launch(found)
    pods = [
        translate_pod(task, pod, found.events.get(pod.spec.podName, []), found.logs.get(pod.spec.podName), now)
        for task, pod in found.pods
    ]
    # The head's log is the job's, so it is the one shown when no pod is named.
    pods.sort(key=lambda pod: pod.id != launch.head)
    for pod in pods:
        pod.relays = pod.id in found.relaying
    _excuse_workers(pods, launch)
    restarts = {
        pod.spec.podName: restart_count(task, found.events.get(pod.spec.podName, [])) for task, pod in found.pods
    }
    job = Job(
        platform="rlark",
        id=wire.metadata.name,
        name=display_name(wire),
        kind="Job",
        cluster=", ".join(sorted({task.namespace for task in found.tasks if task.namespace} - {NOWHERE})) or None,
        phase=_phase(found, pods, launch),
        status=wire.status.phase or "Pending",
        created_at=wire.metadata.creationTimestamp,
        has_quota=True,
        roles=list(map(_role, found.tasks)),
        pods=pods,
        # Events expire, so no sign of a restart does not show that there was none.
        restarts=Restarts(count=max(restarts.values(), default=0) or None),
        supplies=["nodes"],
        gaps=found.gaps,
        launch=launch,
    )
    _add_times(job, found, restarts)
    job.notes = _notes(job, found, restarts)
    return job


def _role(task: Task) -> Role:
    container = task.main or next(iter(task.workload.template.spec.containers), None)
    image = (container.image or None) if container else None
    return Role(name=task.entry.name, pods=task.workload.replicas, per_pod=resources(task.request), image=image)


def _launch(found: Found) -> Launch:
    launch = Launch(
        pods=sum(task.workload.replicas for task in found.tasks),
        head=found.head,
        pods_known=found.pods_known,
        logs=found.logs,
        # Checkpoints are saved by the actors, and logs by the head.
        mounts={t.entry.name: _mounts(t) for t in found.tasks if t.entry.head or t.entry.role == "Actor"},
    )
    for _, pod in found.pods:
        launch.addresses.setdefault(pod.status.ip, []).append(pod.spec.podName)
    log = launch.head_log
    has_formed = bool(log and ((log.joined or 0) >= launch.pods or log.last_step))
    launch.flaws = find_flaws(found.job, found.tasks, has_formed=has_formed)
    return launch


def _mounts(task: Task) -> dict[str, bool]:
    volumes = task.workload.template.spec.volumes
    lasting = {v.name for v in volumes if v.persistentVolumeClaim or v.hostPath or v.nfs or v.csi or v.cephfs}
    return {mount.mountPath: mount.name in lasting for mount in task.main.volumeMounts} if task.main else {}


def _is_early(head: StartLog | None) -> bool:
    if head is None:
        return False
    return head.stage == "preparing" or (head.stage == "joining" and head.waited_seconds < _JOIN_SECONDS)


def _excuse_workers(pods: list[Pod], launch: Launch) -> None:
    """A worker exits whenever it finds no head. While the head is not up, that is how it waits."""
    head, log = next((pod for pod in pods if pod.id == launch.head), None), launch.head_log
    if head and head.phase not in ("pending", "succeeded") and not (head.phase == "running" and _is_early(log)):
        return
    for pod in pods:
        own = launch.logs.get(pod.id)
        if pod is not head and pod.status == "Running" and own and own.stage in ("joining", "joined"):
            pod.phase, pod.sub_status, pod.reason = "running", None, None


def _phase(found: Found, pods: list[Pod], launch: Launch) -> Phase:
    stated, log = STATED_PHASES.get(found.job.status.phase or "Pending", "unknown"), launch.head_log
    if found.job.spec.stopped:
        return "stopped"
    if stated == "succeeded" or (log and log.completed):
        return "succeeded"
    if any(pod.phase == "failed" for pod in pods):
        return "failing"
    if not found.pods_known:
        return stated if stated in ("running", "failed") else "queued"
    trains = bool(log and log.last_step)
    absent = [task for task in found.tasks if task.lacks_pods and not (trains and (task.is_skipped or not task.pods))]
    if absent or not pods or any(pod.node is None for pod in pods):
        return "queued"
    if any(pod.phase == "pending" for pod in pods):
        return "starting"
    return "starting" if _is_early(log) else "running"


def _add_times(job: Job, found: Found, restarts: dict[str, int]) -> None:
    placed = [pod.created_at for pod in job.pods if pod.node and pod.created_at]
    # The event of a pod's scheduling is not passed on. It came after the last refusal.
    placed += [
        e.lastTime for said in found.events.values() for e in said if e.reason == "FailedScheduling" and e.lastTime
    ]
    started = [pod for pod in job.pods if pod.started_at]
    if job.phase == "queued":
        job.waiting_since = min((pod.created_at for pod in job.pods if pod.created_at and not pod.node), default=None)
    else:
        job.scheduled_at = max(placed, default=None)
    if job.phase not in ("queued", "starting") and started:
        # Only the time of a container's latest start is kept.
        firsts = [pod.created_at if restarts.get(pod.id) else pod.started_at for pod in started]
        job.running_at = max(filter(None, [*firsts, job.scheduled_at]), default=None)
        latest = max(pod.started_at for pod in started if pod.started_at)
        job.history = [StatusChange(status="Running", phase="running", time=latest)]
    if job.phase == "stopped":
        # Stopping deletes the pods, and nothing records whether there were any.
        job.pods_gone = sum(role.pods for role in job.roles) if not job.pods else 0
    job.finished_at = found.job.status.endTime if job.ended else None


def _notes(job: Job, found: Found, restarts: dict[str, int]) -> list[Phrase]:
    if job.phase == "stopped":
        return []
    flaws = job.launch.flaws[:_LISTED_FLAWS] if job.launch else []
    notes = [Phrase("note.flaw", summary=flaw.summary, text=flaw.shown_by.text) for flaw in flaws]
    failed = [task for task in found.tasks if task.phase == "Failed" and "unavailable" in task.message]
    if job.phase == "failing" and job.status != "Failed":
        down = [pod for pod in job.pods if pod.phase == "failed"]
        notes.append(Phrase("note.rlark_looping", status=job.status, pod=down[0].id, count=len(down)))
    elif job.status == "Running" and job.phase == "queued":
        notes.append(Phrase("note.rlark_partly_running"))
    if failed and job.phase in ("queued", "starting"):
        notes.append(Phrase("note.rlark_task_failed", task=failed[0].entry.name, kind=failed[0].workload.kind))
    elif job.status == "Failed" and job.phase == "running":
        notes.append(Phrase("note.rlark_failed_is_final"))
    if (count := restarts.get(found.head or "")) and job.phase in ("starting", "running"):
        notes.append(Phrase("note.rlark_restarted", count=count))
    if found.tasks and not uses_ray(found.tasks):
        notes.append(Phrase("note.rlark_plain"))
    return notes
