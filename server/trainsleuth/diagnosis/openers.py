"""Gives each piece of evidence the call that shows it among its neighbours."""

import re
from collections.abc import Mapping

from trainsleuth.diagnosis.dossier import WHOLE_JOB, Dossier
from trainsleuth.diagnosis.restarts import earlier_rounds
from trainsleuth.model.verdict import Evidence, ToolCall, Verdict
from trainsleuth.redaction import REDACTED

# What a quoted line has that the stored one can lack: cuts, redaction, and the characters that JSON escapes.
_ALTERED = re.compile(rf'…|{REDACTED}|["\\\t]| {{2,}}')
_SOUGHT_CHARS = 60
_CONTEXT_LINES = 10
_TOOLS = {
    "status": "get_job",
    "restart record": "get_job",
    "job events": "get_job_events",
    "sanity check": "sanity_check_results",
}

Arguments = dict[str, str | int]


def add_openers(verdict: Verdict, dossier: Dossier, account: Mapping[str, str | None]) -> None:
    job = dossier.job
    named = {"job_id": job.id, "platform": job.platform, "region": job.region, **account}
    # A cluster is asked for by name only within a region.
    named["cluster"] = job.cluster if job.region else None
    place: Arguments = {name: value for name, value in named.items() if value}
    brought = {digest.source.name for digests in (dossier.given_logs or {}).values() for digest in digests}
    successors = {(each.number, run.pod.id): run.successor for each in earlier_rounds(job) for run in each.runs}
    quoted: list[tuple[Evidence, int | None]] = [(item, None) for item in verdict.evidence + verdict.distinctive_lines]
    for item, attempt in quoted + [(error.evidence, error.attempt) for error in verdict.earlier_errors]:
        if attempt and (pod := successors.get((attempt, item.source))):
            item.open = _search(item, place | {"pod_id": pod, "attempt": attempt})
        # No tool shows a job's mounts.
        elif item.source not in brought and item.source != "mounts":
            item.open = _opener(item, verdict, dossier, place)


def _search(item: Evidence, log: Arguments) -> ToolCall:
    search: Arguments = {"contains": _sought(item.text), "context_lines": _CONTEXT_LINES}
    return ToolCall(tool="get_pod_logs", arguments=log | search)


def _opener(item: Evidence, verdict: Verdict, dossier: Dossier, place: Arguments) -> ToolCall | None:
    subject, _, kind = item.source.rpartition(" ")
    if item.source == WHOLE_JOB or any(digest.source.name == item.source for digest in dossier.digests):
        pod: Arguments = {"pod_id": item.source} if item.source in dossier.pods else {}
        return _search(item, place | pod)
    if subject == "node":
        context: Arguments = {"context": place["context"]} if "context" in place else {}
        # The tool finds a node through the kubeconfig.
        return ToolCall(tool="diagnose_gpu_node", arguments={"node": kind} | context) if dossier.job.namespace else None
    if kind == "events" and any(event.message.startswith(item.text[:40]) for event in dossier.given_events):
        return None
    if kind == "events" and subject in dossier.pod_events:
        return ToolCall(tool="get_pod_events", arguments=place | {"pod_id": subject})
    if kind == "events":
        return ToolCall(tool="get_job_events", arguments=place)
    return ToolCall(tool=_TOOLS.get(item.source, "quota_diagnosis" if verdict.queue else "get_job"), arguments=place)


def _sought(text: str) -> str:
    """The end of the line's longest unaltered part: lines share their beginnings more often than their ends."""
    part = max(_ALTERED.split(text), key=len).strip()
    return part[max(0, part.rfind(" ", -2 * _SOUGHT_CHARS, -_SOUGHT_CHARS)) :][-2 * _SOUGHT_CHARS :].strip()
