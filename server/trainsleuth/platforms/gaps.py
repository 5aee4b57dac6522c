"""Goes on without what cannot be read."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap

T = TypeVar("T")


async def or_gap(reading: Awaitable[T], source: str, gaps: list[Gap]) -> T | None:
    """What was read, or None and a note in `gaps` of why not."""
    try:
        return await reading
    except TrainsleuthError as error:
        if (gap := error.as_gap(source)) not in gaps:
            gaps.append(gap)
        return None


async def read_together(readings: Iterable[Awaitable[T]]) -> tuple[list[T | None], list[TrainsleuthError]]:
    """What each gave, or None for one that failed, and the failures."""
    results = await asyncio.gather(*readings, return_exceptions=True)
    for each in results:
        if isinstance(each, BaseException) and not isinstance(each, TrainsleuthError):
            raise each
    failures = [each for each in results if isinstance(each, TrainsleuthError)]
    return [None if isinstance(each, BaseException) else each for each in results], failures
