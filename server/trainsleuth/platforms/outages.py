"""What one call has seen of a route: how long its replies take, and whether it is down."""

import asyncio
import time

from trainsleuth.platforms.wire import Reply, Request

# So many requests in a row do not fail by chance.
SUSPICIOUS_FAILURES = 32
# How long a route that was found to be down is left alone.
REST_SECONDS = 5.0
# How many requests share the fate of the first scout that fails. It doubles with each further one.
FIRST_FOLLOWERS = 16
_FIRST_PATIENCE_SECONDS = 5.0
_LEAST_PATIENCE_SECONDS = 2.0
_SLOWER_THAN_ANY = 5


class RouteHealth:
    """After a run of failures one request, the scout, goes on trying while the others wait and then share its fate.

    So a short outage costs no evidence, and a long one costs a few dozen requests in place of thousands.
    Further scouts follow, since the failures can be those of one dead rack, whose pods are the first to be read.
    """

    def __init__(self) -> None:
        self._answered: set[str] = set()
        self._slowest = 0.0
        self._failures = 0
        self._scout: Request | None = None
        self._outage: tuple[Reply, float] | None = None
        self._failed_scouts = 0
        self._followers_left = 0
        self._news = asyncio.Event()

    @property
    def works(self) -> bool:
        """Whether it has ever answered."""
        return bool(self._answered)

    @property
    def patience(self) -> float:
        """The seconds after which a first attempt is taken to have stalled."""
        return max(_LEAST_PATIENCE_SECONDS, _SLOWER_THAN_ANY * self._slowest) if self.works else _FIRST_PATIENCE_SECONDS

    def is_later_scout(self, request: Request) -> bool:
        """It gets one attempt, since the first has shown that the fault does not pass."""
        return request is self._scout and self._failed_scouts > 0

    def holds_back(self, request: Request) -> bool:
        """A pod that has answered is asked again, since the failures can be those of other pods' nodes."""
        return (
            self._failures >= SUSPICIOUS_FAILURES and request is not self._scout and request.path not in self._answered
        )

    async def wait_for_turn(self, request: Request, *, has_failed: bool = False) -> Reply | None:
        """None when the request is to be sent, and otherwise the failure that stands for its reply."""
        while self.holds_back(request):
            if self._outage and (has_failed or self._followers_left) and time.monotonic() < self._outage[1]:
                # One that has failed by itself would make a poor scout, and loses nothing here.
                self._followers_left -= not has_failed
                return self._outage[0]
            if self._scout is None:
                self._scout = request
            else:
                await self._news.wait()
        return None

    def note_answer(self, request: Request, seconds: float) -> None:
        self._answered.add(request.path)
        self._slowest = max(self._slowest, seconds)
        self._failures, self._failed_scouts, self._outage = 0, 0, None
        self._recall_scout()

    def note_failure(self) -> None:
        """Once for a request, however often it is tried."""
        self._failures += 1

    def note_end(self, request: Request, reply: Reply | None) -> None:
        """Without a reply, it was cancelled. A scout that was answered is a scout no longer."""
        if request is self._scout:
            if reply:
                self._outage = reply, time.monotonic() + REST_SECONDS
                self._followers_left = FIRST_FOLLOWERS * 2**self._failed_scouts
                self._failed_scouts += 1
            self._recall_scout()

    def _recall_scout(self) -> None:
        self._scout = None
        self._news.set()
        self._news.clear()
