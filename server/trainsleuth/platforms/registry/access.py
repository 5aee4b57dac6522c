"""Which hosts may be asked about an image, and with which credentials."""

import ipaddress
import json
import os
import re
from base64 import b64encode
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from trainsleuth import bounded
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.registry.api import ACCEPTED, TOKEN
from trainsleuth.platforms.wire import Route, Wire

DEFAULT_REGISTRY = "TRAINSLEUTH_DEFAULT_REGISTRY"
HTTP_REGISTRIES = "TRAINSLEUTH_HTTP_REGISTRIES"
# Alibaba Cloud's metadata service and Google's. The other clouds' are link-local.
_METADATA_HOSTS = ("100.100.100.200", "metadata.google.internal", "fd00:ec2::254")


@dataclass
class RegistryAccount:
    url: httpx.URL
    # Base64 of user:password, for this registry's own host and no other.
    login: str | None = field(default=None, repr=False)
    realm: httpx.URL | None = None
    authorization: str | None = field(default=None, repr=False)

    @property
    def secrets(self) -> list[str]:
        return [each for each in (self.login, (self.authorization or "").partition(" ")[2]) if each]

    @property
    def login_reaches_realm(self) -> bool:
        return self.realm is None or self.realm.host == self.url.host

    def endpoint(self, route: Route[Wire]) -> httpx.URL:
        return self.realm if route is TOKEN and self.realm else self.url

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        if route is TOKEN:
            return {"authorization": f"Basic {self.login}"} if self.login and self.login_reaches_realm else {}
        return {"accept": ACCEPTED} | ({"authorization": self.authorization} if self.authorization else {})


def bare_host(address: str) -> str:
    """A host and its port, from however a setting or a Docker config writes it."""
    return re.sub(r"^https?://", "", address.strip().lower()).partition("/")[0].removesuffix(":443")


def is_listed(host: str, hosts: Collection[str] | None) -> bool:
    return hosts is None or bare_host(host) in map(bare_host, hosts)


def registry_url(host: str) -> httpx.URL | None:
    """None for an address that is never contacted. As for Docker, a registry on this machine needs no TLS."""
    url = _contactable(f"https://{host}")
    plain = url and (_is_loopback(url.host) or is_listed(host, os.environ.get(HTTP_REGISTRIES, "").split(",")))
    return url.copy_with(scheme="http") if url and plain else url


def realm_url(realm: str, registry: httpx.URL, allowed_hosts: Collection[str] | None) -> httpx.URL | None:
    """The registry chooses its realm, so on another host it has to be listed, and cannot be this machine."""
    url = _contactable(realm)
    if url is None or (url.scheme != "https" and (url.scheme, url.host) != (registry.scheme, registry.host)):
        return None
    if _is_loopback(url.host) and not _is_loopback(registry.host):
        return None
    return url if url.netloc == registry.netloc or is_listed(url.netloc.decode(), allowed_hosts) else None


def _contactable(address: str) -> httpx.URL | None:
    try:
        url = httpx.URL(address)
    except (httpx.InvalidURL, ValueError):
        return None
    number = _number(url.host)
    # A resolver also reads a host such as 0xa9.0xfe.1 as an address.
    disguised = number is None and re.fullmatch(r"(?:0x[0-9a-f]*|[0-9]*)", url.host.rstrip(".").rpartition(".")[2])
    is_metadata = str(number or url.host.rstrip(".")) in _METADATA_HOSTS or (number and number.is_link_local)
    return None if disguised or is_metadata or url.userinfo or (url.port or 0) >= 2**16 else url


def _number(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(number, "ipv4_mapped", None) or number


def _is_loopback(host: str) -> bool:
    number = _number(host)
    return host == "localhost" or bool(number and (number.is_loopback or number.is_unspecified))


def docker_login(host: str) -> str | None:
    """What `docker login` stored in its config file. A credential helper is a program, and is not run."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    try:
        with path.open("rb") as file:
            logins = json.loads(bounded.read_text(file, path.name, bounded.SETTINGS_BYTES))["auths"]
        entry = {bare_host(name): each for name, each in logins.items()}[bare_host(host)]
        login = entry.get("auth") or b64encode(f"{entry['username']}:{entry['password']}".encode()).decode()
        return login if re.fullmatch(r"[A-Za-z0-9+/=]+", login) else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, TrainsleuthError):
        return None
