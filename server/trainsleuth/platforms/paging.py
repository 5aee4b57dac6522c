"""Reads a numbered listing whose pages can overlap, repeat or never end."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Generic, TypeVar

from trainsleuth.errors import TrainsleuthError

_PAGES_AT_ONCE = 32

T = TypeVar("T")


class Pages(Generic[T]):
    """What has been read so far, which an error or a deadline leaves in place."""

    def __init__(self, fetch: Callable[[int], Awaitable[tuple[dict[str, T], int | None]]], most_pages: int) -> None:
        """`fetch` gives the items of a page, counted from 1, by their ids, and the total that the page states."""
        self._fetch = fetch
        self._most_pages = most_pages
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

    async def read(self, most_pages: int | None = None, enough: Callable[[Collection[T]], bool] | None = None) -> None:
        """Pages are read several at a time once the total is known, and ever more so while that is not `enough`."""
        pages_read, size, most_pages = 0, 0, self._most_pages if most_pages is None else most_pages
        while pages_read < most_pages:
            known = len(self._found)
            lacking = ((self._stated_total or 0) - known + size - 1) // size if size else 1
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
