"""Checks an agent's own draft by the rules for our reports."""

from collections.abc import Sequence

from trainsleuth import limits
from trainsleuth.catalog.cause import load_causes
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.results import ValidationResult
from trainsleuth.reports import forms
from trainsleuth.reports.validator import Expectations, rated_dimensions, validate

_RESOURCE_MARKS = ("ResourceAllocateFailed", "JobEvicted", *forms.ADMINISTRATOR_LINE.values())


def validate_draft(
    report: str, *, scenario: str | None = None, cause: str | None = None, evidence: Sequence[str] = ()
) -> ValidationResult:
    """What `scenario` and `cause` leave open is read from the draft's own form."""
    if not report.strip():
        raise TrainsleuthError("empty_draft")
    if max(len(report), sum(map(len, evidence))) > limits.DRAFT_CHARS:
        raise TrainsleuthError("draft_too_long", limit=limits.DRAFT_CHARS)
    if cause is not None and cause not in load_causes():
        raise TrainsleuthError("unknown_cause", cause=cause)
    resource_causes = [each for each in load_causes() if each.startswith("resource.")]
    looks_like_form_b = forms.FORM_B_HEADING in report and "- Affected pods:" in report
    no_advice = (
        cause in resource_causes
        if cause
        else looks_like_form_b or _mentions(report, *resource_causes, *_RESOURCE_MARKS)
    )
    has_ratings = bool(rated_dimensions(report.splitlines())) or _mentions(
        report, *(first for first, _ in forms.UTILISATION_NOTICE.values())
    )
    expected = Expectations(
        no_advice=no_advice,
        form_a=_mentions(report, forms.API_UNAVAILABLE, forms.FORM_A_HEADING),
        form_b=no_advice and (scenario == "failure" or looks_like_form_b),
        health=scenario == "health" if scenario else has_ratings,
        shows_utilisation=any(
            "%" in line and _mentions(line.lower(), "utili", "利用率") for line in report.splitlines()
        ),
        stopped=scenario == "stopped",
    )
    applied, violations = validate(report, expected, evidence)
    return ValidationResult(valid=not violations, rules_applied=applied, violations=violations)


def _mentions(text: str, *marks: str) -> bool:
    return any(mark in text for mark in marks)
