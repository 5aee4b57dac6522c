"""Finds which door a waiting job stands at: a queue, a namespace's quota, or the scheduler."""

import re

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job
from trainsleuth.model.queue import Holder, QueueFacts, Quota, QuotaCheck, SchedulerView, Statement
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes import events, queues, scheduling
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.objects import EventObject, Quantities, ResourceQuota
from trainsleuth.platforms.kubernetes.quantities import Amounts, amounts, pod_request, resources, times, total
from trainsleuth.platforms.kubernetes.resources import QUOTAS, TENANTS, Cluster

_EXCEEDED = re.compile(
    r"exceeded quota: (?P<name>[a-z0-9.-]+), requested: \S+, used: (?P<used>\S+), limited: (?P<limit>[^\s\"]+)"
)
_SENT_BACK = ("Preempted", "Evict", "Evicted", "TaintManagerEviction")
# Holders are a detail, and not worth a large namespace's pods.
_MOST_HOLDING_PODS = 500


async def read_queue_facts(cluster: Cluster, found: Found, job: Job) -> QueueFacts:
    facts = QueueFacts()
    history = await or_gap(events.job_history(cluster, found, facts.gaps), "job_events", facts.gaps) or []
    if job.phase != "queued" and not job.waiting_since:
        await _add_past_wait(cluster, found, facts)
        return facts
    unplaced = [pod for pod in found.pods if not pod.spec.nodeName and pod.status.phase in ("Pending", "")]
    is_held = bool(found.kueue_queue and await queues.add_kueue(cluster, found, facts))
    is_held = is_held or await queues.add_volcano(cluster, found, facts)
    refusal = events.standing_refusal(history)
    if refusal and not is_held and (not unplaced or len(job.pods) < sum(role.pods for role in job.roles)):
        facts.statements.append(Statement(source="job events", text=events.describe(refusal)))
        await _add_resource_quota(cluster, found, refusal, facts)
    elif unplaced and not is_held:
        await scheduling.add_scheduling(cluster, found, unplaced, facts)
    elif not is_held:
        await _add_resource_quota(cluster, found, None, facts)
    if is_held or not unplaced:
        await scheduling.add_node_sizes(cluster, found, facts)
    if lost := next((event for event in reversed(history) if event.reason in _SENT_BACK), None):
        facts.notes.append(Phrase("note.sent_back", pod=lost.involvedObject.name, event=events.describe(lost)))
    return facts


async def _add_past_wait(cluster: Cluster, found: Found, facts: QueueFacts) -> None:
    """Of a wait that is over there is only what the scheduler said to the pod that it placed last."""
    placed = [
        (each.lastTransitionTime, pod.metadata.name)
        for pod in found.pods
        if (each := pod.status.condition("PodScheduled")) and each.lastTransitionTime
    ]
    if placed:
        name = max(placed)[1]
        said = await or_gap(events.events_of(cluster, found.namespace, "Pod", name), "pod_events", facts.gaps) or []
        refusals = [event for event in events.since_creation(said, found) if event.reason == "FailedScheduling"]
        facts.statements += [Statement(source=f"{name} events", text=events.describe(each)) for each in refusals[-1:]]


async def _add_resource_quota(cluster: Cluster, found: Found, refusal: EventObject | None, facts: QueueFacts) -> None:
    stated = _EXCEEDED.search(refusal.message) if refusal else None
    if refusal and not stated:
        return
    quotas = await or_gap(cluster.select(QUOTAS, found.namespace), "quota", facts.gaps) or []
    quota = next(
        (each for each in quotas if (each.metadata.name == stated["name"] if stated else _bars(each, found))), None
    )
    if quota:
        name, limit, used = quota.metadata.name, _requests(quota.status.hard), _requests(quota.status.used)
    elif stated:
        name, limit, used = stated["name"], _requests(_pairs(stated["limit"])), _requests(_pairs(stated["used"]))
    else:
        return
    facts.quota = Quota(id=name, capacity=resources(limit, None), used=resources(used))
    if stated:
        # The job's demand counts its own pods, and so does the quota's use.
        own = total(pod_request(pod.spec) for pod in found.pods if pod.status.phase not in ("Succeeded", "Failed"))
        by_others = resources({name: max(0, amount - own.get(name, 0)) for name, amount in used.items()})
        check = QuotaCheck(name="own_quota", passed=False, used=by_others, limit=facts.quota.capacity)
        facts.scheduler = SchedulerView(checks=[check])
        # A limit on anything else, such as the number of pods, is not in the comparison.
        facts.quota_is_limit = bool(resources(_requests(_pairs(stated["limit"])), None).model_dump(exclude_none=True))
    if not (quota and _is_scoped(quota)) and any(used.values()):
        facts.holders = await or_gap(_holders(cluster, found), "holders", facts.gaps)


async def _holders(cluster: Cluster, found: Found) -> list[Holder]:
    if await cluster.count(TENANTS, found.namespace) > _MOST_HOLDING_PODS:
        raise TrainsleuthError("too_many_objects", resource=TENANTS.name, count=_MOST_HOLDING_PODS)
    tenants = await cluster.select(TENANTS, found.namespace, fields=scheduling.UNFINISHED)
    return scheduling.holders_among(scheduling.others_than(found, tenants))


def _pairs(text: str) -> Quantities:
    return dict(pair.partition("=")[::2] for pair in text.split(","))


def _requests(quantities: Quantities) -> Amounts:
    return amounts({name.removeprefix("requests."): each for name, each in quantities.items() if "limits." not in name})


def _is_scoped(quota: ResourceQuota) -> bool:
    return bool(quota.spec.scopes or quota.spec.scopeSelector)


def _bars(quota: ResourceQuota, found: Found) -> bool:
    """Whether the figures leave no room, for when the controller's event is not at hand."""
    demand = total(times(each.pods, pod_request(each.spec)) for each in found.pod_sets)
    used, limits = _requests(quota.status.used), _requests(quota.status.hard)
    exceeded = (name in demand and used.get(name, 0) + demand[name] > most for name, most in limits.items())
    return not _is_scoped(quota) and any(exceeded)
