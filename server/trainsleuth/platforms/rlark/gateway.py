"""The gateway's objects, read through the gate: a page at a time, and each request once."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable
from typing import Any, TypeVar

from trainsleuth.errors import PlatformError, TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.rlark.dialect import reword
from trainsleuth.platforms.rlark.objects import ItemT, Page
from trainsleuth.platforms.wire import Route, W

PAGE_SIZE = 500
MOST_PAGES = 40

T = TypeVar("T")


class Gateway:
    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self._answers: dict[object, Any] = {}
        self._asking: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, route: Route[W], **arguments: str | int | None) -> W:
        """A failure is remembered too: all of a job's logs come in one reply, which each pod would ask for again."""
        key = route.request(arguments).key
        async with self._asking[key]:
            if key not in self._answers:
                try:
                    self._answers[key] = await self.gate.get(route, **arguments)
                except PlatformError as error:
                    self._answers[key] = reword(error, route)
        answer: W | PlatformError = self._answers[key]
        if isinstance(answer, PlatformError):
            raise answer.with_traceback(None)
        return answer

    async def select(self, route: Route[Page[ItemT]], label: str | None = None) -> list[ItemT]:
        """All of them, from every namespace. A part of a list would read as if the rest did not exist, so it raises."""
        found: dict[tuple[str, str], ItemT] = {}
        place: dict[str, str | int | None] = {}
        served = 0
        for _ in range(MOST_PAGES):
            page = await self.get(route, labelSelector=label, limit=PAGE_SIZE, **place)
            known, served = len(found), served + len(page.items or [])
            found |= {(item.metadata.namespace, item.metadata.name): item for item in page.items or []}
            if page.metadata.next_page:
                place = {"continue": page.metadata.next_page}
            elif served < (page.total or 0) or (page.items and len(found) == known):
                place = {"offset": served}
            else:
                return list(found.values())
            if len(found) == known:
                break
        raise TrainsleuthError("incomplete_listing", action=route.action, count=len(found))


async def or_gap(reading: Awaitable[T], source: str, gaps: list[Gap]) -> T | None:
    try:
        return await reading
    except TrainsleuthError as error:
        gaps.append(error.as_gap(source))
        return None
