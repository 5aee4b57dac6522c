"""A hole in the evidence."""

from trainsleuth.model.base import Model, Phrase


class Gap(Model):
    """A source that could not be read, and why."""

    source: str
    kind: str
    reason: Phrase
    http_status: int | None = None
    message: str | None = None
