"""Serves the tools over stateless streamable HTTP, so that any replica can answer any request."""

import hmac
import ipaddress
import logging
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import uvicorn
from mcp.server.auth.provider import AccessToken
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse

from trainsleuth import __version__
from trainsleuth.errors import TrainsleuthError
from trainsleuth.mcp_server.guarded import calls
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings

_TOKEN_CHARS = 16
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
# Longer than a diagnosis, so that a rolling update cuts none off.
_SHUTDOWN_SECONDS = 60


@dataclass(frozen=True)
class Listener:
    """Raises `TrainsleuthError` unless it is safe to open."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    # The names that clients use. One without a port stands for every port.
    allowed_hosts: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.token and not re.fullmatch(rf"[!-~]{{{_TOKEN_CHARS},}}", self.token):
            raise TrainsleuthError("weak_token", least=_TOKEN_CHARS)
        if not (self._is_loopback or (self.token and self.allowed_hosts)):
            has_token, has_hosts = bool(self.token), bool(self.allowed_hosts)
            raise TrainsleuthError("open_address", host=self.host, has_token=has_token, has_hosts=has_hosts)

    @property
    def _is_loopback(self) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    @property
    def security(self) -> TransportSecuritySettings:
        """The library guards against DNS rebinding by itself only on the three usual names of the loopback."""
        names = (*self.allowed_hosts, *_LOOPBACK_NAMES, *([self.host] if self._is_loopback else []))
        hosts = [form for name in names for form in (name, f"{name}:*")]
        origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
        return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)


@dataclass(frozen=True)
class _OneToken:
    token: str = field(repr=False)

    async def verify_token(self, token: str) -> AccessToken | None:
        is_right = hmac.compare_digest(token.encode(), self.token.encode())
        return AccessToken(token=token, client_id="caller", scopes=[]) if is_right else None


def build_app(settings: Settings, listener: Listener) -> Starlette:
    server = build_server(settings, _OneToken(listener.token) if listener.token else None)

    async def health(request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok", "version": __version__})

    server.custom_route("/healthz", methods=["GET"])(health)
    return server.streamable_http_app(stateless_http=True, transport_security=listener.security)


def serve_http(settings: Settings, listener: Listener) -> None:
    is_ipv6 = ":" in listener.host
    host = f"[{listener.host}]" if is_ipv6 else listener.host
    try:
        bound = socket.create_server(
            (listener.host, listener.port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
        )
    except OSError as error:
        raise TrainsleuthError("cannot_listen", address=f"{host}:{listener.port}", problem=error.strerror) from None
    app = build_app(settings, listener)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    calls.addHandler(handler)
    calls.setLevel(logging.INFO)
    calls.propagate = False
    calls.info("listening url=http://%s:%d/mcp", host, bound.getsockname()[1])
    # An access log would print query strings, where careless clients put tokens.
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    uvicorn.Server(config).run([bound])
