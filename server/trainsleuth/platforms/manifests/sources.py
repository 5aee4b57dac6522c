"""Reads a file that the caller names, or that such a file names, inside the allowed folders."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.files.discovery import STANDARD_INPUT, find_file
from trainsleuth.platforms.kubernetes.documents import read_text


@dataclass(frozen=True)
class SourceText:
    name: str
    text: str
    # None for pasted text and standard input.
    path: Path | None = None


def read_source(given: str, allowed: Sequence[Path] | None, label: str) -> SourceText:
    """`given` is a path, or the text itself if it has several lines or opens as JSON does. That is named `label`."""
    if "\n" in given.strip() or given.lstrip("\ufeff \n").startswith(("{", "[")):
        return SourceText(label, given.removeprefix("\ufeff"))
    if given == STANDARD_INPUT and allowed is None:
        return SourceText("stdin", read_text(cast(BufferedIOBase, sys.stdin.buffer), "stdin"))
    path = find_file(given.strip(), allowed)
    return read_file(path, path.name)


def read_file(path: Path, name: str) -> SourceText:
    try:
        with path.open("rb") as file:
            return SourceText(name, read_text(file, name), Path(os.path.abspath(path)))  # noqa: PTH100 - keeps links
    except FileNotFoundError:
        raise TrainsleuthError("no_such_file", path=str(path)) from None
    except OSError as error:
        raise TrainsleuthError("unreadable_file", path=name, problem=error.strerror) from None
