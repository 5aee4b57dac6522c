"""Names the rank that never entered a collective, entered another, or left no dump."""

from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.logs.clues import MISMATCH, rank_ranges
from trainsleuth.diagnosis.logs.doing import own_frame
from trainsleuth.diagnosis.logs.flight import Flight, Wait
from trainsleuth.diagnosis.logs.stacks import STALLED
from trainsleuth.logs.dumps import Call
from trainsleuth.model.base import Phrase
from trainsleuth.model.stacks import OpenCollective
from trainsleuth.model.verdict import Culprit, Evidence


def describe_wait(wait: Wait) -> OpenCollective:
    return OpenCollective(
        group=wait.group,
        sequence=wait.call.sequence,
        operation=wait.call.operation,
        entered=rank_ranges(wait.callers[0]),
        absent=rank_ranges(wait.absent) or None,
        entered_another=rank_ranges(wait.entered - wait.callers[0].keys()) or None,
        no_dump=rank_ranges(wait.no_dump) or None,
    )


def explain_flight(flight: Flight, *, all_read: bool) -> Conclusion | None:
    """None when no rank waits. A rank that is late because it waits in another group is not the cause."""
    if not flight.waits:
        return None
    if disputed := [wait for wait in flight.waits if len(wait.callers) > 1]:
        return _entered_another(flight, disputed)
    if idle := {rank for wait in flight.waits for rank in wait.absent} - flight.busy:
        return _never_entered(flight, idle)
    if flight.missing:
        return _without_dump(flight, all_read=all_read)
    first = flight.waits[0]
    if full := next((wait for wait in flight.waits if wait.lists_members and not wait.absent), None):
        steps = [Phrase("step.check_transport")]
        summary = Phrase("flight.all_entered", wait=describe_wait(full))
        return Conclusion(STALLED, "symptom", _entry_of(flight, full), summary=summary, steps=steps)
    return _in_another_group(flight) or _no_one(flight, first, Phrase("flight.circle"))


def _entered_another(flight: Flight, disputed: list[Wait]) -> Conclusion:
    outvoted = {
        rank: wait
        for wait in disputed
        if len(wait.callers) == 2 and len(wait.callers[0]) >= 2
        for rank in wait.callers[1]
    }
    if len(outvoted) == 1:
        [(rank, wait)] = outvoted.items()
        return _dissent(flight, rank, wait.callers[1][rank], wait, wait)
    wait = disputed[0]
    evidence = [_entry(flight, *next(iter(callers.items())), wait.group) for callers in wait.callers[:2]]
    summary = Phrase("flight.disagree", wait=describe_wait(wait))
    notes, steps = [Phrase("note.no_majority")], [Phrase("step.same_collectives")]
    return Conclusion(MISMATCH, "inferred", evidence, notes=notes, summary=summary, steps=steps)


def _in_another_group(flight: Flight) -> Conclusion | None:
    """One rank called two groups' collectives in the other order."""
    if len(flight.waits) != 2:
        return None
    usual, odd = flight.waits
    if len(usual.entered) < 2 or len(odd.entered) != 1 or usual.absent.keys() != odd.entered:
        return None
    return _dissent(flight, min(odd.entered), odd.call, odd, usual)


def _dissent(flight: Flight, rank: int, call: Call, own: Wait, usual: Wait) -> Conclusion:
    ours, theirs = call.operation, usual.call.operation
    if own is not usual:
        ours, theirs = f"{ours}, group {own.group}", f"{theirs}, group {usual.group}"
    elif ours == theirs:
        ours, theirs = f"{ours} {call.tensors}", f"{theirs} {usual.call.tensors}"
    summary = Phrase("flight.other", rank=rank, own=ours, others=theirs, wait=describe_wait(usual))
    frame = caller_of(call)
    steps = [Phrase("step.stuck_other_collective", frame=frame) if frame else Phrase("step.same_collectives")]
    evidence = [_entry(flight, rank, call, own.group), *_entry_of(flight, usual)]
    return Conclusion(MISMATCH, "inferred", evidence, Culprit(rank=rank), summary=summary, steps=steps)


def _never_entered(flight: Flight, idle: set[int]) -> Conclusion:
    wait = next(wait for wait in flight.waits if not idle.isdisjoint(wait.absent))
    rank = min(idle & wait.absent.keys())
    last = wait.absent[rank]
    evidence = [*([_entry(flight, rank, last, wait.group)] if last else []), *_entry_of(flight, wait)]
    summary = Phrase("flight.absent", ranks=rank_ranges(idle), count=len(idle), wait=describe_wait(wait))
    # When most have not arrived, it is the one that has that stands out.
    if len(flight.waits) == 1 and len(wait.entered) == 1 and len(idle) >= 2 and not flight.missing:
        alone = min(wait.entered)
        summary = Phrase("flight.alone", rank=alone, wait=describe_wait(wait))
        notes, steps = [Phrase("flight.either_way")], [Phrase("step.capture_stacks")]
        return Conclusion(MISMATCH, "inferred", evidence[::-1], notes=notes, summary=summary, steps=steps)
    culprit = Culprit(rank=rank) if len(idle) == 1 else None
    steps = [Phrase("step.find_absent", ranks=rank_ranges(idle)), Phrase("step.capture_stacks")]
    notes = [Phrase("stacks.missing", ranks=rank_ranges(flight.missing))] if flight.missing else []
    return Conclusion(MISMATCH, "inferred", evidence, culprit, notes, summary=summary, steps=steps)


def _without_dump(flight: Flight, *, all_read: bool) -> Conclusion:
    """A dump that was not read, or is one of several that are missing, shows nothing about its rank."""
    wait = next((wait for wait in flight.waits if wait.no_dump and not wait.absent), None)
    missing = rank_ranges(flight.missing)
    if wait is None or len(flight.missing) > 1 or len(flight.dumps) < 2 or not all_read:
        return _no_one(flight, wait or flight.waits[0], Phrase("stacks.missing", ranks=missing))
    return Conclusion(
        STALLED,
        "symptom",
        _entry_of(flight, wait),
        Culprit(rank=min(flight.missing)),
        [Phrase("flight.unproven", rank=missing)],
        summary=Phrase("flight.no_dump", rank=missing, wait=describe_wait(wait)),
        steps=[Phrase("step.find_dumpless", rank=missing)],
    )


def _no_one(flight: Flight, wait: Wait, note: Phrase) -> Conclusion:
    summary, steps = Phrase("stacks.no_one"), [Phrase("step.capture_stacks")]
    return Conclusion(STALLED, "symptom", _entry_of(flight, wait), notes=[note], summary=summary, steps=steps)


def caller_of(call: Call) -> str | None:
    return str(call.frames[own_frame(call.frames)]) if call.frames else None


def _entry_of(flight: Flight, wait: Wait) -> list[Evidence]:
    return [_entry(flight, next(iter(wait.callers[0])), wait.call, wait.group)]


def _entry(flight: Flight, rank: int, call: Call, group: str) -> Evidence:
    """A pickle has no lines to quote, so the entry's fields are written out."""
    fields = {
        "operation": call.operation,
        "sequence": str(call.sequence),
        "group": group,
        "input": call.tensors,
        "state": call.state,
        "frame": caller_of(call),
    }
    return cite_text(
        flight.dumps[rank].source.name, " | ".join(f"{key}: {text}" for key, text in fields.items() if text)
    )
