"""The kinds of job. A new kind is an entry in `KINDS`, and a line in the role in `deploy/`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from trainsleuth.model.job import Phase, Restarts
from trainsleuth.platforms.kubernetes import objects
from trainsleuth.platforms.kubernetes.objects import BatchSpec, JobObject, JobSpec, PodObject, PodSpec
from trainsleuth.platforms.kubernetes.resources import PODS, SUPPORTING, Resource

RAY_CLUSTER_LABEL = "ray.io/cluster"
# The types of conditions, and the words of Ray and Volcano. The first that applies decides.
ENDINGS: dict[Phase, tuple[str, ...]] = {
    "stopped": ("STOPPED", "Aborted", "Aborting", "Terminated", "Terminating"),
    "failed": ("Failed", "FailureTarget", "FAILED", "ValidationFailed"),
    "succeeded": ("Succeeded", "Complete", "Completed", "Completing", "SuccessCriteriaMet"),
}

_DEFAULT_BACKOFF_LIMIT = 6


class PodSet(NamedTuple):
    role: str
    pods: int
    spec: PodSpec


@dataclass(frozen=True, eq=False)
class Kind:
    # Its word in an id comes first; the others are also accepted.
    words: tuple[str, ...]
    resource: Resource[Any]
    # The label by which its pods name it.
    name_label: str = ""
    role_labels: tuple[str, ...] = ()
    index_labels: tuple[str, ...] = ()
    pod_sets: Callable[[JobSpec], list[PodSet]] = lambda spec: []
    # Gets the restarts that the pods show.
    restarts: Callable[[JobObject, list[PodObject], int], Restarts] = lambda job, pods, seen: Restarts(count=seen)
    # The role whose log holds the output of the training processes, where the other pods only host them.
    relay: str | None = None
    # Its operator replaces a failed pod by one of the same name.
    recreates_pods: bool = False


def _batch_size(spec: BatchSpec) -> int:
    return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


def _batch_sets(spec: JobSpec) -> list[PodSet]:
    return [PodSet("worker", _batch_size(spec), spec.template.spec)] if spec.template.spec.containers else []


def _kubeflow_sets(spec: JobSpec) -> list[PodSet]:
    return [PodSet(role.lower(), each.replicas, each.template.spec) for role, each in spec.replicaSpecs.items()]


def _jobset_sets(spec: JobSpec) -> list[PodSet]:
    return [
        PodSet(job.name, job.replicas * _batch_size(job.template.spec), job.template.spec.template.spec)
        for job in spec.replicatedJobs
    ]


def _ray_sets(spec: JobSpec) -> list[PodSet]:
    head, groups = spec.rayClusterSpec.headGroupSpec, spec.rayClusterSpec.workerGroupSpecs
    workers = [PodSet(group.name, group.replicas * group.numOfHosts, group.template.spec) for group in groups]
    return [PodSet("headgroup", 1, head.template.spec), *workers] if head else workers


def _volcano_sets(spec: JobSpec) -> list[PodSet]:
    return [PodSet(task.name, task.replicas, task.template.spec) for task in spec.tasks]


def _counted(count: int, count_source: str, budget: int | None, budget_source: str) -> Restarts:
    source = None if budget is None else budget_source
    return Restarts(count=count, count_source=count_source, budget=budget, budget_source=source)


def _batch_restarts(job: JobObject, pods: list[PodObject], seen: int) -> Restarts:
    spec = job.spec
    if spec.backoffLimitPerIndex is not None:
        counts = [pod.metadata.annotations.get(objects.INDEX_FAILURES, "")[:9] for pod in pods]
        most = max(map(int, filter(str.isdecimal, counts)), default=0)
        return _counted(most, objects.INDEX_FAILURES, spec.backoffLimitPerIndex, "backoffLimitPerIndex")
    budget = _DEFAULT_BACKOFF_LIMIT if spec.backoffLimit is None else spec.backoffLimit
    if seen > job.status.failed:
        return _counted(seen, "restartCount", budget, "backoffLimit")
    # The failure that exceeds the limit is not followed by a restart.
    return _counted(min(job.status.failed, budget), "status.failed", budget, "backoffLimit")


def _kubeflow_restarts(job: JobObject, pods: list[PodObject], seen: int) -> Restarts:
    return _counted(seen, "restartCount", job.spec.runPolicy.backoffLimit, "runPolicy.backoffLimit")


def _jobset_restarts(job: JobObject, pods: list[PodObject], seen: int) -> Restarts:
    budget, counted = job.spec.failurePolicy.maxRestarts, job.status.restartsCountTowardsMax
    if counted is None:
        return _counted(job.status.restarts, "status.restarts", budget, "failurePolicy.maxRestarts")
    return _counted(counted, "status.restartsCountTowardsMax", budget, "failurePolicy.maxRestarts")


def _ray_restarts(job: JobObject, pods: list[PodObject], seen: int) -> Restarts:
    budget = job.spec.backoffLimit or 0
    return _counted(min(job.status.failed, budget), "status.failed", budget, "backoffLimit")


def _volcano_restarts(job: JobObject, pods: list[PodObject], seen: int) -> Restarts:
    return _counted(job.status.retryCount, "status.retryCount", job.spec.maxRetry, "maxRetry")


def _resource(kind: str, group: str, *versions: str) -> Resource[JobObject]:
    return Resource(kind, f"{kind.lower()}s", JobObject, group, versions)


_KUBEFLOW: dict[str, Any] = {
    "name_label": "training.kubeflow.org/job-name",
    "role_labels": ("training.kubeflow.org/replica-type", "training.kubeflow.org/job-role"),
    "index_labels": ("training.kubeflow.org/replica-index",),
    "pod_sets": _kubeflow_sets,
    "restarts": _kubeflow_restarts,
    "recreates_pods": True,
}
_JOBSET: dict[str, Any] = {
    "name_label": "jobset.sigs.k8s.io/jobset-name",
    "role_labels": ("jobset.sigs.k8s.io/replicatedjob-name",),
    "index_labels": ("jobset.sigs.k8s.io/job-index", objects.COMPLETION_INDEX),
    "pod_sets": _jobset_sets,
    "restarts": _jobset_restarts,
    "relay": "launcher",
}

JOB = Kind(
    ("job", "job.batch"),
    _resource("Job", "batch", "v1"),
    name_label="job-name",
    index_labels=(objects.COMPLETION_INDEX,),
    pod_sets=_batch_sets,
    restarts=_batch_restarts,
)
PYTORCH_JOB = Kind(("pytorchjob",), _resource("PyTorchJob", "kubeflow.org", "v1"), **_KUBEFLOW)
MPI_JOB = Kind(("mpijob",), _resource("MPIJob", "kubeflow.org", "v2beta1", "v1"), **_KUBEFLOW, relay="launcher")
JOB_SET = Kind(("jobset",), _resource("JobSet", "jobset.x-k8s.io", "v1alpha2"), **_JOBSET)
TRAIN_JOB = Kind(("trainjob",), _resource("TrainJob", "trainer.kubeflow.org", "v1alpha1"), **_JOBSET)
RAY_JOB = Kind(
    ("rayjob",),
    _resource("RayJob", "ray.io", "v1"),
    # This finds the submitter. The cluster's pods name the cluster.
    name_label="job-name",
    role_labels=("ray.io/group",),
    pod_sets=_ray_sets,
    restarts=_ray_restarts,
    relay="submitter",
)
VOLCANO_JOB = Kind(
    ("vcjob", "vj", "job.batch.volcano.sh"),
    _resource("Job", "batch.volcano.sh", "v1alpha1"),
    name_label="volcano.sh/job-name",
    role_labels=(objects.TASK,),
    index_labels=(objects.TASK_INDEX,),
    pod_sets=_volcano_sets,
    restarts=_volcano_restarts,
    relay="mpimaster",
)
POD = Kind(("pod", "po"), PODS)

KINDS = (PYTORCH_JOB, MPI_JOB, TRAIN_JOB, JOB_SET, RAY_JOB, VOLCANO_JOB, JOB, POD)
RESOURCES = (*(kind.resource for kind in KINDS), *SUPPORTING)


def kind_named(word: str) -> Kind | None:
    """Also by its plural, and with its API group, as `kubectl get -o name` prints it."""
    for kind in KINDS:
        plain = kind.words[0]
        if word in (*kind.words, f"{plain}s", f"{plain}.{kind.resource.group}", kind.resource.name):
            return kind
    return None


def kind_of(reference: objects.Reference) -> Kind | None:
    group = reference.apiVersion.rpartition("/")[0]
    return next((kind for kind in KINDS if (kind.resource.kind, kind.resource.group) == (reference.kind, group)), None)
