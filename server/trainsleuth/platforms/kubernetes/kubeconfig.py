"""Finds a context in the user's kubeconfig files, merged as kubectl merges them. It never writes to them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, Field, ValidationError

from trainsleuth import bounded
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.kubernetes.documents import parse_documents, read_text
from trainsleuth.platforms.wire import Wire, echo

DEFAULT_FILE = "~/.kube/config"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Entry(Wire):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), validate_by_name=True)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return []


class Variable(_Entry):
    name: str
    value: str = ""


class Plugin(_Entry):
    command: str
    apiVersion: str = "client.authentication.k8s.io/v1beta1"
    args: list[str] | None = None
    env: list[Variable] | None = None
    provideClusterInfo: bool = False
    interactiveMode: str | None = None


class Provider(_Entry):
    name: str = ""
    config: dict[str, Any] | None = None


class Server(_Entry):
    server: str = ""
    certificate_authority: str | None = None
    certificate_authority_data: str | None = None
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None
    extensions: list[dict[str, Any]] | None = None


class User(_Entry):
    token: str | None = None
    tokenFile: str | None = None
    client_certificate: str | None = None
    client_certificate_data: str | None = None
    client_key: str | None = None
    client_key_data: str | None = None
    username: str | None = None
    password: str | None = None
    impersonate: str | None = Field(None, alias="as")
    as_groups: list[str] | None = None
    exec: Plugin | None = None
    auth_provider: Provider | None = None


class _Context(_Entry):
    cluster: str = ""
    user: str | None = None
    namespace: str | None = None


class _Named(_Entry):
    name: str = ""
    cluster: Server | None = None
    user: User | None = None
    context: _Context | None = None


class _File(_Entry):
    current_context: str | None = None
    clusters: list[_Named] | None = None
    users: list[_Named] | None = None
    contexts: list[_Named] | None = None


@dataclass(frozen=True)
class Context:
    # None inside a cluster.
    name: str | None
    namespace: str
    server: Server
    user: User


EntryT = TypeVar("EntryT", Server, User)


def is_configured() -> bool:
    return bool(_paths()) or _is_in_cluster()


def find_context(name: str | None) -> Context:
    """The named or current context; with no kubeconfig, the pod's own service account."""
    files = {path: _load(path) for path in _paths()}
    if not files and not name and _is_in_cluster():
        return _in_cluster()
    if not files:
        raise TrainsleuthError("no_kubeconfig", path=echo(os.environ.get("KUBECONFIG") or DEFAULT_FILE, 200))
    # The first file to define a name wins.
    contexts = {each.name: each.context for file in reversed(files.values()) for each in file.contexts or []}
    name = name or next(filter(None, (file.current_context for file in files.values())), None)
    choices = echo(", ".join(sorted(contexts)), 400)
    if not name:
        raise TrainsleuthError("no_current_context", choices=choices)
    if (context := contexts.get(name)) is None:
        raise TrainsleuthError("context_not_found", context=echo(name), choices=choices)
    servers: dict[str, Server] = {}
    users: dict[str, User] = {}
    for path, file in reversed(files.items()):
        servers |= {each.name: _anchored(each.cluster, path) for each in file.clusters or [] if each.cluster}
        users |= {each.name: _anchored(each.user or User(), path) for each in file.users or []}
    if context.cluster not in servers:
        raise TrainsleuthError("context_incomplete", context=echo(name), part="cluster", name=echo(context.cluster))
    if context.user and context.user not in users:
        raise TrainsleuthError("context_incomplete", context=echo(name), part="user", name=echo(context.user))
    return Context(
        name, context.namespace or "default", servers[context.cluster], users.get(context.user or "", User())
    )


def read_named_file(path: str | Path) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return bounded.read_bytes(file, echo(str(path), 200), bounded.SETTINGS_BYTES)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "not a path"
        raise TrainsleuthError("credential_file", path=echo(str(path), 200), reason=reason) from None


def _paths() -> list[Path]:
    listed = [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path] or [DEFAULT_FILE]
    # The functions of os.path never raise.
    return [Path(path) for path in map(os.path.expanduser, listed) if os.path.exists(path)]  # noqa: PTH110


def _load(path: Path) -> _File:
    name = echo(str(path), 200)
    try:
        with path.open("rb") as file:
            documents = parse_documents(read_text(file, name), name)
        return _File.model_validate(next(filter(None, documents), {}))
    except OSError as error:
        raise TrainsleuthError("credential_file", path=name, reason=error.strerror) from None
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise TrainsleuthError("kubeconfig_invalid", path=name, field=echo(field)) from None


def _anchored(entry: EntryT, kubeconfig: Path) -> EntryT:
    """A relative path is relative to the file that holds it."""
    folder = kubeconfig.absolute().parent
    for field in ("certificate_authority", "client_certificate", "client_key", "tokenFile"):
        if path := getattr(entry, field, None):
            setattr(entry, field, str(folder / path))
    if isinstance(entry, User) and entry.exec and os.sep in entry.exec.command:
        entry.exec.command = str(folder / entry.exec.command)
    return entry


def _is_in_cluster() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").exists()


def _in_cluster() -> Context:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = Server(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
    )
    namespace = read_named_file(SERVICE_ACCOUNT / "namespace").decode(errors="replace").strip()
    return Context(None, namespace or "default", server, User(tokenFile=str(SERVICE_ACCOUNT / "token")))
