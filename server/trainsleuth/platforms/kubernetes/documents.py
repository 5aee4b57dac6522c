"""Reads YAML or JSON documents within bounds on their size, depth and expansion."""

import json
import re
from collections.abc import Iterator
from io import BufferedIOBase
from typing import Any

import yaml

from trainsleuth import bounded
from trainsleuth.errors import TrainsleuthError

DOCUMENT_BYTES = 32 * 2**20
_DEEPEST = 100
_ALIASED_NODES = 100_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BOUNDARY = re.compile(r"^(?:---|apiVersion:)", re.MULTILINE)
_FENCE = re.compile(r"^```\w*(?=\r?$)", re.MULTILINE)
_SPACE = re.compile(r"\s*")


def read_text(file: BufferedIOBase, name: str) -> str:
    return bounded.read_text(file, name, DOCUMENT_BYTES, "document_too_big")


def without_fence(text: str) -> str:
    """Output that was passed through a chat has a fence around it."""
    return _FENCE.sub("", text)


def parse_documents(text: str, name: str) -> list[Any]:
    """An error gives the line and none of its text, which can be a credential."""
    text = without_fence(text)
    try:
        if text.lstrip().startswith(("{", "[")):
            return list(_json_documents(text))
        return [each for lines_before, part in _yaml_parts(text) for each in _yaml_documents(part, name, lines_before)]
    except json.JSONDecodeError as error:
        raise TrainsleuthError("document_invalid", path=name, line=error.lineno) from None
    except (ValueError, RecursionError):
        raise TrainsleuthError("document_invalid", path=name, line=None) from None


def _json_documents(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        yield document


def _yaml_parts(text: str) -> Iterator[tuple[int, str]]:
    """Output appended with `>>` has no `---` between objects, and a YAML reader would keep only the last."""
    start, lines_before, has_object = 0, 0, False
    for boundary in _BOUNDARY.finditer(text):
        if has_object and boundary[0] != "---":
            yield lines_before, (part := text[start : boundary.start()])
            start, lines_before = boundary.start(), lines_before + part.count("\n")
        has_object = boundary[0] != "---"
    yield lines_before, text[start:]


def _yaml_documents(part: str, name: str, lines_before: int) -> list[Any]:
    try:
        check_bounds(part, name, lines_before)
        return list(yaml.load_all(part, _LOADER))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = lines_before + mark.line + 1 if mark else None
        raise TrainsleuthError("document_invalid", path=name, line=line) from None


def check_bounds(text: str, name: str, lines_before: int = 0) -> None:
    """Runs before anything is built: libyaml's composer recurses without a limit, and aliases multiply."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    aliased = 0
    for written, event in enumerate(yaml.parse(text, _LOADER)):
        if isinstance(event, yaml.AliasEvent):
            aliased += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, written + aliased))
            # Until it is closed, an alias to it is a cycle.
            sizes[event.anchor] = _ALIASED_NODES + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = written + aliased - before
        if aliased > _ALIASED_NODES or len(opened) > _DEEPEST:
            line = lines_before + event.start_mark.line + 1 if event.start_mark else None
            raise TrainsleuthError("document_expands", path=name, line=line)
