"""Reads a whole file, unless it is too large. Its size cannot be asked first: a pipe or a device has none."""

from io import BufferedIOBase
from typing import IO

import webencodings

from trainsleuth.errors import TrainsleuthError

SETTINGS_BYTES = 2**20


def read_bytes(file: IO[bytes] | BufferedIOBase, name: str, limit: int, refusal: str = "settings_too_big") -> bytes:
    """`refusal` is the kind of error for a file over the limit."""
    content = file.read(limit + 1)
    if len(content) > limit:
        raise TrainsleuthError(refusal, path=name, limit_mib=limit // 2**20)
    return content


def read_text(file: IO[bytes] | BufferedIOBase, name: str, limit: int, refusal: str = "settings_too_big") -> str:
    """UTF-8, or UTF-16 with a byte order mark."""
    return str(webencodings.decode(read_bytes(file, name, limit, refusal), "utf-8")[0])
