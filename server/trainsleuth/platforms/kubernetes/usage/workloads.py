"""Translates a group of objects into a workload."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from trainsleuth.model.job import Phase
from trainsleuth.model.usage import Workload
from trainsleuth.platforms.kubernetes.jobs import STATUSES
from trainsleuth.platforms.kubernetes.kinds import ENDINGS
from trainsleuth.platforms.kubernetes.people import user_marked
from trainsleuth.platforms.kubernetes.pods import CRASH_LOOP
from trainsleuth.platforms.kubernetes.usage import marks, spot
from trainsleuth.platforms.kubernetes.usage.folding import Group
from trainsleuth.platforms.kubernetes.usage.records import JobRecord, PodRecord

_PHASES: dict[str, Phase] = {word: phase for phase, words in ENDINGS.items() for word in words}
_GPU_TYPE_LABELS = ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator", "aliyun.accelerator/nvidia_name")
_ENDED = ("Succeeded", "Failed")


@dataclass
class Surroundings:
    """What the workloads share."""

    now: datetime
    cluster: str | None
    pods_were_read: bool = True
    node_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    spot_nodes: frozenset[str] = frozenset()
    # By namespace and name: a LocalQueue's ClusterQueue, and a Notebook's creator.
    cluster_queues: Mapping[tuple[str, str], str] = field(default_factory=dict)
    creators: Mapping[tuple[str, str], str | None] = field(default_factory=dict)

    def pool(self, namespace: str, kueue_queue: str | None, volcano_queue: str | None) -> str:
        if kueue_queue:
            return self.cluster_queues.get((namespace, kueue_queue), kueue_queue)
        return volcano_queue or namespace


def holders(group: Group) -> list[PodRecord]:
    return [pod for pod in group.pods if pod.node and pod.phase not in _ENDED]


def translate_group(group: Group, around: Surroundings) -> Workload:
    key, job, declared = group.key, group.job, group.declared
    live = [pod for pod in group.pods if pod.phase not in _ENDED]
    # Without a spec to go by, a pod that has ended counts only once they all have.
    counted = live if live or declared.pods else group.pods
    kueue_queue = group.marks.get(marks.KUEUE_QUEUE)
    volcano_queue = (job and job.queue) or marks.first_of(marks.VOLCANO_QUEUES, group.marks)
    phase, finished = (job and _ending(job, kueue_queue)) or _state(group, live, around)
    nodes = {pod.node for pod in live or group.pods if pod.node and pod.size.gpus}
    labels = around.node_labels.get(min(nodes, default=""), {})
    user = user_marked([group.marks])
    workload = Workload(
        id=f"{key.namespace}/{key.word.lower()}/{key.name}",
        name=key.name,
        type=group.type,
        kind=key.kind,
        status=_status(job, phase),
        phase=phase,
        user=user or (around.creators.get((key.namespace, key.name)) if key.word == "Notebook" else None),
        cluster=around.cluster,
        namespace=key.namespace,
        pool=around.pool(key.namespace, kueue_queue, volcano_queue),
        pool_id=kueue_queue or volcano_queue,
        instance_type=labels.get("node.kubernetes.io/instance-type"),
        instances=len(nodes) or None,
        gpu_type=marks.first_of(_GPU_TYPE_LABELS, labels),
        pods=declared.pods or len(counted) or None,
        gpus=max(declared.gpus, sum(pod.size.gpus for pod in counted)) if counted or declared.pods else None,
        gpus_held=sum(pod.size.gpus for pod in live if pod.node) if live or around.pods_were_read else None,
        cpus=max(declared.cpus, sum(pod.size.cpus for pod in counted)) or None,
        created_at=group.created,
        started_at=_started_at(group, phase),
        finished_at=finished,
        preemptible=spot.is_preemptible(group, around.spot_nodes),
    )
    if (entry := group.entry) and entry.past_seconds:
        since = entry.admitted and entry.admitted.time
        workload.running_seconds = entry.past_seconds + (
            ((finished or around.now) - since).total_seconds() if since else 0
        )
    spot.add_preemptions(workload, group, around.spot_nodes, around.now)
    return workload


def _ending(job: JobRecord, kueue_queue: str | None) -> tuple[Phase, datetime | None] | None:
    if job.ending and job.ending.type in _PHASES:
        return _PHASES[job.ending.type], job.ending.time
    # Ray's outcome is that of the latest try, and final only when no other follows.
    if phase := (job.state == "Complete" and _PHASES.get(job.ray_outcome)) or _PHASES.get(job.state):
        return phase, job.changed
    if job.suspended:
        return ("queued", None) if kueue_queue else ("stopped", job.ending.time if job.ending else None)
    return None


def _state(group: Group, live: list[PodRecord], around: Surroundings) -> tuple[Phase, datetime | None]:
    if not live and group.job is None:
        ends = (pod.finished or (pod.disruption.lastTransitionTime if pod.disruption else None) for pod in group.pods)
        phase: Phase = "succeeded" if all(pod.phase == "Succeeded" for pod in group.pods) else "failed"
        return phase, max(filter(None, ends), default=None)
    if not live:
        return "queued" if around.pods_were_read else "unknown", None
    placed = [pod for pod in live if pod.node]
    # A service works with some of its replicas, and a job is taken to need them all.
    if not placed or (len(placed) < len(live) and group.type != "service"):
        return "queued", None
    if any(pod.waiting == CRASH_LOOP for pod in placed):
        return "failing", None
    is_up = any if group.type == "service" else all
    return "running" if is_up(pod.phase != "Pending" for pod in placed) else "starting", None


def _status(job: JobRecord | None, phase: Phase) -> str:
    if job and job.suspended and phase in ("queued", "stopped"):
        return "Suspended"
    return CRASH_LOOP if phase == "failing" else STATUSES[phase]


def _started_at(group: Group, phase: Phase) -> datetime | None:
    """When its pods first all had nodes. Of a job whose pods are gone, when its controller says that it began."""
    starts = sorted(pod.started for pod in group.pods if pod.started)
    needed = max(group.declared.pods, 1)
    if len(starts) >= needed:
        return starts[needed - 1]
    job = group.job
    if phase == "queued" or job is None or len(starts) < len(group.pods):
        return None
    return job.ran or max(starts, default=job.started)
