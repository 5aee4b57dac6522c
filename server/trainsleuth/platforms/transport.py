"""One GET over the network, bounded in time and size. Only the gate uses it."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import httpx

from trainsleuth.platforms.wire import Fault, Link

LANES = 64
CONNECT_SECONDS = 3.0
REQUEST_SECONDS = 10.0
REPLY_BYTES = 32 * 2**20
# Few lanes at a time read on past this size, or all together could fill the memory.
_LARGE_BYTES = 2**19
_LARGE_REPLIES = 3
# A reply that is throttled closes this many lanes, and any other opens one. Halving would bring a
# platform that refuses a few requests at random down to two or three lanes.
_LANES_PER_THROTTLE = 3
_LONGEST_REST_SECONDS = 5.0


@dataclass(frozen=True)
class Response:
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes = b""
    fault: Fault | None = None
    detail: str = ""


class Lane:
    """Carries one request at a time on its own connection. One large httpx pool spends its time assigning requests."""

    def __init__(self, transport: "Transport") -> None:
        self._transport = transport
        # How long it is to stay unused after its present request.
        self.rest_seconds = 0.0
        self._identity = 0
        # No httpx client, which would keep cookies and log every address.
        self._senders: dict[str | None, httpx.AsyncHTTPTransport] = {}

    async def get(self, url: httpx.URL, headers: Mapping[str, str], seconds: float) -> Response:
        try:
            sender = self._sender(url)
        except (OSError, ValueError, ImportError, httpx.InvalidURL):
            # Their text can quote the proxy's address, password included.
            return Response(fault="connection", detail="the proxy or certificate variables are not usable")
        # Uncompressed, so that the size cap also bounds memory.
        request = httpx.Request(
            "GET",
            url,
            headers={"accept": "application/json", **headers, "accept-encoding": "identity"},
            extensions={"timeout": {"connect": CONNECT_SECONDS}, "sni_hostname": self._transport.link.server_name},
        )
        seconds = min(seconds, REQUEST_SECONDS)
        try:
            # One limit on the whole exchange, because a reply that trickles never trips a read timeout.
            async with asyncio.timeout(seconds):
                response = await self._read(await sender.handle_async_request(request))
        except httpx.TimeoutException:
            return Response(fault="timeout", detail=f"no connection within {CONNECT_SECONDS:g} s")
        except TimeoutError:
            response = Response(fault="timeout", detail=f"no complete reply within {seconds:.3g} s")
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return Response(fault="connection", detail=str(error) or type(error).__name__)
        self._transport.reached = True
        return response

    async def close(self) -> None:
        while self._senders:
            await self._senders.popitem()[1].aclose()

    async def assume(self, identity: int) -> None:
        """A connection that is kept alive would go on presenting a client certificate that has been replaced."""
        if identity != self._identity:
            self._identity = identity
            await self.close()

    def _sender(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        proxy = self._transport.proxy_for(url)
        if proxy not in self._senders:
            tls = self._transport.link.tls or _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
            self._senders[proxy] = httpx.AsyncHTTPTransport(verify=tls, proxy=proxy)
        return self._senders[proxy]

    async def _read(self, response: httpx.Response) -> Response:
        status, chunks, size = response.status_code, [], 0
        async with AsyncExitStack() as reading:
            reading.push_async_callback(response.aclose)
            if 300 <= status < 400:
                return Response(status, fault="redirect", detail="a redirect")
            async for chunk in response.aiter_raw():
                if size <= _LARGE_BYTES < size + len(chunk):
                    await reading.enter_async_context(self._transport.large_replies)
                chunks.append(chunk)
                size += len(chunk)
                if size > REPLY_BYTES:
                    return Response(status, fault="oversized", detail=f"over {REPLY_BYTES / 2**20:g} MiB")
        return Response(status, response.headers, b"".join(chunks))


@lru_cache(maxsize=2)
def _trust(*certificate_variables: str | None) -> ssl.SSLContext:
    """Shared between calls, because loading the trusted certificates takes longer than a request."""
    return httpx.create_ssl_context()


class Transport:
    """The lanes, whose number is the limit on concurrency. None connects before it is used."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.large_replies = asyncio.Semaphore(_LARGE_REPLIES)
        # Whether any connection has been made.
        self.reached = False
        self._proxies: dict[tuple[str, bytes], str | None] = {}
        self._lanes = [Lane(self) for _ in range(LANES)]
        # Last in, first out, so that requests made in turn share one connection.
        self._idle: asyncio.LifoQueue[Lane] = asyncio.LifoQueue()
        self._closed: list[Lane] = []
        self._width = LANES
        for lane in self._lanes:
            self._idle.put_nowait(lane)

    def proxy_for(self, url: httpx.URL) -> str | None:
        if self.link.proxy or not self.link.trust_env:
            return self.link.proxy
        if (origin := (url.scheme, url.netloc)) not in self._proxies:
            named = {} if proxy_bypass(url.netloc.decode()) or proxy_bypass(url.host) else getproxies()
            proxy = named.get(url.scheme) or named.get("all")
            self._proxies[origin] = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        return self._proxies[origin]

    @asynccontextmanager
    async def lane(self) -> AsyncIterator[Lane]:
        lane = await self._idle.get()
        try:
            yield lane
        finally:
            if lane.rest_seconds:
                asyncio.get_running_loop().call_later(lane.rest_seconds, self._take_back, lane)
            else:
                self._take_back(lane)

    def slow_down(self, throttled: Lane, seconds: float) -> None:
        throttled.rest_seconds = min(seconds, _LONGEST_REST_SECONDS)
        self._width = max(1, self._width - _LANES_PER_THROTTLE)

    def speed_up(self) -> None:
        self._width = min(len(self._lanes), self._width + 1)

    async def close(self) -> None:
        for lane in self._lanes:
            await lane.close()

    def _take_back(self, lane: Lane) -> None:
        lane.rest_seconds = 0
        self._idle.put_nowait(lane)
        to_close = len(self._lanes) - self._width
        while len(self._closed) < to_close and not self._idle.empty():
            self._closed.append(self._idle.get_nowait())
        while len(self._closed) > to_close:
            self._idle.put_nowait(self._closed.pop())
