"""One GET over the network, bounded in time and size. Only the gate uses it."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property

import httpx

from trainsleuth.platforms.wire import Fault, Link

LANES = 16
CONNECT_SECONDS = 3.0
REQUEST_SECONDS = 10.0
REPLY_BYTES = 32 * 2**20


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
        self._client: httpx.AsyncClient | None = None

    async def get(self, url: httpx.URL, headers: Mapping[str, str]) -> Response:
        link = self._transport.link
        try:
            self._client = self._client or httpx.AsyncClient(
                verify=self._transport.tls, proxy=link.proxy, trust_env=link.trust_env, follow_redirects=False
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL):
            # Their text can quote the proxy's address, password included.
            return Response(fault="connection", detail="the proxy or certificate variables are not usable")
        # Built by hand, so that the client adds no cookie. Uncompressed, so that the size cap also bounds memory.
        request = httpx.Request(
            "GET",
            url,
            headers={"accept": "application/json", **headers, "accept-encoding": "identity"},
            extensions={
                "timeout": httpx.Timeout(None, connect=CONNECT_SECONDS).as_dict(),
                "sni_hostname": link.server_name,
            },
        )
        try:
            # One limit on the whole exchange, because a reply that trickles never trips a read timeout.
            async with asyncio.timeout(REQUEST_SECONDS):
                return await _read(await self._client.send(request, stream=True))
        except httpx.TimeoutException:
            return Response(fault="timeout", detail=f"no connection within {CONNECT_SECONDS:g} s")
        except TimeoutError:
            return Response(fault="timeout", detail=f"no complete reply within {REQUEST_SECONDS:g} s")
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return Response(fault="connection", detail=str(error) or type(error).__name__)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


async def _read(response: httpx.Response) -> Response:
    try:
        if 300 <= response.status_code < 400:
            return Response(response.status_code, fault="redirect", detail="a redirect")
        content = bytearray()
        async for chunk in response.aiter_raw():
            content += chunk
            if len(content) > REPLY_BYTES:
                return Response(response.status_code, fault="oversized", detail=f"over {REPLY_BYTES / 2**20:g} MiB")
        return Response(response.status_code, response.headers, bytes(content))
    finally:
        await response.aclose()


class Transport:
    """A fixed number of lanes, which is the limit on concurrency. None connects before it is used."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._lanes = [Lane(self) for _ in range(LANES)]
        # Last in, first out, so that requests made in turn share one connection.
        self._idle: asyncio.LifoQueue[Lane] = asyncio.LifoQueue()
        for lane in self._lanes:
            self._idle.put_nowait(lane)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Shared, because loading the trusted certificates takes longer than a request."""
        return self.link.tls or httpx.create_ssl_context()

    @asynccontextmanager
    async def lane(self) -> AsyncIterator[Lane]:
        lane = await self._idle.get()
        try:
            yield lane
        finally:
            self._idle.put_nowait(lane)

    async def close(self) -> None:
        for lane in self._lanes:
            await lane.close()
