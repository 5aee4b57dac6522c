"""Where the ranks of a hung job stand."""

from trainsleuth.model.base import Model


class StackFindings(Model):
    """What a comparison of their dumps showed."""
