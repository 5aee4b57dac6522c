"""What a job was launched to be, and whether its start bore that out."""

from trainsleuth.model.base import Model


class Launch(Model):
    """What the job's own definition promises."""


class FirstRun(Model):
    """What its start showed."""
