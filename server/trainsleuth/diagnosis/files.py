"""The verdict on logs alone, with no platform to say how the job stands."""

import re
from collections.abc import Sequence
from dataclasses import replace

from trainsleuth.diagnosis.logs.analysis import analyse_logs
from trainsleuth.diagnosis.logs.clues import pod_of
from trainsleuth.diagnosis.logs.endings import add_attempts
from trainsleuth.logs.digest import Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.verdict import Coverage, Verdict

# An empty log was read, and a binary file is no log. After any other gap, a pod's words may be missing.
_HARMLESS_GAPS = ("empty_file", "binary_file", "empty_folder")
_PREVIOUS = re.compile(r"(?i)[-_.]?(?<![a-z])prev(?:ious)?(?![a-z])/?")


def diagnose_files(digests: Sequence[Digest], gaps: list[Gap]) -> Verdict:
    unread = {gap.source for gap in gaps if gap.kind not in _HARMLESS_GAPS} - {each.source.name for each in digests}
    digests = _with_previous_runs(digests)
    analysis = analyse_logs(digests, all_pods_read=not unread)
    conclusion = analysis.conclusion
    if conclusion.cause == "none" and analysis.last_activity:
        conclusion.evidence = [analysis.last_activity]
        if analysis.progress and analysis.progress.last_activity != "finished":
            conclusion.notes.append(Phrase("note.ends_quietly", activity=analysis.progress.last_activity))
            conclusion.steps = [Phrase("step.if_it_hangs")]
    logs = [digest for digest in digests if not digest.is_dump]
    pods = {pod_of(digest) for digest in logs}
    coverage = Coverage(
        pods=len(pods) + len(unread),
        pods_read=len(pods),
        pods_truncated=len({pod_of(digest) for digest in logs if digest.source.ends_early}),
        gaps=gaps,
    )
    still_runs = conclusion.cause in ("none", "runtime.straggler")
    verdict = conclusion.verdict(
        scenario="health" if still_runs else "failure", platform="files", coverage=coverage, **analysis.details
    )
    if not still_runs:
        add_attempts(verdict, [*analysis.earlier_endings, analysis.latest_ending(verdict)])
    return verdict


def _with_previous_runs(digests: Sequence[Digest]) -> Sequence[Digest]:
    """`x.previous.log` beside `x.log` is an earlier attempt, unless the later one has not failed yet."""
    previous = {id(digest) for digest in digests if _PREVIOUS.search(pod_of(digest))}
    if not previous or any(digest.source.attempt is not None for digest in digests):
        return digests
    current = [digest for digest in digests if id(digest) not in previous]
    pods = {id(digest): _PREVIOUS.sub("", pod_of(digest)) for digest in digests}
    has_successors = {pods[each] for each in previous} <= {pod_of(digest) for digest in current}
    if not has_successors or analyse_logs(current).conclusion.cause == "none":
        return digests
    before = max(digest.attempt_count for digest in digests if id(digest) in previous)
    return [
        replace(each, source=replace(each.source, pod=pods[id(each)], attempt=0 if id(each) in previous else before))
        for each in digests
    ]
