"""Tells Kubernetes objects from a log by how the text begins."""

import re
import sys
import zlib
from io import BufferedReader
from typing import cast

import webencodings

from trainsleuth.platforms.files.discovery import LogFile
from trainsleuth.platforms.files.reading import open_bytes

_HEAD_BYTES = 4096
_OBJECT = re.compile(
    r"""
    (?:\s*+(?:\#|---|```).*+\n)*+\s*+
    (?:apiVersion:\s|(?:kind|items|metadata|action):\s | [\[\s]*\{\s*"(?:apiVersion|kind|items|metadata)"\s*:)
    """,
    re.VERBOSE,
)


def begins_with_objects(text: str) -> bool:
    return _OBJECT.match(text.lstrip("\ufeff"), 0, _HEAD_BYTES) is not None


def holds_objects(file: LogFile) -> bool:
    """It takes nothing from standard input or from a pipe. A file that cannot be read is left to the log reader."""
    path = file.path
    try:
        if path is None:
            stdin = cast(BufferedReader, sys.stdin.buffer)
            head = stdin.peek(_HEAD_BYTES) if hasattr(stdin, "peek") else b""
        elif not path.is_file():
            return False
        else:
            with open_bytes(file) as stream:
                head = stream.read(_HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return False
    return begins_with_objects(webencodings.decode(head, "utf-8")[0])
