"""The limit on requests at once, which narrows while a platform throttles and widens again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

LANES = 64
# A reply that is throttled closes this many lanes, and any other opens one. Halving would bring a
# platform that refuses a few requests at random down to two or three lanes.
_LANES_PER_THROTTLE = 3
_LONGEST_REST_SECONDS = 5.0


@dataclass
class Lane:
    # How long it is to stay unused after its present request.
    rest_seconds: float = 0


class Lanes:
    def __init__(self) -> None:
        self._free = asyncio.Semaphore(LANES)
        self._wanted = self._open = LANES

    @asynccontextmanager
    async def one(self) -> AsyncIterator[Lane]:
        await self._free.acquire()
        while self._open > self._wanted:
            self._open -= 1
            await self._free.acquire()
        lane = Lane()
        try:
            yield lane
        finally:
            if lane.rest_seconds:
                asyncio.get_running_loop().call_later(lane.rest_seconds, self._free.release)
            else:
                self._free.release()

    def slow_down(self, throttled: Lane, seconds: float) -> None:
        throttled.rest_seconds = min(seconds, _LONGEST_REST_SECONDS)
        self._wanted = max(1, self._wanted - _LANES_PER_THROTTLE)

    def speed_up(self) -> None:
        self._wanted = min(LANES, self._wanted + 1)
        if self._open < self._wanted:
            self._open += 1
            self._free.release()
