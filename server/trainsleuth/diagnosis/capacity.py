"""Compares a job's demand with a quota and its nodes."""

from trainsleuth.model.job import RESOURCE_NAMES, Job, ResourceName, Resources
from trainsleuth.model.queue import Node, QueueFacts, QuotaCheck
from trainsleuth.model.verdict import CheckResult, Fragmentation, Shortfall


def shortfall(job: Job, name: ResourceName, used: Resources, limit: Resources) -> Shortfall:
    requested, taken, most = job.demand(name), used.amount(name), limit.amount(name)
    gap = None if requested is None or taken is None or most is None else taken + requested - most
    return Shortfall(resource=name, requested=requested, used=taken, limit=most, gap=gap if gap and gap > 0 else None)


def shortfalls(job: Job, used: Resources, limit: Resources) -> list[Shortfall]:
    return [each for name in RESOURCE_NAMES if (each := shortfall(job, name, used, limit)).gap]


def check_result(job: Job, check: QuotaCheck) -> CheckResult:
    named = [shortfall(job, name, check.used, check.limit) for name in check.exceeded]
    named += [Shortfall(resource=name, requested=job.demand(name), gap=gap) for name, gap in _stated_gaps(check)]
    return CheckResult(
        name=check.name,
        passed=check.passed,
        shortfalls=(named or shortfalls(job, check.used, check.limit)) if check.passed is False else [],
        blocking_workloads=check.blocking_workloads[:3],
    )


def _stated_gaps(check: QuotaCheck) -> list[tuple[ResourceName, float]]:
    return [(name, gap) for name in RESOURCE_NAMES if (gap := check.short.amount(name))]


def exceeds_limits(job: Job, facts: QueueFacts) -> bool | None:
    """Whether the job asks for more than a limit allows even when nothing else runs."""
    if not facts.quota_is_limit:
        return None
    checks = facts.scheduler.checks if facts.scheduler else []
    # A check that passed may report a limit of zero to mean none.
    limits = [check.limit for check in checks if check.passed is False and check.name != "queue_strategy"]
    limits += [facts.quota.capacity] if facts.quota else []
    compared = [
        requested > most
        for limit in limits
        for name in RESOURCE_NAMES
        if (requested := job.demand(name)) and (most := limit.amount(name)) is not None
    ]
    return any(compared) if compared else None


def outgrows_nodes(job: Job, nodes: list[Node] | None) -> bool:
    """Whether some pod of the job is larger than every node."""
    return bool(nodes) and any(
        role.pods and not any(_pods_that_fit(role.per_pod, node.capacity) for node in nodes or []) for role in job.roles
    )


def outnumbers_nodes(job: Job, nodes: list[Node] | None) -> bool:
    """Whether some role has more pods than the nodes could hold if they were all empty."""
    return bool(nodes) and any(
        sum(_pods_that_fit(role.per_pod, node.capacity) for node in nodes or []) < role.pods
        for role in job.roles
        if role.per_pod.gpu and all(node.capacity.gpu is not None for node in nodes or [])
    )


def pods_on_one_node(job: Job, nodes: list[Node] | None) -> int | None:
    largest = max(job.roles, key=lambda role: role.per_pod.gpu or 0, default=None)
    if not nodes or largest is None or not largest.per_pod.gpu:
        return None
    return max(_pods_that_fit(largest.per_pod, node.capacity) for node in nodes)


def fragmentation(job: Job, nodes: list[Node] | None, gpus_held: float) -> Fragmentation | None:
    """Enough free GPUs in all, but not enough of them side by side."""
    demand, size = job.demand("gpu"), max((role.per_pod.gpu or 0 for role in job.roles if role.pods), default=0)
    if not nodes or not demand or any(node.capacity.gpu and node.used.gpu is None for node in nodes):
        return None
    free = [max(0, (node.capacity.gpu or 0) - (node.used.gpu or 0)) for node in nodes if node.ready]
    pods = sum(role.pods for role in job.roles if role.per_pod.gpu == size) - int(gpus_held // size)
    fit = sum(int(gpus // size) for gpus in free)
    if sum(free) < demand - gpus_held or fit >= pods or outnumbers_nodes(job, nodes):
        return None
    return Fragmentation(free_gpus=sum(free), gpus_per_pod=size, pods=pods, pods_that_fit=fit)


def _pods_that_fit(pod: Resources, capacity: Resources) -> int:
    counts = [
        int(has // needs)
        for name in RESOURCE_NAMES
        if (needs := pod.amount(name)) and (has := capacity.amount(name)) is not None
    ]
    return min(counts, default=1)
