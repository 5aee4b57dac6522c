"""Reads a numbered listing whose pages can overlap, repeat or never end."""

import asyncio
import math
from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.pai.dlc_wire import Page
from trainsleuth.platforms.wire import Route

PAGE_SIZE = 100
MAX_PAGES = 50
_PAGES_AT_ONCE = 32

P = TypeVar("P", bound=Page)
T = TypeVar("T")


class Listing(Generic[T]):
    """What has been read so far, which an error or a deadline leaves in place."""

    def __init__(
        self,
        gate: Gate,
        route: Route[P],
        entries: Callable[[P], dict[str, T]],
        page_size: int = PAGE_SIZE,
        /,
        **arguments: str | None,
    ) -> None:
        """`entries` gives a page's items by their ids."""

        async def fetch(number: int) -> tuple[dict[str, T], int | None]:
            page = await gate.get(route, PageNumber=number, PageSize=page_size, **arguments)
            return entries(page), page.TotalCount

        self._fetch = fetch
        self._found: dict[str, T] = {}
        self._counts: list[int] = []
        self._exhausted = False

    @property
    def items(self) -> list[T]:
        return list(self._found.values())

    @property
    def complete(self) -> bool:
        stated = self._stated_total
        return self._exhausted if stated is None else len(self._found) >= stated

    @property
    def total(self) -> int | None:
        return len(self._found) if self.complete else self._stated_total

    @property
    def _stated_total(self) -> int | None:
        """The least count, since items can be added during the reading. One that the items contradict is no count."""
        return min(self._counts) if self._counts and max(self._counts) >= len(self._found) else None

    async def read(self, most_pages: int = MAX_PAGES, enough: Callable[[Collection[T]], bool] | None = None) -> None:
        """Pages are read several at a time once the total is known, and ever more so while that is not `enough`."""
        pages_read, size = 0, 0
        while pages_read < most_pages:
            known = len(self._found)
            lacking = math.ceil(((self._stated_total or 0) - known) / size) if size else 1
            count = max(1, min(lacking, most_pages - pages_read, _PAGES_AT_ONCE, pages_read if enough else lacking))
            await self._read_pages(range(pages_read + 1, pages_read + count + 1))
            pages_read, size = pages_read + count, size or len(self._found)
            if len(self._found) == known or self.complete or (enough and enough(self._found.values())):
                return

    async def _read_pages(self, numbers: range) -> None:
        pages: dict[int, tuple[dict[str, T], int | None]] = {}
        errors: dict[int, TrainsleuthError] = {}

        async def read_page(number: int) -> None:
            try:
                pages[number] = await self._fetch(number)
            except TrainsleuthError as error:
                errors[number] = error

        try:
            await asyncio.gather(*map(read_page, numbers))
        finally:
            for _, (items, count) in sorted(pages.items()):
                self._found |= items
                self._counts += [count] if count is not None and count >= len(self._found) else []
                self._exhausted = not items and not errors and len(pages) == len(numbers)
        if errors:
            raise errors[min(errors)]


async def read_pages(
    gate: Gate, route: Route[P], entries: Callable[[P], dict[str, T]], /, **arguments: str | None
) -> Listing[T]:
    listing = Listing(gate, route, entries, PAGE_SIZE, **arguments)
    await listing.read()
    return listing
