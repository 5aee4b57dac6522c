"""The gateway's objects, read through the gate: a page at a time, and each request once."""

from trainsleuth.errors import PlatformError, TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.once import Once
from trainsleuth.platforms.rlark.dialect import reword
from trainsleuth.platforms.rlark.objects import ItemT, Page
from trainsleuth.platforms.wire import Route, W

PAGE_SIZE = 500
MOST_PAGES = 40


class Gateway:
    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self._once = Once()

    async def get(self, route: Route[W], **arguments: str | int | None) -> W:
        """All of a job's logs come in one reply, which each pod would otherwise ask for again."""

        async def read() -> W:
            try:
                return await self.gate.get(route, **arguments)
            except PlatformError as error:
                raise reword(error, route) from None

        return await self._once.ask(route.request(arguments).key, read)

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
