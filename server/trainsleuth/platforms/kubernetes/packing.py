"""Whether pods would fit on the nodes once every other job had left."""

from collections.abc import Mapping

from trainsleuth.platforms.kubernetes.kinds import PodSet
from trainsleuth.platforms.kubernetes.objects import NodeObject
from trainsleuth.platforms.kubernetes.placement import LASTING, free_on, obstacle
from trainsleuth.platforms.kubernetes.quantities import Amounts, pod_request, resources, room_for, times, total


def can_ever_fit(waiting: list[PodSet], nodes: list[NodeObject], staying: Mapping[str, Amounts]) -> bool | None:
    """None when it is not proven either way, as when it takes a node that is cordoned or down."""
    at_best = {node.metadata.name: free_on(node, staying, repaired=True) for node in nodes}
    if any(_outnumber(each, waiting, nodes, at_best) for each in waiting):
        return False
    free = {node.metadata.name: free_on(node, staying) for node in nodes}
    for each in sorted(waiting, key=_size, reverse=True):
        request, left = pod_request(each.spec), each.pods
        for name in (node.metadata.name for node in nodes if not obstacle(each.spec, node)):
            taken = min(left, _room(request, free[name], left))
            free[name], left = total([free[name], times(-taken, request)]), left - taken
        if left:
            return None
    return True


def room_on(sizes: list[Amounts], pod_set: PodSet) -> int:
    """How many of its pods empty nodes of these sizes hold."""
    request = pod_request(pod_set.spec)
    return sum(_room(request, size, pod_set.pods) for size in sizes)


def suits(pod_set: PodSet, node: NodeObject) -> bool:
    found = obstacle(pod_set.spec, node)
    return found is None or found[0] not in LASTING


def _outnumber(pod_set: PodSet, waiting: list[PodSet], nodes: list[NodeObject], free: Mapping[str, Amounts]) -> bool:
    """Whether its pods lack room, alone or with all others that take at least as much of one resource."""
    request = pod_request(pod_set.spec)
    contests = [(request, [pod_set])] + [
        ({name: need}, [each for each in waiting if pod_request(each.spec).get(name, 0) >= need])
        for name, need in request.items()
        if need
    ]
    for least, rivals in contests:
        pods = sum(each.pods for each in rivals)
        usable = (node for node in nodes if any(suits(each, node) for each in rivals))
        if sum(_room(least, free[node.metadata.name], pods) for node in usable) < pods:
            return True
    return False


def _room(request: Amounts, free: Amounts, unlimited: int) -> int:
    return min(room_for(request, free).values(), default=unlimited)


def _size(pod_set: PodSet) -> tuple[float, float]:
    size = resources(pod_request(pod_set.spec))
    return size.gpu or 0, size.cpu or 0
