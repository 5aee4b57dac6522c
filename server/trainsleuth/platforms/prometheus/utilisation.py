"""How busy pods are: their GPUs by dcgm-exporter, and their CPUs by cAdvisor."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.model.telemetry import PodUtilisation
from trainsleuth.model.usage import LOW_PERCENT, Workload
from trainsleuth.platforms import sampling
from trainsleuth.platforms.prometheus.api import Series
from trainsleuth.platforms.prometheus.client import Prometheus
from trainsleuth.platforms.prometheus.promql import one_of
from trainsleuth.platforms.sampling import HISTORY_STEP, STEP, WINDOW, PodSamples

# Unless it honours an exporter's labels, Prometheus prefixes those that clash with its own, which name the exporter.
_NAMESPACE_LABELS = ("exported_namespace", "pod_namespace", "namespace")
_POD_LABELS = ("exported_pod", "pod_name", "pod")
_LABELS = ", ".join(_NAMESPACE_LABELS + _POD_LABELS)
# A MIG slice has only the second, a ratio.
_GPU_METRICS = ("DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE")
# More would make the request's address longer than proxies accept.
_NAMES_IN_A_QUERY = 20

PodKey = tuple[str, str]
Found = dict[PodKey, PodSamples]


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
    threshold: float = LOW_PERCENT,
) -> list[Gap]:
    """Fills in each workload's figures. It never raises: what could not be read is returned."""
    namespaces = {pod.namespace for _, pods in workloads for pod in pods}
    if not namespaces:
        return []
    reader = _Reader(deadline)
    gpu, cores = await asyncio.gather(
        reader.or_gap(_gpu_percent(prometheus, now)), reader.or_gap(_cpu_cores(prometheus, namespaces, now))
    )
    for workload, pods in workloads:
        sampling.set_utilisation(
            workload,
            [_own(gpu, pod, pod.gpus) for pod in pods if pod.gpus],
            [_own(cores, pod, pod.cpus, scale=100 / pod.cpus) for pod in pods if pod.cpus],
        )
    low = {id(workload) for workload in sampling.worth_a_history((each for each, _ in workloads), threshold)}
    await _add_histories(prometheus, [pair for pair in workloads if id(pair[0]) in low], now, reader)
    if prometheus.warnings:
        reader.note(TrainsleuthError("prometheus_partial", message=prometheus.warnings[0]))
    with_gpus = {(pod.namespace, pod.name) for _, pods in workloads for pod in pods if pod.gpus}
    if with_gpus and not reader.gaps and with_gpus.isdisjoint(gpu):
        reader.note(TrainsleuthError("no_gpu_series", exported=bool(gpu)))
    return list(reader.gaps.values())


async def pod_utilisation(prometheus: Prometheus, pods: Sequence[RunningPod], end: datetime) -> list[PodUtilisation]:
    """One job's means over the hour before `end`. Raises `TrainsleuthError` if no pod of it has samples."""
    namespaces = {pod.namespace for pod in pods}
    for label in _NAMESPACE_LABELS:
        metrics = (*_GPU_METRICS, "DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_FB_FREE")
        *cores, used, free = [await prometheus.selector(metric, one_of(label, namespaces)) for metric in metrics]
        gpu = await _steps(prometheus, _gpu_means(cores, STEP), end)
        if any((pod.namespace, pod.name) in gpu for pod in pods):
            break
    else:
        raise TrainsleuthError("no_gpu_series", exported=True)
    used, free = (f"sum by ({_LABELS}) (avg_over_time({each}[{_span(STEP)}]))" for each in (used, free))
    memory = await _steps(prometheus, f"100 * {used} / ({used} + {free})", end)
    found = [PodUtilisation(pod=pod.name, gpu_memory=_own(memory, pod).mean) for pod in pods]
    for figures, samples in zip(found, (_own(gpu, pod) for pod in pods), strict=True):
        figures.gpu = samples.mean
        if samples.points and samples.newest > (end - STEP).timestamp():
            figures.gpu_latest = samples.points[-1][1]
    return found


async def _gpu_percent(prometheus: Prometheus, end: datetime) -> Found:
    """The mean over each pod's GPUs, through the hour before `end`."""
    selectors = [await prometheus.selector(metric) for metric in _GPU_METRICS]
    return await _last_hour(prometheus, _gpu_means(selectors, STEP), selectors, end)


async def _cpu_cores(prometheus: Prometheus, namespaces: set[str], end: datetime) -> Found:
    """The cores that each pod's containers used, through the hour before `end`."""
    within = one_of("namespace", namespaces) if len(namespaces) <= _NAMES_IN_A_QUERY else ""
    # The series with no container is the pod's total, and POD is its sandbox.
    used = await prometheus.selector("container_cpu_usage_seconds_total", 'container!~"|POD"', within)
    # A kubelet that is scraped twice must not count twice.
    containers = f"max by ({_LABELS}, container) (rate({used}[{_span(STEP)}]))"
    return await _last_hour(prometheus, f"sum by ({_LABELS}) ({containers})", [used], end)


class _Reader:
    def __init__(self, deadline: float | None) -> None:
        self._deadline = deadline
        self.gaps: dict[str, Gap] = {}

    async def or_gap(self, reading: Awaitable[Found]) -> Found:
        try:
            async with asyncio.timeout_at(self._deadline):
                return await reading
        except TimeoutError:
            self.note(TrainsleuthError("deadline"))
        except TrainsleuthError as error:
            self.note(error)
        return {}

    def note(self, error: TrainsleuthError) -> None:
        self.gaps.setdefault(error.kind, error.as_gap("utilisation"))


async def _add_histories(
    prometheus: Prometheus, workloads: Sequence[tuple[Workload, Sequence[RunningPod]]], now: datetime, reader: _Reader
) -> None:
    """By name, because a week of every GPU in a cluster is more than Prometheus will load."""

    async def history(names: list[str], start: datetime) -> Found:
        found: list[Series] = []
        for label in _POD_LABELS:
            selectors = [await prometheus.selector(metric, one_of(label, names)) for metric in _GPU_METRICS]
            found += await prometheus.query_range(_gpu_means(selectors, HISTORY_STEP), start, now, HISTORY_STEP)
            if set(names) <= {pod_of(series.metric)[1] for series in found}:
                break
        return _by_pod(found)

    names = sorted({pod.name for _, pods in workloads for pod in pods if pod.gpus})
    start = min((sampling.history_start(workload, now) for workload, _ in workloads), default=now)
    batches = [names[first : first + _NAMES_IN_A_QUERY] for first in range(0, len(names), _NAMES_IN_A_QUERY)]
    parts = await asyncio.gather(*(reader.or_gap(history(batch, start)) for batch in batches))
    found = {key: samples for part in parts for key, samples in part.items()}
    for workload, pods in workloads:
        sampling.set_history(workload, [_own(found, pod, pod.gpus, step=HISTORY_STEP) for pod in pods if pod.gpus])


def _gpu_means(selectors: Sequence[str], step: timedelta) -> str:
    cards, slices = (f"avg by ({_LABELS}) (avg_over_time({selector}[{_span(step)}]))" for selector in selectors)
    # DCGM writes huge numbers for a reading that it could not take.
    return f"({cards} or 100 * {slices}) <= 100"


async def _steps(prometheus: Prometheus, expression: str, end: datetime) -> Found:
    return _by_pod(await prometheus.query_range(expression, end - WINDOW + STEP, end, STEP))


async def _last_hour(prometheus: Prometheus, expression: str, selectors: Sequence[str], end: datetime) -> Found:
    steps = await _steps(prometheus, expression, end)
    if not steps:
        return {}
    # An instant query alone sees only the last five minutes.
    earlier = f"[{_span(WINDOW)}:{_span(STEP)}]"
    times = " or ".join(f"timestamp({each}) or max_over_time(timestamp({each}){earlier})" for each in selectors)
    newest: dict[PodKey, float] = {}
    for series in await prometheus.query(f"max by ({_LABELS}) ({times})", end):
        key = pod_of(series.metric)
        newest[key] = min(max(series.value, newest.get(key, 0)), end.timestamp())
    return {key: replace(samples, sampled_at=newest.get(key)) for key, samples in steps.items()}


def _by_pod(found: Iterable[Series]) -> Found:
    """A pod has several series when its exporter was replaced."""
    parts: defaultdict[PodKey, list[PodSamples]] = defaultdict(list)
    for series in found:
        parts[pod_of(series.metric)].append(PodSamples(series.values))
    return {key: PodSamples(sampling.merged(each)) for key, each in parts.items()}


def _own(found: Found, pod: RunningPod, weight: float = 1, scale: float = 1, step: timedelta = STEP) -> PodSamples:
    samples = found.get((pod.namespace, pod.name), PodSamples([]))
    # A step that began before the pod did is not wholly its own.
    start = (pod.started_at + step).timestamp() if pod.started_at else 0
    return PodSamples([(t, value * scale) for t, value in samples.points if t >= start], weight, samples.sampled_at)


def _span(length: timedelta) -> str:
    return f"{length.total_seconds():.0f}s"
