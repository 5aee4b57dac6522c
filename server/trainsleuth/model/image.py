"""A container image: its name taken apart, and what its registry says of it."""

import re
from typing import Literal

from trainsleuth.model.base import Model, Phrase

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_PART = r"[a-z0-9]++(?:(?:[._]|__|-++)[a-z0-9]++)*+"
HOST = rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9A-Fa-f:]+\])(?::[0-9]{{1,5}})?"
REPOSITORY = rf"{_PART}(?:/{_PART})*+"
TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
DIGEST = r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}"
_LONGEST_NAME = 255


class ImageReference(Model):
    # With its port. None when the name leaves the registry to the node's own configuration.
    host: str | None = None
    repository: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> "ImageReference | None":
        """None for a name that a kubelet would refuse."""
        rest, at, digest = text.partition("@")
        name, colon, tag = rest.rpartition(":")
        if not colon or "/" in tag:
            name, colon, tag = rest, "", ""
        first, slash, path = name.partition("/")
        has_host = bool(slash) and ("." in first or ":" in first or first == "localhost" or first != first.lower())
        repository = path if has_host else name
        parts = ((HOST, first, has_host), (REPOSITORY, repository, True), (TAG, tag, colon), (DIGEST, digest, at))
        if len(name) > _LONGEST_NAME or not all(re.fullmatch(form, part) for form, part, given in parts if given):
            return None
        return cls(host=first if has_host else None, repository=repository, tag=tag or None, digest=digest or None)

    @property
    def version(self) -> str:
        """What a pull asks for."""
        return self.digest or self.tag or "latest"


class ImageConfig(Model):
    """What the image declares. A prepare script or a login shell can change the PATH."""

    # The architecture of the variant that this was read from.
    architecture: str | None = None
    entrypoint: list[str] = []
    command: list[str] = []
    path: str | None = None
    working_dir: str | None = None


class ImageFacts(Model):
    image: str
    # `denied` says nothing on existence: registries answer so for a private name and for a missing one alike.
    outcome: Literal["found", "not_found", "invalid", "denied", "unreachable", "not_checked"]
    # Why it was not found, or why the architectures or the config of one that was are not known.
    reason: Phrase | None = None
    # Of the index where there is one, which is what to pin.
    digest: str | None = None
    # Those built for Linux, as nodes name them: amd64, arm64. None when not known.
    architectures: list[str] | None = None
    config: ImageConfig | None = None
