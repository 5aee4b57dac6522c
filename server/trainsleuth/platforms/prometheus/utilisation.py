"""How busy pods are: their GPUs by dcgm-exporter, and their CPUs by cAdvisor."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.usage import Workload
from trainsleuth.platforms.prometheus.api import Series
from trainsleuth.platforms.prometheus.client import Prometheus
from trainsleuth.platforms.prometheus.promql import one_of
from trainsleuth.platforms.sampling import STEP, WINDOW, PodSamples, set_utilisation

# Unless it honours an exporter's labels, Prometheus prefixes those that clash with its own, which name the exporter.
_NAMESPACE_LABELS = ("exported_namespace", "pod_namespace", "namespace")
_POD_LABELS = ("exported_pod", "pod_name", "pod")
_LABELS = ", ".join(_NAMESPACE_LABELS + _POD_LABELS)
_STEP, _WINDOW = f"{STEP.total_seconds():.0f}s", f"{WINDOW.total_seconds():.0f}s"
# More would make the request's address longer than proxies accept.
_NAMED_NAMESPACES = 30

PodKey = tuple[str, str]


@dataclass(frozen=True)
class RunningPod:
    namespace: str
    name: str
    # What it asks for.
    gpus: float = 0
    cpus: float = 0
    # Samples from before belong to an earlier pod of its name.
    started_at: datetime | None = None


def pod_of(labels: Mapping[str, str]) -> PodKey:
    """The namespace and name of the pod that a series is about, in any of the label styles."""
    namespace, pod = (next(filter(None, map(labels.get, names)), "") for names in (_NAMESPACE_LABELS, _POD_LABELS))
    return namespace, pod


async def add_utilisation(
    prometheus: Prometheus,
    workloads: Sequence[tuple[Workload, Sequence[RunningPod]]],
    now: datetime,
    deadline: float | None = None,
) -> list[Gap]:
    """Fills in each workload's figures for the last hour. It never raises: what could not be read is returned."""
    namespaces = {pod.namespace for _, pods in workloads for pod in pods}
    if not namespaces:
        return []
    gaps: list[Gap] = []

    async def or_gap(source: str, reading: Awaitable[dict[PodKey, PodSamples]]) -> dict[PodKey, PodSamples]:
        try:
            async with asyncio.timeout_at(deadline):
                return await reading
        except TimeoutError:
            gap = Gap(source=source, kind="timeout", reason=Phrase("error.deadline"))
        except TrainsleuthError as error:
            gap = error.as_gap(source)
        if all(gap.kind != other.kind for other in gaps):
            gaps.append(gap)
        return {}

    gpu, cores = await asyncio.gather(
        or_gap("utilisation", gpu_percent(prometheus, now)),
        or_gap("utilisation", cpu_cores(prometheus, namespaces, now)),
    )
    for workload, pods in workloads:
        set_utilisation(
            workload,
            [_own(gpu, pod, pod.gpus, 1) for pod in pods if pod.gpus],
            [_own(cores, pod, pod.cpus, 100 / pod.cpus) for pod in pods if pod.cpus],
        )
    with_gpus = [pod for _, pods in workloads for pod in pods if pod.gpus]
    if prometheus.warnings:
        gaps.append(TrainsleuthError("prometheus_partial", message=prometheus.warnings[0]).as_gap("utilisation"))
    if with_gpus and not gaps and not any((pod.namespace, pod.name) in gpu for pod in with_gpus):
        gaps.append(TrainsleuthError("no_gpu_series", exported=bool(gpu)).as_gap("utilisation"))
    return gaps


async def gpu_percent(prometheus: Prometheus, end: datetime) -> dict[PodKey, PodSamples]:
    """The mean over each pod's GPUs, through the hour before `end`."""
    cards = await prometheus.selector("DCGM_FI_DEV_GPU_UTIL")
    # A MIG slice has only this one, a ratio.
    slices = await prometheus.selector("DCGM_FI_PROF_GR_ENGINE_ACTIVE")
    means = [f"avg by ({_LABELS}) (avg_over_time({selector}[{_STEP}]))" for selector in (cards, slices)]
    # DCGM writes huge numbers for a reading that it could not take.
    return await _read(prometheus, f"({means[0]} or 100 * {means[1]}) <= 100", (cards, slices), end)


async def cpu_cores(prometheus: Prometheus, namespaces: set[str], end: datetime) -> dict[PodKey, PodSamples]:
    """The cores that each pod's containers used, through the hour before `end`."""
    within = one_of("namespace", namespaces) if len(namespaces) <= _NAMED_NAMESPACES else ""
    # The series with no container is the pod's total, and POD is its sandbox.
    used = await prometheus.selector("container_cpu_usage_seconds_total", 'container!~"|POD"', within)
    # A kubelet that is scraped twice must not count twice.
    containers = f"max by ({_LABELS}, container) (rate({used}[{_STEP}]))"
    return await _read(prometheus, f"sum by ({_LABELS}) ({containers})", (used,), end)


async def _read(
    prometheus: Prometheus, expression: str, selectors: Sequence[str], end: datetime
) -> dict[PodKey, PodSamples]:
    steps: defaultdict[PodKey, list[Series]] = defaultdict(list)
    for series in await prometheus.query_range(expression, end - WINDOW + STEP, end, STEP):
        steps[pod_of(series.metric)].append(series)
    newest: dict[PodKey, float] = {}
    if steps:
        times = " or ".join(f"timestamp({s}) or max_over_time(timestamp({s})[{_WINDOW}:{_STEP}])" for s in selectors)
        for series in await prometheus.query(f"max by ({_LABELS}) ({times})", end):
            key = pod_of(series.metric)
            newest[key] = min(max(series.value, newest.get(key, 0)), end.timestamp())
    return {key: PodSamples(_merged(series), sampled_at=newest.get(key)) for key, series in steps.items()}


def _merged(series: Sequence[Series]) -> list[tuple[float, float]]:
    """A pod has several when its exporter was replaced."""
    if len(series) == 1:
        return series[0].values
    values: defaultdict[float, list[float]] = defaultdict(list)
    for each in series:
        for time, value in each.values:
            values[time].append(value)
    return [(time, fmean(values[time])) for time in sorted(values)]


def _own(found: Mapping[PodKey, PodSamples], pod: RunningPod, weight: float, scale: float) -> PodSamples:
    samples = found.get((pod.namespace, pod.name), PodSamples([]))
    # A step that began before the pod did is not wholly its own.
    start = (pod.started_at + STEP).timestamp() if pod.started_at else 0
    return PodSamples([(t, value * scale) for t, value in samples.points if t >= start], weight, samples.sampled_at)
