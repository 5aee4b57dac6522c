"""Streams one log file into the scanner."""

import gzip
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from io import BufferedIOBase
from itertools import chain
from typing import cast

import webencodings

from trainsleuth.catalog.matcher import Matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.scanner import digest_log
from trainsleuth.platforms.files.discovery import LogFile
from trainsleuth.platforms.files.dumps import is_failed_dump, is_json_dump, is_pickle, read_dump

_BLOCK_BYTES = 1024 * 1024
_SNIFFED_CHARS = 4096


def read_log(
    file: LogFile, matcher: Matcher, on_block: Callable[[], None] = lambda: None
) -> tuple[list[Digest], TrainsleuthError | None]:
    """What could be read, and what was wrong with the file. A file that breaks off gives both."""
    stream = TextStream(file, on_block)
    try:
        blocks = stream.blocks()
        first = next(blocks, b"")
        if is_pickle(first):
            return [read_dump(file.source, first, blocks)], stream.problem
        digests = digest_text(file.source, stream.decode(chain([first], blocks)), matcher)
    except TrainsleuthError as error:
        return [], error
    if not stream.has_text:
        return [], stream.problem or TrainsleuthError("empty_file", path=file.source.name)
    for digest in digests:
        digest.source = replace(digest.source, ends_early=stream.problem is not None)
    return digests, stream.problem


def digest_text(source: Source, pieces: Iterator[str], matcher: Matcher) -> list[Digest]:
    """Raises `TrainsleuthError` for a dump that cannot be used."""
    first = next(pieces, "")
    if is_failed_dump(first):
        raise TrainsleuthError("failed_dump", path=source.name, message=first.partition("\n")[0].strip())
    if is_json_dump(first):
        return [read_dump(source, first, pieces)]
    return digest_log(source, chain([first], pieces), matcher)


class TextStream:
    """A file's text, up to where reading fails."""

    def __init__(self, file: LogFile, on_block: Callable[[], None] = lambda: None) -> None:
        self._file = file
        self._on_block = on_block
        self.has_text = False
        self.problem: TrainsleuthError | None = None

    def __iter__(self) -> Iterator[str]:
        return self.decode(self.blocks())

    def decode(self, blocks: Iterator[bytes]) -> Iterator[str]:
        pieces, _ = webencodings.iter_decode(blocks, "utf-8")
        for piece in pieces:
            if not self.has_text and _is_binary(piece[:_SNIFFED_CHARS]):
                self.problem = TrainsleuthError("binary_file", path=self._file.source.name)
                return
            self.has_text = self.has_text or not piece.isspace()
            yield piece

    def blocks(self) -> Iterator[bytes]:
        name = self._file.source.name
        try:
            with open_bytes(self._file) as stream:
                # read1 hands over what a gzip file holds before its damage; read would drop it.
                while block := stream.read1(_BLOCK_BYTES):
                    self._on_block()
                    yield block
        except FileNotFoundError:
            self.problem = TrainsleuthError("no_such_file", path=str(self._file.path))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.problem = TrainsleuthError("damaged_gzip", path=name)
        except OSError as error:
            self.problem = TrainsleuthError("unreadable_file", path=name, problem=error.strerror)


def open_bytes(file: LogFile) -> AbstractContextManager[BufferedIOBase]:
    if file.path is None:
        return nullcontext(cast(BufferedIOBase, sys.stdin.buffer))
    return gzip.open(file.path) if file.path.suffix.lower() == ".gz" else file.path.open("rb")


def _is_binary(head: str) -> bool:
    """A crash or a rotation leaves runs of NUL in a real log; binary data has them scattered."""
    return sum(bool(part) for part in head.split("\0")) > 4 or head.startswith("\x1f\ufffd")
