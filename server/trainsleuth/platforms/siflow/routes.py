"""Every call that trainsleuth can make to SiFlow. `GET /task-service/v1/tasks/stop/{uuid}` stops a task."""

import re

from trainsleuth.platforms.siflow import replies
from trainsleuth.platforms.wire import Route, Wire

_TASKS = "/task-service/v1/tasks"
_RESOURCES = "/resource-service/v1"
_PAGE = ("page", "pageSize")
# The usual form of an id is too wide: with the id `stop`, the route to a task's pods would stop a task.
_TASK_ID = r"[0-9a-fA-F][0-9a-fA-F-]{0,63}"
_IDS = (("uuid", _TASK_ID),)


def is_task_id(text: str) -> bool:
    return re.fullmatch(_TASK_ID, text) is not None


LIST_TASKS = Route(
    "siflow",
    "tasks.list",
    _TASKS,
    replies.Page[replies.TaskRow],
    (*_PAGE, "status", "name", "owners", "resourcePools", "isTaskAdmin"),
)
GET_TASK = Route("siflow", "tasks.get", _TASKS + "/{uuid}", replies.TaskReply, forms=_IDS)
LIST_PODS = Route("siflow", "tasks.list_pods", _TASKS + "/{uuid}/pods", replies.Rows[replies.PodRow], forms=_IDS)
QUOTAS = Route(
    "siflow", "instances.list_quotas", _RESOURCES + "/instances", replies.Rows[replies.QuotaRow], ("region", "cluster")
)
USER_QUOTAS = Route(
    "siflow",
    "quotas.get_user_quotas",
    _RESOURCES + "/user-quota",
    replies.Rows[replies.UserQuotaRow],
    ("instanceQuotaId",),
)
POOL_USAGE = Route(
    "siflow",
    "instances.get_user_instances_pool",
    _RESOURCES + "/user-instances-pool",
    replies.Rows[replies.PoolUsageRow],
)
NODE_POLICIES = Route(
    "siflow",
    "node_schedule_strategies.list",
    _RESOURCES + "/node-blacklists",
    replies.Page[replies.PolicyRow],
    (*_PAGE, "onlyEnabled", "scope"),
)

ROUTES: tuple[Route[Wire], ...] = (LIST_TASKS, GET_TASK, LIST_PODS, QUOTAS, USER_QUOTAS, POOL_USAGE, NODE_POLICIES)
