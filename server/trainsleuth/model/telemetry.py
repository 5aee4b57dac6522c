"""What a job emits while it runs."""

from datetime import datetime

from trainsleuth.model.base import Model
from trainsleuth.model.gap import Gap


class Event(Model):
    time: datetime | None = None
    message: str
    pod: str | None = None
    # The step of starting up that the pod began with this event.
    step: str | None = None
    node: str | None = None


class Events(Model):
    """Oldest first."""

    items: list[Event] = []
    # Older events exist.
    truncated: bool = False
    # False when the platform gave a full page and it could not be shown to be the newest one.
    reaches_end: bool = True
    # Events that have expired, or that could not be read.
    gaps: list[Gap] = []


class NodeSign(Model):
    """An event of a node, or a condition that holds since `time`."""

    time: datetime | None = None
    message: str
    holds: bool = False
    # The cause id that it states by itself.
    cause: str | None = None


class NodeHealth(Model):
    signs: list[NodeSign] = []
    # False when only its events could be read.
    seen: bool = True
    gaps: list[Gap] = []


class PodLog(Model):
    """Oldest first."""

    pod: str
    lines: list[str] = []
    # Older lines exist, or may.
    truncated: bool = False
    # False when the platform gave a full page and it could not be shown to be the newest one.
    reaches_end: bool = True


class SanityCheck(Model):
    """One phase of one round of the platform's hardware check."""

    number: int | None = None
    phase: str = ""
    status: str = ""
    passed: bool | None = None
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None


class PodUtilisation(Model):
    """Means over the period asked for, in percent. None where the platform has no samples."""

    pod: str
    gpu: float | None = None
    gpu_memory: float | None = None
    # The newest sample: an hour's mean hides a hang of ten minutes.
    gpu_latest: float | None = None
