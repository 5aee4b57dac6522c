"""The resources that trainsleuth reads, and the one interface through which it reads them. Secrets are not here."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Protocol

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.kubernetes import objects
from trainsleuth.platforms.wire import W


@dataclass(frozen=True)
class Resource(Generic[W]):
    kind: str
    plural: str
    wire: type[W]
    group: str = ""
    # The preferred first.
    versions: tuple[str, ...] = ("v1",)
    namespaced: bool = True
    # In place of the usual number of objects to a page.
    page_size: int | None = None

    @property
    def name(self) -> str:
        """As kubectl and RBAC messages write it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


def viewed_as(resource: Resource[Any], wire: type[W]) -> Resource[W]:
    """The same resource, with other fields kept."""
    return Resource(resource.kind, resource.plural, wire, resource.group, resource.versions, resource.namespaced)


_KUEUE = ("kueue.x-k8s.io", ("v1beta2", "v1beta1"))
_VOLCANO = ("scheduling.volcano.sh", ("v1beta1",))

PODS = Resource("Pod", "pods", objects.PodObject)
TENANTS = viewed_as(PODS, objects.Tenant)
EVENTS = Resource("Event", "events", objects.EventObject)
NODES = Resource("Node", "nodes", objects.NodeObject, namespaced=False)
QUOTAS = Resource("ResourceQuota", "resourcequotas", objects.ResourceQuota)
WORKLOADS = Resource("Workload", "workloads", objects.QueueEntry, *_KUEUE)
LOCAL_QUEUES = Resource("LocalQueue", "localqueues", objects.Queue, *_KUEUE)
CLUSTER_QUEUES = Resource("ClusterQueue", "clusterqueues", objects.Queue, *_KUEUE, namespaced=False)
POD_GROUPS = Resource("PodGroup", "podgroups", objects.QueueEntry, *_VOLCANO)
VOLCANO_QUEUES = Resource("Queue", "queues", objects.Queue, *_VOLCANO, namespaced=False)
RAY_CLUSTERS = Resource("RayCluster", "rayclusters", objects.JobObject, "ray.io")
NOTEBOOKS = Resource("Notebook", "notebooks", objects.Object, "kubeflow.org", ("v1", "v1beta1"))

SUPPORTING: tuple[Resource[Any], ...] = (
    *(EVENTS, QUOTAS, NODES, RAY_CLUSTERS, NOTEBOOKS),
    *(WORKLOADS, LOCAL_QUEUES, CLUSTER_QUEUES, POD_GROUPS, VOLCANO_QUEUES),
)

# The most objects that one listing reads.
MOST_OBJECTS = 20_000


class Cluster(Protocol):
    """A cluster's objects. A resource that is not installed has none. Methods raise `TrainsleuthError`."""

    @property
    def is_live(self) -> bool:
        """False for saved output, which holds some of the objects and does not say when it was saved."""

    @property
    def context(self) -> str | None: ...

    async def close(self) -> None: ...

    async def learn(self, question: str, find_out: Callable[[], Awaitable[str]]) -> str:
        """Settles a question once, for every caller and for a replay."""

    async def caller_names(self) -> list[str]: ...

    async def serves(self, resource: Resource[Any]) -> bool: ...

    async def get(self, resource: Resource[W], namespace: str | None, name: str) -> W | None: ...

    async def select(
        self,
        resource: Resource[W],
        namespace: str | None,
        labels: Mapping[str, str] | str | None = None,
        fields: str | None = None,
        most: int = MOST_OBJECTS,
    ) -> list[W]:
        """All that match, in all namespaces if none is given. More than `most` is an error.

        `labels` as text is a selector in kubectl's syntax, which saved output does not apply.
        """

    async def select_some(
        self, resource: Resource[W], namespace: str | None, fields: str | None, most: int, deadline: float | None
    ) -> tuple[list[W], TrainsleuthError | None]:
        """Those that were read by the `deadline` on the event loop's clock, and why they are not all."""

    async def count(self, resource: Resource[Any], namespace: str | None) -> int:
        """How many there are, at the cost of reading one."""

    async def log(
        self,
        namespace: str,
        pod: str,
        container: str | None,
        lines: int | None,
        previous: bool,
        since: datetime | None = None,
    ) -> list[str]:
        """The newest lines, each after its timestamp. With no number of `lines`, the oldest, up to a size limit."""
