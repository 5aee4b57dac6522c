"""The three requests that are sent to a registry, and the fields that are kept of its replies."""

import json
from collections.abc import Mapping
from typing import Annotated

from httpx import codes
from pydantic import AfterValidator, AliasChoices, Field

from trainsleuth.errors import PlatformError
from trainsleuth.model.image import DIGEST, REPOSITORY, TAG
from trainsleuth.platforms.gate import USER_AGENT
from trainsleuth.platforms.wire import LenientWire, Reply, Request, Route, Wire, echo

ACCEPTED = ", ".join(
    (
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json",
    )
)
DIGEST_HEADER = "docker-content-digest"
_CHALLENGE_HEADER = "www-authenticate"
# Only a registry's own error shows that an image is missing. Any web server answers 404.
_MISSING = ("MANIFEST_UNKNOWN", "NAME_UNKNOWN", "NOT_FOUND")


class Variant(LenientWire):
    architecture: str = ""
    os: str = ""


class Descriptor(LenientWire):
    digest: str = ""
    platform: Variant = Field(default_factory=Variant)


class Manifest(Wire):
    """An image's own manifest has a `config`, and an index has `manifests`."""

    schemaVersion: int
    config: Descriptor | None = None
    manifests: list[Descriptor] = []
    headers: dict[str, str] = {}


def _only_path(variables: list[str]) -> list[str]:
    return [each for each in variables if each.startswith("PATH=")]


class Defaults(LenientWire):
    Entrypoint: list[str] = []
    Cmd: list[str] = []
    Env: Annotated[list[str], AfterValidator(_only_path)] = []
    WorkingDir: str = ""


class Config(Variant):
    config: Defaults = Field(default_factory=Defaults)


class Token(LenientWire):
    token: str = Field(default="", validation_alias=AliasChoices("token", "access_token"), repr=False)


class Problem(LenientWire):
    code: str = ""
    message: str = ""


class Refusal(LenientWire):
    errors: list[Problem] = []


_FORMS = (("repository", REPOSITORY), ("version", f"{DIGEST}|{TAG}"), ("digest", DIGEST))
MANIFEST = Route(
    "registry",
    "get manifest",
    "/v2/{repository}/manifests/{version}",
    Manifest,
    forms=_FORMS,
    headers=(DIGEST_HEADER, _CHALLENGE_HEADER),
)
CONFIG = Route("registry", "get image config", "/v2/{repository}/blobs/{digest}", Config, forms=_FORMS)
# Its whole address is the realm that the registry names.
TOKEN = Route("registry", "get pull token", "", Token, ("service", "scope"), grants_token=True)


class RegistryDialect:
    routes = frozenset((MANIFEST, CONFIG, TOKEN))
    user_agent = USER_AGENT

    def __init__(self) -> None:
        # How the registry last asked to be authenticated.
        self.challenge = ""

    def error_body(self, content: bytes) -> Refusal:
        try:
            return Refusal.model_validate(json.loads(content))
        except ValueError:
            return Refusal()

    def retry_after(self, reply: Reply, headers: Mapping[str, str]) -> float | None:
        return None

    def explain(self, route: Route[Wire], request: Request, reply: Reply) -> PlatformError:
        status = reply.status or 0
        problem = next(iter(Refusal.model_validate(reply.body).errors), Problem())
        self.challenge = reply.headers.get(_CHALLENGE_HEADER, "") if status == 401 else ""
        kind = "denied" if status in (401, 403) else "missing" if problem.code in _MISSING else "refused"
        message = echo(problem.message or codes.get_reason_phrase(status), 200)
        return PlatformError(kind, http_status=status, message=message, action=route.action)
