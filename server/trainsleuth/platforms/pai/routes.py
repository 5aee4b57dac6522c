"""Every call that trainsleuth can make to PAI. Other GETs of the same API hand out tokens and terminals."""

from typing import NamedTuple

from trainsleuth.platforms.pai import dlc_wire as dlc
from trainsleuth.platforms.pai import studio_wire as studio
from trainsleuth.platforms.wire import Route, Wire


class Service(NamedTuple):
    host: str
    version: str
    override: str
    ram_prefix: str


SERVICES = {
    "dlc": Service("pai-dlc", "2020-12-03", "TRAINSLEUTH_PAI_DLC_ENDPOINT", "paidlc"),
    "studio": Service("pai", "2022-01-12", "TRAINSLEUTH_PAI_STUDIO_ENDPOINT", "pai"),
}

_JOB = "/api/v1/jobs/{JobId}"
_POD = _JOB + "/pods/{PodId}"
_QUOTA = "/api/v1/quotas/{QuotaId}"
_WINDOW = ("StartTime", "EndTime")
_PAGE = ("PageNumber", "PageSize")
_JOB_FILTERS = ("WorkspaceId", "Status", "DisplayName", "ShowOwn", "FromAllWorkspaces", "UserIdForFilter", "Username")

LIST_JOBS = Route("dlc", "ListJobs", "/api/v1/jobs", dlc.JobPage, (*_JOB_FILTERS, "SortBy", "Order", *_WINDOW, *_PAGE))
GET_JOB = Route("dlc", "GetJob", _JOB, dlc.JobItem, ("NeedDetail",))
JOB_EVENTS = Route("dlc", "GetJobEvents", _JOB + "/events", dlc.EventLines, ("MaxEventsNum", *_WINDOW))
POD_EVENTS = Route("dlc", "GetPodEvents", _POD + "/events", dlc.EventLines, ("PodUid", "MaxEventsNum", *_WINDOW))
POD_LOGS = Route("dlc", "GetPodLogs", _POD + "/logs", dlc.LogLines, ("PodUid", "Containers", "MaxLines", *_WINDOW))
SANITY_CHECKS = Route("dlc", "ListJobSanityCheckResults", _JOB + "/sanitycheckresults", dlc.SanityResults)
JOB_METRICS = Route("dlc", "GetJobMetrics", _JOB + "/metrics", dlc.JobMetrics, ("MetricType", "TimeStep", *_WINDOW))
ECS_SPECS = Route("dlc", "ListEcsSpecs", "/api/v1/ecsspecs", dlc.EcsSpecPage, ("InstanceTypes", *_PAGE))

LIST_QUOTAS = Route(
    "studio", "ListQuotas", "/api/v1/quotas/", studio.QuotaPage, ("ResourceType", "WorkspaceIds", *_PAGE)
)
GET_QUOTA = Route("studio", "GetQuota", _QUOTA, studio.QuotaItem, ("Verbose",))
WORKLOADS = Route(
    "studio",
    "ListQuotaWorkloads",
    _QUOTA + "/workloads",
    studio.WorkloadPage,
    ("WorkloadIds", "BeforeWorkloadId", "Status", *_PAGE),
)
USER_USAGES = Route("studio", "ListQuotaActiveUserUsages", _QUOTA + "/activeuserusages", studio.UsagePage, _PAGE)
NODES = Route("studio", "ListNodes", "/api/v1/nodes", studio.NodePage, ("QuotaId", "Verbose", *_PAGE))
DIAGNOSIS = Route("studio", "GetQuotaWorkloadDiagnosis", _QUOTA + "/workloads/{JobId}/diagnosis", studio.DiagnosisReply)

ROUTES: tuple[Route[Wire], ...] = (
    LIST_JOBS,
    GET_JOB,
    JOB_EVENTS,
    POD_EVENTS,
    POD_LOGS,
    SANITY_CHECKS,
    JOB_METRICS,
    ECS_SPECS,
    LIST_QUOTAS,
    GET_QUOTA,
    WORKLOADS,
    USER_USAGES,
    NODES,
    DIAGNOSIS,
)


def ram_action(route: Route[Wire]) -> str:
    prefix = "paistudio" if route is DIAGNOSIS else SERVICES[route.service].ram_prefix
    return f"{prefix}:{route.action}"
