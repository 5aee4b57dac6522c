"""Where the gateway is, and what a proxy in front of it asks for. The gateway itself has no authentication."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.endpoints import checked_endpoint
from trainsleuth.platforms.wire import Link, Route, Wire, echo

ENDPOINT = "TRAINSLEUTH_RLARK_ENDPOINT"
HEADER = "TRAINSLEUTH_RLARK_HEADER"
CA_FILE = "TRAINSLEUTH_RLARK_CA_FILE"

_HEADER_LINE = re.compile(r"([A-Za-z0-9][\w-]*):[ \t]*([!-~][ -~]*)", re.ASCII)
_OWN_HEADERS = ("user-agent", "accept", "accept-encoding", "content-length", "transfer-encoding", "upgrade")


@dataclass
class RlarkAccount:
    """With a `problem`, every request raises it."""

    url: httpx.URL | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    link: Link = field(default_factory=Link)
    problem: TrainsleuthError | None = None

    @property
    def secrets(self) -> list[str]:
        # A proxy can echo the token without its scheme, or the value of one cookie.
        values = [value for name, value in self.headers.items() if name != "host"]
        parts = [part for value in values for part in (value, *re.split(r"[ ;]+|=(?=[^=])", value)[1:])]
        return [part for part in parts if len(part) >= 8]

    def endpoint(self, route: Route[Wire]) -> httpx.URL:
        if self.url is None:
            problem = self.problem or TrainsleuthError("no_gateway")
            raise TrainsleuthError(problem.kind, **problem.details)
        return self.url

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        return self.headers


def setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def find_account() -> RlarkAccount:
    if not setting(ENDPOINT):
        return RlarkAccount()
    try:
        return RlarkAccount(_address(), _headers(), Link(tls=_authority()))
    except TrainsleuthError as error:
        return RlarkAccount(problem=error)


def _address() -> httpx.URL:
    url = checked_endpoint(setting(ENDPOINT), ENDPOINT)
    # Each route brings its own /api/v1.
    return url.copy_with(path=re.sub(r"(?:/api(?:/v1)?)?/*$", "", url.path) or "/")


def _headers() -> dict[str, str]:
    if not setting(HEADER):
        return {}
    line = _HEADER_LINE.fullmatch(setting(HEADER))
    if line is None or line[1].lower() in _OWN_HEADERS:
        raise TrainsleuthError("bad_gateway_header")
    return {line[1].lower(): line[2]}


def _authority() -> ssl.SSLContext | None:
    if not (path := setting(CA_FILE)):
        return None
    try:
        return ssl.create_default_context(cafile=Path(path).expanduser())
    except (OSError, RuntimeError):
        raise TrainsleuthError("bad_gateway_ca", path=echo(path, 200)) from None
