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
from trainsleuth.platforms.kubernetes.kubeconfig import Context, Server, User, find_context, read_named_file
from trainsleuth.platforms.kubernetes.people import caller_names
from trainsleuth.platforms.kubernetes.plugin import run_plugin
from trainsleuth.platforms.wire import Link, Route, Wire, echo


@dataclass(frozen=True, repr=False)
class _Credentials:
    method: str = "none"
    token: str | None = None
    certificate: bytes = b""
    key: bytes = b""


@dataclass
class KubernetesAccount:
    """With a `problem`, every request raises it."""

    url: httpx.URL = field(default_factory=httpx.URL)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    link: Link = field(default_factory=Link)
    origin: Phrase | None = None
    problem: TrainsleuthError | None = None
    context: Context | None = field(default=None, repr=False)
    # Those in use, and those that they replaced.
    secrets: list[str] = field(default_factory=list, repr=False)
    _credentials: _Credentials = field(default_factory=_Credentials, repr=False)

    def use(self, user: User, credentials: _Credentials) -> None:
        if credentials.certificate and self.link.tls:
            _present(self.link.tls, credentials)
        # Like kubectl, this sends no credentials without TLS.
        self.headers = _headers(user, credentials.token) if self.url.scheme == "https" else {}
        self._credentials = credentials
        value = self.headers.get("authorization", "").partition(" ")[2]
        # A dummy token of a few letters would be found inside ordinary words.
        self.secrets += [value] if len(value) >= 12 else []

    async def renew(self) -> bool:
        """Reads the kubeconfig and the token's file again, or runs the plugin again. True if that gave others."""
        if self.context is None:
            return False
        try:
            context = find_context(self.context.name)
            # One cluster's credentials are never sent to another.
            if context.server != self.context.server or (fresh := await _credentials(context)) == self._credentials:
                return False
            self.use(context.user, fresh)
        except TrainsleuthError:
            return False
        return True

    def caller_names(self) -> list[str]:
        user = self.context.user if self.context else User()
        if user.impersonate:
            return caller_names([user.impersonate], None, b"")
        return caller_names([user.username], self._credentials.token, self._credentials.certificate)

    def endpoint(self, route: Route[Wire]) -> httpx.URL:
        if self.problem:
            raise TrainsleuthError(self.problem.kind, **self.problem.details)
        return self.url

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        return self.headers


async def open_account(context: Context) -> KubernetesAccount:
    server, url = context.server, _address(context)
    credentials = await _credentials(context)
    link = Link(
        tls=_tls(server),
        server_name=server.tls_server_name or None,
        proxy=server.proxy_url or None,
        # Like kubectl, this never sends a request for the machine itself to a proxy.
        trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),
    )
    origin = Phrase("setup.kubeconfig", method=credentials.method) if context.name else Phrase("setup.in_cluster")
    account = KubernetesAccount(url, link=link, origin=origin, context=context)
    account.use(context.user, credentials)
    return account


async def _credentials(context: Context) -> _Credentials:
    server, user = context.server, context.user
    certificate = _material(user.client_certificate_data, user.client_certificate, "client-certificate")
    key = _material(user.client_key_data, user.client_key, "client-key")
    token = _stored_token(user)
    method = "token" if token else "certificate" if certificate else "password" if user.username else "none"
    if user.exec and method == "none":
        encoded = base64.b64encode(_authority(server)).decode() or None
        issued = await run_plugin(user.exec, server.model_copy(update={"certificate_authority_data": encoded}))
        token, method = issued.token, "plugin"
        certificate, key = (issued.clientCertificateData or "").encode(), (issued.clientKeyData or "").encode()
    return _Credentials(method, token, certificate, key)


def _authority(server: Server) -> bytes:
    return _material(server.certificate_authority_data, server.certificate_authority, "certificate-authority")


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


def _tls(server: Server) -> ssl.SSLContext:
    # Not the default context, whose strict checks refuse the authorities of many working clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if server.insecure_skip_tls_verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority := _authority(server):
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        else:
            tls = httpx.create_ssl_context()
    except (OSError, ValueError):
        raise TrainsleuthError("kubeconfig_value", field="certificate-authority") from None
    return tls


def _present(tls: ssl.SSLContext, credentials: _Credentials) -> None:
    try:
        # OpenSSL takes a key only from a file. The folder is the user's alone, and gone after this block.
        with tempfile.TemporaryDirectory() as folder:
            (pair := Path(folder, "client.pem")).write_bytes(credentials.certificate + b"\n" + credentials.key)
            tls.load_cert_chain(pair, password="")
    except (OSError, ValueError):
        raise TrainsleuthError("kubeconfig_value", field="client-certificate") from None
