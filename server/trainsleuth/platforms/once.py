"""Makes each request once in a call, however many parts of it want the reply."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from trainsleuth.errors import TrainsleuthError

T = TypeVar("T")


class Once:
    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._asking: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ask(self, key: Hashable, read: Callable[[], Awaitable[T]]) -> T:
        """A failure is remembered too, because the gate has already tried again."""
        async with self._asking[key]:
            if key not in self._answers:
                try:
                    self._answers[key] = await read()
                except TrainsleuthError as error:
                    self._answers[key] = error
        answer: T | TrainsleuthError = self._answers[key]
        if isinstance(answer, TrainsleuthError):
            raise answer.with_traceback(None)
        return answer
