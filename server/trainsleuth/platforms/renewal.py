"""Renews credentials that expire in the middle of a call, once for all the requests that found it out."""

import asyncio
from typing import Protocol, runtime_checkable

from trainsleuth.errors import TrainsleuthError


@runtime_checkable
class Renewable(Protocol):
    """An account whose credentials can expire."""

    async def renew(self) -> bool:
        """Reads them afresh, and says whether they changed. The old ones stay among the account's `secrets`."""


class Renewal:
    def __init__(self, account: object) -> None:
        self._account = account
        self._lock = asyncio.Lock()
        # Counts the renewals. A request notes it when it is signed.
        self.generation = 0
        self._tried = False

    def note_accepted(self, generation: int) -> None:
        """Only credentials that have worked are renewed again, so a plugin is not run for every refusal."""
        if generation == self.generation:
            self._tried = False

    async def replace(self, generation: int) -> bool:
        """Whether there are newer credentials than those that were refused."""
        async with self._lock:
            if generation == self.generation and not self._tried and isinstance(self._account, Renewable):
                try:
                    self.generation += await self._account.renew()
                except TrainsleuthError:
                    return False
                finally:
                    self._tried = True
            return generation != self.generation
