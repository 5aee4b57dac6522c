"""Translates the workload diagnosis: the scheduler's own account of a wait."""

from collections import defaultdict

from trainsleuth.model.job import ResourceName, Resources
from trainsleuth.model.queue import CheckName, HyperNode, NodeGroup, Obstacle, QuotaCheck, SchedulerView
from trainsleuth.platforms.pai.studio_wire import Amount, Check, Findings, Scheduling
from trainsleuth.platforms.pai.values import resources

PASSED = {"Succeeded": True, "Failed": False}
_RESOURCES: dict[str, ResourceName] = {"gpu": "gpu", "cpu": "cpu", "memory": "memory_gib"}
_OBSTACLES: dict[str, Obstacle] = {
    "OutOfGPU": "full",
    "NotEnoughGPU": "full",
    "OutOfCPU": "full",
    "NotEnoughCPU": "full",
    "OutOfMemory": "full",
    "NotEnoughMemory": "full",
    "NodeUnschedulable": "cordoned",
    "AIMasterBlackList": "blocklist",
    "GPUUnhealthy": "unhealthy",
    "UntolerateNodeTaint": "placement",
    "DriverVersionMismatch": "placement",
    "GPUTopologyLimit": "placement",
    "NetworkTopologyNotSatisfied": "placement",
    "NodeAffinityUnsatisfied": "placement",
}


def amount(wire: Amount | None) -> Resources:
    return resources(wire.GPU, wire.CPU, wire.Memory) if wire else Resources()


def translate_diagnosis(findings: Findings) -> SchedulerView:
    limits, scheduling = findings.ResourceDiagnosis, findings.SchedulingDiagnosis
    checks: dict[CheckName, Check | None] = {
        "own_quota": limits.SelfQuotaLimit,
        "ancestor_quota": limits.AncestorQuotaLimit,
        "user_limit": limits.UserLimit,
        "queue_strategy": limits.QueueStrategyLimit,
    }
    fitting = [
        node.NodeName for node in scheduling.TotalNodes if node.WorkloadSchedulingStatusOnNode.AvailableForWorkload
    ]
    return SchedulerView(
        strategy=findings.QueueStrategy or None,
        checks=[_check(name, check) for name, check in checks.items() if check],
        placed=PASSED.get(scheduling.Status),
        pods=scheduling.TaskNum,
        schedulable_pods=scheduling.SchedulableNum,
        available_nodes=scheduling.AvailableNodeNames or fitting,
        unavailable=_node_groups(scheduling),
        hyper_nodes=[
            HyperNode(
                name=node.NodeName,
                nodes=node.SubNodeCount,
                available_nodes=node.AvailableNodeCount,
                required_nodes=node.MinAvailable,
                fits=node.WorkloadSchedulingStatusOnNode.AvailableForWorkload,
                status=node.WorkloadSchedulingStatusOnNode.AvailableForWorkloadStatus or None,
            )
            for node in scheduling.TotalHyperNodes
        ],
    )


def _check(name: CheckName, check: Check) -> QuotaCheck:
    return QuotaCheck(
        name=name,
        passed=PASSED.get(check.Status),
        exceeded=[_RESOURCES[key] for key in map(str.lower, check.ExceedResources) if key in _RESOURCES],
        used=amount(check.Used),
        limit=amount(check.Limit),
        blocking_workloads=check.WorkloadIds,
    )


def _node_groups(scheduling: Scheduling) -> list[NodeGroup]:
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for group in scheduling.UnschedulableNodes:
        groups[group.Reason] += group.Nodes
    grouped = {name for names in groups.values() for name in names}
    for node in scheduling.TotalNodes:
        fit = node.WorkloadSchedulingStatusOnNode
        if fit.AvailableForWorkload is False and node.NodeName not in grouped:
            groups[fit.UnschedulableInfo].append(node.NodeName)
    return [
        NodeGroup(reason=reason or "Unavailable", obstacle=_OBSTACLES.get(reason, "other"), nodes=nodes)
        for reason, nodes in groups.items()
        if nodes
    ]
