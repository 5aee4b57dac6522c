"""What a platform offers for getting a job going again."""

from trainsleuth.model.base import Model


class Recovery(Model):
    """The platform's means, and how the job has set them."""


class RecoveryFindings(Model):
    """How the job can go on."""
