"""Asks Prometheus about GPUs: one query for a node, and three for a cluster of any size."""

import asyncio
from dataclasses import replace
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gpu_evidence import Capture, CardId, Reading
from trainsleuth.platforms.gpu import metrics
from trainsleuth.platforms.gpu.notices import alert
from trainsleuth.platforms.prometheus import promql
from trainsleuth.platforms.prometheus.api import Series
from trainsleuth.platforms.prometheus.client import Prometheus

SOURCE = "Prometheus"

_TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP"
_ORDINARY = ("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "DCGM_FI_DEV_PCIE_LINK_WIDTH")
# For a whole cluster, only series from these values on are fetched. The rest say that all is well, in many megabytes.
_FLOORS = {_TEMPERATURE: 90, "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": 1000} | dict.fromkeys(metrics.CLOCK_MASKS, 8)
_NAMES = (*metrics.GAUGES, *metrics.CLOCK_MASKS, metrics.LAST_XID, metrics.XID_COUNT, metrics.HEALTH, metrics.BOOT_TIME)


async def read_node(prometheus: Prometheus, names: list[str], now: datetime) -> list[Capture]:
    """`names` are all that the node goes by."""
    wanted = promql.one_of("__name__", [*_NAMES, "ALERTS"])
    matchers = [promql.one_of(label, names) for label in metrics.NODE_LABELS]
    # An instance is an address and a port.
    matchers[-1] = matchers[-1].replace('=~"', '=~"(', 1)[:-1] + ')(:[0-9]+)?"'
    # `or` tells series apart by their labels without the name, so the name is copied into one.
    parts = [
        f'label_replace({await prometheus.selector("", wanted, each)}, "name", "$1", "__name__", "(.*)")'
        for each in matchers
    ]
    captures = _captures(await prometheus.query(" or ".join(parts), now), now)
    if not any(each.kind == "dcgm" for each in captures):
        raise TrainsleuthError("gpu_no_metrics")
    return _partial_if_warned(prometheus, captures)


async def read_cluster(prometheus: Prometheus, now: datetime) -> list[Capture]:
    async def select(*names: str) -> str:
        return await prometheus.selector("", promql.one_of("__name__", names))

    labels = ",".join(metrics.NODE_LABELS)
    counters = [name for name in _NAMES if name not in (*_FLOORS, *_ORDINARY, metrics.BOOT_TIME)]
    floors = " or ".join(
        [f'label_replace({await select(name)} >= {floor}, "name", "{name}", "", "")' for name, floor in _FLOORS.items()]
    )
    queries = (
        f"count by ({labels}) (count by ({labels},gpu) ({await select(_TEMPERATURE)}))",
        f"{await select(*counters, 'ALERTS')} > 0",
        floors,
    )
    answers = await asyncio.gather(*(prometheus.query(each, now) for each in queries), return_exceptions=True)
    counts, *unusual = [_unless_failed(each) for each in answers]
    if not counts:
        raise TrainsleuthError("gpu_no_metrics")
    captures = _captures([series for each in unusual for series in each], now)
    by_node = {each.node: each for each in captures if each.kind == "dcgm"}
    for capture in by_node.values():
        capture.count = None
    for series in counts:
        name, *aliases = metrics.names_in(series.metric) or [""]
        if (found := by_node.get(name)) is None:
            captures.append(found := Capture(SOURCE, "dcgm", name, aliases=tuple(aliases), time=now))
        found.count = Reading(CardId(), "cards", series.value, f"count({_TEMPERATURE}) {series.value:g}")
    return _partial_if_warned(prometheus, captures)


def _partial_if_warned(prometheus: Prometheus, captures: list[Capture]) -> list[Capture]:
    """A store that did not reply would look like missing cards."""
    if not prometheus.warnings:
        return captures
    return [replace(capture, complete=False, count=None) for capture in captures]


def _unless_failed(answer: list[Series] | BaseException) -> list[Series]:
    if isinstance(answer, BaseException):
        raise answer
    return answer


def _captures(answer: list[Series], now: datetime) -> list[Capture]:
    firing = [
        each.metric for each in answer if each.metric.get("alertstate") == "firing" and "alertname" in each.metric
    ]
    samples = (metrics.sample_of(each.metric, each.value) for each in answer)
    alerts = [capture for labels in firing if (capture := alert(SOURCE, labels)).messages]
    return metrics.captures_of(samples, SOURCE, now) + alerts
