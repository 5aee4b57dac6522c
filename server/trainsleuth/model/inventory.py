"""The machines, storage and networks that a job can be given, across all clusters."""

from collections.abc import Mapping

from trainsleuth.model.base import Model
from trainsleuth.model.gap import Gap


class InventoryNode(Model):
    name: str
    # It stands for the node's cluster. Empty in a file that does not give it.
    namespace: str = ""
    labels: dict[str, str] = {}
    # Any of cloud, edge and robot.
    categories: list[str] = []
    agent_type: str = ""
    # Online, Offline, or empty when it was never reported.
    phase: str = ""
    schedulable: bool = True
    disk_pressure: bool | None = None
    # By resource name, in cores, bytes or devices. `used` is the sum of its pods' requests, and not its load.
    capacity: dict[str, float] = {}
    allocatable: dict[str, float] = {}
    used: dict[str, float] = {}
    architecture: str | None = None
    gpu_model: str | None = None
    device_model: str | None = None

    @property
    def usable(self) -> bool:
        return self.schedulable and self.phase != "Offline"

    @property
    def free(self) -> dict[str, float]:
        return {name: max(0, amount - self.used.get(name, 0)) for name, amount in self.allocatable.items()}

    def satisfies(self, selector: Mapping[str, str]) -> bool:
        """Whether a pod can land here: all plain values match, and so does any one of the comma lists."""
        lists = {key: [each.strip() for each in value.split(",")] for key, value in selector.items() if "," in value}
        plain = all(self.labels.get(key) == value for key, value in selector.items() if key not in lists)
        return plain and (not lists or any(self.labels.get(key) in values for key, values in lists.items()))


class StorageClass(Model):
    name: str
    # The clusters that have it, named as their nodes' namespaces are.
    namespaces: list[str] = []
    bucket: str | None = None


class ImageRegistry(Model):
    """A pull secret, which is attached to pods whose image begins with `prefix` and a slash."""

    name: str
    prefix: str


class Inventory(Model):
    """A part is None when it was not read. A file gives only nodes; otherwise `gaps` says why."""

    nodes: list[InventoryNode]
    # Object storage only: the gateway lists no other class, and leaves out a cluster that it cannot reach.
    storage_classes: list[StorageClass] | None = None
    domains: list[str] | None = None
    registries: list[ImageRegistry] | None = None
    gaps: list[Gap] = []

    def matching(self, selector: Mapping[str, str]) -> list[InventoryNode]:
        """The nodes of any cluster that a pod with this selector can land on, usable or not."""
        return [node for node in self.nodes if node.satisfies(selector)]

    def homes(self, selector: Mapping[str, str]) -> list[str]:
        """The clusters that a task can be sent to, which only the first value of each comma list decides.

        With none, no cluster ever sees the task. With several, any one of them gets it.
        """
        firsts = {key: value.partition(",")[0] for key, value in selector.items()}
        return sorted({node.namespace for node in self.matching(firsts)}) if firsts else []
