"""Every request that is sent to the gateway. Other GETs of it return an agent's private key or open a shell."""

from trainsleuth.platforms.rlark import objects
from trainsleuth.platforms.rlark.objects import Page
from trainsleuth.platforms.wire import Route, Wire

_GROUP = "/api/v1/rlinf.io/v1alpha1"
_SELECTION = ("namespace", "labelSelector", "limit", "offset", "continue")

JOBS = Route("rlark", "list jobs", f"{_GROUP}/jobs", Page[objects.JobObject], _SELECTION)
TASKS = Route("rlark", "list tasks", f"{_GROUP}/tasks", Page[objects.TaskObject], _SELECTION)
PODS = Route("rlark", "list pods", f"{_GROUP}/pods", Page[objects.PodObject], _SELECTION)
NODES = Route("rlark", "list nodes", f"{_GROUP}/nodes", Page[objects.NodeObject], _SELECTION)
DOMAINS = Route("rlark", "list domains", f"{_GROUP}/domains", Page[objects.Object], _SELECTION)
JOB = Route("rlark", "get job", _GROUP + "/jobs/{name}", objects.JobObject)
NODE = Route("rlark", "get node", _GROUP + "/nodes/{name}", objects.NodeObject, ("namespace",))
LOGS = Route("rlark", "get job logs", _GROUP + "/jobs/{name}/logs", objects.Logs)
POD_EVENTS = Route("rlark", "get pod events", _GROUP + "/pods/{name}/events", objects.PodEvents)
STORAGE_CLASSES = Route("rlark", "list storage classes", "/api/v1/storage/storageclass", objects.StorageClasses)
REGISTRIES = Route("rlark", "list image registries", "/api/v1/image-registries", objects.Registries)

LISTS: tuple[Route[Wire], ...] = (JOBS, TASKS, PODS, NODES, DOMAINS)
ROUTES = frozenset((*LISTS, JOB, NODE, LOGS, POD_EVENTS, STORAGE_CLASSES, REGISTRIES))
