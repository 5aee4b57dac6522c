"""Joins launchers' exit reports to what the processes printed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from trainsleuth.catalog.signature import Role
from trainsleuth.diagnosis.logs.clues import Clue, pod_of, ranks_of
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import SIGNALS, WAITING, Attempt, Digest, Exit, Finding, Strength

_CRASHES = {SIGNALS[name] for name in ("ILL", "ABRT", "BUS", "FPE", "SEGV")}
_FROM_OUTSIDE = {SIGNALS[name] for name in ("HUP", "INT", "QUIT", "KILL", "TERM")}
# A shell reports a signal as this plus its number.
_SHELL_SIGNAL_BASE = 128


def cause_of_exit(code: int) -> str:
    """All that an exit code shows by itself. In particular, 137 does not show that memory ran out."""
    signal = _signal(code)
    return "runtime.native_crash" if signal in _CRASHES else "runtime.killed" if signal in _FROM_OUTSIDE else "unknown"


def join_exits(clues: list[Clue], attempts: Sequence[tuple[Digest, Attempt]], topology: Topology) -> list[Clue]:
    """Gives unprefixed errors their rank, and adds a clue for each process that ended without a word."""
    by_pod: dict[str, list[Clue]] = defaultdict(list)
    for clue in clues:
        by_pod[clue.pod].append(clue)
    joined = [clue for pod_clues in by_pod.values() for clue in _demote_aborts(pod_clues)]
    for digest, attempt in attempts:
        pod_clues = [clue for clue in by_pod[pod_of(digest)] if clue.finding.strength >= Strength.ERROR]
        explained = ranks_of(clue for clue in pod_clues if clue.cause != "unknown")
        exits = [_exit_clue(ended, digest, topology) for ended in attempt.exits if _by_itself(ended)]
        unexplained = [clue for clue in exits if not clue.ranks & explained]
        unprefixed = [clue for clue in pod_clues if clue.cause != "unknown" and not clue.ranks and not clue.local_ranks]
        _attribute(unprefixed, unexplained, attempt)
        joined += [_given(clue, pod_clues) for clue in unexplained]
    return joined


def _signal(code: int) -> int:
    return -code if code < 0 else code - _SHELL_SIGNAL_BASE


def _by_itself(ended: Exit) -> bool:
    return ended.code != 0 and not ended.ended_by_launcher


def _exit_clue(ended: Exit, digest: Digest, topology: Topology) -> Clue:
    cause = cause_of_exit(ended.code)
    role: Role = "origin" if cause == "runtime.native_crash" else "symptom"
    finding = Finding(cause, role, Strength.ERROR, ended.quote, ended.position, ended.position, set(), stamped=True)
    finding.context = (ended.table_entry,) if ended.table_entry else ()
    rank = topology.rank_of_exit(digest, ended)
    local_ranks = set() if ended.local_rank is None else {ended.local_rank}
    return Clue(finding, digest, set() if rank is None else {rank}, local_ranks, exit_code=ended.code)


def _attribute(unprefixed: list[Clue], unexplained: list[Clue], attempt: Attempt) -> None:
    """An error without a prefix, printed once, is that of the one process whose exit nothing else explains."""
    identified = [clue for clue in unexplained if clue.ranks or clue.local_ranks]
    before_exit = [clue for clue in unprefixed if attempt.exits and clue.line < attempt.exits[0].position.line]
    if len(identified) == 1 and len({clue.cause in WAITING for clue in before_exit}) == 1:
        for clue in before_exit:
            if clue.finding.count == 1 or not clue.finding.is_exception:
                clue.ranks, clue.local_ranks = identified[0].ranks, identified[0].local_ranks
    elif identified and before_exit:
        _attribute_by_order(before_exit, identified, attempt)


def _attribute_by_order(errors: list[Clue], exits: list[Clue], attempt: Attempt) -> None:
    """When one origin came before all the waiting ranks' errors, it is that of the process that ended first."""
    origins = [clue for clue in errors if clue.finding.role == "origin"]
    first = [clue for clue in exits if clue.finding.quote is attempt.exits[0].quote and attempt.exits[0].first]
    waiting = sum(clue.finding.count for clue in errors if clue.cause in WAITING)
    alone = len(origins) == 1 and origins[0].finding.count == 1 and origins[0] is errors[0]
    # The launcher polls, so the first that it names is certain only when it ended the others itself.
    if alone and first and waiting >= len(exits) - 1 and attempt.closed_by_launcher >= len(exits) - 1:
        origins[0].ranks, origins[0].local_ranks = first[0].ranks, first[0].local_ranks


def _given(exit_clue: Clue, pod_clues: list[Clue]) -> Clue:
    """An abort is how a process ends after an error that its C++ threads could not handle."""
    if _signal(exit_clue.exit_code or 0) != SIGNALS["ABRT"]:
        return exit_clue
    # Ranks are not compared: older messages give the rank within a process group. A Python exception aborts nothing.
    earlier = (clue for clue in pod_clues if clue.line < exit_clue.line and clue.cause != "unknown")
    is_explained = any(
        c.finding.role == "symptom" and not (c.cause in WAITING and c.finding.is_exception) for c in earlier
    )
    was_cut_off = exit_clue.digest.source.starts_late and exit_clue.finding.first.steps == 0
    if is_explained:
        return _as_symptom(exit_clue)
    return replace(exit_clue, finding=replace(exit_clue.finding, role="symptom")) if was_cut_off else exit_clue


def _demote_aborts(clues: list[Clue]) -> list[Clue]:
    waits = [
        clue for clue in clues if clue.finding.role == "symptom" and clue.cause not in ("unknown", "runtime.killed")
    ]

    def follows_a_wait(crash: Clue) -> bool:
        is_abort = any(word in crash.finding.quote.text.lower() for word in ("abort", "abrt", "terminate called"))
        return any(crash.ranks & wait.ranks or (is_abort and not crash.ranks) for wait in waits)

    return [
        _as_symptom(clue) if clue.cause == "runtime.native_crash" and follows_a_wait(clue) else clue for clue in clues
    ]


def _as_symptom(clue: Clue) -> Clue:
    return replace(clue, finding=replace(clue.finding, cause="unknown", role="symptom"))
