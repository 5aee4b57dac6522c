"""The nodes that a selector and a pod's requests leave, from all that match down to those with room now."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from trainsleuth.model.inventory import Inventory, InventoryNode


@dataclass(eq=False)
class Candidates:
    inventory: Inventory
    selector: Mapping[str, str]
    requests: Mapping[str, float]

    @cached_property
    def homes(self) -> list[str]:
        """The clusters that the task can be sent to."""
        return self.inventory.homes(self.selector)

    @cached_property
    def matching(self) -> list[InventoryNode]:
        """In any cluster."""
        return self.inventory.matching(self.selector) if self.selector else []

    @cached_property
    def reachable(self) -> list[InventoryNode]:
        """In a cluster that the task can be sent to, usable or not."""
        return [node for node in self.matching if node.namespace in self.homes]

    @cached_property
    def usable(self) -> list[InventoryNode]:
        return [node for node in self.reachable if not obstacle(node)]

    @cached_property
    def with_enough(self) -> dict[str, list[InventoryNode]]:
        """By resource."""
        return {name: [node for node in self.usable if has(node, name, need)] for name, need in self.requests.items()}

    @cached_property
    def hosts(self) -> list[InventoryNode]:
        """Those that can take one of its pods now."""
        return [node for node in self.usable if all(has(node, *each) for each in self.requests.items())]


def obstacle(node: InventoryNode) -> str:
    """Why it takes no pod, or empty."""
    if not node.usable:
        return "Offline" if node.phase == "Offline" else "unschedulable"
    return "DiskPressure" if node.disk_pressure else "" if node.agent_type in ("", "Kubernetes") else node.agent_type


def has(node: InventoryNode, resource: str, amount: float) -> bool:
    # Every node has processors and memory, so a file that omits them does not say that there are none.
    return ("/" not in resource and resource not in node.allocatable) or free(node, resource) + 1e-9 >= amount


def free(node: InventoryNode, resource: str) -> float:
    return max(0, node.allocatable.get(resource, 0) - node.used.get(resource, 0))


def most_in_a_cluster(nodes: list[InventoryNode]) -> int:
    return max(Counter(node.namespace for node in nodes).values(), default=0)
