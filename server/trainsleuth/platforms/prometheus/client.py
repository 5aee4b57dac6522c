"""Asks Prometheus through the gate."""

from datetime import datetime, timedelta

from trainsleuth.errors import PlatformError, TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.prometheus import account, api
from trainsleuth.platforms.prometheus.api import Series
from trainsleuth.platforms.recording import Playback, Recorder
from trainsleuth.platforms.wire import Route

_MATCHERS = "prometheus_matchers"


class Prometheus:
    """Live, or from `playback`. It connects when first asked; close it after use.

    Methods raise `TrainsleuthError`, of the kind `no_prometheus` unless it is `available`.
    """

    def __init__(self, playback: Playback | None = None, recorder: Recorder | None = None) -> None:
        self.available = _MATCHERS in playback.recording.learned if playback else account.is_configured()
        # Its remarks on its answers, such as that one of its stores did not reply.
        self.warnings: list[str] = []
        self._dialect = api.PrometheusDialect()
        self._gate = Gate(self._dialect, playback or account.PrometheusAccount(), recorder)

    async def selector(self, metric: str, *matchers: str) -> str:
        """Selects within this cluster. `metric` can be empty; build matchers on outside text with `promql`."""
        return f"{metric}{{{','.join(filter(None, (*matchers, await self._matchers())))}}}"

    async def query(self, expression: str, at: datetime) -> list[Series]:
        return await self._ask(api.QUERY, query=expression, time=int(at.timestamp()))

    async def query_range(self, expression: str, start: datetime, end: datetime, step: timedelta) -> list[Series]:
        times = {"start": int(start.timestamp()), "end": int(end.timestamp()), "step": int(step.total_seconds())}
        return await self._ask(api.RANGE, query=expression, **times)

    async def close(self) -> None:
        await self._gate.close()

    async def _matchers(self) -> str:
        """Learned, so that a replay asks what the live run asked, whatever its environment."""
        if not self.available:
            raise TrainsleuthError("no_prometheus")

        async def from_environment() -> str:
            return account.cluster_matchers()

        return await self._gate.learn(_MATCHERS, from_environment)

    async def _ask(self, route: Route[api.Answer], **arguments: str | int) -> list[Series]:
        await self._matchers()
        try:
            answer = await self._gate.get(route, **arguments)
        except PlatformError as error:
            raise self._dialect.reword(error) from None
        self.warnings += [warning for warning in answer.warnings[:3] if warning not in self.warnings]
        return [series for series in answer.data.result if series.values]
