"""The one way to a platform: listed routes out, and reduced, redacted replies back."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote, urlencode

import httpx
import webencodings
from pydantic import ValidationError
from tenacity import AsyncRetrying, RetryCallState, retry_if_result, stop_after_attempt, stop_before_delay
from tenacity.wait import wait_random_exponential

from trainsleuth import __version__
from trainsleuth.errors import PlatformError
from trainsleuth.platforms.recording import Exchange, Playback, Recorder
from trainsleuth.platforms.transport import Lane, Response, Transport
from trainsleuth.platforms.wire import Link, Reply, Request, Route, Text, W, Wire
from trainsleuth.redaction import redact_data

USER_AGENT = f"trainsleuth/{__version__}"
ATTEMPTS = 4
BACKOFF_SECONDS = 0.25
# No attempt starts later than this after the first.
RETRY_SECONDS = 5.0


class Dialect(Protocol):
    """How one platform's API speaks. It needs no account, so it serves a replay too."""

    @property
    def routes(self) -> Collection[Route[Wire]]: ...

    @property
    def user_agent(self) -> str: ...

    def error_body(self, content: bytes) -> Wire | None:
        """The fields to keep of a refusal, or None when it is not in the platform's format."""

    def retry_after(self, reply: Reply, headers: Mapping[str, str]) -> float | None:
        """The least seconds to wait when the platform is throttling, and otherwise None."""

    def explain(self, route: Route[Wire], request: Request, reply: Reply) -> PlatformError:
        """The error for a refusal: a reply with an error status and no fault."""


class Account(Protocol):
    """Where a platform is and who is calling. Methods raise `TrainsleuthError` when either is not known."""

    @property
    def secrets(self) -> Sequence[str]:
        """The credentials' own values, which a platform can echo."""

    def endpoint(self, route: Route[Wire]) -> httpx.URL: ...

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        """The headers for one attempt."""


@dataclass(frozen=True)
class _Attempt:
    reply: Reply
    # The least seconds to wait before trying again. None when another try would end the same way.
    pause: float | None


class Gate:
    """Answers from the network as `source`, or from a recording. Close it after use."""

    def __init__(
        self, dialect: Dialect, source: Account | Playback, recorder: Recorder | None = None, link: Link | None = None
    ) -> None:
        self._dialect = dialect
        self._source = source
        self._recorder = recorder
        self._transport = Transport(link or Link())
        self._learned = dict(source.recording.learned) if isinstance(source, Playback) else {}
        self._learning: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, route: Route[W], /, **arguments: str | int | None) -> W:
        """Raises `PlatformError` when the request fails, and `TrainsleuthError` when it cannot be made."""
        if route not in self._dialect.routes:
            raise LookupError(f"{route.action} is not a listed route")
        request = route.request(arguments)
        if isinstance(self._source, Playback):
            reply = self._source.answer(request)
        else:
            reply = await self._fetch(self._source, route, request)
        if self._recorder:
            self._recorder.exchanges.append(Exchange(request=request, reply=reply))
        if reply.fault:
            raise PlatformError(reply.fault, http_status=reply.status, message=reply.detail, action=route.action)
        if not reply.ok:
            raise self._dialect.explain(route, request, reply)
        try:
            return route.reply.model_validate(reply.body)
        except ValidationError:
            raise malformed(route) from None

    def servable_limit(self, route: Route[Wire], parameter: str, /, **arguments: str | int | None) -> int:
        """The value to ask with for a limit `parameter`: its own, or in a replay a larger one that was recorded."""
        request = route.request(arguments)
        if isinstance(self._source, Playback):
            return self._source.covering_limit(request, parameter)
        return int(request.query[parameter])

    async def learn(self, question: str, find_out: Callable[[], Awaitable[str]]) -> str:
        """Settles a question about the API once, so that every caller, and every replay, acts on the same answer."""
        async with self._learning[question]:
            if question not in self._learned:
                self._learned[question] = await find_out()
        if self._recorder:
            self._recorder.learned[question] = self._learned[question]
        return self._learned[question]

    async def close(self) -> None:
        await self._transport.close()

    async def _fetch(self, account: Account, route: Route[Wire], request: Request) -> Reply:
        endpoint = account.endpoint(route)
        query = urlencode(request.query, quote_via=quote)
        url = endpoint.copy_with(path=endpoint.path.rstrip("/") + request.path, query=query.encode() or None)
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda attempt: attempt.pause is not None),
            wait=_wait,
            stop=stop_after_attempt(ATTEMPTS) | stop_before_delay(RETRY_SECONDS),
            retry_error_callback=_last_attempt,
        )
        # The lane is held through the pauses, so a platform that throttles is sent less.
        async with self._transport.lane() as lane:
            attempt: _Attempt = await retrying(self._attempt, lane, account, route, url)
        return attempt.reply

    async def _attempt(self, lane: Lane, account: Account, route: Route[Wire], url: httpx.URL) -> _Attempt:
        headers = {**account.authorise(route, url), "user-agent": self._dialect.user_agent}
        # Kubernetes serves logs as text/plain, and refuses a request that asks for that by name.
        response = await lane.get(url, headers | {"accept": "*/*"} if route.reply is Text else headers)
        reply = self._reduce(route, response)
        # Only a failure can echo the address. In a log, the same text is the job's own.
        known = [*account.secrets] if reply.ok else [*account.secrets, url.netloc.decode(), url.host]
        reply.body, reply.detail = redact_data(reply.body, known), redact_data(reply.detail, known)
        if reply.ok:
            return _Attempt(reply, None)
        pause = self._dialect.retry_after(reply, response.headers)
        reply.throttled = pause is not None
        if pause is None and (reply.status is None or reply.status == 429 or reply.status >= 500):
            pause = 0
        return _Attempt(reply, pause)

    def _reduce(self, route: Route[Wire], response: Response) -> Reply:
        status = response.status
        if response.fault or status is None:
            return Reply(status=status, fault=response.fault, detail=response.detail)
        kept: Wire | None
        try:
            if status < 300 and route.reply is Text:
                text = webencodings.decode(response.content, "utf-8")[0]
                kept = Text(lines=text.removesuffix("\n").split("\n") if text else [])
            elif status < 300:
                kept = route.reply.model_validate(json.loads(webencodings.decode(response.content, "utf-8")[0]))
            else:
                kept = self._dialect.error_body(response.content)
        except ValidationError:
            return Reply(status=status, fault="malformed_reply", detail=_UNEXPECTED_FORM)
        except (ValueError, RecursionError):
            kept = None
        if kept is not None:
            return Reply(status=status, body=kept.model_dump(mode="json", exclude_defaults=True))
        # A gateway's page for overload or an outage means what its status says. Any other page is not the API's.
        if status == 429 or status >= 500 or (status >= 400 and not response.content):
            return Reply(status=status)
        return Reply(status=status, fault="not_json", detail="the reply is not JSON")


_UNEXPECTED_FORM = "the reply is not in the expected form"


def malformed(route: Route[Wire]) -> PlatformError:
    """For a successful reply that lacks what was asked for."""
    return PlatformError("malformed_reply", http_status=200, message=_UNEXPECTED_FORM, action=route.action)


def _last_attempt(state: RetryCallState) -> Any:
    assert state.outcome is not None
    return state.outcome.result()


def _wait(state: RetryCallState) -> float:
    return float(_last_attempt(state).pause + wait_random_exponential(BACKOFF_SECONDS)(state))
