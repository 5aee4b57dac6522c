"""What usage keeps of each object. The records are flat and small, because a cluster has tens of thousands."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
from pydantic import AliasChoices, AliasPath, AwareDatetime, BeforeValidator, ConfigDict, Field

from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.objects import Condition, TenantSpec
from trainsleuth.platforms.kubernetes.objects.skimming import Reads
from trainsleuth.platforms.kubernetes.quantities import pod_request, resources
from trainsleuth.platforms.kubernetes.resources import EVENTS, PODS, WORKLOADS, Resource, viewed_as
from trainsleuth.platforms.kubernetes.usage.marks import kept
from trainsleuth.platforms.wire import LenientWire

_Path = tuple[str | int, ...]
# Checked without a call into Python. A container that never started is dated 1970.
Time = Annotated[AwareDatetime, Field(gt=datetime(2001, 1, 1, tzinfo=UTC), lt=datetime(2500, 1, 1, tzinfo=UTC))] | None

_ENDING_WORDS = [word for words in kinds.ENDINGS.values() for word in words]


class Size(NamedTuple):
    pods: int = 0
    gpus: float = 0
    cpus: float = 0
    # It asks for a share of a GPU, such as a MIG slice.
    shares: bool = False
    # Of a job, the labels, node selector and priority class of a template that asks for GPUs.
    marks: dict[str, str] | None = None


class Change(NamedTuple):
    """A condition, without its words."""

    type: str
    time: Time
    holds: bool


def _at(*paths: _Path | str, default: Any = "") -> Any:
    """The first of these places that the object has. Text is a path with dots."""
    steps = (path.split(".") if isinstance(path, str) else path for path in paths)
    return Field(default, validation_alias=AliasChoices(*(AliasPath(str(first), *rest) for first, *rest in steps)))


def _reduced(raw: type, reduce: Callable[[Any], Any]) -> BeforeValidator:
    """Applies to a value of the type that the API sends. One of another type was reduced before it was recorded."""

    def validate(value: Any) -> Any:
        try:
            return reduce(value) if type(value) is raw else value
        except (AttributeError, LookupError, TypeError, RecursionError):
            raise ValueError("not of the usual form") from None

    return BeforeValidator(validate)


def _condition(*types: str, status: str | None = "True") -> BeforeValidator:
    """The first of these that the object has. Without a `status`, whatever its own is."""

    def first(conditions: list[Any]) -> Any:
        # A recording has a `Change` as a list too.
        if conditions and type(conditions[0]) is str:
            return conditions
        held = {each.get("type"): each for each in conditions if status in (None, each.get("status"))}
        found = next(filter(None, map(held.get, types)), None)
        return found and (found["type"], found.get("lastTransitionTime"), found.get("status") == "True")

    return _reduced(list, first)


def _disruption(conditions: list[Any]) -> Any:
    return next((each for each in conditions if each["type"] == "DisruptionTarget" and each["status"] == "True"), None)


def _pod_size(spec: dict[str, Any]) -> Size:
    parts = spec.get("containers"), spec.get("initContainers")
    asked = [[(each.get("resources"), each.get("restartPolicy")) for each in part or ()] for part in parts]
    return _size_of(msgspec.json.encode(asked))


@lru_cache(maxsize=4096)
def _size_of(asked: bytes) -> Size:
    parts = msgspec.json.decode(asked)
    main, init = ([{"resources": size, "restartPolicy": policy} for size, policy in each] for each in parts)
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


def _job_size(spec: dict[str, Any]) -> tuple[Any, ...]:
    pods, gpus, cpus, shares = 0, 0.0, 0.0, False
    marks = {}
    for count, template in _pod_sets(spec):
        each = _pod_size(pod := template["spec"])
        pods, gpus, cpus = pods + count, gpus + count * each.gpus, cpus + count * each.cpus
        if each.gpus or each.shares:
            shares = shares or each.shares
            marks = {**template.get("metadata", {}).get("labels", {}), **pod.get("nodeSelector", {})}
            if priority_class := spec.get("priorityClassName") or pod.get("priorityClassName"):
                marks["priorityClassName"] = priority_class
    return pods, gpus, cpus, shares, kept(marks)


def _running_since(conditions: list[Any]) -> Any:
    """Kubeflow leaves this condition's time as it was when the job ends."""
    return next((each.get("lastTransitionTime") for each in conditions if each.get("type") == "Running"), None)


_Marks = Annotated[dict[str, str] | None, _reduced(dict, kept)]


class Record(LenientWire):
    # A number needs no redacting.
    model_config = ConfigDict(validate_by_name=True, ser_json_temporal="seconds")

    namespace: str = _at("metadata.namespace")


class Owned(Record):
    owner: str = _at(("metadata", "ownerReferences", 0, "name"))
    owner_kind: str = _at(("metadata", "ownerReferences", 0, "kind"))
    owner_api: str = _at(("metadata", "ownerReferences", 0, "apiVersion"))


class Submitted(Owned):
    name: str = _at("metadata.name")
    created: Time = _at("metadata.creationTimestamp", default=None)
    started: Time = _at("status.startTime", default=None)
    labels: _Marks = _at("metadata.labels", default=None)
    annotations: _Marks = _at("metadata.annotations", default=None)


class PodRecord(Submitted):
    size: Annotated[Size, _reduced(dict, _pod_size), Reads(TenantSpec)] = _at("spec", default=Size())
    node: str = _at("spec.nodeName")
    phase: str = _at("status.phase", default="Pending")
    reason: str = _at("status.reason")
    waiting: str = _at(*(("status", "containerStatuses", n, "state", "waiting", "reason") for n in (0, 1, 2)))
    finished: Time = _at(
        *(("status", "containerStatuses", n, "state", "terminated", "finishedAt") for n in (0, 1, 2)), default=None
    )
    disruption: Annotated[Condition | None, _reduced(list, _disruption)] = _at("status.conditions", default=None)
    priority: int = _at("spec.priority", default=0)
    priority_class: str = _at("spec.priorityClassName")
    selector: _Marks = _at("spec.nodeSelector", default=None)


class JobRecord(Submitted):
    queue: str = _at("spec.queue", "spec.runPolicy.schedulingPolicy.queue")
    size: Annotated[Size, _reduced(dict, _job_size)] = _at("spec", default=Size())
    suspended: bool = _at("spec.suspend", "spec.runPolicy.suspend", default=False)
    ending: Annotated[Change | None, _condition(*_ENDING_WORDS, "Suspended")] = _at("status.conditions", default=None)
    ran: Annotated[Time, _reduced(list, _running_since)] = _at("status.conditions", default=None)
    # The words and times of Volcano and Ray.
    state: str = _at("status.state.phase", "status.jobDeploymentStatus")
    ray_outcome: str = _at("status.jobStatus")
    changed: Time = _at("status.state.lastTransitionTime", "status.endTime", default=None)
    ray_cluster: str = _at("status.rayClusterName")


def _preemptions(evictions: list[Any]) -> int:
    return sum(each["count"] for each in evictions if each["reason"] == "Preempted")


class EntryRecord(Owned):
    """Kueue's Workload."""

    priority: int = _at("spec.priority", default=0)
    admitted: Annotated[Change | None, _condition("Admitted")] = _at("status.conditions", default=None)
    # It turns false, with a new time, when the workload is admitted again.
    preempted: Annotated[Change | None, _condition("Preempted", status=None)] = _at("status.conditions", default=None)
    preemptions: Annotated[int, _reduced(list, _preemptions)] = _at("status.schedulingStats.evictions", default=0)
    # The second spelling is that of v1beta1.
    past_seconds: int = _at(
        "status.accumulatedPastExecutionTimeSeconds", "status.accumulatedPastExexcutionTimeSeconds", default=0
    )


class EventRecord(Record):
    about: str = _at("involvedObject.kind")
    name: str = _at("involvedObject.name")
    first: Time = _at("firstTimestamp", default=None)
    time: Time = _at("eventTime", default=None)


POD_RECORDS = viewed_as(PODS, PodRecord)
ENTRY_RECORDS = viewed_as(WORKLOADS, EntryRecord)
EVENT_RECORDS = viewed_as(EVENTS, EventRecord)
JOB_RECORDS = {kind: viewed_as(kind.resource, JobRecord) for kind in kinds.KINDS if kind is not kinds.POD}
RECORDS: tuple[Resource[Any], ...] = (POD_RECORDS, ENTRY_RECORDS, EVENT_RECORDS, *JOB_RECORDS.values())
