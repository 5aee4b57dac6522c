"""Every call that trainsleuth can make to an API server. Other GETs return Secrets, or open a shell or a proxy."""

from typing import Any, Literal

from trainsleuth.platforms.kubernetes import objects
from trainsleuth.platforms.kubernetes.gpu_resources import GPU_RESOURCES
from trainsleuth.platforms.kubernetes.kinds import RESOURCES
from trainsleuth.platforms.kubernetes.resources import TENANTS, Resource
from trainsleuth.platforms.kubernetes.usage.records import RECORDS
from trainsleuth.platforms.wire import Route, Text

Access = Literal["get", "list", "list_everywhere"]

_SELECTION = ("labelSelector", "fieldSelector", "limit", "continue")

GROUPS = Route("kubernetes", "get /apis", "/apis", objects.Groups)
GROUP = Route("kubernetes", "get /apis", "/apis/{group}/{version}", objects.GroupResources)
LOG = Route(
    "kubernetes",
    "get pods/log",
    "/api/v1/namespaces/{namespace}/pods/{name}/log",
    Text,
    ("container", "tailLines", "previous", "sinceTime", "timestamps", "limitBytes"),
)


def _route(resource: Resource[Any], version: str, access: Access) -> Route[Any]:
    root = f"/apis/{resource.group}/{version}" if resource.group else f"/api/{version}"
    scope = "/namespaces/{namespace}" if resource.namespaced and access != "list_everywhere" else ""
    path = f"{root}{scope}/{resource.plural}"
    if access == "get":
        return Route("kubernetes", f"get {resource.name}", path + "/{name}", resource.wire)
    page: Any = objects.Page
    return Route("kubernetes", f"list {resource.name}", path, page[resource.wire], _SELECTION)


_ACCESSES: tuple[Access, ...] = ("get", "list", "list_everywhere")
BY_RESOURCE = {
    (resource, version, access): _route(resource, version, access)
    for resource in (*RESOURCES, TENANTS, *RECORDS, *GPU_RESOURCES)
    for version in resource.versions
    for access in _ACCESSES
}
ROUTES = frozenset((GROUPS, GROUP, LOG, *BY_RESOURCE.values()))
