"""What a platform declares about its API: the routes that may be called and the fields that may be kept."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema

from trainsleuth import limits
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Model
from trainsleuth.redaction import redact, strip_controls

if TYPE_CHECKING:
    import ssl

Fault = Literal["timeout", "connection", "redirect", "oversized", "not_json", "malformed_reply"]

# No slash, and no leading dot: servers resolve "." and ".." even when they are encoded.
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")


class Wire(BaseModel):
    """Part of a reply. Its fields are the allow-list: all others are dropped."""

    model_config = ConfigDict(
        extra="ignore", defer_build=True, hide_input_in_errors=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @classmethod
    def parse_json(cls, text: str) -> Any:
        """A type of which replies are long can skip what it does not keep. Raises `ValueError`."""
        return json.loads(text)


class LenientWire(Wire):
    """A field that is null, or of a type nobody expected, counts as unset."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        # Set in the schema, because a validator written in Python would cost a call for every field.
        schema = handler(source)
        inner: Any = handler.resolve_ref_schema(schema)
        while inner["type"] != "model-fields":
            inner = inner["schema"]
        for each in inner["fields"].values():
            if each["schema"]["type"] == "default":
                each["schema"]["on_error"] = "default"
            if each["schema"].get("default") in ([], {}):
                # Otherwise every object pays for a deep copy of it.
                each["schema"]["default_factory"] = type(each["schema"].pop("default"))
        return schema


class Text(Wire):
    """A reply in plain text."""

    lines: list[str] = []


W = TypeVar("W", bound=Wire, covariant=True)


class Request(Model):
    """A request without its address and credentials, which is all that a recording knows of it."""

    action: str
    path: str
    query: dict[str, str] = {}

    @property
    def key(self) -> tuple[str, str, tuple[tuple[str, str], ...]]:
        return self.action, self.path, tuple(sorted(self.query.items()))


class Reply(Model):
    """How a request ended. With a `fault` there is no body, and `detail` says what was seen in its place."""

    status: int | None = None
    body: dict[str, Any] = {}
    fault: Fault | None = None
    detail: str = ""
    # The platform asked for a pause, whatever else the reply says.
    throttled: bool = False
    # The headers that its route lists. They are never recorded.
    headers: dict[str, str] = Field(default={}, exclude=True)

    @property
    def ok(self) -> bool:
        return self.fault is None and self.status is not None and 200 <= self.status < 300


@dataclass(frozen=True)
class Route(Generic[W]):
    """One GET that is known to change nothing and to return no credential."""

    service: str
    action: str
    path: str
    reply: type[W]
    parameters: tuple[str, ...] = ()
    # The forms of placeholders that are no plain id, by name. None may match a "." or ".." segment.
    forms: tuple[tuple[str, str], ...] = ()
    # The reply's headers to keep. A successful reply's type gets them as its field `headers`.
    headers: tuple[str, ...] = ()
    # It returns a short-lived token for later requests, so its reply is neither redacted nor recorded.
    grants_token: bool = False

    def request(self, arguments: Mapping[str, str | int | None]) -> Request:
        """Fills the path's placeholders and the query from `arguments`. None leaves a parameter out."""
        ids = {name: str(arguments[name] or "") for name in re.findall(r"{(\w+)}", self.path)}
        if unlisted := arguments.keys() - ids.keys() - set(self.parameters):
            raise LookupError(f"{self.action} does not list {sorted(unlisted)}")
        for name, value in ids.items():
            if not re.fullmatch(dict(self.forms).get(name, _ID), value):
                raise TrainsleuthError("bad_id", value=echo(value))
        return Request(
            action=self.action,
            path=self.path.format_map({name: quote(value, safe="/:") for name, value in ids.items()}),
            query={name: str(arguments[name]) for name in self.parameters if arguments.get(name) is not None},
        )


@dataclass(frozen=True)
class Link:
    """How a server with its own certificate authority, or one that wants a client certificate, is reached."""

    tls: "ssl.SSLContext | None" = None
    # The name that its certificate is checked against, in place of its host.
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    # Whether the proxy variables apply.
    trust_env: bool = True


def unwrap(value: str | None) -> str:
    """An argument without the spaces and quotation marks that it was pasted with."""
    return strip_controls(value or "").strip(" \t\n\u00a0\u3000\"'`<>“”‘’「」")


def echo(text: str, limit: int = 80) -> str:
    """Outside text, made fit for one line of an error. It is cut after redaction, so that no secret is halved."""
    line = " ".join(redact(text[: limits.REDACTED_CHARS]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
