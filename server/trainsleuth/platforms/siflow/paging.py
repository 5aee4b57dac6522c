"""Reads a numbered listing, several pages at once. Pages can overlap, repeat, fail or never end."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.platforms.gate import malformed
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.replies import Page, RowT, TaskRow
from trainsleuth.platforms.wire import Route

PAGE_SIZE = 200
MAX_PAGES = 500
LISTING_SECONDS = 25.0
_PAGES_AT_ONCE = 16
_LARGEST_PAGE = 5000


@dataclass
class Listing(Generic[RowT]):
    found: dict[str, RowT] = field(default_factory=dict)
    total: int | None = None
    complete: bool = False
    # What stopped the listing, after its first page.
    error: TrainsleuthError | None = None
    # Why it holds the caller's tasks and not everyone's.
    refusal: TrainsleuthError | None = None

    @property
    def rows(self) -> list[RowT]:
        return list(self.found.values())

    def gaps(self, source: str, action: str) -> list[Gap]:
        partial = TrainsleuthError("incomplete_listing", action=action, count=len(self.found))
        return [] if self.complete else [(self.error or partial).as_gap(source)]


async def read_pages(
    api: Api,
    route: Route[Page[RowT]],
    key: Callable[[RowT], str],
    enough: Callable[[list[RowT]], bool],
    /,
    *,
    deadline: float | None = None,
    **arguments: str | None,
) -> Listing[RowT]:
    """Raises only when the first page fails. A row without a `key` is left out."""
    listing = Listing[RowT]()

    async def fetch(number: int, size: int = PAGE_SIZE) -> Page[RowT]:
        page = await api.get(route, page=number, pageSize=size, **arguments)
        if page.rows is None and page.total is None:
            raise malformed(route)
        return page

    async def fetch_later(number: int, size: int = PAGE_SIZE) -> Page[RowT] | None:
        try:
            return await fetch(number, size)
        except TrainsleuthError as error:
            listing.error = error
            return None

    def take(page: Page[RowT] | None) -> int:
        known = len(listing.found)
        if page:
            listing.found |= {name: row for row in page.rows or [] if (name := key(row))}
            # A count that the rows contradict is no count.
            counts = (count for count in (page.total, listing.total) if count and count >= len(listing.found))
            listing.total = next(counts, None)
            listing.complete = len(listing.found) == listing.total if listing.total else not page.rows
        return len(listing.found) - known

    # The server can cap the size of a page.
    size = added = take(await fetch(1))
    number = 2
    try:
        async with asyncio.timeout_at(deadline or asyncio.get_running_loop().time() + LISTING_SECONDS):
            while added and number <= MAX_PAGES and not (listing.complete or listing.error or enough(listing.rows)):
                missing = math.ceil((listing.total - len(listing.found)) / size) if listing.total else 1
                numbers = range(number, min(number + min(missing, _PAGES_AT_ONCE), MAX_PAGES + 1))
                added, number = sum(map(take, await asyncio.gather(*map(fetch_later, numbers)))), numbers.stop
            if not added and size == len(listing.found) < (listing.total or 0):
                # Only the first page is known to work: the SDK asks for no other, and makes it as large as it needs.
                take(await fetch_later(1, min(listing.total or 0, _LARGEST_PAGE)))
    except TimeoutError:
        listing.error = TrainsleuthError("siflow_listing_slow", count=len(listing.found))
    return listing


async def read_tasks(
    api: Api,
    enough: Callable[[list[TaskRow]], bool],
    filters: dict[str, str | None],
    *,
    everyones: bool = True,
    deadline: float | None = None,
) -> Listing[TaskRow]:
    """Everyone's tasks, where the key may see them, and otherwise those that it can."""

    async def read(**scope: str) -> Listing[TaskRow]:
        return await read_pages(api, routes.LIST_TASKS, _usable_id, enough, deadline=deadline, **filters, **scope)

    refusal = None
    if everyones:
        try:
            if (listing := await read(isTaskAdmin="true")).found:
                return listing
        except TrainsleuthError as error:
            if not error.kind.startswith("siflow_"):
                raise
            refusal = error
    listing = await read()
    if everyones and (refusal or listing.found):
        listing.refusal = TrainsleuthError("siflow_own_tasks_only")
    return listing


def _usable_id(row: TaskRow) -> str:
    return row.uuid if routes.is_task_id(row.uuid) else ""


def at_least(count: int) -> Callable[[list[RowT]], bool]:
    return lambda rows: len(rows) >= count
