"""A signature: how one message of one program is recognised. `docs/signatures.md` describes the format."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self

import re2
import rtoml
from pydantic import AfterValidator, Field, StringConstraints, ValidationError, model_validator

from trainsleuth import bounded
from trainsleuth.catalog.cause import load_causes
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Model

_FILE_BYTES = 16 * 2**20


def _distinctive(anchor: str) -> str:
    if len(anchor.encode()) < 4:
        raise ValueError("an anchor has at least four letters, or two Chinese characters")
    return anchor


Role = Literal["origin", "symptom", "noise"]
Anchor = Annotated[str, StringConstraints(max_length=200, to_lower=True), AfterValidator(_distinctive)]


class Signature(Model):
    id: str
    role: Role = "origin"
    cause: str | None = None
    anchors: list[Anchor] = Field(min_length=1)
    pattern: str | None = None
    unless: str | None = None
    frames: str | None = None
    generic: bool = False
    resolves: list[str] = []
    source: str = ""
    examples: list[str] = []
    near_misses: list[str] = []

    @model_validator(mode="after")
    def _has_a_known_cause(self) -> Self:
        if self.role != "noise" and self.cause not in load_causes():
            raise ValueError(f"cause {self.cause!r} is not a known cause id")
        return self

    def confirm(self, text: str, frames: str = "") -> dict[str, str] | None:
        """The named groups of `pattern` if a line that holds one of the anchors is this message, or else None."""
        if self.frames and not compiled(self.frames).search(frames):
            return None
        if self.unless and compiled(self.unless).search(text):
            return None
        if self.pattern is None:
            return {}
        found = compiled(self.pattern).search(text)
        return {name: value for name, value in found.groupdict().items() if value} if found else None


class _SignatureFile(Model):
    signature: list[Signature]


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiles with RE2, whose matching time is linear whatever the pattern and the line."""
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    expression: re.Pattern[str] = re2.compile(pattern, options)
    return expression


@cache
def bundled_signatures() -> tuple[Signature, ...]:
    paths = sorted((files("trainsleuth.catalog") / "signatures").iterdir(), key=lambda path: path.name)
    return tuple(signature for path in paths for signature in _parse(path.read_text(encoding="utf-8")))


def read_signatures(path: Path) -> list[Signature]:
    """Reads a user's own file. Raises `TrainsleuthError`, naming the entry, for anything wrong with it."""
    try:
        with path.open("rb") as file:
            signatures = _parse(bounded.read_text(file, str(path), _FILE_BYTES))
    except OSError as error:
        raise TrainsleuthError("signatures", path=str(path), problem=error.strerror) from error
    except rtoml.TomlParsingError as error:
        raise TrainsleuthError("signatures", path=str(path), problem=str(error)) from error
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        raise TrainsleuthError("signatures", path=str(path), problem=f"{place}: {first['msg']}") from error
    for signature in signatures:
        if problem := _problem(signature):
            raise TrainsleuthError("signatures", path=str(path), problem=f"{signature.id}: {problem}")
    return signatures


def _parse(text: str) -> list[Signature]:
    return _SignatureFile.model_validate(rtoml.loads(text)).signature


def _problem(signature: Signature) -> str | None:
    for pattern in filter(None, (signature.pattern, signature.unless, signature.frames)):
        try:
            compiled(pattern)
        except re2.error:
            return f"not an RE2 pattern: {pattern}"
    if missed := [example for example in signature.examples if not matches_sample(signature, example)]:
        return f"does not match its example: {missed[0]}"
    if caught := [sample for sample in signature.near_misses if matches_sample(signature, sample)]:
        return f"matches its near miss: {caught[0]}"
    return None


def split_sample(sample: str) -> tuple[str, str]:
    """An example's message, which is its last line, and the traceback frames above it."""
    frames, _, message = sample.strip().rpartition("\n")
    return message, frames


def matches_sample(signature: Signature, sample: str) -> bool:
    message, frames = split_sample(sample)
    anchored = any(anchor in message.lower() for anchor in signature.anchors)
    return anchored and signature.confirm(message, frames) is not None
