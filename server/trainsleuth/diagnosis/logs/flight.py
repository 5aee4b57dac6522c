"""Lines up the ranks' Flight Recorder dumps, and follows who waits for whom."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from trainsleuth.logs.digest import Digest
from trainsleuth.logs.dumps import Call, FlightRecord, GroupRecord

_DEFAULT_GROUP = "default_pg"


@dataclass
class Wait:
    """The first call that a group did not get past."""

    group: str
    # The ranks that made it, by what they called, the commonest first.
    callers: list[dict[int, Call]]
    # Members that have not got so far, with the last call that each did make.
    absent: dict[int, Call | None] = field(default_factory=dict)
    no_dump: set[int] = field(default_factory=set)
    # Otherwise the group is known only by the ranks that have used it.
    lists_members: bool = True

    @property
    def call(self) -> Call:
        return next(iter(self.callers[0].values()))

    @property
    def entered(self) -> set[int]:
        return {rank for callers in self.callers for rank in callers}


@dataclass
class Flight:
    dumps: dict[int, Digest]
    waits: list[Wait]
    # Ranks with an unfinished call of any kind.
    busy: set[int]
    missing: set[int]


def line_up(digests: Sequence[Digest]) -> Flight:
    dumps = {digest.source.rank or 0: digest for digest in digests if digest.flight}
    records = {rank: digest.flight for rank, digest in sorted(dumps.items()) if digest.flight}
    listed = {members for record in records.values() for members in record.known_ranks}
    world = set(records).union(*listed)
    # A group that was split off has the same name as its siblings.
    groups: dict[tuple[str, frozenset[int]], dict[int, GroupRecord]] = defaultdict(dict)
    for rank, record in records.items():
        for group in record.groups:
            groups[group.name, group.members][rank] = group
    waits = [wait for parts in groups.values() for wait in _waits_in(parts, records, world)]
    busy = {rank for parts in groups.values() for rank, part in parts.items() if part.calls[-1].state == "open"}
    waits.sort(key=lambda wait: -len(wait.entered))
    return Flight(dumps, waits, busy.union(*(wait.entered for wait in waits)), world - records.keys())


def _waits_in(parts: dict[int, GroupRecord], records: dict[int, FlightRecord], world: set[int]) -> list[Wait]:
    first = next(iter(parts.values()))
    is_default = first.description == _DEFAULT_GROUP or first.name == "0"
    members = set(first.members or (world if is_default else ())) | parts.keys()
    name = f"{first.name} ({first.description})" if first.description not in ("", "undefined") else first.name
    if any(part.point_to_point for part in parts.values()):
        return _waits_for_peers(name, parts, sorted(first.members), records)
    calls = {rank: {call.sequence: call for call in part.calls} for rank, part in parts.items()}
    sequence = _first_unpassed(parts, calls, has_absentees=bool((members - parts.keys()) & records.keys()))
    if sequence is None:
        return []
    reached = {rank: part.last_sequence for rank, part in parts.items()}
    if is_default:
        reached = {rank: records[rank].last_enqueued or 0 for rank in members & records.keys()} | reached
    absent = {rank for rank in members & records.keys() if reached.get(rank, 0) < sequence}
    if absent and any(_went_past(part, sequence) for part in parts.values()):
        # The dumps were taken at different moments.
        return []
    last_calls = {rank: parts[rank].calls[-1] if rank in parts else None for rank in sorted(absent)}
    callers = _by_call({rank: own[sequence] for rank, own in calls.items() if sequence in own})
    lists_members = bool(first.members) or is_default
    return [Wait(name, callers, last_calls, members - records.keys(), lists_members)]


def _first_unpassed(
    parts: dict[int, GroupRecord], calls: dict[int, dict[int, Call]], *, has_absentees: bool
) -> int | None:
    """The first call that is unfinished. With gloo, a call that failed looks finished, but is a rank's last."""
    unfinished = [call.sequence for own in calls.values() for call in own.values() if call.state == "open"]
    if unfinished:
        return min(unfinished)
    latest = max(part.last_sequence for part in parts.values())
    ended = {rank: own[latest] for rank, own in calls.items() if latest in own and own[latest].state == "ended"}
    stands_out = has_absentees or len(ended) < len(parts) or len(_by_call(ended)) > 1
    return latest if ended and stands_out else None


def _went_past(part: GroupRecord, sequence: int) -> bool:
    """The root of a broadcast can finish it alone."""
    finished = [call for call in part.calls if call.state != "open" and call.operation not in ("broadcast", "scatter")]
    return any(call.sequence > sequence or (call.sequence, call.state) == (sequence, "completed") for call in finished)


def _by_call(calls: dict[int, Call]) -> list[dict[int, Call]]:
    alike: dict[tuple[str, str], dict[int, Call]] = defaultdict(dict)
    for rank, call in calls.items():
        alike[call.operation, call.tensors][rank] = call
    return sorted(alike.values(), key=len, reverse=True)


def _waits_for_peers(
    name: str, parts: dict[int, GroupRecord], members: list[int], records: dict[int, FlightRecord]
) -> list[Wait]:
    """Pipeline stages count their calls differently, so only the peer that a call names is compared."""
    waits = []
    for rank, part in parts.items():
        call = next((call for call in part.calls if call.state == "open" and call.peer is not None), None)
        if call and call.peer is not None and call.peer < len(members):
            peer = members[call.peer]
            last = parts[peer].calls[-1] if peer in parts else None
            absent = {peer: last} if peer in records and not (last and last.state == "open") else {}
            waits.append(Wait(name, [{rank: call}], absent, set() if peer in records else {peer}, False))
    return waits
