"""Finds the rank that the others waited for."""

from collections import defaultdict
from collections.abc import Sequence

from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs.clues import MISMATCH, Clue, is_process_log, rank_ranges, ranks_of
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import SIGNALS, WAITING, Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Culprit


def silent_rank(timeout: Clue, clues: list[Clue], topology: Topology, *, all_read: bool) -> Conclusion:
    """Who did not time out. Silence counts only where the log that would hold the words was read."""
    conclusion = Conclusion(timeout.cause, "symptom", [timeout.evidence(leading=True)])
    waits = [clue for clue in clues if clue.cause in WAITING or clue.finding.is_exception]
    waiting = ranks_of(waits)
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
        silent = topology.ranks_of_quiet_pod(quiet_pods[0])
        conclusion.culprit = Culprit(pod=quiet_pods[0])
    elif quiet_pods:
        return conclusion
    rank = _single_out(silent, topology)
    if rank is not None and waiting:
        conclusion.cause, conclusion.basis = MISMATCH, "inferred"
        conclusion.culprit = Culprit(rank=rank, pod=conclusion.culprit.pod if conclusion.culprit else None)
        key = "note.silent_rank" if len(silent) == 1 else "note.stuck_rank"
        conclusion.notes.append(Phrase(key, rank=rank, waiting=rank_ranges(waiting)))
        conclusion.evidence += [
            cite(digest.source.name, ended.quote)
            for digest in topology.digests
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
    ranks = {place: ranks_of(clues) for place, clues in by_place.items()}
    places = sorted(ranks, key=lambda place: len(ranks[place]))
    if len(places) != 2 or len(ranks[places[0]]) != 1 or len(ranks[places[1]] - ranks[places[0]]) < 2:
        return None
    odd, usual = places
    rank = min(ranks[odd])
    frames = [cite(clue.digest.source.name, clue.finding.context[0]) for clue in (by_place[odd][0], by_place[usual][0])]
    note = Phrase("note.differing_rank", rank=rank, own=odd, others=usual, count=len(ranks[usual]))
    return Conclusion(MISMATCH, "inferred", frames + timeout.evidence, Culprit(rank=rank), [note])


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
    return [pod for pod, logs in topology.pods.items() if pod not in loud and any(map(is_process_log, logs))]


def _single_out(silent: set[int], topology: Topology) -> int | None:
    """Launchers end some waiting ranks before they time out, so several can be silent."""
    digests = topology.digests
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
