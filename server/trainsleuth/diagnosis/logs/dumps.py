"""Weighs the stack dumps and the Flight Recorder's against each other, and against the logs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainsleuth.diagnosis.conclusion import Conclusion
from trainsleuth.diagnosis.logs.absentees import describe_wait, explain_flight
from trainsleuth.diagnosis.logs.clues import MISMATCH, rank_ranges
from trainsleuth.diagnosis.logs.doing import WAITING
from trainsleuth.diagnosis.logs.flight import Flight, line_up
from trainsleuth.diagnosis.logs.processes import Dumped, gather_processes
from trainsleuth.diagnosis.logs.stacks import (
    STALLED,
    compare_stacks,
    describe,
    group_by_stack,
    missing_ranks,
    quote_stack,
)
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.stacks import StackFindings

_LISTED_GROUPS = 5
_LISTED_WAITS = 3
_LISTED_FILES = 3
# What a hang leaves in a log.
_OF_A_HANG = ("none", "unknown", "network.collective_timeout", "runtime.straggler", STALLED, MISMATCH)


@dataclass
class DumpAnalysis:
    conclusion: Conclusion
    findings: StackFindings

    def findings_beside(self, conclusion: Conclusion) -> StackFindings:
        """Where something else is the answer, the rank that the dumps single out is no culprit."""
        is_upheld = conclusion.summary == self.conclusion.summary
        return self.findings if is_upheld else self.findings.model_copy(update={"frame": None})

    def weighed_against(self, logged: Conclusion) -> Conclusion:
        """An error in a log explains a hang. Otherwise the dumps know more, if they show anything."""
        own = self.conclusion
        is_open = logged.cause in _OF_A_HANG or (logged.basis == "symptom" and logged.culprit is None)
        if not is_open:
            return logged
        # A dump that is missing proves less than a log that names a rank.
        outranks = own.is_origin if own.culprit else own.is_origin and not logged.culprit
        if outranks or logged.cause == "none" or (own.culprit and not logged.culprit):
            told = logged.evidence[:1] if logged.cause not in ("none", "unknown") else []
            return replace(own, evidence=[*own.evidence[:4], *told] if told else list(own.evidence), notes=[*own.notes])
        return logged if logged.culprit else replace(logged, notes=[*logged.notes, *own.notes])


def analyse_dumps(digests: Sequence[Digest], topology: Topology, *, all_read: bool) -> DumpAnalysis | None:
    processes, skipped = gather_processes(digests, topology)
    flight = line_up(digests)
    if not (processes or skipped or flight.dumps or (digests and all(digest.is_dump for digest in digests))):
        return None
    all_read = all_read and not any(digest.is_dump and digest.source.ends_early for digest in digests)
    groups = group_by_stack(processes)
    by_stacks, blamed = compare_stacks(groups) if groups else (None, None)
    if by_stacks and (missing := missing_ranks(processes)):
        by_stacks.notes.append(Phrase("stacks.missing", ranks=rank_ranges(missing)))
    conclusion = by_stacks or _nothing_shown(flight)
    if by_flight := explain_flight(flight, all_read=all_read):
        conclusion, blamed = _combined(by_flight, by_stacks, blamed, processes, flight)
    if skipped:
        conclusion.notes.append(Phrase("stacks.skipped", names=skipped[:_LISTED_FILES], count=len(skipped)))
    groups.sort(key=lambda group: blamed is None or group[0].place.key != blamed.place.key)
    findings = StackFindings(
        processes=len(processes),
        groups=[describe(group) for group in groups[:_LISTED_GROUPS]],
        group_count=len(groups),
        frame=str(blamed.frame) if blamed else None,
        flight_records=len(flight.dumps),
        collectives=[describe_wait(wait) for wait in flight.waits[:_LISTED_WAITS]],
        skipped=skipped[:_LISTED_FILES],
    )
    if conclusion.cause == "unknown" and topology.pods:
        # Dumps that show nothing are no sign of trouble beside a log: a program can write them now and then.
        conclusion = Conclusion("none", "inferred", notes=conclusion.notes)
    return DumpAnalysis(conclusion, findings)


def _nothing_shown(flight: Flight) -> Conclusion:
    note = Phrase("flight.nothing_open" if flight.dumps else "stacks.no_rank")
    steps = [Phrase("step.capture_stacks")]
    return Conclusion("unknown", "symptom", notes=[note], summary=Phrase("stacks.no_one"), steps=steps)


def _has_absentees(flight: Flight) -> bool:
    return any(wait.absent or wait.no_dump for wait in flight.waits)


def _combined(
    by_flight: Conclusion, by_stacks: Conclusion | None, blamed: Dumped | None, processes: list[Dumped], flight: Flight
) -> tuple[Conclusion, Dumped | None]:
    """The recorder knows who has called what, and a stack where its process is."""
    rank = by_flight.culprit.rank if by_flight.culprit else None
    named = next((each for each in processes if rank is not None and each.rank == rank), None)
    if by_stacks and by_stacks.cause == "none":
        return by_stacks, None
    # gloo records no sends and receives, so a rank that it shows as idle can be waiting in one.
    gives_way = rank is None or (named is not None and (named is blamed or named.place.doing in WAITING))
    if by_stacks and blamed and gives_way and blamed.rank not in flight.busy and _has_absentees(flight):
        return replace(by_stacks, evidence=[*by_stacks.evidence[:4], *by_flight.evidence[-1:]]), blamed
    if named:
        by_flight.evidence = [*by_flight.evidence, *quote_stack(named)]
        by_flight.steps = [step for step in by_flight.steps or [] if step.key != "step.capture_stacks"]
    return by_flight, named
