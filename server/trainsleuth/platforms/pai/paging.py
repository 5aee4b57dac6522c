"""PAI's numbered listings."""

from collections.abc import Callable
from typing import TypeVar

from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.paging import Pages
from trainsleuth.platforms.pai.dlc_wire import Page
from trainsleuth.platforms.wire import Route

PAGE_SIZE = 100
MAX_PAGES = 50

P = TypeVar("P", bound=Page)
T = TypeVar("T")


class Listing(Pages[T]):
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

        super().__init__(fetch, MAX_PAGES)


async def read_pages(
    gate: Gate, route: Route[P], entries: Callable[[P], dict[str, T]], /, **arguments: str | None
) -> Listing[T]:
    listing = Listing(gate, route, entries, PAGE_SIZE, **arguments)
    await listing.read()
    return listing
