"""Synthetic quotas and workload diagnoses in PaiStudio's wire format. A GPU comes with 12 CPUs and 100 GiB."""

from dataclasses import dataclass, field

from tests.support.pai.jobs import stamp

QUOTA_ID = "quota1a2b3c4d5e6"


def _amount(gpus):
    return {"GPU": str(gpus), "CPU": str(12 * gpus), "Memory": f"{100 * gpus}Gi"}


@dataclass
class FakeQuota:
    """Each part is as the API returns it, and can be edited freely. Without a diagnosis, that call answers 404."""

    wire: dict
    nodes: list
    usages: list
    workloads: list = field(default_factory=list)
    diagnoses: dict = field(default_factory=dict)

    @property
    def id(self):
        return self.wire["QuotaId"]

    def enqueue(self, workload_id, gpus, diagnosis=None, **fields):
        """Puts a workload at the back of the queue. `fields` are added as they are, such as `Reason="..."`."""
        place = {"Status": "Enqueued", "Position": len(self.workloads) + 1}
        self.workloads.append({"WorkloadId": workload_id, **place, "Resource": _amount(gpus), **fields})
        if diagnosis:
            self.diagnoses[workload_id] = diagnosis

    def hold(self, workload_id, gpus, user, since, kind="dsw", **fields):
        """Adds a workload that runs: a notebook, or with `kind` a service ("eas") or a job ("dlc")."""
        state = {"Status": "Dequeued", "WorkloadStatus": "Running", "WorkloadType": kind, "QuotaId": self.id}
        times = {"GmtCreatedTime": stamp(since), "GmtDequeuedTime": stamp(since)}
        names = {"WorkloadId": workload_id, "WorkloadName": workload_id, "UserName": user}
        self.workloads.append({**names, **state, **times, "Resource": _amount(gpus), **fields})


def make_quota(*, quota_id=QUOTA_ID, used=(8, 8, 8, 4), gpus_per_node=8, holders=None):
    """A quota with a node for each figure in `used`, its GPUs in use. `holders` maps user names to GPUs."""
    holders = {"alice": sum(used)} if holders is None else holders
    details = {"AllocatableQuota": _amount(gpus_per_node * len(used)), "AllocatedQuota": _amount(sum(used))}
    return FakeQuota(
        {
            "QuotaId": quota_id,
            "QuotaName": "llm-team",
            "QueueStrategy": "PaiStrategyStrictFIFO",
            "QuotaDetails": details,
        },
        nodes=[
            {
                "NodeName": f"gpu-node-{index:02}",
                "NodeStatus": "Ready",
                **_amount(gpus_per_node),
                **{f"Request{name}": figure for name, figure in _amount(gpus).items()},
            }
            for index, gpus in enumerate(used)
        ],
        usages=[
            {"UserId": f"20000{index}", "Username": user, "WorkloadCount": 1, "Resources": {"Used": _amount(gpus)}}
            for index, (user, gpus) in enumerate(holders.items())
        ],
    )


def make_diagnosis(
    failed=None, *, used=28, limit=32, blocking=(), pods=2, available=(), unschedulable=None, hyper_nodes=()
):
    """What the scheduler says of one workload.

    `failed` is the check that fails: "SelfQuotaLimit", "AncestorQuotaLimit", "UserLimit" or "QueueStrategyLimit".
    `used` and `limit` are GPUs. `unschedulable` maps a reason, such as "NotEnoughGPU", to node names; with it or with
    `hyper_nodes`, which are (name, nodes, available nodes, nodes required), the reply also covers placement.
    """
    checks = {
        name: {"Status": "Succeeded", "ExceedResources": [], "Used": _amount(used), "Limit": _amount(limit)}
        for name in ("SelfQuotaLimit", "AncestorQuotaLimit", "UserLimit")
    } | {"QueueStrategyLimit": {"Status": "Succeeded"}}
    if failed:
        exceeded = [] if failed == "QueueStrategyLimit" else ["GPU"]
        checks[failed].update(Status="Failed", ExceedResources=exceeded, WorkloadIds=list(blocking))
    diagnosis = {"QueueStrategy": "FIFO", "ResourceDiagnosis": checks}
    if unschedulable or hyper_nodes or available:
        diagnosis["SchedulingDiagnosis"] = {
            "Status": "Succeeded" if len(available) >= pods else "Failed",
            "TaskNum": pods,
            "SchedulableNum": min(len(available), pods),
            "AvailableNodeNames": list(available),
            "UnschedulableNodes": [
                {"Reason": reason, "Nodes": nodes} for reason, nodes in (unschedulable or {}).items()
            ],
            "TotalHyperNodes": [_hyper_node(*figures) for figures in hyper_nodes],
        }
    return diagnosis


def _hyper_node(name, nodes, available, required):
    status = "Available" if available >= required else "PartiallyAvailable" if available else "Unavailable"
    return {
        "NodeName": name,
        "SubNodeCount": nodes,
        "AvailableNodeCount": available,
        "MinAvailable": required,
        "WorkloadSchedulingStatusOnNode": {
            "AvailableForWorkload": available >= required,
            "AvailableForWorkloadStatus": status,
        },
    }
