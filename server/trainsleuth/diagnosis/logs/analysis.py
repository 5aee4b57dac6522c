"""From the digests of a job's logs to the cause and the culprit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs import speed
from trainsleuth.diagnosis.logs.clues import Clue, pod_of
from trainsleuth.diagnosis.logs.comparison import distinctive_lines, fold_ranks
from trainsleuth.diagnosis.logs.depth import pods_hiding_errors
from trainsleuth.diagnosis.logs.dumps import DumpAnalysis, analyse_dumps
from trainsleuth.diagnosis.logs.endings import Ending, earlier_errors, is_whole, last_step, logged_ending
from trainsleuth.diagnosis.logs.exits import join_exits
from trainsleuth.diagnosis.logs.origins import divergence, explain_origin
from trainsleuth.diagnosis.logs.precedence import established_origins, first_origin
from trainsleuth.diagnosis.logs.resumption import summarise_progress
from trainsleuth.diagnosis.logs.survival import Sorted, sort_findings
from trainsleuth.diagnosis.logs.symptoms import explain_symptoms
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import Digest, Strength
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Culprit, EarlierError, Evidence, Progress, RankGroup, Verdict


@dataclass
class LogAnalysis:
    conclusion: Conclusion
    groups: list[RankGroup]
    distinctive_lines: list[Evidence]
    earlier_errors: list[EarlierError]
    progress: Progress | None
    trend: speed.Trend | None
    # The line that shows what the job was last doing.
    last_activity: Evidence | None
    # A process is known to have ended.
    crashed: bool
    # Pods whose truncated log may hide the first error, the most promising first.
    pods_to_read_deeper: list[str]
    dumps: DumpAnalysis | None
    # Oldest first. The last stands for the latest attempt, as the logs alone would have it.
    endings: list[Ending]

    @property
    def earlier_endings(self) -> list[Ending]:
        return self.endings[:-1]

    def latest_ending(self, answer: Verdict | Conclusion) -> Ending:
        culprit, logged = answer.culprit or Culprit(), self.endings[-1]
        location = logged.location if answer.cause == logged.cause else None
        return replace(logged, cause=answer.cause, node=culprit.node, rank=culprit.rank, location=location)

    @property
    def details(self) -> dict[str, object]:
        """The keys of a verdict that come from logs alone."""
        return {
            "groups": self.groups,
            "distinctive_lines": self.distinctive_lines,
            "earlier_errors": self.earlier_errors,
            "progress": self.progress,
            "stacks": self.dumps.findings_beside(self.conclusion) if self.dumps else None,
        }


def analyse_logs(digests: Sequence[Digest], *, all_pods_read: bool = True) -> LogAnalysis:
    newest_folder = max((digest.source.attempt or 0 for digest in digests), default=0)
    dump_files = [each for each in digests if each.is_dump and each.source.attempt in (None, newest_folder)]
    digests = [digest for digest in digests if not digest.is_dump]
    topology = Topology(digests)
    findings = sort_findings(digests, topology)
    current = findings.current
    clues = join_exits(findings.standing, [(digest, digest.latest) for digest in current], topology)
    hiding = pods_hiding_errors(current, clues)
    all_read = all_pods_read and not hiding
    trend = speed.trend(current)
    conclusion = _conclude(clues, current, topology, all_read) or _without_errors(current, trend)
    conclusion.culprit = _located(conclusion.culprit, topology)
    if dumps := analyse_dumps([*current, *dump_files], topology, all_read=all_pods_read):
        dumps.conclusion.culprit = _located_by_dump(dumps.conclusion.culprit, dump_files, topology)
        conclusion = dumps.weighed_against(conclusion)
    leading = speed.leading_series(current)
    speaker = leading[0] if leading else next((digest for digest in current if digest.activity_quote), None)
    unexplained = conclusion.basis == "symptom" or (conclusion.cause, conclusion.basis) == (
        "runtime.exception",
        "inferred",
    )
    earlier = [logged_ending(number, logs, topology) for number, logs in sorted(findings.earlier_attempts.items())]
    latest = Ending(
        max(findings.latest_number, earlier[-1].number + 1 if earlier else 1),
        conclusion.cause,
        location=conclusion.figures.get("location"),
        step=last_step([digest.latest for digest in current]),
        read_whole=all_pods_read and is_whole(current),
    )
    return LogAnalysis(
        conclusion=conclusion,
        groups=fold_ranks(clues),
        distinctive_lines=distinctive_lines(current) if unexplained else [],
        earlier_errors=earlier_errors(earlier, _survived_errors(findings)),
        progress=summarise_progress(digests if len(current) == len(digests) else current),
        trend=trend,
        last_activity=cite(speaker.source.name, speaker.activity_quote) if speaker and speaker.activity_quote else None,
        crashed=any(digest.latest.exits for digest in current)
        or any(c.finding.strength == Strength.FATAL for c in clues),
        pods_to_read_deeper=hiding
        + [pod_of(each) for each in current if each.source.starts_late and each.latest.stacks],
        dumps=dumps,
        endings=[*earlier, latest],
    )


def _conclude(clues: list[Clue], digests: list[Digest], topology: Topology, all_read: bool) -> Conclusion | None:
    origins = established_origins(clues)
    nan = divergence(digests)
    origin = first_origin([*origins, nan] if nan else origins)
    if origin:
        return explain_origin(origin, [*clues, nan] if nan else clues, digests)
    return explain_symptoms(clues, digests, topology, all_read=all_read)


def _without_errors(digests: list[Digest], trend: speed.Trend | None) -> Conclusion:
    if slow := speed.straggler(digests):
        return slow
    if trend and trend.is_marked:
        summary, steps = Phrase("summary.slowdown", trend=trend), [Phrase("step.time_each_rank")]
        return Conclusion("unknown", "symptom", [trend.evidence], summary=summary, steps=steps)
    return Conclusion("none", "inferred")


def _located(culprit: Culprit | None, topology: Topology) -> Culprit | None:
    if culprit is None:
        return None
    pod = culprit.pod or (topology.pod_with(culprit.rank) if culprit.rank is not None else None)
    logs = topology.pods.get(pod or "", [])
    located = Culprit(
        rank=culprit.rank,
        # A file's name stands for a pod only among other files.
        pod=pod if logs and logs[0].source.pod else None,
        node=culprit.node or (topology.node_of(pod, culprit.rank) if pod else None),
        local_rank=culprit.local_rank,
    )
    return located if located != Culprit() else None


def _located_by_dump(culprit: Culprit | None, dump_files: list[Digest], topology: Topology) -> Culprit | None:
    """A dump's own file says where it was taken, if it is named for a pod or the platform has placed it."""
    if culprit is None:
        return None
    placed = (each.source for each in dump_files if each.source.node_rank is not None)
    pod = culprit.pod or next((each.pod for each in placed if each.rank == culprit.rank is not None), None)
    if pod is None or pod in topology.pods:
        return _located(culprit.model_copy(update={"pod": pod}), topology)
    return culprit.model_copy(update={"pod": pod})


def _survived_errors(findings: Sorted) -> list[EarlierError]:
    survived = [c for c in findings.survived if c.finding.role == "origin" and c.finding.strength >= Strength.ERROR]
    return [
        EarlierError(cause=clue.cause, rank=min(clue.ranks) if len(clue.ranks) == 1 else None, evidence=clue.evidence())
        for clue in {clue.cause: clue for clue in survived}.values()
    ]
