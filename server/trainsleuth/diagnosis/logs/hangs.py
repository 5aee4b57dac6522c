"""Finds the rank that the others waited for."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs.clues import Clue, pod_of, rank_ranges
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import SIGNALS, WAITING, Collective, Digest
from trainsleuth.logs.lines import NOBODY
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Culprit

_MISMATCH = "runtime.collective_mismatch"


def dissenting_rank(digests: Sequence[Digest]) -> Conclusion | None:
    """The one rank whose own account of its collective differs from all the others'."""
    accounts = {rank: (digest, each) for digest in digests for rank, each in digest.latest.collectives.items()}
    collectives = {rank: each for rank, (_, each) in accounts.items()}
    if len({each.group for each in collectives.values()} - {None}) > 1:
        return None
    found = _lagging(collectives) or _differing(collectives)
    if found is None:
        return _disagreement(accounts)
    rank, peer, note = found
    evidence = [
        cite(accounts[each][0].source.name, collectives[each].quote, leading=each == rank) for each in (rank, peer)
    ]
    return Conclusion(_MISMATCH, "inferred", evidence, Culprit(rank=rank), [note])


def _disagreement(accounts: dict[int, tuple[Digest, Collective]]) -> Conclusion | None:
    """Two different operations under one sequence number, with no majority to say which is right."""
    firsts: dict[int, dict[str, int]] = defaultdict(dict)
    for rank, (_, each) in accounts.items():
        if each.sequence is not None and each.operation:
            firsts[each.sequence].setdefault(each.operation, rank)
    ranks = next((list(by_operation.values()) for by_operation in firsts.values() if len(by_operation) > 1), None)
    if ranks is None:
        return None
    evidence = [cite(accounts[rank][0].source.name, accounts[rank][1].quote, leading=True) for rank in ranks[:2]]
    return Conclusion(_MISMATCH, "inferred", evidence, notes=[Phrase("note.no_majority")])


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
    calls = {rank: (each.sequence, each.operation, each.size) for rank, each in collectives.items() if each.operation}
    tally = Counter(calls.values()).most_common()
    if len(tally) != 2 or tally[0][1] < 2 or tally[1][1] != 1:
        return None
    (usual, count), (odd, _) = tally
    # A rank that is ahead may be in another process group, whose collectives are counted apart.
    if odd[0] is not None and usual[0] is not None and not usual[0] - 2 <= odd[0] <= usual[0]:
        return None
    rank, peer = (next(rank for rank, call in calls.items() if call == wanted) for wanted in (odd, usual))
    own, others = (
        " ".join(filter(None, (call[1], f"#{call[0]}" if call[0] else None, call[2]))) for call in (odd, usual)
    )
    return rank, peer, Phrase("note.differing_rank", rank=rank, own=own, others=others, count=count)


def silent_rank(timeout: Clue, clues: list[Clue], topology: Topology, *, all_read: bool) -> Conclusion:
    """Who did not time out. Silence counts only where the log that would hold the words was read."""
    conclusion = Conclusion(timeout.cause, "symptom", [timeout.evidence(leading=True)])
    waits = [clue for clue in clues if clue.cause in WAITING or clue.finding.is_exception]
    waiting = {rank for clue in waits for rank in clue.ranks}
    witnessed = _witnessed_ranks(topology)
    unwitnessed = set(range(min(max(waiting, default=0), 2 * len(waiting) + 16))) - waiting - witnessed
    quiet_pods = _quiet_pods(waits, topology)
    if (
        not all_read
        or (unwitnessed and not quiet_pods)
        or any(clue.cause in WAITING and clue.finding.is_exception and not clue.ranks for clue in waits)
    ):
        conclusion.notes.append(Phrase("note.silence_unproven"))
        return conclusion
    silent = witnessed - waiting
    if len(quiet_pods) == 1 and silent <= topology.ranks_in(quiet_pods[0]):
        silent = topology.ranks_in(quiet_pods[0]) or _unclaimed_ranks(topology)
        conclusion.culprit = Culprit(pod=quiet_pods[0])
    elif quiet_pods:
        return conclusion
    rank = _single_out(silent, topology)
    if rank is not None and waiting:
        conclusion.cause, conclusion.basis = _MISMATCH, "inferred"
        conclusion.culprit = Culprit(rank=rank, pod=conclusion.culprit.pod if conclusion.culprit else None)
        key = "note.silent_rank" if len(silent) == 1 else "note.stuck_rank"
        conclusion.notes.append(Phrase(key, rank=rank, waiting=rank_ranges(waiting)))
        conclusion.evidence += [
            cite(digest.source.name, ended.quote)
            for logs in topology.pods.values()
            for digest in logs
            for ended in digest.latest.exits
            if ended.rank == rank
        ]
    elif conclusion.culprit:
        conclusion.notes.append(Phrase("note.silent_pod", pod=conclusion.culprit.pod))
    elif silent:
        conclusion.notes.append(Phrase("note.silent_ranks", ranks=rank_ranges(silent)))
    elif witnessed:
        return _waiting_elsewhere(waits, conclusion) or conclusion
    return conclusion


def _waiting_elsewhere(waits: list[Clue], timeout: Conclusion) -> Conclusion | None:
    """Every rank waited, and all but one at the same line of the program."""
    by_place: dict[str, list[Clue]] = defaultdict(list)
    for clue in waits:
        if clue.cause in WAITING and clue.finding.location:
            by_place[clue.finding.location].append(clue)
    ranks = {place: set[int]().union(*(clue.ranks for clue in clues)) for place, clues in by_place.items()}
    places = sorted(ranks, key=lambda place: len(ranks[place]))
    if len(places) != 2 or len(ranks[places[0]]) != 1 or len(ranks[places[1]] - ranks[places[0]]) < 2:
        return None
    odd, usual = places
    rank = min(ranks[odd])
    frames = [cite(clue.digest.source.name, clue.finding.context[0]) for clue in (by_place[odd][0], by_place[usual][0])]
    note = Phrase("note.differing_rank", rank=rank, own=odd, others=usual, count=len(ranks[usual]))
    return Conclusion(_MISMATCH, "inferred", frames + timeout.evidence, Culprit(rank=rank), [note])


def _witnessed_ranks(topology: Topology) -> set[int]:
    """Ranks whose output is known to go to a log that was read: a pasted excerpt proves nothing about the rest."""
    ranks: set[int] = set()
    for pod, logs in topology.pods.items():
        ranks |= {series.rank for digest in logs for series in digest.latest.series if series.rank is not None}
        own = topology.ranks_in(pod)
        if any(digest.latest.gave_up and digest.has_torchrun for digest in logs) or len(topology.pods) > 1:
            ranks |= own
        if len(topology.pods) == 1 and 0 in own and any(digest.latest.series for digest in logs):
            # One file with the whole job's output, from before the failure.
            ranks |= set(range(min(max(own), len(own) + 1)))
    return ranks


def _quiet_pods(waits: list[Clue], topology: Topology) -> list[str]:
    loud = {clue.pod for clue in waits if clue.cause in WAITING}
    return [pod for pod, logs in topology.pods.items() if pod not in loud and any(map(_is_process_log, logs))]


def _is_process_log(digest: Digest) -> bool:
    return digest.source.node_rank is not None or digest.has_launcher or bool(digest.latest.series) or not digest.tail


def _unclaimed_ranks(topology: Topology) -> set[int]:
    world = len(topology.pods) * (topology.ranks_per_pod or 0)
    return set(range(world)).difference(*map(topology.ranks_in, topology.pods))


def _single_out(silent: set[int], topology: Topology) -> int | None:
    """Launchers end some waiting ranks before they time out, so several can be silent."""
    digests = [digest for logs in topology.pods.values() for digest in logs]
    ignored_sigterm = {e.rank for d in digests for e in d.latest.exits if e.code == -SIGNALS["KILL"]}
    for suspects in (silent, silent & ignored_sigterm, silent & ranks_behind(digests)):
        if len(suspects) == 1:
            return next(rank for rank in suspects)
    return None


def ranks_behind(digests: Sequence[Digest]) -> set[int]:
    steps = {
        series.rank: step
        for digest in digests
        for series in digest.latest.series
        if series.rank is not None and (step := series.recent[-1].step) is not None
    }
    furthest = max(steps.values(), default=0)
    return {rank for rank, step in steps.items() if step < furthest}


def lost_peer(symptom: Clue, clues: list[Clue], topology: Topology, *, all_read: bool) -> Conclusion:
    """Who went away, when the ranks that remain report only that someone did."""
    conclusion = Conclusion(symptom.cause, "symptom", [symptom.evidence(leading=True)])
    pods = {pod: logs for pod, logs in topology.pods.items() if any(map(_is_process_log, logs))}
    if not all_read:
        return conclusion
    # An unprefixed error could be the quitter's own.
    waits = (clue for clue in clues if clue.cause in WAITING and clue.finding.is_exception)
    ranks_known = all(clue.ranks and NOBODY not in clue.finding.speakers for clue in waits)
    quitters = [clue for clue in clues if clue.exit_code and clue.exit_code > 0 and (clue.ranks or clue.local_ranks)]
    unfinished = [pod for pod, logs in pods.items() if not any(digest.latest.exits for digest in logs)]
    if len(quitters) == 1 and ranks_known:
        quitter = quitters[0]
        culprit = Culprit(rank=min(quitter.ranks, default=None), pod=pod_of(quitter.digest))
        last_words = [quote for quote in quitter.digest.tail if quote.number < quitter.line][-1:]
        evidence = [cite(quitter.digest.source.name, quote) for quote in (quitter.finding.quote, *last_words)]
        note = Phrase("note.quit", code=quitter.exit_code)
        return Conclusion("runtime.exception", "inferred", evidence + conclusion.evidence, culprit, [note])
    if len(unfinished) == 1 and len(pods) > 1:
        conclusion.culprit = Culprit(pod=unfinished[0])
        conclusion.notes.append(Phrase("note.pod_vanished", pod=unfinished[0]))
    elif not unfinished and len(left := _ranks_that_left(topology)) == 1:
        note = Phrase("note.left_early", rank=left[0])
        return Conclusion(_MISMATCH, "inferred", conclusion.evidence, Culprit(rank=left[0]), [note])
    return conclusion


def _ranks_that_left(topology: Topology) -> list[int]:
    """torchrun's table lists every process that did not exit with 0."""
    digests = [digest for logs in topology.pods.values() for digest in logs]
    if not all(any(digest.has_root_cause for digest in logs) for logs in topology.pods.values()):
        return []
    listed = {ended.rank for digest in digests for ended in digest.latest.exits}
    spoke = {speaker.rank for digest in digests for found in digest.latest.findings for speaker in found.speakers}
    closed = sum(digest.latest.closed_by_launcher for digest in digests)
    accounted = sum(ended.signalled for digest in digests for ended in digest.latest.exits)
    # Older versions leave the processes that they ended themselves out of the table.
    if closed > accounted:
        return []
    return sorted(set().union(*map(topology.ranks_in, topology.pods)) - listed - spoke)
