"""Reads the newest lines of a log or an event list from an API that does not say which end its limit keeps."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.moments import stamp
from trainsleuth.platforms.pai.dlc_wire import EventLines, LogLines
from trainsleuth.platforms.wire import Route

SEARCH_REQUESTS = 20
_FIRST_REACH_SECONDS = 30
# A page of a line or two cannot show which end it is.
_SMALLEST_PAGE = 10
# A narrowed window that holds this share of the limit is worth no further request.
_ENOUGH = 0.75


class Window(NamedTuple):
    start: datetime
    end: datetime
    # Where the newest lines are expected. The window's end has a margin after it.
    latest: datetime


class Tail(NamedTuple):
    lines: list[str]
    truncated: bool
    reaches_end: bool


@dataclass(frozen=True)
class Stream:
    """One job's events, or one pod's events or log."""

    gate: Gate
    route: Route[LogLines] | Route[EventLines]
    ids: dict[str, str | None]

    @property
    def _limit_name(self) -> str:
        return "MaxLines" if self.route.reply is LogLines else "MaxEventsNum"

    def _arguments(self, start: datetime, end: datetime, limit: int) -> dict[str, str | int | None]:
        return {**self.ids, "StartTime": stamp(start), "EndTime": stamp(end), self._limit_name: limit}

    async def read(self, start: datetime, end: datetime, limit: int) -> list[str]:
        route: Route[LogLines | EventLines] = self.route
        reply = await self.gate.get(route, **self._arguments(start, end, limit))
        return reply.Logs if isinstance(reply, LogLines) else reply.Events

    async def tail(self, window: Window, limit: int) -> Tail:
        """Makes one request unless its reply is full."""
        limit = max(limit, 1)
        opening = self._arguments(window.start, window.end, max(limit, _SMALLEST_PAGE))
        asked = self.gate.servable_limit(self.route, self._limit_name, **opening)
        page = await self.read(window.start, window.end, asked)
        if len(page) < asked:
            found = Tail(page, truncated=False, reaches_end=True)
        elif await self._kept_end(window, page) == "tail":
            found = Tail(page, truncated=True, reaches_end=True)
        else:
            found = await self._search(window, asked, page)
        return Tail(found.lines[-limit:], found.truncated or len(found.lines) > limit, found.reaches_end)

    async def _kept_end(self, window: Window, page: list[str]) -> str:
        """Asks again for a few lines, and sees which end of the page they come from."""
        count = next((count for count in range(1, min(len(page), 20)) if page[:count] != page[-count:]), None)
        if count is None:
            return "unknown"

        async def probe() -> str:
            try:
                # A second later, so that a replay does not take this for a reading of the stream.
                few = await self.read(window.start, window.end + timedelta(seconds=1), count)
            except TrainsleuthError:
                return "unknown"
            if few == page[:count]:
                return "head"
            written_since = len(few) == count and few[-1] not in page
            return "tail" if few == page[-count:] or written_since else "unknown"

        return await self.gate.learn(f"{self.route.action} keeps", probe)

    async def _search(self, window: Window, limit: int, page: list[str]) -> Tail:
        """Moves the window's start until the reply is nearly full. A reply with room left lacks nothing.

        A reach is a start, in seconds before `window.latest`. It is too long when its reply is full.
        """
        too_long = int((window.latest - window.start).total_seconds())
        fitting = int((window.latest - window.end).total_seconds())
        newest: list[str] = []
        for _ in range(SEARCH_REQUESTS):
            if too_long - fitting <= 1 or len(newest) >= _ENOUGH * limit:
                break
            reach = _next_reach(fitting, too_long, len(newest) / limit)
            try:
                lines = await self.read(window.latest - timedelta(seconds=reach), window.end, limit)
            except TrainsleuthError:
                break
            if len(lines) < limit:
                fitting, newest = reach, lines
            else:
                too_long, page = reach, lines
        return Tail(newest or page, truncated=True, reaches_end=bool(newest))


def _next_reach(fitting: int, too_long: int, filled: float) -> int:
    """The first guess that lies between the two bounds."""
    guesses = [
        _FIRST_REACH_SECONDS if fitting < 0 else fitting,
        0,
        # A steady log is found at once by its rate.
        int(fitting * 0.9 / filled) if filled and fitting > 0 else fitting,
        # The last lines of a job that hangs are minutes or days back, so first find the scale.
        math.isqrt(max(fitting, 1) * too_long) if too_long > 4 * max(fitting, 1) else fitting,
        (fitting + too_long) // 2,
    ]
    return next(guess for guess in guesses if fitting < guess < too_long)
