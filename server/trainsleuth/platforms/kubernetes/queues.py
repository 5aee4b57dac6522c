"""The wait of a job that Kueue or Volcano has not let in."""

import re
from collections.abc import Iterable
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.queue import QueueFacts, QueuePlace, Quota, QuotaCheck, SchedulerView, Statement
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes import resources as api
from trainsleuth.platforms.kubernetes.events import describe, events_of
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.objects import POD_GROUP, Flavor, Queue, QueueEntry
from trainsleuth.platforms.kubernetes.quantities import Amounts, amounts, pod_request, resources, times, total
from trainsleuth.platforms.kubernetes.resources import Cluster
from trainsleuth.platforms.kubernetes.scheduling import holders
from trainsleuth.platforms.kubernetes.seats import LONG_AGO

_MOST_ENTRIES = 2000
_MORE_NEEDED = re.compile(r"insufficient unused quota for (\S+) in flavor (\S+), (\S+) more needed")
_TOO_LARGE = re.compile(r"insufficient quota for \S+ in flavor (\S+),")


async def add_kueue(cluster: Cluster, found: Found, facts: QueueFacts) -> bool:
    """Whether Kueue is what holds the job."""
    selection = cluster.select(api.WORKLOADS, found.namespace, {"kueue.x-k8s.io/job-uid": found.job.metadata.uid})
    workloads = await or_gap(selection, "queue", facts.gaps)
    workload = max(workloads or [], key=_arrival, default=None)
    held_by = Phrase("summary.held_by_kueue", queue=found.kueue_queue)
    if workload is None:
        facts.held_by = held_by if found.is_suspended else None
        return found.is_suspended
    status, source = workload.status, f"workload/{workload.metadata.name}"
    if status.condition("Admitted"):
        return False
    facts.held_by = held_by
    refusal = status.condition("QuotaReserved", "False")
    shown = (refusal, status.condition("Preempted") or status.condition("Evicted"))
    facts.statements += [
        Statement(source=source, text=each.text) for each in {c.message: c for c in shown if c}.values()
    ]
    if status.condition("QuotaReserved"):
        for check in (each for each in status.admissionChecks if each.state != "Ready"):
            facts.statements.append(Statement(source=source, text=f"{check.name} {check.state}: {check.message}"))
        return True
    queue = await or_gap(_cluster_queue(cluster, workload), "queue", facts.gaps)
    facts.scheduler = SchedulerView(strategy=queue.spec.queueingStrategy or None if queue else None)
    if queue:
        await or_gap(_add_kueue_line(cluster, workload, queue, facts), "queue_place", facts.gaps)
    _add_kueue_quota(refusal.message if refusal else "", queue, facts)
    if facts.scheduler.strategy == "StrictFIFO" and facts.place:
        facts.scheduler.checks.append(QuotaCheck(name="queue_strategy", passed=not facts.place.ahead))
    return True


async def _cluster_queue(cluster: Cluster, workload: QueueEntry) -> Queue | None:
    local = await cluster.get(api.LOCAL_QUEUES, workload.metadata.namespace, workload.spec.queue)
    return await cluster.get(api.CLUSTER_QUEUES, None, local.spec.clusterQueue) if local else None


def _add_kueue_quota(message: str, queue: Queue | None, facts: QueueFacts) -> None:
    assert facts.scheduler is not None
    lacking, too_large = _MORE_NEEDED.findall(message), _TOO_LARGE.findall(message)
    if queue:
        flavors = [flavor for group in queue.spec.resourceGroups for flavor in group.flavors]
        reserved = queue.status.flavorsReservation or queue.status.flavorsUsage
        capacity = resources(summed(flavors, "nominalQuota"), None)
        facts.quota = Quota(id=queue.metadata.name, capacity=capacity, used=resources(summed(reserved, "total")))
    if lacking or too_large:
        # A flavor that is short of one resource for now can be too small in another for good.
        facts.can_ever_fit = any(flavor not in too_large for _, flavor, _ in lacking)
        check = QuotaCheck(name="own_quota", passed=False)
        if queue and facts.quota and _is_one_pool(queue):
            check.used, check.limit = facts.quota.used, facts.quota.capacity
        elif lacking:
            flavor = lacking[0][1]
            check.short = resources(amounts({name: gap for name, each, gap in lacking if each == flavor}), None)
        facts.scheduler.checks.append(check)
    if queue and not _is_one_pool(queue):
        facts.notes.append(Phrase("note.shared_quota", cohort=queue.spec.cohort))
        facts.quota_is_limit = False


def _is_one_pool(queue: Queue) -> bool:
    return not queue.spec.cohort and all(len(group.flavors) == 1 for group in queue.spec.resourceGroups)


def summed(flavors: list[Flavor], field: str) -> Amounts:
    return total(amounts({each.name: getattr(each, field) for each in flavor.resources}) for flavor in flavors)


async def _add_kueue_line(cluster: Cluster, workload: QueueEntry, queue: Queue, facts: QueueFacts) -> None:
    """A ClusterQueue is fed from many namespaces, so one namespace's workloads would understate the line."""
    feeders = {
        (each.metadata.namespace, each.metadata.name)
        for each in await cluster.select(api.LOCAL_QUEUES, None, most=_MOST_ENTRIES)
        if each.spec.clusterQueue == queue.metadata.name
    }
    entries = [
        each
        for namespace in sorted({namespace for namespace, _ in feeders})
        for each in await cluster.select(api.WORKLOADS, namespace, most=_MOST_ENTRIES)
        if (namespace, each.spec.queue) in feeders and each.spec.active and not each.status.condition("Finished")
    ]
    admitted = [each for each in entries if each.status.condition("QuotaReserved")]
    _add_line(workload, (each for each in entries if not each.status.condition("QuotaReserved")), admitted, facts)


async def add_volcano(cluster: Cluster, found: Found, facts: QueueFacts) -> bool:
    """Whether Volcano's queue is what holds the job. For a gang that it let in, this adds what the scheduler says."""
    group = await or_gap(_pod_group(cluster, found), "queue", facts.gaps)
    if group is None:
        return False
    source = f"podgroup/{group.metadata.name}"
    reading = events_of(cluster, found.namespace, "PodGroup", group.metadata.name, group.metadata.uid)
    events = [each for each in await or_gap(reading, "queue", facts.gaps) or [] if each.reason == "Unschedulable"]
    if group.status.phase not in ("Pending", ""):
        gang = group.status.condition("Unschedulable")
        facts.statements += [Statement(source=source, text=gang.message)] if gang else []
        return False
    # The group's condition says NotEnoughResources whatever the reason is; only an event tells.
    refusal = next((each for each in reversed(events) if re.search("quota insufficient|overused", each.message)), None)
    facts.statements += [Statement(source=source, text=describe(refusal))] if refusal else []
    queue = await or_gap(cluster.get(api.VOLCANO_QUEUES, None, group.spec.queue or "default"), "queue", facts.gaps)
    if queue is None:
        return True
    if queue.status.state not in ("Open", ""):
        closed = Statement(source=f"queue/{queue.metadata.name}", text=f"state: {queue.status.state}")
        facts.statements.insert(0, closed.model_copy(update={"cause": "resource.queue_order"}))
    elif refusal is None or refusal.message.startswith("queue resource quota insufficient"):
        limit, used = resources(amounts(queue.spec.capability), None), resources(amounts(queue.status.allocated))
        facts.quota = Quota(id=queue.metadata.name, capacity=limit, used=used)
        if refusal:
            facts.scheduler = SchedulerView(checks=[QuotaCheck(name="own_quota", passed=False, used=used, limit=limit)])
    groups = await or_gap(cluster.select(api.POD_GROUPS, None, most=_MOST_ENTRIES), "queue_place", facts.gaps)
    if groups is not None:
        groups = [each for each in groups if each.spec.queue == group.spec.queue]
        pending = (each for each in groups if each.status.phase == "Pending")
        _add_line(group, pending, [each for each in groups if each.status.phase == "Running"], facts)
    return True


async def _pod_group(cluster: Cluster, found: Found) -> QueueEntry | None:
    specs = [*(pod.spec for pod in found.pods), *(each.spec for each in found.pod_sets)]
    names = [name for pod in found.pods[:1] if (name := pod.metadata.annotations.get(POD_GROUP))]
    uses_volcano = found.kind is kinds.VOLCANO_JOB or any(spec.schedulerName == "volcano" for spec in specs)
    if not names and (uses_volcano or (found.job.spec.replicaSpecs and not found.pods and cluster.is_live)):
        # The training operator sets the scheduler only on the pods, which it does not create until the group is let in.
        names = [f"{found.name}-{found.job.metadata.uid}", found.name]
    for name in names:
        try:
            if group := await cluster.get(api.POD_GROUPS, found.namespace, name):
                return group
        except TrainsleuthError as error:
            if error.kind != "bad_id":
                raise
    return None


def _add_line(own: QueueEntry, pending: Iterable[QueueEntry], admitted: list[QueueEntry], facts: QueueFacts) -> None:
    ahead = [each for each in pending if _turn(each) < _turn(own)]
    facts.place = QueuePlace(ahead=len(ahead), gpus_ahead=resources(total(map(_request, ahead))).gpu)
    facts.holders = holders((each.metadata.owner, _request(each)) for each in admitted)


def _arrival(entry: QueueEntry) -> datetime:
    return entry.metadata.creationTimestamp or LONG_AGO


def _turn(entry: QueueEntry) -> tuple[int, datetime, str]:
    return -entry.spec.priority, _arrival(entry), entry.metadata.name


def _request(entry: QueueEntry) -> Amounts:
    of_sets = total(times(each.replicas, pod_request(each.template.spec)) for each in entry.spec.podSets)
    return of_sets or amounts(entry.spec.minResources)
