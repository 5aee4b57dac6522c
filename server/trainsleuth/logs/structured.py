"""Digests the dumps that are data and not lines: py-spy's JSON, and the Flight Recorder's pickle and JSON."""

import json
import re
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Attempt, Digest, Source
from trainsleuth.logs.flight import read_flight_record
from trainsleuth.logs.frames import make_frame
from trainsleuth.logs.lines import NOBODY
from trainsleuth.logs.pickles import HoldsCodeError, load_plain
from trainsleuth.logs.processes import Process, Thread

_NUMBERED = re.compile(r"(?<!\d)(\d{1,7})(?:\.[a-z]+)*$")
_SPACE = re.compile(r"\s*")


class _SpyFrame(TypedDict):
    name: str
    filename: str
    line: int


class _SpyThread(TypedDict):
    pid: int
    thread_name: str | None
    active: bool
    frames: list[_SpyFrame]


_SPY_THREADS = TypeAdapter(list[_SpyThread])


def digest_dump(source: Source, content: bytes | str) -> Digest:
    """Bytes are a pickle, and text is JSON. Raises `TrainsleuthError` if it is no whole dump."""
    try:
        if isinstance(content, str) and content.lstrip().startswith("["):
            return _digest_stacks(source, content)
        record = read_flight_record(json.loads(content) if isinstance(content, str) else load_plain(content))
    except HoldsCodeError:
        raise TrainsleuthError("unsafe_dump", path=source.name) from None
    except (ValueError, RecursionError):
        raise TrainsleuthError("damaged_dump", path=source.name) from None
    # As for torchfrtrace, the number that ends the file's name is the rank.
    numbered = _NUMBERED.search(source.name)
    rank = int(numbered[1]) if numbered and source.rank is None else source.rank
    if rank is None:
        raise TrainsleuthError("dump_without_rank", path=source.name)
    return Digest(replace(source, rank=rank), [Attempt()], is_dump=True, flight=record)


def _digest_stacks(source: Source, text: str) -> Digest:
    """A loop over processes leaves one array after another."""
    attempt = Attempt()
    position = len(text) - len(text.lstrip())
    while position < len(text):
        document, position = json.JSONDecoder().raw_decode(text, position)
        position = space.end() if (space := _SPACE.match(text, position)) else position
        _keep_process(document, attempt)
    return Digest(source, [attempt], is_dump=True)


def _keep_process(document: Any, attempt: Attempt) -> None:
    process = Process("py-spy", NOBODY, attempt.stacks)
    for dumped in _SPY_THREADS.validate_python(document):
        frames = [make_frame(frame["name"], frame["filename"], frame["line"]) for frame in dumped["frames"]]
        is_main = dumped["thread_name"] == "MainThread"
        process.pid = dumped["pid"]
        process.threads.append(Thread(None, is_main, not dumped["active"], frames))
    process.keep()
