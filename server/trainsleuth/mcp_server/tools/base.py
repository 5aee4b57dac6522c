"""What the tools share: their common arguments, the way to a platform and the way out."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from typing import Annotated, ClassVar, TypeVar

from pydantic import Field

from trainsleuth.errors import TrainsleuthError
from trainsleuth.mcp_server.guarded import Reply
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model import base
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.confinement import connect_within

# The whole tool list has to stay small, so these are explained at length only in the server's instructions.
JobId = Annotated[str | None, Field(description="Id, display name, console URL or namespace/name; default: newest")]
PlatformName = Annotated[str | None, Field(description="pai, kubernetes, siflow or rlark")]
Region = str | None
Workspace = Annotated[str | None, Field(coerce_numbers_to_str=True)]
Profile = Annotated[str | None, Field(description="aliyun CLI profile")]
KubeContext = Annotated[str | None, Field(description="kubeconfig context")]
Cluster = Annotated[str | None, Field(description="On SiFlow")]
Namespace = str | None
User = Annotated[str | None, Field(description="Name or id", coerce_numbers_to_str=True)]
PodId = Annotated[str | None, Field(description="Id, or its ending such as worker-1; default: the first")]
Time = Annotated[str | None, Field(description="Such as 30m, 7d or an ISO time")]
Language = base.Language | None

T = TypeVar("T")
# Scans share one interpreter, so more at once would only slow the other calls.
_SCANS_AT_ONCE = 4


class Tools:
    # Those that reach nothing beyond this machine.
    offline: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scans = ThreadPoolExecutor(_SCANS_AT_ONCE)

    async def _scan(self, read: Callable[..., T]) -> T:
        """Reads logs in a thread that no other work waits for, and that stops when the call is cancelled."""
        abandoned = threading.Event()

        def stop_if_abandoned(done: int, total: int) -> None:
            if abandoned.is_set():
                raise CancelledError

        try:
            return await asyncio.wrap_future(self._scans.submit(read, on_progress=stop_if_abandoned))
        finally:
            abandoned.set()

    def _connect(self, target: Target) -> AbstractAsyncContextManager[Platform]:
        settings = self._settings
        return connect_within(self._own(target), settings.scope, defaults=settings.defaults, replay=settings.replay)

    def _own(self, target: Target) -> Target:
        """The callers of a shared server cannot choose among the credentials on its machine."""
        chosen = (name for name in ("profile", "context") if getattr(target, name))
        other = next((name for name in chosen if getattr(target, name) != getattr(self._settings.defaults, name)), None)
        if other and self._settings.is_shared:
            raise TrainsleuthError("identity_is_fixed", argument=other)
        return target

    def _reply(self, result: Verdict | Result, language: base.Language | None) -> Reply:
        return Reply.of(result, language or self._settings.language)
