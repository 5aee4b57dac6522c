"""The one way out. Every verdict, result and error is redacted, sized and validated here."""

import json
from dataclasses import dataclass
from typing import Any

from trainsleuth import limits
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Language, Phrase
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict
from trainsleuth.redaction import redact, redact_data
from trainsleuth.reports.shortening import shorter_and_shorter
from trainsleuth.reports.validator import Expectations, validate
from trainsleuth.reports.wording import Wording

_BARE_FACTS = ("schema_version", "scenario", "cause", "basis", "culprit", "job_id", "status", "links")
_ERROR_CHARS = 3000


@dataclass(frozen=True)
class Answer:
    """Markdown and JSON that say the same. Only this module makes one."""

    text: str
    data: dict[str, Any]


def guard(result: Verdict | Result, language: Language) -> Answer:
    expected = _expectations(result)
    data_limit = limits.VERDICT_CHARS if isinstance(result, Verdict) else limits.RESULT_CHARS
    for candidate in shorter_and_shorter(result):
        wording = Wording(language)
        text = redact(wording.render(_template(result, expected), result=candidate))
        data = redact_data(candidate.model_dump(mode="json", context={"say": wording.say}))
        if fits := len(text) <= expected.max_chars and _size(data) <= data_limit:
            break
    broken = [violation.rule for violation in validate(text, expected, wording.quoted)[1]] if fits else ["size"]
    if expected.no_advice and data.get("next_steps"):
        broken.append("no_advice")
    if not broken:
        return Answer(text, data)
    if isinstance(candidate, Verdict):
        return _bare_facts(candidate, broken[0], language)
    raise TrainsleuthError("withheld", rule=broken[0])


def guard_error(error: TrainsleuthError, language: Language) -> Answer:
    """One message: what happened, and what to do."""
    wording = Wording(language)
    keys = [key for key in (f"error.{error.kind}", f"remedy.{error.kind}") if wording.has(key)]
    parts = [part for key in keys if (part := wording.t(key, **error.details))]
    message = ("\n\n" if any("\n" in part for part in parts) else " " if language == "en" else "").join(parts)
    text = redact(message)[:_ERROR_CHARS]
    return Answer(text, {"error": {"kind": error.kind, "message": text}})


def guard_unworded(text: str, data: Any) -> Answer:
    """For a result that was not made from our templates. Raises `TrainsleuthError` if it breaks a rule."""
    answer = Answer(redact(text), redact_data(data))
    _, violations = validate(answer.text, Expectations(max_chars=limits.RESULT_CHARS), evidence=())
    if violations or _size(answer.data) > limits.RESULT_CHARS:
        raise TrainsleuthError("withheld", rule=violations[0].rule if violations else "size")
    return answer


def _size(data: Any) -> int:
    return len(json.dumps(data, ensure_ascii=False))


def _expectations(result: Verdict | Result) -> Expectations:
    if not isinstance(result, Verdict):
        return Expectations(max_chars=limits.RESULT_CHARS)
    return Expectations(
        no_advice=result.forbids_advice,
        form_a=result.queue is not None and result.queue.diagnosis_api is not None,
        form_b=result.forbids_advice and result.scenario == "failure" and result.job_id is not None,
        health=result.health is not None and result.links is not None,
        shows_utilisation=result.health is not None and result.health.utilisation is not None,
        stopped=result.scenario == "stopped",
    )


def _template(result: Verdict | Result, expected: Expectations) -> str:
    if result.layout:
        return result.layout
    if not isinstance(result, Verdict):
        return f"facts/{type(result).__name__.removesuffix('Result').lower()}"
    if expected.form_a or expected.form_b:
        return "reports/form_a" if expected.form_a else "reports/form_b"
    return "reports/health" if result.health else "reports/queue" if result.queue else "reports/diagnosis"


def _bare_facts(verdict: Verdict, rule: str, language: Language) -> Answer:
    wording = Wording(language)
    facts = {name: getattr(verdict, name) for name in _BARE_FACTS}
    coverage = verdict.coverage.model_copy(update={"gaps": []})
    summary = Phrase("error.withheld", rule=rule)
    bare = Verdict(**facts, summary=summary, evidence=verdict.evidence[:1], coverage=coverage, broken_rule=rule)
    text = redact(wording.render("reports/bare_facts", result=bare))
    return Answer(text, redact_data(bare.model_dump(mode="json", context={"say": wording.say})))
