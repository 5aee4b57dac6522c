"""What usage keeps of each object. The records are flat and small, because a cluster has tens of thousands."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field

from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.objects import USER_MARKS, Condition, TenantSpec, Time
from trainsleuth.platforms.kubernetes.quantities import pod_request, resources
from trainsleuth.platforms.kubernetes.resources import EVENTS, PODS, WORKLOADS, Resource, viewed_as
from trainsleuth.platforms.wire import LenientWire

_Path = tuple[str | int, ...]

SPOT_LABELS = {
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "eks.amazonaws.com/capacityType": "SPOT",
    "karpenter.sh/capacity-type": "spot",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_ENDING_WORDS = [word for words in kinds.ENDINGS.values() for word in words]


class Size(NamedTuple):
    pods: int = 0
    gpus: float = 0
    cpus: float = 0
    # It asks for a share of a GPU, such as a MIG slice.
    shares: bool = False


def _at(*paths: _Path | str, default: Any = "") -> Any:
    """The first of these places that the object has. Text is a path with dots."""
    steps = (path.split(".") if isinstance(path, str) else path for path in paths)
    return Field(default, validation_alias=AliasChoices(*(AliasPath(str(first), *rest) for first, *rest in steps)))


def _marks(*names: str) -> list[_Path]:
    return [("metadata", table, name) for table in ("annotations", "labels") for name in names]


def _reduced(raw: type, reduce: Callable[[Any], Any]) -> BeforeValidator:
    """Applies to a value of the type that the API sends. One of another type was reduced before it was recorded."""

    def validate(value: Any) -> Any:
        try:
            return reduce(value) if type(value) is raw else value
        except (AttributeError, LookupError, TypeError, RecursionError):
            raise ValueError("not of the usual form") from None

    return BeforeValidator(validate)


def _condition(*types: str, status: str | None = "True") -> BeforeValidator:
    def first(conditions: list[Any]) -> Any:
        held = {each.get("type"): each for each in conditions if status in (None, each.get("status"))}
        found = next((held[name] for name in types if name in held), None)
        # Most messages repeat the object's name, and only a pod's is of use.
        return found if found is None or found["type"] == "DisruptionTarget" else {**found, "message": ""}

    return _reduced(list, first)


def _pod_size(spec: dict[str, Any]) -> Size:
    asked = [
        [[each.get("resources"), each.get("restartPolicy")] for each in spec.get(part) or ()]
        for part in ("containers", "initContainers")
    ]
    return _size_of(json.dumps(asked))


@lru_cache(maxsize=4096)
def _size_of(asked: str) -> Size:
    main, init = ([{"resources": size, "restartPolicy": policy} for size, policy in each] for each in json.loads(asked))
    request = pod_request(TenantSpec.model_validate({"containers": main, "initContainers": init}))
    size = resources(request)
    shares = any(amount and ("gpu" in name or "/mig-" in name) for name, amount in request.items())
    return Size(1, size.gpu or 0, size.cpu or 0, shares and not size.gpu)


def _pod_sets(spec: dict[str, Any]) -> Iterator[tuple[int, dict[str, Any]]]:
    """What `Kind.pod_sets` gives, without building the whole spec."""
    if "template" in spec:
        parallelism = spec.get("parallelism", 1)
        yield min(parallelism, spec.get("completions", parallelism)), spec["template"]
    for job in spec.get("replicatedJobs") or ():
        yield from ((job.get("replicas", 1) * pods, template) for pods, template in _pod_sets(job["template"]["spec"]))
    ray, roles = spec.get("rayClusterSpec") or {}, spec.get("pytorchReplicaSpecs") or spec.get("mpiReplicaSpecs") or {}
    for group in (*roles.values(), *spec.get("tasks", ()), ray.get("headGroupSpec"), *ray.get("workerGroupSpecs", ())):
        if group:
            yield group.get("replicas", 1) * group.get("numOfHosts", 1), group["template"]


def _job_size(spec: dict[str, Any]) -> Size:
    pods, gpus, cpus, shares = Size()
    for count, template in _pod_sets(spec):
        each = _pod_size(template["spec"])
        pods, gpus, cpus = pods + count, gpus + count * each.gpus, cpus + count * each.cpus
        shares = shares or each.shares
    return Size(pods, gpus, cpus, shares)


def _templates(*tail: str | int) -> list[_Path]:
    """A place in the pod template that each kind is most apt to have."""
    heads: list[_Path] = [
        (),
        *(("pytorchReplicaSpecs", role) for role in ("Worker", "Master")),
        ("mpiReplicaSpecs", "Worker"),
        ("tasks", 0),
        ("replicatedJobs", 0, "template", "spec"),
    ]
    return [("spec", *head, "template", *tail) for head in heads]


def is_spot(labels: Mapping[str, Any]) -> bool:
    """Of a node's labels, or a pod's selector."""
    return any(labels.get(label) == value for label, value in SPOT_LABELS.items())


class Owned(LenientWire):
    model_config = ConfigDict(validate_by_name=True)

    namespace: str = _at("metadata.namespace")
    owner: str = _at(("metadata", "ownerReferences", 0, "name"))
    owner_kind: str = _at(("metadata", "ownerReferences", 0, "kind"))
    owner_api: str = _at(("metadata", "ownerReferences", 0, "apiVersion"))


class Submitted(Owned):
    name: str = _at("metadata.name")
    created: Time = _at("metadata.creationTimestamp", default=None)
    started: Time = _at("status.startTime", default=None)
    kueue_queue: str = _at(("metadata", "labels", "kueue.x-k8s.io/queue-name"))
    kueue_class: str = _at(("metadata", "labels", "kueue.x-k8s.io/priority-class"))
    volcano_queue: str = _at(
        "spec.queue",
        "spec.runPolicy.schedulingPolicy.queue",
        *_marks("volcano.sh/queue-name", "scheduling.volcano.sh/queue-name"),
    )
    preemptable: str = _at(*_marks("volcano.sh/preemptable"))


class PodRecord(Submitted):
    user: str = _at(*_marks(*USER_MARKS))
    size: Annotated[Size, _reduced(dict, _pod_size)] = _at("spec", default=Size())
    node: str = _at("spec.nodeName")
    phase: str = _at("status.phase", default="Pending")
    reason: str = _at("status.reason")
    waiting: str = _at(*(("status", "containerStatuses", n, "state", "waiting", "reason") for n in (0, 1, 2)))
    finished: Time = _at(
        *(("status", "containerStatuses", n, "state", "terminated", "finishedAt") for n in (0, 1, 2)), default=None
    )
    disruption: Annotated[Condition | None, _condition("DisruptionTarget")] = _at("status.conditions", default=None)
    priority: int = _at("spec.priority", default=0)
    priority_class: str = _at("spec.priorityClassName")
    selects_spot: Annotated[bool, _reduced(dict, is_spot)] = _at("spec.nodeSelector", default=False)
    eci_spot: str = _at(("metadata", "annotations", "k8s.aliyun.com/eci-spot-strategy"))
    # Labels that lead past its direct owner.
    jobset: str = _at(("metadata", "labels", kinds.JOB_SET.name_label))
    ray_cluster: str = _at(("metadata", "labels", kinds.RAY_CLUSTER_LABEL))
    ray_serves: str = _at(("metadata", "labels", "ray.io/serve"))
    notebook: str = _at(("metadata", "labels", "notebook-name"))
    hub_user: str = _at(("metadata", "labels", "hub.jupyter.org/username"))
    inference_service: str = _at(("metadata", "labels", "serving.kserve.io/inferenceservice"))
    leader_worker_set: str = _at(("metadata", "labels", "leaderworkerset.sigs.k8s.io/name"))
    group: str = _at(*_marks("kueue.x-k8s.io/pod-group-name", "skypilot-cluster-name", "skypilot-cluster"))


class JobRecord(Submitted):
    user: str = _at(
        *_marks(*USER_MARKS), *(path for mark in USER_MARKS for path in _templates("metadata", "labels", mark))
    )
    size: Annotated[Size, _reduced(dict, _job_size)] = _at("spec", default=Size())
    suspended: bool = _at("spec.suspend", "spec.runPolicy.suspend", default=False)
    ending: Annotated[Condition | None, _condition(*_ENDING_WORDS, "Suspended")] = _at(
        "status.conditions", default=None
    )
    # Kubeflow leaves this condition's time as it was when the job ends.
    ran: Annotated[Condition | None, _condition("Running", status=None)] = _at("status.conditions", default=None)
    # The words and times of Volcano and Ray.
    state: str = _at("status.state.phase", "status.jobDeploymentStatus")
    ray_outcome: str = _at("status.jobStatus")
    changed: Time = _at("status.state.lastTransitionTime", "status.endTime", default=None)
    ray_cluster: str = _at("status.rayClusterName")
    priority_class: str = _at("spec.priorityClassName", *_templates("spec", "priorityClassName"))
    selects_spot: Annotated[bool, _reduced(dict, is_spot)] = _at(*_templates("spec", "nodeSelector"), default=False)


def _preemptions(evictions: list[Any]) -> int:
    return sum(each["count"] for each in evictions if each["reason"] == "Preempted")


class EntryRecord(Owned):
    """Kueue's Workload."""

    priority: int = _at("spec.priority", default=0)
    admitted: Annotated[Condition | None, _condition("Admitted")] = _at("status.conditions", default=None)
    # It turns false, with a new time, when the workload is admitted again.
    preempted: Annotated[Condition | None, _condition("Preempted", status=None)] = _at(
        "status.conditions", default=None
    )
    preemptions: Annotated[int, _reduced(list, _preemptions)] = _at("status.schedulingStats.evictions", default=0)
    # The second spelling is that of v1beta1.
    past_seconds: int = _at(
        "status.accumulatedPastExecutionTimeSeconds", "status.accumulatedPastExexcutionTimeSeconds", default=0
    )


class EventRecord(LenientWire):
    model_config = ConfigDict(validate_by_name=True)

    namespace: str = _at("metadata.namespace")
    about: str = _at("involvedObject.kind")
    name: str = _at("involvedObject.name")
    first: Time = _at("firstTimestamp", default=None)
    time: Time = _at("eventTime", default=None)


POD_RECORDS = viewed_as(PODS, PodRecord)
ENTRY_RECORDS = viewed_as(WORKLOADS, EntryRecord)
EVENT_RECORDS = viewed_as(EVENTS, EventRecord)
JOB_RECORDS = {kind: viewed_as(kind.resource, JobRecord) for kind in kinds.KINDS if kind is not kinds.POD}
RECORDS: tuple[Resource[Any], ...] = (POD_RECORDS, ENTRY_RECORDS, EVENT_RECORDS, *JOB_RECORDS.values())
