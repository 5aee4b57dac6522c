"""A job's utilisation, as a series of percentages for each pod."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from statistics import fmean

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, ResourceName
from trainsleuth.model.telemetry import PodUtilisation
from trainsleuth.model.usage import Workload
from trainsleuth.platforms import sampling
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.moments import stamp
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.dlc_wire import JobItem, Sample
from trainsleuth.platforms.pai.instances import Sizes
from trainsleuth.platforms.pai.pods import role_in_id
from trainsleuth.platforms.sampling import PodSamples

_GPU, _GPU_MEMORY, _CPU = "GpuCoreUsage", "GpuMemoryUsage", "CpuCoreUsage"
_RECENT = timedelta(minutes=15)


async def _read_series(
    gate: Gate, job_id: str, metric: str, start: datetime, end: datetime, step: timedelta
) -> dict[str, list[Sample]]:
    """By pod. A pod without samples is left out, and every sample has a value."""
    hours, minutes = divmod(step // timedelta(minutes=1), 60)
    reply = await gate.get(
        routes.JOB_METRICS,
        JobId=job_id,
        MetricType=metric,
        TimeStep=f"{60 * hours + minutes}m" if minutes else f"{hours}h",
        StartTime=stamp(start),
        EndTime=stamp(end),
    )
    return {
        series.PodId: samples
        for series in reply.PodMetrics
        if (samples := [sample for sample in series.Metrics if sample.Value is not None and sample.Value >= 0])
    }


async def read_utilisation(gate: Gate, job: Job, now: datetime) -> list[PodUtilisation]:
    """Over the last hour that the job ran."""
    end = job.finished_at or now
    start = _hour_before(end, job.running_at)
    series = await _read_series(gate, job.id, _GPU, start, end, sampling.STEP)
    gpu, latest = _means(series), _latest(series, end)
    memory = _means(await _read_series(gate, job.id, _GPU_MEMORY, start, end, sampling.STEP))
    pods = [pod.id for pod in job.pods if pod.node_rank is not None] or sorted(gpu | memory)
    return [
        PodUtilisation(pod=pod, gpu=gpu.get(pod), gpu_memory=memory.get(pod), gpu_latest=latest.get(pod))
        for pod in pods
    ]


def _hour_before(end: datetime, started: datetime | None) -> datetime:
    start = end - sampling.WINDOW
    return started if started and start < started < end else start


def _means(series: dict[str, list[Sample]]) -> dict[str, float]:
    return {pod: fmean(sample.Value or 0 for sample in samples) for pod, samples in series.items()}


def _latest(series: dict[str, list[Sample]], end: datetime) -> dict[str, float]:
    """Where it is recent. Samples in an older recording have no time, and come oldest first."""
    newest = {pod: max(reversed(samples), key=lambda sample: sample.Time) for pod, samples in series.items()}
    since = (end - _RECENT).timestamp() * 1000
    return {pod: sample.Value or 0 for pod, sample in newest.items() if not sample.Time or sample.Time >= since}


class Meter:
    """Sets the utilisation of jobs that run. Each reading is one request."""

    def __init__(self, gate: Gate, now: datetime, jobs: Mapping[str, JobItem], sizes: Sizes) -> None:
        self.has_answered = False
        self._gate = gate
        self._now = now
        self._jobs = jobs
        self._sizes = sizes
        self._gpu: dict[str, list[PodSamples]] = {}

    async def read_gpu(self, job: Workload) -> None:
        self._gpu[job.id] = await self._read(job, "gpu", _hour_before(self._now, job.started_at), sampling.STEP)
        sampling.set_utilisation(job, self._gpu[job.id], [])

    async def read_cpu(self, job: Workload) -> None:
        cpu = await self._read(job, "cpu", _hour_before(self._now, job.started_at), sampling.STEP)
        sampling.set_utilisation(job, self._gpu.get(job.id, []), cpu)

    async def read_history(self, job: Workload) -> None:
        """Without it the last hour stands alone, and the analysis says so."""
        if (start := sampling.history_start(job, self._now)) < self._now:
            with suppress(TrainsleuthError):
                sampling.set_history(job, await self._read(job, "gpu", start, sampling.HISTORY_STEP))

    async def _read(self, job: Workload, name: ResourceName, start: datetime, step: timedelta) -> list[PodSamples]:
        """Pods that hold none of the resource weigh nothing, and those that the reply lacks count as unmeasured."""
        series = await _read_series(self._gate, job.id, _GPU if name == "gpu" else _CPU, start, self._now, step)
        self.has_answered = True
        roles = self._sizes.of(self._jobs[job.id]).roles
        sizes = {role.name: 1 if (size := role.per_pod.amount(name)) is None else size for role in roles}
        pods = [PodSamples(_points(samples), _size_of(role_in_id(pod), sizes)) for pod, samples in series.items()]
        unseen = sum(role.pods * sizes[role.name] for role in roles) - sum(pod.weight for pod in pods)
        return [*pods, PodSamples([], max(0, unseen))]


def _size_of(role: str | None, sizes: Mapping[str, float]) -> float:
    """A job without a master has its first worker made one."""
    if role == "aimaster":
        return 0
    return sizes.get(role or "", sizes.get("worker", max(sizes.values(), default=1)))


def _points(samples: list[Sample]) -> list[sampling.Point]:
    return sorted((sample.Time / 1000, sample.Value or 0) for sample in samples if sample.Time)
