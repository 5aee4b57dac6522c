"""Turns a context into an address, headers and TLS settings."""

import base64
import binascii
import re
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.platforms.kubernetes.kubeconfig import Context, Server, User, read_named_file
from trainsleuth.platforms.kubernetes.plugin import run_plugin
from trainsleuth.platforms.wire import Link, Route, Wire, echo


@dataclass
class KubernetesAccount:
    """With a `problem`, every request raises it."""

    url: httpx.URL = field(default_factory=httpx.URL)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    link: Link = field(default_factory=Link)
    origin: Phrase | None = None
    problem: TrainsleuthError | None = None

    @property
    def secrets(self) -> list[str]:
        value = self.headers.get("authorization", "").partition(" ")[2]
        # A dummy token of a few letters would be found inside ordinary words.
        return [value] if len(value) >= 12 else []

    def endpoint(self, route: Route[Wire]) -> httpx.URL:
        if self.problem:
            raise TrainsleuthError(self.problem.kind, **self.problem.details)
        return self.url

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        return self.headers


async def open_account(context: Context) -> KubernetesAccount:
    server, user = context.server, context.user
    url = _address(context)
    authority = _material(server.certificate_authority_data, server.certificate_authority, "certificate-authority")
    certificate = _material(user.client_certificate_data, user.client_certificate, "client-certificate")
    key = _material(user.client_key_data, user.client_key, "client-key")
    token = _stored_token(user)
    method = "token" if token else "certificate" if certificate else "password" if user.username else "none"
    if user.exec and method == "none":
        encoded = base64.b64encode(authority).decode() or None
        issued = await run_plugin(user.exec, server.model_copy(update={"certificate_authority_data": encoded}))
        token, method = issued.token, "plugin"
        certificate, key = (issued.clientCertificateData or "").encode(), (issued.clientKeyData or "").encode()
    link = Link(
        tls=_tls(server, authority, certificate, key),
        server_name=server.tls_server_name or None,
        proxy=server.proxy_url or None,
        # Like kubectl, this never sends a request for the machine itself to a proxy.
        trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),
    )
    # Like kubectl, this sends no credentials without TLS.
    headers = _headers(user, token) if url.scheme == "https" else {}
    origin = Phrase("setup.kubeconfig", method=method) if context.name else Phrase("setup.in_cluster")
    return KubernetesAccount(url, headers, link, origin)


def _address(context: Context) -> httpx.URL:
    address = context.server.server.strip()
    try:
        url = httpx.URL(address if "://" in address else f"https://{address}")
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16 and not url.userinfo:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise TrainsleuthError("kubeconfig_value", field="server")


def _material(data: str | None, path: str | None, name: str) -> bytes:
    try:
        return base64.b64decode(data) if data else read_named_file(path) if path else b""
    except (binascii.Error, ValueError):
        raise TrainsleuthError("kubeconfig_value", field=f"{name}-data") from None


def _stored_token(user: User) -> str | None:
    if user.tokenFile:
        return read_named_file(user.tokenFile).decode(errors="replace")
    if user.token or user.auth_provider is None:
        return user.token
    # Renewing it would rewrite the user's file, so that is left to kubectl.
    stored = user.auth_provider.config or {}
    if token := stored.get("id-token") or stored.get("access-token"):
        return str(token)
    raise TrainsleuthError("provider_unsupported", name=echo(user.auth_provider.name))


def _headers(user: User, token: str | None) -> dict[str, str]:
    headers = {}
    if token:
        headers["authorization"] = f"Bearer {token.strip()}"
    elif user.username:
        headers["authorization"] = (
            "Basic " + base64.b64encode(f"{user.username}:{user.password or ''}".encode()).decode()
        )
    if len(user.as_groups or []) > 1:
        raise TrainsleuthError("kubeconfig_value", field="as-groups")
    if user.impersonate:
        headers["impersonate-user"] = user.impersonate
    if user.impersonate and user.as_groups:
        headers["impersonate-group"] = user.as_groups[0]
    for name, value in headers.items():
        # The HTTP library's own complaint would quote the value.
        if not re.fullmatch(r"[ -~]*[!-~]", value):
            raise TrainsleuthError("kubeconfig_value", field="token" if name == "authorization" else "as")
    return headers


def _tls(server: Server, authority: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
    # Not the default context, whose strict checks refuse the authorities of many working clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    part = "certificate-authority"
    try:
        if server.insecure_skip_tls_verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority:
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        else:
            tls = httpx.create_ssl_context()
        if certificate:
            part = "client-certificate"
            # OpenSSL takes a key only from a file. The folder is the user's alone, and gone after this block.
            with tempfile.TemporaryDirectory() as folder:
                (pair := Path(folder, "client.pem")).write_bytes(certificate + b"\n" + key)
                tls.load_cert_chain(pair, password="")
    except (OSError, ValueError):
        raise TrainsleuthError("kubeconfig_value", field=part) from None
    return tls
