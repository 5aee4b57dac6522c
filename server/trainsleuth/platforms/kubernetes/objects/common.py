"""What objects of every kind have."""

from typing import Annotated

from pydantic import AfterValidator, Field

from trainsleuth.platforms.moments import Time as Time
from trainsleuth.platforms.wire import LenientWire

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
POD_GROUP = "scheduling.k8s.io/group-name"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
TASK_INDEX = "volcano.sh/task-index"
TASK = "volcano.sh/task-spec"
# The labels and annotations in which Arena, Kubeflow, JupyterHub, Argo, SkyPilot and people name a job's user.
USER_MARKS = (
    "arena.kubeflow.org/username",
    "notebooks.kubeflow.org/creator",
    "hub.jupyter.org/username",
    "workflows.argoproj.io/creator-preferred-username",
    "workflows.argoproj.io/creator",
    "skypilot-user",
    "user",
    "username",
    "owner",
)
_KEPT_ANNOTATIONS = {DEFAULT_CONTAINER, POD_GROUP, COMPLETION_INDEX, INDEX_FAILURES, TASK_INDEX, TASK, *USER_MARKS}


def _kept_annotations(annotations: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in annotations.items() if name in _KEPT_ANNOTATIONS}


Quantities = dict[str, str]


class Reference(LenientWire):
    apiVersion: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""


class Ownership(LenientWire):
    name: str = ""
    namespace: str = ""
    ownerReferences: list[Reference] = []

    @property
    def owner(self) -> str:
        return f"{self.namespace}/{self.ownerReferences[0].name if self.ownerReferences else self.name}"


class Marks(LenientWire):
    labels: dict[str, str] = {}
    annotations: Annotated[dict[str, str], AfterValidator(_kept_annotations)] = {}


class Metadata(Marks, Ownership):
    uid: str = ""
    creationTimestamp: Time = None
    deletionTimestamp: Time = None


class Object(LenientWire):
    metadata: Metadata = Field(default_factory=Metadata)


class Condition(LenientWire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    lastTransitionTime: Time = None

    @property
    def text(self) -> str:
        return ": ".join(filter(None, (f"{self.type}={self.status}", self.reason, self.message)))


class Status(LenientWire):
    phase: str = ""
    conditions: list[Condition] = []

    def condition(self, name: str, status: str = "True") -> Condition | None:
        return next((each for each in reversed(self.conditions) if (each.type, each.status) == (name, status)), None)
