"""SiFlow's numbered listings."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Generic

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gap import Gap
from trainsleuth.platforms.gate import malformed
from trainsleuth.platforms.paging import Pages
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.replies import Page, RowT, TaskRow
from trainsleuth.platforms.wire import Route

PAGE_SIZE = 200
MAX_PAGES = 500
LISTING_SECONDS = 25.0
_LARGEST_PAGE = 5000


@dataclass
class Listing(Generic[RowT]):
    found: dict[str, RowT]
    total: int | None
    complete: bool
    # What stopped the listing, after its first page.
    error: TrainsleuthError | None = None
    # Why it holds the caller's tasks and not everyone's.
    refusal: TrainsleuthError | None = None

    @property
    def rows(self) -> list[RowT]:
        return list(self.found.values())

    def gaps(self, source: str, action: str) -> list[Gap]:
        cut_short = TrainsleuthError("incomplete_listing", action=action, count=len(self.found))
        return [] if self.complete else [(self.error or cut_short).as_gap(source)]


async def read_pages(
    api: Api,
    route: Route[Page[RowT]],
    key: Callable[[RowT], str],
    enough: Callable[[Collection[RowT]], bool],
    /,
    *,
    deadline: float | None = None,
    **arguments: str | None,
) -> Listing[RowT]:
    """Raises only when the first page fails. A row without a `key` is left out."""
    first_page: dict[str, RowT] = {}

    async def fetch(number: int, size: int = PAGE_SIZE) -> tuple[dict[str, RowT], int | None]:
        page = await api.get(route, page=number, pageSize=size, **arguments)
        if page.rows is None and page.total is None:
            raise malformed(route)
        rows = {name: row for row in page.rows or [] if (name := key(row))}
        first_page.update(rows if number == 1 else {})
        return rows, page.total

    pages, error = Pages(fetch, MAX_PAGES), None
    try:
        async with asyncio.timeout_at(deadline or asyncio.get_running_loop().time() + LISTING_SECONDS):
            await pages.read(enough=enough)
            if len(first_page) == len(pages.items) < (pages.total or 0) and not enough(pages.items):
                # Only the first page is known to work: the SDK asks for no other, and makes it as large as it needs.
                large = Pages(partial(fetch, size=min(pages.total or 0, _LARGEST_PAGE)), 1)
                await large.read()
                pages = large
    except TimeoutError:
        error = TrainsleuthError("siflow_listing_slow", count=len(pages.items))
    except TrainsleuthError as failure:
        error = failure
    if error and not pages.items:
        raise error
    return Listing({key(row): row for row in pages.items}, pages.total, pages.complete, error)


async def read_tasks(
    api: Api,
    enough: Callable[[Collection[TaskRow]], bool],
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


def at_least(count: int) -> Callable[[Collection[RowT]], bool]:
    return lambda rows: len(rows) >= count
