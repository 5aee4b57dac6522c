"""Finds out what credentials permit by trying each read, since asking a platform would take a POST."""

import asyncio
from collections.abc import Awaitable, Collection, Mapping
from typing import TypeVar

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.setup import Permission

T = TypeVar("T")

# After one of these, every other read would end the same way.
UNREACHABLE = ("bad_endpoint", "connection", "timeout", "not_json", "redirect")


class Prober:
    def __init__(self, denial: str, harmless: Collection[str] = ()) -> None:
        """The kind of error that is a denial, and the kinds that only a permitted read can end in."""
        self._denial = denial
        self._harmless = harmless
        # By action. None for one that succeeded.
        self.errors: dict[str, TrainsleuthError | None] = {}

    async def probe(self, action: str, reading: Awaitable[T]) -> T | None:
        self.errors[action] = None
        try:
            return await reading
        except TrainsleuthError as error:
            self.errors[action] = None if error.kind in self._harmless else error
            return None

    async def probe_all(self, readings: Mapping[str, Awaitable[object]]) -> list[Permission]:
        await asyncio.gather(*(self.probe(action, reading) for action, reading in readings.items()))
        return [self.permission(action) for action in readings]

    def permission(self, action: str, needs: str = "job") -> Permission:
        """`needs` names what was lacking, if the action was never tried."""
        if action not in self.errors:
            return Permission(action=action, outcome="not_checked", detail=Phrase(f"setup.needs_{needs}"))
        if (error := self.errors[action]) is None:
            return Permission(action=action, outcome="permitted")
        is_denied = error.kind == self._denial
        return Permission(action=action, outcome="denied" if is_denied else "failed", detail=error.phrase)
