"""Whether a cluster's nodes and quotas have room for a manifest."""

from collections import Counter
from collections.abc import Iterator

from trainsleuth.model.gap import Gap
from trainsleuth.model.submission import ClusterFit, NodeFit, QuotaRoom, Submission
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.kubernetes import kinds, packing, placement, scheduling
from trainsleuth.platforms.kubernetes import resources as api
from trainsleuth.platforms.kubernetes.kinds import PodSet
from trainsleuth.platforms.kubernetes.objects import NodeObject, PodSpec, Queue, Reference, ResourceQuota, Taint
from trainsleuth.platforms.kubernetes.quantities import Amounts, amounts, pod_request, times, total
from trainsleuth.platforms.kubernetes.queues import summed
from trainsleuth.platforms.kubernetes.resources import Cluster
from trainsleuth.platforms.manifests.kubernetes import pod_sets

_KUEUE_LABEL = "kueue.x-k8s.io/queue-name"


async def read_fit(cluster: Cluster, submission: Submission, namespace: str, gaps: list[Gap]) -> ClusterFit:
    at = submission.at
    kind = kinds.kind_of(Reference(apiVersion=at["apiVersion"].text, kind=at["kind"].text))
    assert kind is not None
    sets = [each for each, _ in pod_sets(at, kind) if each.pods > 0]
    # Saved output is not expected to hold everything.
    noted = gaps if cluster.is_live else []
    nodes = await or_gap(cluster.select(api.NODES, None), "node", noted)
    quotas = await or_gap(cluster.select(api.QUOTAS, namespace), "quota", noted)
    in_queue = await or_gap(_queue_rooms(cluster, submission, kind, namespace, sets), "queue", noted)
    rooms = [*(room for quota in quotas or [] for room in _quota_rooms(quota, sets)), *(in_queue or [])]
    # A file without the namespace's quota does not show that it has none.
    has_all_quotas = in_queue is not None and (quotas is not None if cluster.is_live else bool(quotas or in_queue))
    if not nodes:
        return ClusterFit(None, rooms, has_all_quotas)
    if not submission.has_templates or at["metadata.labels"].texts.get(_KUEUE_LABEL):
        # A runtime or a Kueue flavor adds tolerations that the manifest does not show.
        sets = [each._replace(spec=_tolerating(each.spec, [Taint(operator="Exists")])) for each in sets]
    return ClusterFit(
        await _node_fit(cluster, [_as_admitted(each) for each in sets], nodes, noted), rooms, has_all_quotas
    )


def _tolerating(spec: PodSpec, more: list[Taint]) -> PodSpec:
    return spec.model_copy(update={"tolerations": [*spec.tolerations, *more]})


def _as_admitted(pod_set: PodSet) -> PodSet:
    """Most managed clusters let a pod tolerate the taint that is named for a device that it asks for."""
    devices = [Taint(key=name, operator="Exists") for name in pod_request(pod_set.spec) if "/" in name]
    return pod_set._replace(spec=_tolerating(pod_set.spec, devices))


async def _node_fit(cluster: Cluster, sets: list[PodSet], nodes: list[NodeObject], gaps: list[Gap]) -> NodeFit:
    homeless = {
        each.role: dict(Counter(found[1] for node in nodes if (found := placement.obstacle(each.spec, node))))
        for each in sets
        if not any(packing.suits(each, node) for node in nodes)
    }
    usable = [node.metadata.name for node in nodes if any(not placement.obstacle(each.spec, node) for each in sets)]
    tenants = await or_gap(scheduling.tenants_on(cluster, usable), "holders", gaps) if cluster.is_live else None
    daemons = scheduling.use_by_node(each for each in tenants or [] if scheduling.is_daemon(each))
    now = None if tenants is None else bool(packing.can_ever_fit(sets, nodes, scheduling.use_by_node(tenants)))
    return NodeFit(homeless, packing.can_ever_fit(sets, nodes, daemons), now, len(nodes))


def _quota_rooms(quota: ResourceQuota, sets: list[PodSet]) -> Iterator[QuotaRoom]:
    """A scope can exempt the job, so a quota that has one is not taken as a hard limit."""
    is_hard = not (quota.spec.scopes or quota.spec.scopeSelector)
    used, name = amounts(quota.status.used), f"resourcequota/{quota.metadata.name}"
    for key, limit in amounts(quota.status.hard).items():
        resource = key.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
        per_pod = [_limits(each.spec) if key.startswith("limits.") else pod_request(each.spec) for each in sets]
        needs = [1 if resource == "pods" else each.get(resource, 0) for each in per_pod]
        is_unstated = resource in ("cpu", "memory") and any(resource not in each for each in per_pod)
        demand = sum(need * each.pods for need, each in zip(needs, sets, strict=True))
        if demand:
            yield QuotaRoom(name, key, demand, max(needs), limit, used.get(key, 0), is_hard)
        if is_unstated:
            yield QuotaRoom(name, key, None, 0, limit, used.get(key, 0), is_hard)


def _limits(spec: PodSpec) -> Amounts:
    return total(amounts(container.resources.limits) for container in spec.containers)


async def _queue_rooms(
    cluster: Cluster, submission: Submission, kind: kinds.Kind, namespace: str, sets: list[PodSet]
) -> list[QuotaRoom]:
    spec = submission.at["spec"]
    if local_name := submission.at["metadata.labels"].texts.get(_KUEUE_LABEL):
        local = await cluster.get(api.LOCAL_QUEUES, namespace, local_name)
        queue = await cluster.get(api.CLUSTER_QUEUES, None, local.spec.clusterQueue) if local else None
        return _rooms(f"clusterqueue/{queue.metadata.name}", *_kueue_figures(queue), sets) if queue else []
    name = spec["queue"].text or spec["runPolicy.schedulingPolicy.queue"].text
    if name or kind is kinds.VOLCANO_JOB:
        queue = await cluster.get(api.VOLCANO_QUEUES, None, name or "default")
        figures = (amounts(queue.spec.capability), amounts(queue.status.allocated)) if queue else ({}, {})
        return _rooms(f"queue/{name or 'default'}", *figures, True, sets)
    return []


def _kueue_figures(queue: Queue) -> tuple[Amounts, Amounts, bool]:
    flavors = [flavor for group in queue.spec.resourceGroups for flavor in group.flavors]
    reserved = queue.status.flavorsReservation or queue.status.flavorsUsage
    return summed(flavors, "nominalQuota"), summed(reserved, "total"), not queue.spec.cohort


def _rooms(name: str, limits: Amounts, used: Amounts, is_hard: bool, sets: list[PodSet]) -> list[QuotaRoom]:
    """A queue admits a job whole, so its largest part is all of it."""
    demand = total(times(each.pods, pod_request(each.spec)) for each in sets)
    return [
        QuotaRoom(name, resource, demand[resource], demand[resource], limit, used.get(resource, 0), is_hard)
        for resource, limit in limits.items()
        if demand.get(resource)
    ]
