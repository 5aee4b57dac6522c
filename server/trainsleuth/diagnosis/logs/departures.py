"""Finds the process or pod that went away without an error."""

from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs.clues import MISMATCH, Clue, is_process_log, pod_of
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import WAITING
from trainsleuth.logs.lines import NOBODY
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Culprit


def lost_peer(symptom: Clue, clues: list[Clue], topology: Topology, *, all_read: bool) -> Conclusion:
    """Who went away, when the ranks that remain report only that someone did."""
    conclusion = Conclusion(symptom.cause, "symptom", [symptom.evidence(leading=True)])
    pods = {pod: logs for pod, logs in topology.pods.items() if any(map(is_process_log, logs))}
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
        ranks = topology.ranks_of_quiet_pod(unfinished[0])
        conclusion.culprit = Culprit(rank=min(ranks) if len(ranks) == 1 else None, pod=unfinished[0])
        conclusion.notes.append(Phrase("note.pod_vanished", pod=unfinished[0]))
    elif not unfinished and len(left := _ranks_that_left(topology)) == 1:
        note = Phrase("note.left_early", rank=left[0])
        return Conclusion(MISMATCH, "inferred", conclusion.evidence, Culprit(rank=left[0]), [note])
    return conclusion


def _ranks_that_left(topology: Topology) -> list[int]:
    """torchrun's table lists every process that did not exit with 0."""
    digests = topology.digests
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
