"""From a name to the job that it means, with that job's pods."""

import asyncio
import re
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.ids import JobId
from trainsleuth.platforms.kubernetes.kinds import Kind
from trainsleuth.platforms.kubernetes.objects import JobObject, Metadata, PodObject, Reference
from trainsleuth.platforms.kubernetes.resources import PODS, RAY_CLUSTERS, Cluster, or_gap

T = TypeVar("T")

_LABEL_VALUE = re.compile(r"[\w.-]{1,63}", re.ASCII)
_MOST_OWNERS = 4


@dataclass
class Found:
    kind: Kind
    job: JobObject
    # False when the job is known only from its pods.
    was_read: bool = True
    # The JobSet that runs a TrainJob.
    runner: JobObject | None = None
    pods: list[PodObject] = field(default_factory=list)
    pods_were_read: bool = False
    gaps: list[Gap] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return self.job.metadata.namespace

    @property
    def name(self) -> str:
        return self.job.metadata.name

    @property
    def id(self) -> str:
        return str(JobId(self.namespace, self.kind, self.name))

    @property
    def pod_sets(self) -> list[kinds.PodSet]:
        return self.kind.pod_sets((self.runner or self.job).spec)

    @property
    def kueue_queue(self) -> str | None:
        return self.job.metadata.labels.get("kueue.x-k8s.io/queue-name")

    @property
    def is_suspended(self) -> bool:
        return self.job.spec.suspend or self.job.spec.runPolicy.suspend

    def spare_pods(self, role: str) -> int:
        """How many of the role's pods an elastic job can run without."""
        least = self.job.spec.elasticPolicy.minReplicas
        declared = sum(each.pods for each in self.pod_sets if each.role == role == "worker")
        return max(0, declared - least) if least else 0


def as_found(kind: Kind, read: JobObject | PodObject) -> Found:
    if isinstance(read, PodObject):
        return Found(kind, JobObject(metadata=read.metadata), pods=[read], pods_were_read=True)
    return Found(kind, read)


async def unless_forbidden(readings: Iterable[Awaitable[T]]) -> tuple[list[T | None], list[TrainsleuthError]]:
    """Runs them together. A denial gives None and is returned; any other failure is raised, once all have ended."""
    results = await asyncio.gather(*readings, return_exceptions=True)
    denials = [each for each in results if isinstance(each, TrainsleuthError) and each.kind == "forbidden"]
    for each in results:
        if isinstance(each, BaseException) and each not in denials:
            raise each
    return [None if isinstance(each, BaseException) else each for each in results], denials


async def find_job(cluster: Cluster, wanted: JobId) -> Found:
    namespace, name = wanted.namespace or "default", wanted.name
    candidates = [wanted.kind] if wanted.kind else list(kinds.KINDS)
    if wanted.kind and cluster.is_live and not await cluster.serves(wanted.kind.resource):
        raise TrainsleuthError("kind_not_installed", resource=wanted.kind.resource.name, context=cluster.context)
    read, denials = await unless_forbidden(cluster.get(kind.resource, namespace, name) for kind in candidates)
    matches = [as_found(kind, each) for kind, each in zip(candidates, read, strict=True) if each]
    if not matches and (denials or not cluster.is_live):
        matches = await _pods_that_name(cluster, candidates, namespace, name)
    tops = [each if each.kind is wanted.kind is not kinds.POD else await top_of(cluster, each) for each in matches]
    distinct = {each.id: each for each in tops}
    if len(distinct) > 1:
        raise TrainsleuthError("ambiguous_job", name=name, choices=", ".join(sorted(distinct)))
    if distinct:
        return await with_pods(cluster, tops[0])
    if len(denials) == len(candidates) or any(each.details["action"] == "get pods" for each in denials):
        raise denials[-1]
    hidden = ", ".join(str(each.details["action"]).removeprefix("get ") for each in denials)
    raise TrainsleuthError("no_such_job", name=name, namespace=namespace, context=cluster.context, hidden=hidden)


async def _pods_that_name(cluster: Cluster, candidates: list[Kind], namespace: str, name: str) -> list[Found]:
    """The `view` role hides most kinds of job and shows their pods."""
    labels = dict.fromkeys(kind.name_label for kind in candidates if kind.name_label and _LABEL_VALUE.fullmatch(name))
    listings, _ = await unless_forbidden(cluster.select(PODS, namespace, {label: name}) for label in labels)
    return [as_found(kinds.POD, pods[0]) for pods in listings if pods]


async def top_of(cluster: Cluster, found: Found) -> Found:
    """The outermost owner that is a job: a pod's Job, that Job's JobSet, and that JobSet's TrainJob."""
    for _ in range(_MOST_OWNERS):
        gaps: list[Gap] = []
        metadata = found.job.metadata
        if ray := next((each for each in metadata.ownerReferences if each.kind == RAY_CLUSTERS.kind), None):
            ray_cluster = await or_gap(cluster.get(RAY_CLUSTERS, found.namespace, ray.name), "job", found.gaps)
            metadata = ray_cluster.metadata if ray_cluster else metadata
        if (owned := owner_of(metadata) or (_named_by(metadata) if found.kind is kinds.POD else None)) is None:
            break
        kind, reference = owned
        job = await or_gap(cluster.get(kind.resource, found.namespace, reference.name), "job", gaps)
        if job:
            found = Found(kind, job)
            continue
        gaps = gaps or [TrainsleuthError("owner_gone", owner=f"{kind.words[0]}/{reference.name}").as_gap("job")]
        if found.kind is not kinds.POD and found.was_read:
            found.gaps += gaps
            break
        stub = JobObject(metadata=Metadata(name=reference.name, namespace=found.namespace, uid=reference.uid))
        return Found(kind, stub, was_read=False, gaps=gaps)
    return found


def owner_of(metadata: Metadata) -> tuple[Kind, Reference] | None:
    for reference in metadata.ownerReferences:
        kind = kinds.kind_of(reference)
        if kind is kinds.JOB:
            # Its labels lead past the Job, which need not be among the saved objects.
            for outer in (kinds.JOB_SET, kinds.MPI_JOB):
                if name := metadata.labels.get(outer.name_label):
                    return outer, Reference(name=name)
        if kind and kind is not kinds.POD:
            return kind, reference
    return None


def _named_by(pod: Metadata) -> tuple[Kind, Reference] | None:
    """Orphaned pods, and saved ones that were trimmed, still carry their job's label."""
    if pod.ownerReferences:
        return None
    operator = pod.labels.get("training.kubeflow.org/operator-name", "pytorch")
    kubeflow = [kind for word, kind in (("pytorch", kinds.PYTORCH_JOB), ("mpi", kinds.MPI_JOB)) if word in operator]
    for kind in (kinds.JOB_SET, *kubeflow, kinds.VOLCANO_JOB, kinds.JOB):
        if name := pod.labels.get(kind.name_label):
            return kind, Reference(name=name)
    return None


async def with_pods(cluster: Cluster, found: Found) -> Found:
    if found.kind is kinds.TRAIN_JOB:
        runner = cluster.get(kinds.JOB_SET.resource, found.namespace, found.name)
        found.runner = await or_gap(runner, "job", found.gaps)
    if found.kind is kinds.POD:
        return found
    selectors = {found.kind.name_label: found.name, "ray.io/cluster": found.job.status.rayClusterName}
    listings = [
        await or_gap(cluster.select(PODS, found.namespace, {label: value}), "pods", found.gaps)
        for label, value in selectors.items()
        if _LABEL_VALUE.fullmatch(value)
    ]
    found.pods_were_read = None not in listings
    found.pods = [pod for pods in listings for pod in pods or [] if not _is_a_namesakes(pod, found)]
    if found.kind is kinds.PYTORCH_JOB and found.pods_were_read and not found.pods and not found.is_suspended:
        found.pods = await _pods_of_an_old_operator(cluster, found)
    return found


async def _pods_of_an_old_operator(cluster: Cluster, found: Found) -> list[PodObject]:
    """Its labels have no prefix, or `pytorch-`. They are given today's."""
    if not _LABEL_VALUE.fullmatch(found.name):
        return []
    named = await or_gap(cluster.select(PODS, found.namespace, {"job-name": found.name}), "pods", found.gaps) or []
    pods = [pod for pod in named if any(each.uid == found.job.metadata.uid for each in pod.metadata.ownerReferences)]
    for labels in (pod.metadata.labels for pod in pods):
        labels |= {f"training.kubeflow.org/{name.removeprefix('pytorch-')}": value for name, value in labels.items()}
    return pods


def _is_a_namesakes(pod: PodObject, found: Found) -> bool:
    """Left by a deleted job of the same name, or part of another kind's job that uses the same label."""
    uid = found.job.metadata.uid
    for owner in pod.metadata.ownerReferences:
        kind = kinds.kind_of(owner)
        shares_label = kind and kind.name_label == found.kind.name_label and found.kind is not kinds.RAY_JOB
        if shares_label and owner.name == found.name and owner.uid and uid and owner.uid != uid:
            return True
    return False
