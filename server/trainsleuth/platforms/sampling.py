"""Reduces the utilisation samples of a workload's pods to the workload's figures, alike on every platform."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import fmean

from trainsleuth.model.usage import Workload

WINDOW = timedelta(hours=1)
STEP = timedelta(minutes=5)

# Epoch seconds, and the mean over the step that ends then.
Point = tuple[float, float]


@dataclass(frozen=True)
class PodSamples:
    """One pod's percentages, oldest first."""

    points: Sequence[Point]
    # The GPUs or cores that the percentages are of.
    weight: float = 1
    # When the newest sample was taken, if the last point's time only bounds that.
    sampled_at: float | None = None

    @property
    def newest(self) -> float:
        return self.sampled_at or self.points[-1][0]


def set_utilisation(workload: Workload, gpu: Sequence[PodSamples], cpu: Sequence[PodSamples]) -> None:
    """Give an entry, empty if need be, for each pod that holds GPUs: with half of them unmeasured, nothing is known."""
    gpu, cpu = _measured(gpu), _measured(cpu)
    if cpu:
        workload.cpu_utilisation = _mean(cpu, slice(None))
    if gpu:
        workload.gpu_utilisation = _mean(gpu, slice(None))
        workload.gpu_utilisation_latest = _mean(gpu, slice(-1, None))
    if pods := gpu or cpu:
        newest = max(pod.newest for pod in pods)
        workload.measured_at = datetime.fromtimestamp(newest, UTC)
        # The first step can hold a single sample, so it does not count.
        workload.measured_seconds = max(0.0, newest - min(pod.points[0][0] for pod in pods))


def _measured(pods: Sequence[PodSamples]) -> list[PodSamples]:
    measured = [pod for pod in pods if pod.points and pod.weight > 0]
    return measured if 2 * sum(pod.weight for pod in measured) > sum(pod.weight for pod in pods) else []


def _mean(pods: Sequence[PodSamples], part: slice) -> float:
    return fmean([fmean([value for _, value in pod.points[part]]) for pod in pods], [pod.weight for pod in pods])
