"""Everything that the checks look at."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trainsleuth.diagnosis.preflight.candidates import Candidates
from trainsleuth.diagnosis.preflight.launch import Launch, read_launch
from trainsleuth.diagnosis.preflight.layout import Layout
from trainsleuth.diagnosis.preflight.shell import is_secret
from trainsleuth.model.image import ImageFacts
from trainsleuth.model.inventory import Inventory
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Config, Finding, Input
from trainsleuth.model.submission import ClusterFit, Submission, Task
from trainsleuth.redaction import redact_data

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
    _candidates: dict[Hashable, Candidates] = field(default_factory=dict, init=False, repr=False)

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
        found = {secret for _, launch in self.launches for secret in launch.shell.secrets}
        found |= {at.text for _, at in self.config_secrets}
        return sorted((secret for secret in found if len(secret) >= 8), key=len, reverse=True)[:100]

    @cached_property
    def config_secrets(self) -> list[tuple[str, Located]]:
        values = self.config.tree.walk() if self.config else ()
        return [(path, at) for path, at in values if at.text and is_secret(path.rpartition(".")[2], at.text)]

    def redacted(self, value: Any) -> Any:
        """Keys too: here they are the user's own text, such as a task's name or a mount's path."""
        return self._keys_redacted(redact_data(value, self.secrets))

    def _keys_redacted(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {redact_data(key, self.secrets): self._keys_redacted(each) for key, each in value.items()}
        return list(map(self._keys_redacted, value)) if isinstance(value, list) else value

    def image_of(self, task: Task) -> ImageFacts | None:
        return (self.images or {}).get(task.image.text)

    def homes(self, task: Task) -> list[str]:
        return self.candidates(task).homes

    def candidates(self, task: Task) -> Candidates:
        """Tasks that ask for the same share one, so that a large inventory is searched once."""
        key = (frozenset(task.selector.items()), tuple(task.requests.items()))
        if key not in self._candidates:
            self._candidates[key] = Candidates(self.inventory or Inventory(nodes=[]), task.selector, task.requests)
        return self._candidates[key]

    def _image_directory(self, task: Task) -> str | None:
        facts = self.image_of(task)
        return (facts.config.working_dir or "/") if facts and facts.config else None
