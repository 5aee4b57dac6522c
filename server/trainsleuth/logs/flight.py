"""Reduces one rank's Flight Recorder dump to its latest calls in each process group."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import islice, takewhile
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, InstanceOf

from trainsleuth.logs.dumps import Call, FlightRecord, GroupRecord, TooManyValuesError
from trainsleuth.logs.frames import Frame, make_frame

_KEPT_CALLS = 8
_KEPT_GROUPS = 256
_KEPT_FRAMES = 200
_KEPT_CHARS = 200
_MOST_ENTRIES = 200_000
_MOST_RANKS_LISTED = 1_000_000
_TENSORS = 4
_RANK = re.compile(r"\d{1,7}")
_OPERATION = re.compile(r"(?:(?P<backend>\w+):)?(?P<name>\w*)(?: \d+(?:->|<-)(?P<peer>\d{1,7}))?")
# In the others, ranks rightly give tensors of different sizes.
_EVEN = re.compile(r"all_?reduce$|broadcast$|reduce$|_base$|_tensor$")

_Name = Annotated[str, Field(max_length=1000)]
# A pickle can refer to one long value from everywhere, so none is copied or searched whole.
_List = InstanceOf[list[Any]]


class _Frame(BaseModel):
    name: str = ""
    filename: str = ""
    line: int = 0


class _Entry(BaseModel):
    profiling_name: _Name
    collective_seq_id: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    # Before PyTorch 2.4.
    seq_id: Annotated[int, Field(ge=0, lt=2**63)] = 0
    state: str = ""
    retired: bool = False
    input_sizes: _List = []
    input_dtypes: _List = []
    frames: _List = []


class _Group(BaseModel):
    desc: _Name = ""
    ranks: str = ""


class _Status(BaseModel):
    last_enqueued_collective: int | None = None


class _Dump(BaseModel):
    version: str | float
    pg_config: InstanceOf[dict[Any, Any]] = {}
    pg_status: InstanceOf[dict[Any, Any]] = {}
    entries: _List = []


class _Shapes(BaseModel):
    sizes: list[Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(max_length=64, fail_fast=True)]]
    types: list[_Name]


def read_flight_record(document: object) -> FlightRecord:
    """Raises `ValueError` if it does not have the form of a dump."""
    dump = _Dump.model_validate(document)
    configs = {name: _Group.model_validate(each) for name, each in islice(dump.pg_config.items(), _KEPT_GROUPS)}
    # A rank and its separator take up to 8 characters.
    if len(dump.entries) > _MOST_ENTRIES or sum(len(each.ranks) for each in configs.values()) > 8 * _MOST_RANKS_LISTED:
        raise TooManyValuesError
    by_group: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for entry in dump.entries:
        match entry:
            case {"process_group": [str(name), str(description)]}:
                by_group[name[:_KEPT_CHARS], description[:_KEPT_CHARS]].append(entry)
            case _:
                raise ValueError("an entry names no process group")
    groups = [
        _group(name, description, _members(configs.get(name, _Group()).ranks), entries)
        for (name, description), entries in list(by_group.items())[-_KEPT_GROUPS:]
    ]
    known_ranks = [_members(config.ranks) for config in configs.values()]
    status = _Status.model_validate(dump.pg_status.get("0", {}))
    return FlightRecord(groups, known_ranks, status.last_enqueued_collective)


@lru_cache(maxsize=4096)
def _members(ranks: str) -> frozenset[int]:
    """Every rank's dump lists the whole job, so they share one set."""
    return frozenset(map(int, _RANK.findall(ranks)))


def _group(name: str, description: str, members: frozenset[int], entries: list[dict[str, Any]]) -> GroupRecord:
    # Calls end in order. Those inside a coalesced call are never marked, so nothing before a completed one is open.
    unfinished = sum(1 for _ in takewhile(lambda entry: not _has_ended(entry), reversed(entries)))
    first = len(entries) - unfinished
    kept = entries[max(0, first - _KEPT_CALLS) : first + _KEPT_CALLS]
    start = min(first, _KEPT_CALLS)
    calls = [
        _call(_Entry.model_validate(entry), is_open=index >= start, with_frames=index >= min(start, len(kept) - 1))
        for index, entry in enumerate(kept)
    ]
    last = _call(_Entry.model_validate(entries[-1]), is_open=False, with_frames=False)
    point_to_point = any(call.operation in ("send", "recv") for call in (*calls, last))
    return GroupRecord(name, description, members, calls, last.sequence, point_to_point)


def _has_ended(entry: dict[str, Any]) -> bool:
    """NCCL also retires a call that timed out. gloo never marks one as completed."""
    name = entry.get("profiling_name")
    by_gloo = isinstance(name, str) and name.startswith("gloo:")
    return entry.get("state") == "completed" or (by_gloo and entry.get("retired") is True)


def _call(entry: _Entry, *, is_open: bool, with_frames: bool) -> Call:
    named = _OPERATION.match(entry.profiling_name)
    backend, operation, peer = named.groups() if named else ("", "", None)
    state: Literal["open", "completed", "ended"] = "open" if is_open else "ended" if backend == "gloo" else "completed"
    return Call(
        sequence=entry.seq_id if entry.collective_seq_id is None else entry.collective_seq_id,
        operation=operation,
        tensors=_tensors(entry) if _EVEN.search(operation) else "",
        state=state,
        frames=tuple(map(_frame, entry.frames[:_KEPT_FRAMES])) if with_frames else (),
        peer=int(peer) if peer else None,
    )


def _tensors(entry: _Entry) -> str:
    shapes = _Shapes(sizes=entry.input_sizes[:_TENSORS], types=entry.input_dtypes[:1])
    return " ".join([*shapes.types, *map(str, shapes.sizes)])


def _frame(dumped: object) -> Frame:
    frame = _Frame.model_validate(dumped)
    return make_frame(frame.name[:_KEPT_CHARS], frame.filename[-_KEPT_CHARS:], frame.line)
