"""Compares the ranks' own accounts of the collective that they were in."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs.clues import MISMATCH
from trainsleuth.logs.digest import Collective, Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Culprit, Evidence


def dissenting_rank(digests: Sequence[Digest]) -> Conclusion | None:
    """The one rank whose own account of its collective differs from all the others'."""
    collectives = {rank: each for digest in digests for rank, each in digest.latest.collectives.items()}

    def quoted(rank: int, *, leading: bool) -> Evidence:
        source = next(digest.source for digest in reversed(digests) if rank in digest.latest.collectives)
        return cite(source.name, collectives[rank].quote, leading=leading)

    if len({each.group for each in collectives.values()} - {None}) > 1:
        return None
    if found := _lagging(collectives) or _differing(collectives):
        rank, peer, note = found
        evidence = [quoted(rank, leading=True), quoted(peer, leading=False)]
        return Conclusion(MISMATCH, "inferred", evidence, Culprit(rank=rank), [note])
    if ranks := _disagreeing(collectives):
        evidence = [quoted(rank, leading=True) for rank in ranks[:2]]
        return Conclusion(MISMATCH, "inferred", evidence, notes=[Phrase("note.no_majority")])
    return None


def _disagreeing(collectives: dict[int, Collective]) -> list[int]:
    """Ranks with different operations under one sequence number, with no majority to say which is right."""
    firsts: dict[int, dict[str, int]] = defaultdict(dict)
    for rank, each in collectives.items():
        if each.sequence is not None and each.operation:
            firsts[each.sequence].setdefault(each.operation, rank)
    return next((list(by_operation.values()) for by_operation in firsts.values() if len(by_operation) > 1), [])


def _lagging(collectives: dict[int, Collective]) -> tuple[int, int, Phrase] | None:
    counts = {
        rank: (each.enqueued, each.completed)
        for rank, each in collectives.items()
        if each.enqueued is not None and each.completed is not None
    }
    idle = [rank for rank, (enqueued, completed) in counts.items() if enqueued == completed]
    waiting = {rank: enqueued for rank, (enqueued, completed) in counts.items() if enqueued > completed}
    if len(idle) != 1 or not waiting or counts[idle[0]][0] >= min(waiting.values()):
        return None
    note = Phrase("note.lagging_rank", rank=idle[0], own=counts[idle[0]][0], others=min(waiting.values()))
    return idle[0], min(waiting), note


def _differing(collectives: dict[int, Collective]) -> tuple[int, int, Phrase] | None:
    tally = Counter(_call(each) for each in collectives.values() if each.operation).most_common()
    if len(tally) != 2 or tally[0][1] < 2 or tally[1][1] != 1:
        return None
    (usual, count), (odd, _) = tally
    # A rank that is ahead may be in another process group, whose collectives are counted apart.
    if odd[0] is not None and usual[0] is not None and not usual[0] - 2 <= odd[0] <= usual[0]:
        return None
    rank, peer = (next(rank for rank, each in collectives.items() if _call(each) == call) for call in (odd, usual))
    own, others = (
        " ".join(filter(None, (call[1], f"#{call[0]}" if call[0] else None, call[2]))) for call in (odd, usual)
    )
    return rank, peer, Phrase("note.differing_rank", rank=rank, own=own, others=others, count=count)


def _call(account: Collective) -> tuple[int | None, str | None, str | None]:
    return account.sequence, account.operation, account.size
