"""What can be said when no log holds an origin."""

from collections.abc import Sequence

from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs.clues import Clue
from trainsleuth.diagnosis.logs.departures import lost_peer
from trainsleuth.diagnosis.logs.dissent import dissenting_rank
from trainsleuth.diagnosis.logs.hangs import silent_rank
from trainsleuth.diagnosis.logs.origins import single_out
from trainsleuth.diagnosis.logs.precedence import earliest
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import SIGNALS, Digest, Strength
from trainsleuth.logs.quoting import shape
from trainsleuth.model.verdict import Culprit, Evidence

_TIMEOUT = "network.collective_timeout"
_PEER_LOST = "network.peer_lost"
_KILLED = "runtime.killed"


def explain_symptoms(
    clues: list[Clue], digests: Sequence[Digest], topology: Topology, *, all_read: bool
) -> Conclusion | None:
    if not clues:
        return None
    telling = _most_telling(clues)
    alike = [clue for clue in clues if clue.cause == telling.cause]
    if telling.cause == "unknown":
        return _unexplained(clues, all_read=all_read)
    blamed = {clue.finding.blamed_rank for clue in alike} - {None}
    if telling.cause == _TIMEOUT and len(blamed) != 1:
        conclusion = dissenting_rank(digests) or silent_rank(telling, clues, topology, all_read=all_read)
    elif telling.cause == _PEER_LOST and len(blamed) != 1:
        conclusion = lost_peer(telling, clues, topology, all_read=all_read)
    else:
        # Once one process is killed, the platform ends the others' launchers with signals too.
        victims = [clue for clue in alike if clue.exit_code is not None] if telling.exit_code is not None else alike
        # An abort whose reason was cut off can be a bystander's.
        culprit = single_out(telling, victims) if telling.cause != "runtime.native_crash" or all_read else None
        conclusion = Conclusion(telling.cause, "symptom", [telling.evidence(leading=True)], culprit)
    conclusion.evidence += [cite(telling.digest.source.name, quote) for quote in telling.finding.context]
    if conclusion.basis == "symptom":
        conclusion.evidence += _other_wordings(telling, alike)
    return conclusion


def _most_telling(clues: list[Clue]) -> Clue:
    named = [clue for clue in clues if clue.cause != "unknown"]
    firm = [clue for clue in named if clue.finding.strength >= Strength.ERROR] or named or clues
    # A killed process says nothing, and its launcher reports it only after its peers have spoken.
    killed = [clue for clue in firm if clue.cause == _KILLED and _died_first(clue, firm)]
    timeouts = [clue for clue in firm if clue.cause == _TIMEOUT]
    if killed and not any(clue.pod == killed[0].pod and clue.line < killed[0].line for clue in timeouts):
        return earliest(killed)
    first = earliest(firm)
    if first.cause != _PEER_LOST:
        return first
    # A lost peer is the far end of something else, wherever that shows.
    others = [
        clue for clue in firm if clue.cause != _PEER_LOST and not (clue.cause == _KILLED and _is_later(clue, firm))
    ]
    return earliest(others) if others else first


def _died_first(killed: Clue, clues: list[Clue]) -> bool:
    if not killed.exit_code or killed.ranks or killed.local_ranks:
        return bool(killed.exit_code)
    timeouts = [clue.time for clue in clues if clue.cause == _TIMEOUT]
    return killed.exit_code == -SIGNALS["KILL"] and not any(t and killed.time and t <= killed.time for t in timeouts)


def _is_later(signal: Clue, clues: list[Clue]) -> bool:
    """Whether a signal came after a peer was lost, as a platform's clean-up does."""
    losses = [clue for clue in clues if clue.cause == _PEER_LOST]
    if signal.time and all(clue.time for clue in losses):
        return any(clue.time and (signal.time - clue.time).total_seconds() > 1 for clue in losses)
    return signal.exit_code is None and any(c.digest is signal.digest and c.line < signal.line for c in losses)


def _other_wordings(telling: Clue, alike: list[Clue]) -> list[Evidence]:
    wordings = {shape(clue.finding.quote.text): clue for clue in reversed(alike) if clue.digest is telling.digest}
    wordings.pop(shape(telling.finding.quote.text), None)
    return [clue.evidence() for clue in sorted(wordings.values(), key=lambda clue: clue.line)[:2]]


def _unexplained(clues: list[Clue], *, all_read: bool) -> Conclusion:
    """Unrecognised errors come first: a launcher's report says only that there was one."""
    ordered = sorted(
        clues, key=lambda clue: (clue.finding.strength != Strength.HINT, clue.exit_code is None, clue.line)
    )
    wordings = {shape(clue.finding.quote.text): clue for clue in reversed(ordered)}
    shown = [clue for clue in ordered if wordings[shape(clue.finding.quote.text)] is clue]
    exits = [clue for clue in clues if clue.exit_code is not None and clue.ranks]
    culprit = Culprit(rank=min(exits[0].ranks), pod=exits[0].pod) if len(exits) == 1 and all_read else None
    return Conclusion("unknown", "symptom", [clue.evidence(leading=clue is shown[0]) for clue in shown[:4]], culprit)
