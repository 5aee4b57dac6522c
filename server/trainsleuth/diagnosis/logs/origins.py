"""Explains an origin: who it happened to, and which lines show it."""

from collections.abc import Sequence
from dataclasses import replace

from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs.clues import MISMATCH, Clue, rank_ranges, ranks_of
from trainsleuth.diagnosis.logs.dissent import dissenting_rank
from trainsleuth.logs.digest import SIGNALS, WAITING, Digest, Finding, Strength
from trainsleuth.logs.findings import STEPS_TO_SURVIVE
from trainsleuth.logs.quoting import shape
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Culprit, Evidence

_RENDEZVOUS = "network.rendezvous"


def divergence(digests: Sequence[Digest]) -> Clue | None:
    """The first NaN of a run that lasted."""
    runs = [(digest, run) for digest in digests for run in digest.latest.divergences]
    if not runs:
        return None
    digest, first = min(runs, key=lambda pair: pair[1].step or 0)
    # NaN reaches every rank within a step, so a rank is its source only if others were seen to be later.
    logging_ranks = {series.rank for each in digests for series in each.latest.series}
    alone = len(logging_ranks) > 1 and sum(run.step == first.step for _, run in runs) == 1
    # A job that trained on with NaN and then crashed did not crash of it.
    lasted = digest.latest.end.steps - first.position.steps > STEPS_TO_SURVIVE
    strength = Strength.WARNING if lasted else Strength.ERROR
    finding = Finding("runtime.numerics", "origin", strength, first.quote, first.position, first.position, set())
    finding.stamped = first.position.stamp is not None
    return Clue(finding, digest, {first.rank} if alone and first.rank is not None else set(), set(), shared=not alone)


def explain_origin(origin: Clue, clues: list[Clue], digests: Sequence[Digest]) -> Conclusion:
    origin = _made_specific(origin, clues)
    alike = [clue for clue in clues if _is_alike(clue, origin)]
    conclusion = Conclusion(origin.cause, "direct", _evidence(origin, alike, clues), single_out(origin, alike))
    killed = [clue for clue in clues if clue.exit_code == -SIGNALS["KILL"] and clue.ranks]
    if origin.cause == "runtime.host_oom" and not origin.ranks and len(killed) == 1:
        # The kernel's record names no rank, and the launcher's no cause.
        conclusion.culprit = single_out(killed[0], killed)
        conclusion.evidence.append(killed[0].evidence())
    if origin.finding.location:
        conclusion.figures["location"] = origin.finding.location
    ranks = ranks_of(alike)
    if len(ranks) > 1:
        conclusion.notes.append(Phrase("note.many_ranks", ranks=rank_ranges(ranks), count=len(ranks)))
    if origin.finding.strength < Strength.ERROR and origin.cause != "runtime.numerics":
        conclusion.basis = "inferred"
        conclusion.notes.append(Phrase("note.only_a_warning"))
    if origin.cause == MISMATCH and (dissent := dissenting_rank(digests)) and dissent.culprit:
        conclusion.culprit, conclusion.notes = dissent.culprit, dissent.notes
        conclusion.evidence[1:1] = dissent.evidence
    return conclusion


def _made_specific(origin: Clue, clues: list[Clue]) -> Clue:
    """A failed hardware check confirms the specific sign, in the same log, that would prove nothing alone."""
    causes = load_causes()
    if not causes[origin.cause].yields or causes[origin.cause].layer == "application":
        return origin
    signs = (c for c in clues if c.digest is origin.digest and causes[c.cause].layer != "application")
    sign = next((clue for clue in signs if not causes[clue.cause].yields), None)
    if sign is None:
        return origin
    return replace(sign, finding=replace(sign.finding, context=(origin.finding.quote,)))


def _is_alike(clue: Clue, origin: Clue) -> bool:
    if clue is origin:
        return True
    if clue.cause != origin.cause or clue.finding.role != "origin":
        return False
    if origin.cause == "runtime.exception":
        return clue.finding.location == origin.finding.location
    return clue.finding.strength >= min(origin.finding.strength, Strength.ERROR)


def single_out(telling: Clue, alike: list[Clue]) -> Culprit | None:
    """Names a rank, pod or node only if the fault showed there and nowhere else."""
    blamed = {clue.finding.blamed_rank for clue in alike} - {None}
    if len(blamed) == 1:
        return Culprit(rank=blamed.pop())
    # Whoever reports one of these is the one left waiting, or just the first to notice.
    bystander = telling.cause in (_RENDEZVOUS, *WAITING) or (
        telling.cause == MISMATCH and not telling.finding.is_exception
    )
    alike = [clue for clue in alike if not clue.shared]
    if bystander or not alike:
        return None
    ranks = ranks_of(alike)
    local_ranks = set[int]().union(*(clue.local_ranks for clue in alike))
    pods, nodes = {clue.pod for clue in alike}, {clue.node for clue in alike} - {None}
    node = nodes.pop() if len(nodes) == 1 else None
    # One rank's error can stand in several files: its own, and its launcher's.
    one_rank = len(ranks) == 1 and all(clue.ranks for clue in alike)
    if not one_rank and len({clue.pod for clue in alike if not clue.digest.is_system_log}) > 1:
        return None
    return Culprit(
        rank=ranks.pop() if len(ranks) == 1 else None,
        pod=next((clue.pod for clue in alike if not clue.digest.is_system_log), pods.pop()),
        node=node,
        local_rank=local_ranks.pop() if len(local_ranks) == 1 and len(ranks) <= 1 else None,
    )


def _evidence(origin: Clue, alike: list[Clue], clues: list[Clue]) -> list[Evidence]:
    source = origin.digest.source.name
    own = [origin.evidence(leading=True), *(cite(source, quote) for quote in origin.finding.context)]
    wordings = {shape(origin.finding.quote.text): origin}
    for clue in sorted(alike, key=lambda clue: not clue.finding.is_exception):
        wordings.setdefault(shape(clue.finding.quote.text), clue)
    corroboration = [clue.evidence() for clue in wordings.values() if clue is not origin and clue.pod == origin.pod]
    # The error that the program ended with is the one its user has seen.
    ended_with = [
        clue.evidence()
        for clue in clues
        if clue.finding.role == "origin"
        and clue.finding.is_exception
        and clue.cause != origin.cause
        and (clue.digest is origin.digest or origin.digest.is_system_log)
    ]
    return [*own[:3], *corroboration[:2], *ended_with[:1], *corroboration[2:]]
