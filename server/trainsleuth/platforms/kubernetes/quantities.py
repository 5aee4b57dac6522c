"""What pods ask for, and how many fit."""

from collections import Counter

from trainsleuth.platforms.kubernetes.objects import PodSpec, SizedContainer, TenantSpec
from trainsleuth.platforms.quantities import Amounts, amounts, resources, total

__all__ = ["Amounts", "amounts", "container_request", "pod_request", "resources", "room_for", "times", "total"]


def times(count: int, each: Amounts) -> Amounts:
    return {name: count * amount for name, amount in each.items()}


def container_request(container: SizedContainer) -> Amounts:
    return amounts(container.resources.limits | container.resources.requests)


def pod_request(spec: PodSpec | TenantSpec) -> Amounts:
    """As the scheduler counts it: init containers run one at a time, and sidecars beside everything after them."""
    sidecars: Amounts = {}
    stages = []
    for container in spec.initContainers:
        stages.append(total([sidecars, container_request(container)]))
        sidecars = stages[-1] if container.restartPolicy == "Always" else sidecars
    stages.append(total([sidecars, *map(container_request, spec.containers)]))
    peak = {name: max(stage.get(name, 0) for stage in stages) for name in total(stages)}
    return total([peak, amounts(spec.overhead)])


def room_for(request: Amounts, free: Amounts) -> Counter[str]:
    """How many such pods each of the requested resources has room for."""
    return Counter({name: int(max(0, free.get(name, 0)) / need + 1e-9) for name, need in request.items() if need})
