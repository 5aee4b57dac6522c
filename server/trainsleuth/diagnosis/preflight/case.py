"""Everything that the checks look at."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from trainsleuth.diagnosis.preflight.launch import Launch, read_launch
from trainsleuth.diagnosis.preflight.layout import Layout
from trainsleuth.model.image import ImageFacts
from trainsleuth.model.inventory import Inventory, InventoryNode
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Config, Finding, Input
from trainsleuth.model.submission import ClusterFit, Submission, Task

# A check gives what it found, and the inputs that it lacks.
Outcomes = Iterator[Finding | Input]


@dataclass
class Case:
    """An input that was not given is None."""

    job: Submission
    images: Mapping[str, ImageFacts] | None = None
    inventory: Inventory | None = None
    fit: ClusterFit = field(default_factory=ClusterFit)
    config: Config | None = None
    record: Located | None = None

    @cached_property
    def launches(self) -> list[tuple[Task, Launch]]:
        return [(task, read_launch(self.job, task, self._image_directory(task))) for task in self.job.tasks]

    @property
    def launch(self) -> Launch | None:
        """The head's."""
        return next((launch for task, launch in self.launches if task.is_head), None)

    @cached_property
    def layout(self) -> Layout | None:
        return Layout(self.job, self.config) if self.config and self.job.pods else None

    @cached_property
    def secrets(self) -> list[str]:
        """Values that are taken out wherever they turn up. A short one would take ordinary text with it."""
        return sorted({secret for _, launch in self.launches for secret in launch.shell.secrets if len(secret) >= 8})

    def image_of(self, task: Task) -> ImageFacts | None:
        return (self.images or {}).get(task.image.text)

    def homes(self, task: Task) -> list[str]:
        """The clusters that the task can be sent to."""
        return self.inventory.homes(task.selector) if self.inventory else []

    def nodes_of(self, task: Task) -> list[InventoryNode]:
        """Those that its selector matches in a cluster that it can be sent to, usable or not."""
        key = tuple(task.selector.items())
        if key not in self._matched:
            homes, matching = self.homes(task), self.inventory.matching(task.selector) if self.inventory else []
            self._matched[key] = [node for node in matching if node.namespace in homes]
        return self._matched[key]

    @cached_property
    def _matched(self) -> dict[tuple[tuple[str, str], ...], list[InventoryNode]]:
        return {}

    def _image_directory(self, task: Task) -> str | None:
        facts = self.image_of(task)
        return (facts.config.working_dir or "/") if facts and facts.config else None
