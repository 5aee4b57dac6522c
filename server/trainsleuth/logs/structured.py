"""Digests the dumps that are data and not lines: py-spy's JSON, and the Flight Recorder's pickle and JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

from pydantic import FailFast, TypeAdapter
from typing_extensions import TypedDict

from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Attempt, Digest, Source
from trainsleuth.logs.dumps import AROUND_JSON, TooManyValuesError
from trainsleuth.logs.flight import read_flight_record
from trainsleuth.logs.frames import make_frame
from trainsleuth.logs.lines import Speaker
from trainsleuth.logs.pickles import HoldsCodeError, load_plain
from trainsleuth.logs.processes import KEPT_STACKS, Process, Thread
from trainsleuth.logs.stacks import labelled_rank

_NUMBERED = re.compile(r"(?<!\d)(\d{1,7})(?:\.[a-z]+)*$")
_AROUND = re.compile(AROUND_JSON)
_MOST_CONTAINERS = 2_000_000


class _SpyFrame(TypedDict):
    name: str
    filename: str
    line: int


class _SpyThread(TypedDict):
    pid: int
    thread_name: str | None
    active: bool
    frames: Annotated[list[_SpyFrame], FailFast()]


# Otherwise millions of wrong items make millions of errors.
_SPY_THREADS = TypeAdapter[list[_SpyThread]](Annotated[list[_SpyThread], FailFast()])


def digest_dump(source: Source, content: bytes | str) -> Digest:
    """Bytes are a pickle, and text is JSON. Raises `TrainsleuthError` if it is no whole dump."""
    try:
        documents: list[tuple[int | None, Any]] = (
            list(islice(_documents(content), KEPT_STACKS))
            if isinstance(content, str)
            else [(None, load_plain(content))]
        )
        if isinstance(content, str) and all(isinstance(document, list) for _, document in documents):
            return _digest_stacks(source, documents)
        [(label, document)] = documents
        record = read_flight_record(document)
    except TooManyValuesError:
        raise TrainsleuthError("dump_too_dense", path=source.name) from None
    except HoldsCodeError:
        raise TrainsleuthError("unsafe_dump", path=source.name) from None
    except (ValueError, RecursionError):
        raise TrainsleuthError("damaged_dump", path=source.name) from None
    # As for torchfrtrace, the number that ends the file's name is the rank.
    numbered = _NUMBERED.search(source.name)
    rank = next((each for each in (label, source.rank) if each is not None), int(numbered[1]) if numbered else None)
    if rank is None:
        raise TrainsleuthError("dump_without_rank", path=source.name)
    return Digest(replace(source, rank=rank), [Attempt()], is_dump=True, flight=record)


def _documents(text: str) -> Iterator[tuple[int | None, Any]]:
    """A loop over processes leaves one after another. Each comes with the rank that it is labelled with."""
    if text.count("[") + text.count("{") > _MOST_CONTAINERS:
        raise TooManyValuesError
    position, decoder = 0, json.JSONDecoder()
    while (around := _AROUND.match(text, position)) and around.end() < len(text):
        document, position = decoder.raw_decode(text, around.end())
        above = [line for line in around[0].splitlines() if line.strip() and not line.startswith("```")]
        yield labelled_rank(above), document


def _digest_stacks(source: Source, documents: list[tuple[int | None, Any]]) -> Digest:
    attempt = Attempt()
    for rank, document in documents:
        _keep_process(document, Process("py-spy", Speaker(rank=rank), attempt.stacks))
    return Digest(source, [attempt], is_dump=True)


def _keep_process(document: Any, process: Process) -> None:
    for dumped in _SPY_THREADS.validate_python(document):
        frames = [make_frame(frame["name"], frame["filename"], frame["line"]) for frame in dumped["frames"]]
        is_main = dumped["thread_name"] == "MainThread"
        process.pid = dumped["pid"]
        process.threads.append(Thread(None, is_main, not dumped["active"], frames, name=dumped["thread_name"]))
    process.keep()
