"""Finds the pod whose GPUs stand apart during a hang."""

from statistics import median

from trainsleuth.model.base import Phrase
from trainsleuth.model.telemetry import PodUtilisation

# One idle GPU among eight lowers its pod's figure by 12.5 points.
_APART = 10
_APART_OF_TWO = 50
_TIMES_THE_SPREAD = 3
_BUSY = 90


def compare_gpus(pods: list[PodUtilisation]) -> tuple[str | None, list[Phrase]]:
    """The pod that differs, if one does, and what there is to say."""
    latest = any(pod.gpu_latest is not None for pod in pods)
    figures = {pod.pod: figure for pod in pods if (figure := pod.gpu_latest if latest else pod.gpu) is not None}
    if len(figures) < 2:
        return None, []
    ordered = sorted(figures, key=lambda pod: figures[pod])
    for pod, rest in (ordered[0], ordered[1:]), (ordered[-1], ordered[:-1]):
        own, others = figures[pod], [figures[other] for other in rest]
        if _stands_apart(own, others):
            values = {"own": round(own), "others": round(median(others)), "count": len(others), "latest": latest}
            return pod, [Phrase("note.gpu_differs", pod=pod, **values)]
    return None, [Phrase("note.gpus_alike", lowest=round(figures[ordered[0]]), highest=round(figures[ordered[-1]]))]


def _stands_apart(own: float, others: list[float]) -> bool:
    """`others` are in rising order. Of two pods neither is the odd one, unless one spins while the other is idle."""
    distance = max(others[0] - own, own - others[-1])
    if len(others) == 1:
        return others[0] >= _BUSY and others[0] - own >= _APART_OF_TWO
    return distance >= max(_APART, _TIMES_THE_SPREAD * (others[-1] - others[0]))
