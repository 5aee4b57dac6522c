"""From a name to the job that it means, with that job's pods."""

import re
from dataclasses import dataclass, field

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Pod
from trainsleuth.platforms.gaps import or_gap, read_together
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.ids import JobId
from trainsleuth.platforms.kubernetes.kinds import Kind
from trainsleuth.platforms.kubernetes.objects import JobObject, Metadata, PodObject, Reference
from trainsleuth.platforms.kubernetes.people import user_marked
from trainsleuth.platforms.kubernetes.resources import PODS, RAY_CLUSTERS, Cluster

_LABEL_VALUE = re.compile(r"[\w.-]{1,63}", re.ASCII)
_LABEL = re.compile(r"[\w./-]{1,317}", re.ASCII)
MOST_OWNERS = 4


@dataclass
class Found:
    kind: Kind
    job: JobObject
    # False when the job is known only from its pods.
    was_read: bool = True
    # The JobSet that runs a TrainJob.
    runner: JobObject | None = None
    pods: list[PodObject] = field(default_factory=list)
    pods_by_name: dict[str, PodObject] = field(default_factory=dict)
    pods_were_read: bool = False
    # Kept by `seats.seat_pods`.
    seated: list[Pod] | None = None
    gaps: list[Gap] = field(default_factory=list)

    def take_pods(self, pods: list[PodObject]) -> "Found":
        self.pods, self.pods_were_read, self.seated = pods, True, None
        self.pods_by_name = {pod.metadata.name: pod for pod in pods}
        for labels in (pod.metadata.labels for pod in pods if self.kind is kinds.PYTORCH_JOB):
            if self.kind.name_label not in labels:
                # An old operator's labels have no prefix, or `pytorch-`. They are given today's.
                labels |= {f"training.kubeflow.org/{key.removeprefix('pytorch-')}": labels[key] for key in labels}
        return self

    @property
    def user(self) -> str | None:
        marked = [self.job.metadata, *(each.metadata for each in self.job.spec.templates)]
        marked += [pod.metadata for pod in self.pods[:1]]
        return user_marked(marks for each in marked for marks in (each.annotations, each.labels))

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
    def volcano_queue(self) -> str | None:
        return self.job.spec.queue or self.job.spec.runPolicy.schedulingPolicy.queue or None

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
        return Found(kind, JobObject(metadata=read.metadata)).take_pods([read])
    return Found(kind, read)


async def find_job(cluster: Cluster, wanted: JobId) -> Found:
    namespace, name = wanted.namespace or "default", wanted.name
    candidates = [wanted.kind] if wanted.kind else list(kinds.KINDS)
    if wanted.kind and cluster.is_live and not await cluster.serves(wanted.kind.resource):
        raise TrainsleuthError("kind_not_installed", resource=wanted.kind.resource.name, context=cluster.context)
    read, failures = await read_together(cluster.get(kind.resource, namespace, name) for kind in candidates)
    denials = [each for each in failures if each.kind == "forbidden"]
    outages = [each for each in failures if each not in denials]
    matches = [as_found(kind, each) for kind, each in zip(candidates, read, strict=True) if each]
    if not matches and (failures or not cluster.is_live):
        matches = await _pods_that_name(cluster, candidates, namespace, name)
    tops = [each if each.kind is wanted.kind is not kinds.POD else await top_of(cluster, each) for each in matches]
    distinct = {each.id: each for each in tops}
    if len(distinct) > 1:
        raise TrainsleuthError("ambiguous_job", name=name, choices=", ".join(sorted(distinct)))
    if distinct:
        # A kind that did not answer can have a job of the same name.
        tops[0].gaps += [gap for each in outages[:1] if (gap := each.as_gap("job")) not in tops[0].gaps]
        return await with_pods(cluster, tops[0])
    if outages:
        raise outages[0]
    if len(denials) == len(candidates) or any(each.details["action"] == "get pods" for each in denials):
        raise denials[-1]
    hidden = ", ".join(str(each.details["action"]).removeprefix("get ") for each in denials)
    raise TrainsleuthError("no_such_job", name=name, namespace=namespace, context=cluster.context, hidden=hidden)


async def _pods_that_name(cluster: Cluster, candidates: list[Kind], namespace: str, name: str) -> list[Found]:
    """The `view` role hides most kinds of job and shows their pods."""
    labels = dict.fromkeys(kind.name_label for kind in candidates if kind.name_label and _LABEL_VALUE.fullmatch(name))
    listings, _ = await read_together(cluster.select(PODS, namespace, {label: name}) for label in labels)
    return [as_found(kinds.POD, pods[0]) for pods in listings if pods]


async def top_of(cluster: Cluster, found: Found) -> Found:
    """The outermost owner that is a job: a pod's Job, that Job's JobSet, and that JobSet's TrainJob."""
    for _ in range(MOST_OWNERS):
        gaps: list[Gap] = []
        metadata = found.job.metadata
        if ray := next((each for each in metadata.ownerReferences if each.kind == RAY_CLUSTERS.kind), None):
            ray_cluster = await or_gap(cluster.get(RAY_CLUSTERS, found.namespace, ray.name), "job", found.gaps)
            metadata = ray_cluster.metadata if ray_cluster else metadata
        if (owned := (job_of if found.kind is kinds.POD else owner_of)(metadata)) is None:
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


def job_of(pod: Metadata) -> tuple[Kind, Reference] | None:
    """Orphaned pods, and saved ones that were trimmed, still carry their job's label."""
    if pod.ownerReferences:
        return owner_of(pod)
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
    listings = [
        await or_gap(cluster.select(PODS, found.namespace, selector), "pods", found.gaps)
        for selector in usable(pod_selectors(found))
    ]
    pods = [pod for each in listings for pod in each or [] if not is_a_namesakes(pod, found)]
    if found.kind is kinds.PYTORCH_JOB and listings == [[]] and not found.is_suspended:
        old = cluster.select(PODS, found.namespace, {kinds.JOB.name_label: found.name})
        pods = [pod for pod in await or_gap(old, "pods", found.gaps) or [] if _owns(found, pod)]
    found.take_pods([pod for pod in pods if not found.job.spec.manualSelector or _owns(found, pod)])
    found.pods_were_read = None not in listings
    return found


def pod_selectors(found: Found) -> list[dict[str, str]]:
    spec = found.job.spec
    if spec.manualSelector:
        # Whatever the selector is, the template's labels satisfy it.
        return [{label: value for label, value in spec.template.metadata.labels.items() if _is_plain(label, value)}]
    return [{found.kind.name_label: found.name}, {kinds.RAY_CLUSTER_LABEL: found.job.status.rayClusterName}]


def usable(selectors: list[dict[str, str]]) -> list[dict[str, str]]:
    return [each for each in selectors if each and all(_is_plain(*pair) for pair in each.items())]


def _is_plain(label: str, value: str) -> bool:
    return bool(_LABEL.fullmatch(label) and _LABEL_VALUE.fullmatch(value))


def _owns(found: Found, pod: PodObject) -> bool:
    return any(each.uid == found.job.metadata.uid for each in pod.metadata.ownerReferences)


def is_a_namesakes(pod: PodObject, found: Found) -> bool:
    """Left by a deleted job of the same name, or part of another kind's job that uses the same label."""
    uid = found.job.metadata.uid
    for owner in pod.metadata.ownerReferences:
        kind = kinds.kind_of(owner)
        shares_label = kind and kind.name_label == found.kind.name_label and found.kind is not kinds.RAY_JOB
        if shares_label and owner.name == found.name and owner.uid and uid and owner.uid != uid:
            return True
    return False
