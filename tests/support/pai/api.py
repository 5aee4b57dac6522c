"""What each action answers, with the defaults that catch a careless client."""

import re
from datetime import datetime, timedelta

from tests.support.pai.jobs import NOW, USER_ID, FakeJob, stamp

DLC, STUDIO = "2020-12-03", "2022-01-12"
_JOB = r"/api/v1/jobs/(?P<job>[^/]+)"
_POD = _JOB + r"/pods/(?P<pod>[^/]+)"
_QUOTA = r"/api/v1/quotas/(?P<quota>[^/]+)"
_ACTIONS = {
    "ListJobs": (DLC, "/api/v1/jobs", "_list_jobs"),
    "GetJob": (DLC, _JOB, "_get_job"),
    "GetJobEvents": (DLC, _JOB + "/events", "_events"),
    "GetPodEvents": (DLC, _POD + "/events", "_events"),
    "GetPodLogs": (DLC, _POD + "/logs", "_logs"),
    "ListJobSanityCheckResults": (DLC, _JOB + "/sanitycheckresults", "_sanity"),
    "GetJobMetrics": (DLC, _JOB + "/metrics", "_metrics"),
    "ListEcsSpecs": (DLC, "/api/v1/ecsspecs", "_ecs_specs"),
    "ListQuotas": (STUDIO, "/api/v1/quotas/", "_list_quotas"),
    "GetQuota": (STUDIO, _QUOTA, "_get_quota"),
    "ListQuotaWorkloads": (STUDIO, _QUOTA + "/workloads", "_workloads"),
    "ListQuotaActiveUserUsages": (STUDIO, _QUOTA + "/activeuserusages", "_usages"),
    "ListNodes": (STUDIO, "/api/v1/nodes", "_nodes"),
    "GetQuotaWorkloadDiagnosis": (STUDIO, _QUOTA + "/workloads/(?P<workload>[^/]+)/diagnosis", "_diagnosis"),
}
_ONLY_IN_GET_JOB = ("RestartRecord", "CustomEnvs", "RoleSystemEnvs", "Description")


class RefusedError(Exception):
    """Its arguments are the HTTP status, the code and the message."""


class Api:
    """The platform's state. Every attribute can be set by a test."""

    def __init__(self):
        self.now = NOW
        # Which end of a log or an event list a limit keeps: "head" or "tail".
        self.keeps = "tail"
        self.event_offset = timedelta(hours=8)
        self.max_page_size = 100
        self.caller = USER_ID
        # Whether the items of ListJobs name their nodes.
        self.lists_nodes = True
        self.jobs = {}
        self.quotas = {}
        self.ecs_specs = [
            {"InstanceType": "ecs.gn7e-c16g1.32xlarge", "Gpu": 8, "GpuType": "A100", "Cpu": 128, "Memory": 1000}
        ]

    def add(self, item):
        """Takes a FakeJob or a FakeQuota, and returns it."""
        (self.jobs if isinstance(item, FakeJob) else self.quotas)[item.id] = item
        return item

    def answer(self, action, version, path, query):
        expected_version, pattern, method = _ACTIONS.get(action, (None, "", ""))
        if version != expected_version or not (found := re.fullmatch(pattern, path)):
            raise RefusedError(404, "InvalidAction.NotFound", "The specified api is not found.")
        ids = found.groupdict()
        for kind, known in (("job", self.jobs), ("quota", self.quotas)):
            if kind in ids:
                ids[kind] = _find(known, ids[kind], kind)
        return getattr(self, method)(query, **ids)

    def _within(self, query, entries, default=timedelta(days=7)):
        start = datetime.fromisoformat(query["StartTime"]) if "StartTime" in query else self.now - default
        end = datetime.fromisoformat(query["EndTime"]) if "EndTime" in query else self.now
        return sorted((entry for entry in entries if start <= entry[0] <= end), key=lambda entry: entry[0])

    def _limited(self, entries, limit):
        return entries[: int(limit)] if self.keeps == "head" else entries[-int(limit) :]

    def _page(self, query, name, items):
        size = min(int(query.get("PageSize", 10)), self.max_page_size)
        start = (int(query.get("PageNumber", 1)) - 1) * size
        return {name: items[start : start + size], "TotalCount": len(items)}

    def _list_jobs(self, query):
        start = query.get("StartTime", stamp(self.now - timedelta(days=7)))
        end = query.get("EndTime", stamp(self.now))
        jobs = [job for job in self.jobs.values() if start <= job.wire["GmtCreateTime"] <= end]
        exact = {"Status": "Status", "WorkspaceId": "WorkspaceId", "UserIdForFilter": "UserId"}
        wanted = {field: query[name] for name, field in exact.items() if name in query}
        if query.get("ShowOwn", "").lower() == "true":
            wanted["UserId"] = self.caller
        for field, value in wanted.items():
            jobs = [job for job in jobs if job.wire[field] == value]
        for name in query.keys() & {"DisplayName", "Username"}:
            jobs = [job for job in jobs if query[name].lower() in self._listed(job)[name].lower()]
        jobs.sort(key=lambda job: job.wire[query.get("SortBy", "GmtCreateTime")])
        page = self._page(query, "Jobs", jobs if query.get("Order") == "asc" else jobs[::-1])
        return page | {"Jobs": [self._listed(job) for job in page["Jobs"]]}

    def _listed(self, job):
        wire = job.wire
        nodes = {"NodeNames": [pod["NodeName"] for pod in wire["Pods"]]} if self.lists_nodes else {}
        shared = {key: value for key, value in wire.items() if key not in _ONLY_IN_GET_JOB}
        return (
            shared | {"RestartTimes": wire.get("RestartTimes", "").partition("/")[0], "Pods": []} | nodes | job.listed
        )

    def _get_job(self, query, job):
        return job.wire

    def _events(self, query, job, pod=None):
        entries = job.pod_events[_incarnation(query, job, pod)] if pod else job.events
        kept = self._limited(self._within(query, entries), query.get("MaxEventsNum", 2000))
        return {
            "JobId": job.id,
            "Events": [f"{time + self.event_offset:%Y-%m-%d %H:%M:%S} {text}" for time, text in kept],
        }

    def _logs(self, query, job, pod):
        uid = _incarnation(query, job, pod)
        entries = job.sidecars.get(query["Containers"], job.logs[uid]) if "Containers" in query else job.logs[uid]
        kept = self._limited(self._within(query, entries), query.get("MaxLines", 2000))
        containers = {"ContainerInfo": {"MainContainer": "pytorch", "SidecarContainers": [*job.sidecars]}}
        return {"JobId": job.id, "PodId": pod, "Logs": [text for _, text in kept]} | (
            containers if job.sidecars else {}
        )

    def _sanity(self, query, job):
        return {"SanityCheckResults": job.sanity, "TotalCount": len(job.sanity)}

    def _metrics(self, query, job):
        def samples(entries):
            kept = self._within(query, entries, timedelta(hours=1))
            if query.get("TimeStep") == "1h":
                kept = kept[::-12][::-1]
            return [{"Time": int(time.timestamp() * 1000), "Value": value} for time, value in kept]

        series = job.metrics[query["MetricType"]].items()
        return {"JobId": job.id, "PodMetrics": [{"PodId": pod, "Metrics": samples(entries)} for pod, entries in series]}

    def _ecs_specs(self, query):
        return self._page(query, "EcsSpecs", _among(self.ecs_specs, "InstanceType", query.get("InstanceTypes")))

    def _list_quotas(self, query):
        kind = query.get("ResourceType", "ECS")
        wires = [quota.wire for quota in self.quotas.values() if quota.wire.get("ResourceType", "ECS") == kind]
        return self._page(query, "Quotas", wires)

    def _get_quota(self, query, quota):
        return {key: value for key, value in quota.wire.items() if key != "QuotaDetails" or _verbose(query)}

    def _workloads(self, query, quota):
        items, ids = quota.workloads, [workload["WorkloadId"] for workload in quota.workloads]
        if query.get("BeforeWorkloadId") in ids:
            items = items[: ids.index(query["BeforeWorkloadId"])]
        items = _among(_among(items, "WorkloadId", query.get("WorkloadIds")), "Status", query.get("Status"))
        return self._page(query, "Workloads", items)

    def _usages(self, query, quota):
        return self._page(query, "QuotaUserUsage", quota.usages) | self._page(query, "QuotaUserUsages", quota.usages)

    def _nodes(self, query):
        nodes = [
            {key: value for key, value in node.items() if not key.startswith("Request") or _verbose(query)}
            for node in _find(self.quotas, query.get("QuotaId"), "quota").nodes
        ]
        return self._page(query, "Nodes", nodes)

    def _diagnosis(self, query, quota, workload):
        return {
            "Diagnosis": {"WorkloadId": workload, "QuotaId": quota.id, **_find(quota.diagnoses, workload, "workload")}
        }


def _find(known, key, kind):
    if key not in known:
        raise RefusedError(404, "NotFound", f"The {kind} {key} is not found.")
    return known[key]


def _incarnation(query, job, pod_id):
    """Without a PodUid the oldest is served, which is the least helpful thing the real API could do."""
    pod = _find({pod["PodId"]: pod for pod in job.wire["Pods"]}, pod_id, "pod")
    return query.get("PodUid") or (pod.get("HistoryPods") or [pod])[0]["PodUid"]


def _among(items, key, comma_list):
    return [item for item in items if comma_list is None or item[key] in comma_list.split(",")]


def _verbose(query):
    return query.get("Verbose", "").lower() == "true"
