"""The attempts of a job that was restarted."""

from trainsleuth.model.base import Model


class AttemptOutcome(Model):
    number: int
    cause: str
    node: str | None = None
