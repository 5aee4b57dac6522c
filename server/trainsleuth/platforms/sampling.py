"""Reduces the utilisation samples of a workload's pods to the workload's figures, alike on every platform."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import fmean

from trainsleuth.model.usage import Workload

WINDOW = timedelta(hours=1)
STEP = timedelta(minutes=5)
HISTORY = timedelta(days=7)
HISTORY_STEP = timedelta(hours=1)
# A week of one pod is 168 samples.
_HISTORY_PODS = 400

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
    def mean(self) -> float | None:
        return fmean([value for _, value in self.points]) if self.points else None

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


def worth_a_history(workloads: Iterable[Workload], threshold: float) -> list[Workload]:
    """Those whose GPU figure is low, the largest first, up to a bound on their pods."""
    low = [each for each in workloads if each.gpu_utilisation is not None and each.gpu_utilisation < threshold]
    chosen, room = [], _HISTORY_PODS
    for workload in sorted(low, key=lambda each: (-(each.gpus or 0), each.id)):
        if (pods := workload.pods or 1) <= room:
            chosen.append(workload)
            room -= pods
    return chosen


def history_start(workload: Workload, now: datetime) -> datetime:
    """A whole number of steps before `now`."""
    running = now - (workload.started_at or now - HISTORY)
    return now - max(0, min(running, HISTORY) // HISTORY_STEP) * HISTORY_STEP


def set_history(workload: Workload, gpu: Sequence[PodSamples]) -> None:
    workload.gpu_history = merged(_measured(gpu))


def merged(pods: Sequence[PodSamples]) -> Sequence[Point]:
    """The weighted mean at each time."""
    if len(pods) == 1:
        return pods[0].points
    sums: defaultdict[float, float] = defaultdict(float)
    weights: defaultdict[float, float] = defaultdict(float)
    for pod in pods:
        for time, value in pod.points:
            sums[time] += value * pod.weight
            weights[time] += pod.weight
    return [(time, sums[time] / weights[time]) for time in sorted(sums)]


def _measured(pods: Sequence[PodSamples]) -> list[PodSamples]:
    measured = [pod for pod in pods if pod.points and pod.weight > 0]
    return measured if 2 * sum(pod.weight for pod in measured) > sum(pod.weight for pod in pods) else []


def _mean(pods: Sequence[PodSamples], part: slice) -> float:
    return fmean([fmean([value for _, value in pod.points[part]]) for pod in pods], [pod.weight for pod in pods])
