"""A GPU node's fault, and what is to be done about it."""

from typing import Literal

from trainsleuth.model.base import Model

Layer = Literal["hardware", "driver", "container", "cgpu", "application"]
Isolation = Literal["none", "gpu", "node"]


class GpuNodeFindings(Model):
    node: str | None = None
