"""The one way to a platform: listed routes out, and reduced, redacted replies back."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol
from urllib.parse import quote, urlencode

import httpx
import webencodings
from pydantic import ValidationError
from tenacity import AsyncRetrying, RetryCallState, wait_random_exponential

from trainsleuth import __version__
from trainsleuth.errors import PlatformError
from trainsleuth.platforms.lanes import Lane, Lanes
from trainsleuth.platforms.outages import RouteHealth
from trainsleuth.platforms.recording import Exchange, Playback, Recorder
from trainsleuth.platforms.renewal import Renewal
from trainsleuth.platforms.transport import Response, Transport
from trainsleuth.platforms.wire import Link, Reply, Request, Route, Text, W, Wire
from trainsleuth.redaction import redact_data

USER_AGENT = f"trainsleuth/{__version__}"
# With a fifth of all attempts failing, one request in ten million fails them all.
ATTEMPTS = 10
# For a route that has never answered, where a failure is seldom chance.
UNPROVEN_ATTEMPTS = 6
BACKOFF_SECONDS = 0.1
# No attempt starts once a request has spent this long in attempts and pauses. Waiting for a lane does not count.
RETRY_SECONDS = 20.0
# A longer reply is reduced in a thread, so that other callers of a shared server are not kept waiting.
_INLINE_BYTES = 2**18
_UNEXPECTED_FORM = "the reply is not in the expected form"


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


@dataclass
class _Errand:
    """One request, through all its attempts."""

    route: Route[Wire]
    request: Request
    url: httpx.URL
    health: RouteHealth
    has_failed: bool = False
    timeouts: int = 0
    seconds: float = 0
    throttled: bool = False
    # The least seconds to wait before trying again. None when another try would end the same way.
    pause: float | None = None
    # The last reply as it was first read, unless redaction changed it. It spares a second validation.
    kept: Wire | None = None

    def next_pause(self, state: RetryCallState) -> float:
        unit = BACKOFF_SECONDS * (3 if self.throttled else 1)
        return (self.pause or 0) + wait_random_exponential(unit, max=10 * unit)(state)

    def is_spent(self, state: RetryCallState, *, reached: bool) -> bool:
        if self.health.is_later_scout(self.request):
            return True
        attempts = ATTEMPTS if self.health.works else min(ATTEMPTS, UNPROVEN_ATTEMPTS)
        # An address that takes no connection is wrong more often than busy.
        budget = RETRY_SECONDS if reached else RETRY_SECONDS / 4
        return state.attempt_number >= attempts or self.seconds + state.idle_for + state.upcoming_sleep >= budget


class Gate:
    """Answers from the network as `source`, or from a recording. Close it after use."""

    def __init__(
        self, dialect: Dialect, source: Account | Playback, recorder: Recorder | None = None, link: Link | None = None
    ) -> None:
        self._dialect = dialect
        self._source = source
        self._recorder = recorder
        self._transport = Transport(link or Link())
        self._lanes = Lanes()
        self._health: defaultdict[Route[Wire], RouteHealth] = defaultdict(RouteHealth)
        self._renewal = Renewal(source)
        self._learned = dict(source.recording.learned) if isinstance(source, Playback) else {}
        self._learning: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, route: Route[W], /, **arguments: str | int | None) -> W:
        """Raises `PlatformError` when the request fails, and `TrainsleuthError` when it cannot be made."""
        if route not in self._dialect.routes:
            raise LookupError(f"{route.action} is not a listed route")
        request = route.request(arguments)
        if isinstance(self._source, Playback):
            reply, kept = self._source.answer(request), None
        else:
            reply, kept = await self._fetch(self._source, route, request)
        if self._recorder and not route.grants_token:
            self._recorder.exchanges.append(Exchange(request=request, reply=reply))
        if reply.fault:
            raise PlatformError(reply.fault, http_status=reply.status, message=reply.detail, action=route.action)
        if not reply.ok:
            raise self._dialect.explain(route, request, reply)
        if isinstance(kept, route.reply) and not route.headers:
            return kept
        try:
            return route.reply.model_validate(reply.body | {"headers": reply.headers} if route.headers else reply.body)
        except ValidationError:
            raise malformed(route) from None

    def servable_limit(self, route: Route[Wire], parameter: str, /, **arguments: str | int | None) -> int:
        """The value to ask with for a limit `parameter`: its own, or in a replay a larger one that was recorded."""
        if isinstance(self._source, Playback):
            return self._source.covering_limit(route.request(arguments), parameter)
        return int(arguments[parameter] or 0)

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

    async def _fetch(self, account: Account, route: Route[Wire], request: Request) -> tuple[Reply, Wire | None]:
        errand = _Errand(route, request, _address(account.endpoint(route), request), self._health[route])
        retrying = AsyncRetrying(
            retry=lambda state: errand.pause is not None,
            wait=errand.next_pause,
            stop=lambda state: errand.is_spent(state, reached=self._transport.reached),
            retry_error_callback=_last_reply,
        )
        try:
            reply: Reply = await retrying(self._attempt, account, errand)
        except BaseException:
            errand.health.note_end(request, None)
            raise
        errand.health.note_end(request, reply)
        # tenacity holds the errand in a cycle, which would keep the reply until the next garbage collection.
        kept, errand.kept = errand.kept, None
        return reply, kept

    async def _attempt(self, account: Account, errand: _Errand) -> Reply:
        errand.pause = None
        while not (outage := await errand.health.wait_for_turn(errand.request, has_failed=errand.has_failed)):
            async with self._lanes.one() as lane:
                # The wait for a lane can be long enough for the route to go down.
                if not errand.health.holds_back(errand.request):
                    return await self._exchange(lane, account, errand)
        return outage

    async def _exchange(self, lane: Lane, account: Account, errand: _Errand) -> Reply:
        route, generation = errand.route, self._renewal.generation
        headers = {**account.authorise(route, errand.url), "user-agent": self._dialect.user_agent}
        # Kubernetes serves logs as text/plain, and refuses a request that asks for that by name.
        headers |= {"accept": "*/*"} if route.reply is Text else {}
        started = time.monotonic()
        response = await self._transport.get(
            errand.url, headers, errand.health.patience * 2**errand.timeouts, generation
        )
        seconds = time.monotonic() - started
        reduction = partial(self._redacted, errand, response, account.secrets)
        reply = await asyncio.to_thread(reduction) if len(response.content) > _INLINE_BYTES else reduction()

        asked_pause = None if reply.ok else self._dialect.retry_after(reply, response.headers)
        reply.throttled = asked_pause is not None
        errand.throttled = reply.throttled or reply.status == 429
        errand.seconds += seconds
        errand.timeouts += reply.fault == "timeout"
        if errand.throttled:
            self._lanes.slow_down(lane, (asked_pause or 0) + BACKOFF_SECONDS)
        expired = self._shows_expiry(errand, reply)
        if errand.throttled or _can_pass(reply) or (expired and await self._renewal.replace(generation)):
            errand.pause = asked_pause or 0
        if errand.pause is None and not reply.fault and not expired:
            errand.health.note_answer(errand.request, seconds)
            self._renewal.note_accepted(generation)
            self._lanes.speed_up()
        elif not errand.has_failed:
            errand.has_failed = True
            errand.health.note_failure()
        return reply

    def _shows_expiry(self, errand: _Errand, reply: Reply) -> bool:
        if reply.ok or reply.fault:
            return False
        return reply.status == 401 or self._dialect.explain(errand.route, errand.request, reply).kind == "token_expired"

    def _redacted(self, errand: _Errand, response: Response, secrets: Sequence[str]) -> Reply:
        route, (reply, kept) = errand.route, self._reduce(errand.route, response)
        body = reply.body
        reply.headers = {name: response.headers[name] for name in route.headers if name in response.headers}
        if not (reply.ok and route.grants_token):
            # Only a failure can echo the address. In a log, the same text is the job's own.
            known = secrets if reply.ok else [*secrets, errand.url.netloc.decode(), errand.url.host]
            reply.body, reply.detail = redact_data(reply.body, known), redact_data(reply.detail, known)
        errand.kept = kept if reply.body is body else None
        return reply

    def _reduce(self, route: Route[Wire], response: Response) -> tuple[Reply, Wire | None]:
        status = response.status
        if response.fault or status is None:
            return Reply(status=status, fault=response.fault, detail=response.detail), None
        # Any bytes make a log, so only the type tells a proxy's sign-in page from a pod that printed little.
        if status < 300 and route.reply is Text and "html" in response.headers.get("content-type", "").lower():
            return Reply(status=status, fault="not_json", detail="the reply is a web page"), None
        kept: Wire | None
        try:
            if status < 300 and route.reply is Text:
                text = webencodings.decode(response.content, "utf-8")[0]
                kept = Text(lines=text.removesuffix("\n").split("\n") if text else [])
            elif status < 300:
                text = webencodings.decode(response.content, "utf-8")[0]
                kept = route.reply.model_validate(route.reply.parse_json(text))
            else:
                kept = self._dialect.error_body(response.content)
        except ValidationError:
            return Reply(status=status, fault="malformed_reply", detail=_UNEXPECTED_FORM), None
        except (ValueError, RecursionError):
            kept = None
        if kept is not None:
            return Reply(status=status, body=kept.model_dump(mode="json", exclude_defaults=True)), kept
        # A gateway's page for overload or an outage means what its status says. Any other page is not the API's.
        if status == 429 or status >= 500 or (status >= 400 and not response.content):
            return Reply(status=status), None
        return Reply(status=status, fault="not_json", detail="the reply is not JSON"), None


def malformed(route: Route[Wire]) -> PlatformError:
    """For a successful reply that lacks what was asked for."""
    return PlatformError("malformed_reply", http_status=200, message=_UNEXPECTED_FORM, action=route.action)


def _address(endpoint: httpx.URL, request: Request) -> httpx.URL:
    prefix = endpoint.raw_path.decode().partition("?")[0].rstrip("/")
    query = f"?{urlencode(request.query, quote_via=quote)}" if request.query else ""
    return httpx.URL(f"{endpoint.scheme}://{endpoint.netloc.decode()}{prefix}{request.path}{query}")


def _can_pass(reply: Reply) -> bool:
    """A success that is not JSON can be one that a proxy cut short."""
    garbled = reply.status == 200 and reply.fault in ("not_json", "malformed_reply")
    return reply.status is None or reply.status >= 500 or garbled


def _last_reply(state: RetryCallState) -> Any:
    assert state.outcome is not None
    return state.outcome.result()
