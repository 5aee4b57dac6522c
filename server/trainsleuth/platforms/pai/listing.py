"""Lists jobs. `ListJobs` filters by creation time and by one status, so a period can take several listings."""

import asyncio
from collections.abc import Callable, Collection
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.moments import stamp
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.dlc_wire import JobItem, JobPage
from trainsleuth.platforms.pai.lifecycle import OPEN_STATUSES, finished_at
from trainsleuth.platforms.pai.paging import PAGE_SIZE, Listing

# Jobs are seen with it, but the API's reference does not list it, so it can be refused as a filter.
_UNDOCUMENTED_STATUS = "Dequeued"


class JobListings:
    """The jobs that fit `arguments` and existed at some time from `since` on. Each read can raise or be cancelled."""

    def __init__(
        self,
        gate: Gate,
        arguments: dict[str, str | None],
        since: datetime | None,
        most_pages: int,
        page_size: int = PAGE_SIZE,
    ) -> None:
        self._gate = gate
        self._arguments = arguments
        self._since = since
        self._most_pages = most_pages
        self._listings: list[Listing[JobItem]] = []
        self._has_all_older = since is None
        self._in_period = {"StartTime": stamp(since)} if since else {}
        # Those created in the period.
        self.recent = self._listing(page_size, **self._in_period)

    @property
    def items(self) -> list[JobItem]:
        """Some can have ended before the period."""
        return list({item.JobId: item for listing in self._listings for item in listing.items}.values())

    @property
    def complete(self) -> bool:
        return self.recent.complete and self._has_all_older

    async def read_recent(self, enough: Callable[[Collection[JobItem]], bool] | None = None) -> None:
        await self.recent.read(self._most_pages, enough)

    async def read_recent_open(self) -> None:
        """For when the period holds more jobs than can be read."""
        await self._read_open(**self._in_period)

    async def read_older(self) -> None:
        """Those created before the period that ended in it, or have not ended."""
        if (since := self._since) is None:
            return

        def reaches_back(items: Collection[JobItem]) -> bool:
            return any((finished_at(item) or since) < since for item in items)

        by_end = self._listing(PAGE_SIZE, EndTime=stamp(since), SortBy="GmtFinishTime")
        await by_end.read(self._most_pages, reaches_back)
        # Where a job without an end comes in that order is not documented.
        has_open = by_end.complete or await self._read_open(EndTime=stamp(since))
        self._has_all_older = has_open and (by_end.complete or reaches_back(by_end.items))

    async def _read_open(self, **window: str) -> bool:
        statuses = [status for status in OPEN_STATUSES if self._arguments.get("Status") in (None, status)]
        errors: list[TrainsleuthError] = []

        async def read(status: str) -> bool:
            listing = self._listing(PAGE_SIZE, Status=status, **window)
            try:
                await listing.read(self._most_pages)
            except TrainsleuthError as error:
                if (status, error.kind) == (_UNDOCUMENTED_STATUS, "request_rejected"):
                    return True
                errors.append(error)
            return listing.complete

        complete = all(await asyncio.gather(*map(read, statuses)))
        if errors:
            raise errors[0]
        return complete

    def _listing(self, page_size: int, /, **arguments: str) -> Listing[JobItem]:
        self._listings.append(Listing(self._gate, routes.LIST_JOBS, _by_id, page_size, **self._arguments | arguments))
        return self._listings[-1]


def _by_id(page: JobPage) -> dict[str, JobItem]:
    return {item.JobId: item for item in page.Jobs if item.JobId}
