"""Checks an agent's own draft by the rules for our reports."""

import re
from collections.abc import Sequence

from trainsleuth import limits
from trainsleuth.catalog.cause import load_causes
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.results import ValidationResult
from trainsleuth.reports import forms
from trainsleuth.reports.validator import Expectations, rated_dimensions, validate

_RESOURCE_MARKS = ("ResourceAllocateFailed", "JobEvicted", *forms.ADMINISTRATOR_LINE.values())
_INTERRUPTED = re.compile(r"(?i)\b(?:was|were|been|got) (?:preempted|evicted|reclaimed)|被(?:抢占|驱逐|回收)")
_NOTICES = [first for first, _ in forms.UTILISATION_NOTICE.values()]
_KUBERNETES_JOB = re.compile(r"`[a-z0-9-]+(?:/[\w.-]+){1,2}`")


def validate_draft(
    report: str,
    *,
    scenario: str | None = None,
    cause: str | None = None,
    platform: str | None = None,
    evidence: Sequence[str] = (),
) -> ValidationResult:
    """What `scenario`, `cause` and `platform` leave open is read from the draft's own form."""
    if not report.strip():
        raise TrainsleuthError("empty_draft")
    if max(len(report), sum(map(len, evidence))) > limits.DRAFT_CHARS:
        raise TrainsleuthError("draft_too_long", limit=limits.DRAFT_CHARS)
    if cause is not None and cause not in load_causes():
        raise TrainsleuthError("unknown_cause", cause=cause)
    looks_like_form_b = forms.FORM_B_HEADING in report and "- Affected pods:" in report
    no_advice = cause.startswith("resource.") if cause else looks_like_form_b or _is_about_resources(report)
    has_ratings = bool(rated_dimensions(report.splitlines())) or _mentions(report, *_NOTICES)
    is_of_pai = platform == "pai" if platform else not _KUBERNETES_JOB.search(report) or "pai.console" in report
    expected = Expectations(
        no_advice=no_advice,
        form_a=_mentions(report, forms.API_UNAVAILABLE, forms.FORM_A_HEADING),
        form_b=no_advice and (looks_like_form_b or (scenario == "failure" and platform != "files")),
        health=is_of_pai and (scenario == "health" if scenario else has_ratings),
        shows_utilisation=any(
            "%" in line and _mentions(line.lower(), "utili", "利用率") for line in report.splitlines()
        ),
        stopped=scenario == "stopped",
    )
    applied, violations = validate(report, expected, evidence)
    return ValidationResult(valid=not violations, rules_applied=applied, violations=violations)


def _is_about_resources(report: str) -> bool:
    causes = (cause for cause in load_causes() if cause.startswith("resource."))
    return _mentions(report, *causes, *_RESOURCE_MARKS) or bool(_INTERRUPTED.search(report))


def _mentions(text: str, *marks: str) -> bool:
    return any(mark in text for mark in marks)
