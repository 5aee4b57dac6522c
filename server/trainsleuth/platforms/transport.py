"""One GET over the network, bounded in time and size. Only the gate uses it.

It is sent with aiohttp, because with httpx a quarter of the time for a large job went into the requests themselves.
"""

import asyncio
import os
import ssl
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.request import getproxies, proxy_bypass

import httpx

from trainsleuth.platforms.wire import Fault, Link

if TYPE_CHECKING:
    import aiohttp

CONNECT_SECONDS = 3.0
REQUEST_SECONDS = 10.0
REPLY_BYTES = 32 * 2**20
_HEADER_BYTES = 2**16
# Few replies at a time are read on past this size, or all together could fill the memory.
_LARGE_BYTES = 2**19
_LARGE_REPLIES = 3


@dataclass(frozen=True)
class Response:
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes = b""
    fault: Fault | None = None
    detail: str = ""


class Transport:
    """Nothing is imported or connected before the first request, so a replay pays for neither."""

    def __init__(self, link: Link) -> None:
        # Whether any connection has been made.
        self.reached = False
        self._link = link
        self._large_replies = asyncio.Semaphore(_LARGE_REPLIES)
        self._proxies: dict[tuple[str, bytes], str | None] = {}
        self._sessions: dict[int, aiohttp.ClientSession] = {}

    async def get(self, url: httpx.URL, headers: Mapping[str, str], seconds: float, identity: int) -> Response:
        """Each `identity` has its own connections: one kept alive would go on presenting a replaced certificate."""
        import aiohttp
        import yarl

        try:
            session, proxy = self._session(identity), self._proxy_for(url)
        except (OSError, ValueError):
            # Their text can quote the proxy's address, password included.
            return Response(fault="connection", detail="the proxy or certificate variables are not usable")
        sending = session.get(
            yarl.URL(str(url), encoded=True),
            # Uncompressed, so that the size cap also bounds memory.
            headers={"accept": "application/json", **headers, "accept-encoding": "identity"},
            allow_redirects=False,
            proxy=proxy,
            server_hostname=self._link.server_name if url.scheme == "https" else None,
        )
        seconds = min(seconds, REQUEST_SECONDS)
        try:
            # One limit on the whole exchange, because a reply that trickles never trips a read timeout.
            async with asyncio.timeout(seconds), sending as reply:
                response = await self._read(reply)
        except aiohttp.ConnectionTimeoutError:
            return Response(fault="timeout", detail=f"no connection within {CONNECT_SECONDS:g} s")
        except TimeoutError:
            response = Response(fault="timeout", detail=f"no complete reply within {seconds:.3g} s")
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            return Response(fault="connection", detail=_described(error))
        self.reached = True
        return response

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def _session(self, identity: int) -> "aiohttp.ClientSession":
        import aiohttp

        if identity not in self._sessions:
            tls = self._link.tls or _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
            self._sessions[identity] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=tls),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
                auto_decompress=False,
                max_field_size=_HEADER_BYTES,
                middlewares=(_send_once,),
            )
        return self._sessions[identity]

    def _proxy_for(self, url: httpx.URL) -> str | None:
        """Not left to aiohttp, which would also send the logins of `~/.netrc`."""
        if (origin := (url.scheme, url.netloc)) not in self._proxies:
            is_direct = not self._link.trust_env or proxy_bypass(url.netloc.decode()) or proxy_bypass(url.host)
            named = {} if is_direct else getproxies()
            proxy = self._link.proxy or named.get(url.scheme) or named.get("all")
            proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
            if proxy and not proxy.lower().startswith(("http://", "https://")):
                raise ValueError("not an HTTP proxy")
            self._proxies[origin] = proxy
        return self._proxies[origin]

    async def _read(self, reply: "aiohttp.ClientResponse") -> Response:
        if 300 <= reply.status < 400:
            return Response(reply.status, fault="redirect", detail="a redirect")
        oversized = Response(reply.status, fault="oversized", detail=f"over {REPLY_BYTES / 2**20:g} MiB")
        chunks, size = [], 0
        async with AsyncExitStack() as reading:
            async for chunk in reply.content.iter_any():
                if size <= _LARGE_BYTES < size + len(chunk):
                    await reading.enter_async_context(self._large_replies)
                    if (reply.content_length or 0) > REPLY_BYTES:
                        return oversized
                chunks.append(chunk)
                size += len(chunk)
                if size > REPLY_BYTES:
                    return oversized
        return Response(reply.status, reply.headers, b"".join(chunks))


async def _send_once(request: "aiohttp.ClientRequest", send: "aiohttp.ClientHandlerType") -> "aiohttp.ClientResponse":
    """After these errors aiohttp would send the request again, with a signature that has been used."""
    import aiohttp

    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(_described(error)) from None


def _described(error: Exception) -> str:
    """Without the library's own text where that can quote a proxy's address, or the bytes of a reply."""
    import aiohttp

    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.__cause__ or "") or "no connection"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the reply was cut short"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "the server hung up"
    if isinstance(error, aiohttp.ClientConnectionError | OSError):
        return str(error) or type(error).__name__
    return "the proxy's address or a header is not usable" if isinstance(error, ValueError) else "the reply is not HTTP"


@lru_cache(maxsize=2)
def _trust(*certificate_variables: str | None) -> ssl.SSLContext:
    """Shared between calls, because loading the trusted certificates takes longer than a request."""
    return httpx.create_ssl_context()
