"""A job that is about to be submitted, and what is known of the cluster that is to run it."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Literal

from trainsleuth.model.located import Located

_ACCELERATOR = re.compile(r".*/(?:gpu|npu|mig-.*|Ascend\d.*)")


def is_accelerator(resource: str) -> bool:
    return bool(_ACCELERATOR.fullmatch(resource))


def is_inside(path: str, folder: str) -> bool:
    return f"{posixpath.normpath(path)}/".startswith(posixpath.normpath(folder).rstrip("/") + "/")


@dataclass(frozen=True)
class Mount:
    at: Located
    path: str
    volume: str
    # `shared` is any other storage that outlives the pod, and `missing` a volume that is not declared.
    kind: Literal["host", "claim", "shared", "memory", "scratch", "missing"]
    # The host's path or the claim's name.
    source: Located
    read_only: bool

    @property
    def keeps_writes(self) -> bool:
        return self.kind in ("host", "claim", "shared") and not self.read_only


@dataclass(frozen=True, eq=False)
class Task:
    """Pods that are alike. `container` is the one that trains, and is unset where there is none."""

    name: str
    at: Located
    replicas: int
    container: Located
    # With the init containers and the sidecars.
    containers: list[Located]
    # The others that run beside it.
    sidecars: list[Located]
    env: dict[str, str]
    mounts: list[Mount]
    # Those of any of its containers that name no volume.
    undeclared: list[Mount]
    # Of one pod, by resource name.
    requests: dict[str, float]
    # Amounts that Kubernetes cannot read, each with its resource.
    bad_amounts: list[tuple[str, Located]]
    # Resources whose request Kubernetes refuses beside their limit.
    over_limit: list[str]
    selector: dict[str, str]
    shares_host_memory: bool
    # The shell text that the container runs, in order.
    scripts: list[Located] = field(default_factory=list)
    first_rank: int = 0
    is_head: bool = False
    # False where the pods only wait for a launcher, or are one.
    runs_own_processes: bool = True

    @property
    def image(self) -> Located:
        return self.container["image"]

    @property
    def gpus(self) -> int:
        return int(sum(amount for name, amount in self.requests.items() if is_accelerator(name)))

    @property
    def devices(self) -> dict[str, float]:
        return {name: amount for name, amount in self.requests.items() if "/" in name and amount}

    @property
    def ranks(self) -> range:
        return range(self.first_rank, self.first_rank + self.replicas)

    def request_of(self, resource: str) -> Located:
        resources = self.container["resources"]
        return resources["requests"].entries.get(resource) or resources["limits"].entries.get(resource) or resources

    def mount_of(self, path: str) -> Mount | None:
        """The innermost one that holds an absolute path."""
        holding = [mount for mount in self.mounts if mount.path and is_inside(path, mount.path)]
        return max(holding, key=lambda mount: len(mount.path), default=None)


@dataclass(frozen=True)
class Submission:
    at: Located
    kind: str
    tasks: list[Task]
    # Its tasks join one Ray cluster, under wrappers that run their scripts. Otherwise it is a plain manifest.
    is_wrapped: bool = False
    # Its pods are of no use until all of them run.
    is_gang: bool = True
    # False where a runtime in the cluster supplies the pod templates.
    has_templates: bool = True
    processes_per_pod: Located | None = None

    @property
    def name(self) -> str:
        return self.at["metadata.name"].text

    @property
    def pods(self) -> int:
        return sum(task.replicas for task in self.tasks)

    @property
    def head(self) -> Task | None:
        return next((task for task in self.tasks if task.is_head), None)


@dataclass(frozen=True)
class NodeFit:
    # For each task that no node could ever take: what rules the nodes out, and how many each.
    homeless: dict[str, dict[str, int]]
    # None when it is not proven either way.
    ever: bool | None
    now: bool | None
    nodes: int


@dataclass(frozen=True)
class QuotaRoom:
    quota: str
    resource: str
    # None where the quota bars pods that do not state this resource, and one of them does not.
    demand: float | None
    largest_pod: float
    limit: float
    used: float
    # False where more can be borrowed.
    is_hard: bool = True


@dataclass(frozen=True)
class ClusterFit:
    # None when they were not read.
    nodes: NodeFit | None = None
    quotas: list[QuotaRoom] = field(default_factory=list)
    has_all_quotas: bool = False
