"""Reads the cluster and Prometheus side by side, so that one that hangs costs only its own evidence."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.platforms.gpu import cluster as clusters
from trainsleuth.platforms.gpu import monitoring
from trainsleuth.platforms.gpu.recognition import Reception
from trainsleuth.platforms.kubernetes.resources import Cluster
from trainsleuth.platforms.prometheus.client import Prometheus


@dataclass
class LiveNodes:
    cluster: Cluster | None
    prometheus: Prometheus | None
    reception: Reception
    gaps: list[Gap]
    failures: list[TrainsleuthError] = field(default_factory=list)

    async def read(self, node: str | None, seconds: float) -> None:
        """Every GPU node, if none is named."""
        deadline = asyncio.get_running_loop().time() + seconds
        names = [node] if node else []
        readings = {}
        if self.cluster and not node:
            readings["node"] = clusters.read_all_nodes(self.cluster, self.reception, self.gaps)
        elif self.cluster:
            # Prometheus waits for the node's other names, but not for the whole of the time.
            await self._attempt("node", self._read_node(self.cluster, names), deadline - seconds / 2)
            if not self.failures:
                readings["pods"] = clusters.read_surroundings(self.cluster, names, self.reception, self.gaps)
        if self.prometheus:
            readings[monitoring.SOURCE] = self._read_metrics(self.prometheus, names)
        await asyncio.gather(*(self._attempt(source, each, deadline) for source, each in readings.items()))
        # The order of arrival must not change the answer.
        self.reception.captures.sort(key=lambda capture: capture.source == monitoring.SOURCE)
        self.gaps.sort(key=lambda gap: (gap.source != "node", gap.source))

    async def _read_node(self, cluster: Cluster, names: list[str]) -> None:
        capture = await clusters.read_node(cluster, names[0])
        self.reception.captures.append(capture)
        names += capture.aliases

    async def _read_metrics(self, prometheus: Prometheus, names: list[str]) -> None:
        now = self.reception.clock.now
        captures = await (
            monitoring.read_node(prometheus, names, now) if names else monitoring.read_cluster(prometheus, now)
        )
        if prometheus.warnings:
            self.gaps.append(TrainsleuthError("gpu_partial_metrics").as_gap(monitoring.SOURCE))
        self.reception.captures += captures

    async def _attempt(self, source: str, reading: Awaitable[None], deadline: float) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                await reading
        except (TimeoutError, TrainsleuthError) as error:
            failure = error if isinstance(error, TrainsleuthError) else TrainsleuthError("deadline")
            self.gaps.append(failure.as_gap(source))
            # Of two failures, the cluster's is the one to report.
            self.failures.insert(0 if source == "node" else len(self.failures), failure)
