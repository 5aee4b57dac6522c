"""Nodes."""

from pydantic import Field

from trainsleuth.platforms.kubernetes.objects.common import Object, Quantities, Status
from trainsleuth.platforms.kubernetes.objects.pods import Taint
from trainsleuth.platforms.wire import LenientWire


class NodeSpec(LenientWire):
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeStatus(Status):
    capacity: Quantities = {}
    allocatable: Quantities = {}

    @property
    def when_repaired(self) -> Quantities:
        """A device that its plugin reports as unhealthy stays in the capacity, and is not allocatable."""
        return self.allocatable | {name: amount for name, amount in self.capacity.items() if "/" in name}


class NodeObject(Object):
    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)
