"""Runs the checks and sums them up."""

from collections.abc import Iterable, Iterator
from typing import Any

from trainsleuth.diagnosis.preflight import images, nodes, records
from trainsleuth.diagnosis.preflight.case import Case
from trainsleuth.diagnosis.preflight.checklist import Check, checks_for
from trainsleuth.diagnosis.preflight.layout import row_of
from trainsleuth.model.base import Phrase
from trainsleuth.model.preflight import Attestations, CheckStatus, Finding, Input, PreflightResult, RankRow, Status

_SHOWN_FINDINGS = 25
_SHOWN_REPEATS = 8
_ADDED_LABELS = ("rlark.io/cluster-id", "rlark.io/agent-type")


def judge(case: Case) -> PreflightResult:
    drifted = {subject for subjects, *_ in records.drift(case) for subject in subjects}
    judged = [_judged(check, case, drifted) for check in checks_for(case)]
    checks = tuple(status for status, _ in judged)
    findings = sorted((each for _, found in judged for each in found), key=lambda each: each.status != "fail")
    ready = all(check.status != "fail" for check in checks)
    is_complete = not any(check.lacks or check.attestation == "open" for check in checks)
    job = case.job
    rows = case.layout.rows() if case.layout else [row_of(task, [], {}) for task in job.tasks if job.is_wrapped]
    return PreflightResult(
        ready=ready,
        outcome="blocked" if not ready else "ready" if is_complete else "incomplete",
        job=job.name or job.at["metadata.generateName"].text,
        kind=job.kind,
        file=job.at.file,
        checks=checks,
        findings=[_redacted(case, each) for each in _fairly(findings)],
        finding_count=len(findings),
        attestations=Attestations(
            needed=sum(check.attestation is not None for check in checks),
            attested=sum(check.attestation == "attested" for check in checks),
        ),
        placement=[RankRow(**{name: case.redacted(value) for name, value in row}) for row in rows],
        overrides=records.overrides(case),
        final_config=records.final_config(case),
        defaults=list(_defaults(case)) if job.is_wrapped else [],
        notes=list(_notes(case)),
    )


def draft_record(case: Case) -> dict[str, Any]:
    needed = [check.id for check in checks_for(case) if check.attests is not None and check.applies(case)]
    return records.draft(case, {check: Phrase(f"preflight.attestation.{check}") for check in needed})


def _judged(check: Check, case: Case, drifted: set[str]) -> tuple[CheckStatus, list[Finding]]:
    outcomes, applies = list(check.run(case)), check.applies(case)
    findings = _merged(each.model_copy(update={"check": check.id}) for each in outcomes if isinstance(each, Finding))
    given: dict[Input, object] = {"config": case.config, "nodes": case.inventory, "launch_record": case.record}
    lacks = [need for need in check.needs if applies and given[need] is None]
    lacks = list(dict.fromkeys([*lacks, *(each for each in outcomes if isinstance(each, str))]))
    result = CheckStatus(id=check.id, status="pass", lacks=lacks)
    if check.attests is not None and applies:
        counts = records.attester(case, check.id) and drifted.isdisjoint(check.attests)
        result.attestation = "attested" if counts else "open"
    reasons: dict[Status, object] = {
        "fail": any(each.status == "fail" for each in findings),
        "warn": findings,
        "not_checked": lacks,
        "needs_attestation": result.attestation == "open",
    }
    result.status = next((status for status, holds in reasons.items() if holds), "pass")
    return result, findings


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """The same fault in several tasks is one finding."""
    merged: dict[str, Finding] = {}
    for each in findings:
        first = merged.setdefault(repr((each.status, each.file, each.problem, each.consequence.key)), each)
        if first is not each and len(first.tasks) < _SHOWN_REPEATS:
            first.tasks = list(dict.fromkeys([*first.tasks, *each.tasks]))
        if each.line not in (first.line, *first.other_lines) and len(first.other_lines) < _SHOWN_REPEATS:
            first.other_lines = [*first.other_lines, each.line]
    return list(merged.values())


def _fairly(findings: list[Finding]) -> list[Finding]:
    """As many as are shown, in their order. No check takes a second place while another of its status has none."""
    seen: dict[tuple[str, str], int] = {}
    turns = []
    for index, each in enumerate(findings):
        seen[each.check, each.status] = seen.get((each.check, each.status), 0) + 1
        turns.append((each.status != "fail", seen[each.check, each.status], index))
    return [findings[index] for index in sorted(index for *_, index in sorted(turns)[:_SHOWN_FINDINGS])]


def _redacted(case: Case, finding: Finding) -> Finding:
    for phrase in (finding.problem, finding.consequence, finding.fix):
        for name, value in phrase.values.items():
            phrase.values[name] = case.redacted(value[:_SHOWN_REPEATS] if isinstance(value, list) else value)
    return finding


def _defaults(case: Case) -> Iterator[Phrase]:
    """What the Job leaves unsaid, and the platform fills in."""
    tasks = [task for task in case.job.tasks if task.container.is_set]
    if names := [task.name for task in tasks if not task.at["kubernetes.workload.replicas"].is_set]:
        yield Phrase("preflight.default.replicas", tasks=names[:_SHOWN_REPEATS])
    if names := [task.name for task, _, image in images.named_images(case.job) if not (image.tag or image.digest)]:
        yield Phrase("preflight.default.tag", tasks=names[:_SHOWN_REPEATS])
    if claims := sorted({mount.source.text for task in tasks for mount in task.mounts if mount.kind == "claim"}):
        yield Phrase("preflight.default.claims", claims=claims[:_SHOWN_REPEATS])
    if tasks:
        yield Phrase("preflight.default.privileged")


def _notes(case: Case) -> Iterator[Phrase]:
    reasons = [facts.reason for facts in (case.images or {}).values() if facts.reason and facts.outcome != "not_found"]
    yield from reasons[:_SHOWN_REPEATS]
    if case.job.is_wrapped and (settings := nodes.interfaces(case)):
        yield Phrase("preflight.interfaces", settings=settings[:_SHOWN_REPEATS])
    if keys := [key for key in _ADDED_LABELS if case.job.is_wrapped and any(key in t.selector for t in case.job.tasks)]:
        yield Phrase("preflight.added_labels", keys=keys)
    if case.job.is_wrapped and images.images_differ(case):
        yield Phrase("preflight.images_differ")
