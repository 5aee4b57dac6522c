"""Reads a numbered listing whose pages can overlap, repeat or never end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.pai.dlc_wire import Page
from trainsleuth.platforms.wire import Route

PAGE_SIZE = 100
MAX_PAGES = 50

P = TypeVar("P", bound=Page)
T = TypeVar("T")


@dataclass(frozen=True)
class Listing(Generic[T]):
    items: list[T]
    total: int | None
    complete: bool


async def read_pages(
    gate: Gate,
    route: Route[P],
    entries: Callable[[P], dict[str, T]],
    limit: int = PAGE_SIZE * MAX_PAGES,
    /,
    **arguments: str | None,
) -> Listing[T]:
    """`entries` gives a page's items by their ids."""
    found: dict[str, T] = {}
    total, exhausted = None, False
    for number in range(1, MAX_PAGES + 1):
        page = await gate.get(route, PageNumber=number, PageSize=min(limit, PAGE_SIZE), **arguments)
        known, items = len(found), entries(page)
        found |= items
        # A count that the items contradict is no count.
        if page.TotalCount is not None and page.TotalCount >= len(found):
            total = page.TotalCount
        elif total is not None and total < len(found):
            total = None
        exhausted = not items
        if len(found) in (known, total) or len(found) >= limit:
            break
    complete = exhausted if total is None else len(found) == total
    return Listing(list(found.values())[:limit], len(found) if complete else total, complete and len(found) <= limit)
