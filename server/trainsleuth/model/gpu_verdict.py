"""The verdicts on one GPU node and on many."""

from typing import ClassVar

from trainsleuth.model.gpu import Inspection
from trainsleuth.model.verdict import Verdict


class NodeVerdict(Verdict):
    layout: ClassVar[str | None] = "reports/gpu_node"


class InspectionVerdict(Verdict):
    """Its cause, layer, isolation and drain are those of the worst node."""

    layout: ClassVar[str | None] = "reports/gpu_inspection"

    inspection: Inspection
