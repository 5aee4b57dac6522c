"""The rules that a report must keep, whether we wrote it or an agent did."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from trainsleuth import limits
from trainsleuth.model.base import Phrase
from trainsleuth.model.results import Violation
from trainsleuth.redaction import redact, strip_controls
from trainsleuth.reports import forms, vocabulary
from trainsleuth.reports.quotations import own_words

_DIMENSIONS = {
    "throughput": r"throughput|吞吐",
    "hang": r"hang|卡死",
    "hardware": r"hardware|硬件",
    "restarts": r"restart|重启",
}
_RATING = "✅|⚠|❌|N/A"
_CONSOLE_LINK = r"https://pai\.console\.aliyun\.com/\?regionId=[\w-]+(?:&workspaceId=\w*)?#/dlc/jobs/[\w-]+/"
_DIAGNOSIS = (
    r"(?i)^[\s#*-]*(?:root cause|cause|failure reason|根因|根本原因|失败原因|原因)\**\s*(?:[:：]|$)"
    r"|\b(?:failed|crashed) (?:with|because|from)|因.{1,20}失败"
)
_FIXED_LINES = [
    *forms.ADMINISTRATOR_LINE.values(),
    *(line for pair in forms.UTILISATION_NOTICE.values() for line in pair),
]


@dataclass(frozen=True)
class Expectations:
    """Which of the rules for particular reports apply."""

    no_advice: bool = False
    form_a: bool = False
    form_b: bool = False
    health: bool = False
    shows_utilisation: bool = False
    stopped: bool = False
    max_chars: int = limits.REPORT_CHARS


@dataclass(frozen=True)
class _Report:
    lines: list[str]
    own: list[str]
    expected: Expectations

    @property
    def written(self) -> list[tuple[int, str]]:
        return [(number, line.strip()) for number, line in enumerate(self.lines, 1) if line.strip()]


_Found = tuple[int | None, str]


def validate(report: str, expected: Expectations, evidence: Collection[str]) -> tuple[list[str], list[Violation]]:
    """The rules that were applied, and each place where one is broken."""
    text = strip_controls(report)
    # Editors wrap the administrator line.
    text = re.sub(r"(please contact your)\s*\n\s*(platform administrator\.)", r"\1 \2\n", text)
    judged = text
    for line in _FIXED_LINES:
        judged = judged.replace(line, "")
    subject = _Report(text.split("\n"), own_words(judged, evidence), expected)
    rules: dict[str, tuple[bool, Callable[[_Report], Iterator[_Found]]]] = {
        "size": (True, _size),
        "no_secrets": (True, _secrets),
        "no_hedging": (True, _hedging),
        "no_advice": (expected.no_advice or expected.form_a, _advice),
        "administrator_line": (expected.no_advice or expected.form_b, _administrator_line),
        "form_a": (expected.form_a, _form_a),
        "form_b": (expected.form_b, _form_b),
        "rating_table": (expected.health, _rating_table),
        "console_links": (expected.health, _console_links),
        "utilisation_notice": (expected.health, _utilisation_notice),
        "stopped_not_diagnosed": (expected.stopped, _diagnosed),
    }
    applied = [name for name, (applies, _) in rules.items() if applies]
    violations = [
        Violation(rule=name, line=line, words=words, message=Phrase(f"rule.{name}", limit=expected.max_chars))
        for name in applied
        for line, words in rules[name][1](subject)
    ]
    return applied, violations


def _size(report: _Report) -> Iterator[_Found]:
    if (size := len("\n".join(report.lines))) > report.expected.max_chars:
        yield None, str(size)


def _secrets(report: _Report) -> Iterator[_Found]:
    for number, (line, redacted) in enumerate(
        zip(report.lines, redact("\n".join(report.lines)).split("\n"), strict=True), 1
    ):
        if line != redacted:
            yield number, redacted[:120]


def _words(report: _Report, pattern: re.Pattern[str]) -> Iterator[_Found]:
    for number, line in enumerate(report.own, 1):
        if found := [match[0].strip(" >*_#+-.!?;:,。；：，") for match in pattern.finditer(line)]:
            yield number, ", ".join(list(dict.fromkeys(found))[:5])


def _hedging(report: _Report) -> Iterator[_Found]:
    return _words(report, vocabulary.hedging())


def _advice(report: _Report) -> Iterator[_Found]:
    return _words(report, vocabulary.advice())


def _administrator_line(report: _Report) -> Iterator[_Found]:
    written = [(number, line) for number, line in report.written if not _is_notice(line)]
    places = [number for number, line in written if line in forms.ADMINISTRATOR_LINE.values()]
    if places and places[0] != written[-1][0]:
        yield next((number, line[:120]) for number, line in written if number > places[0])
    elif not places and report.expected.form_b:
        yield None, ""


def _is_notice(line: str) -> bool:
    return any(line in pair for pair in forms.UTILISATION_NOTICE.values())


def _form(report: _Report, starts: list[str]) -> Iterator[_Found]:
    """The given line beginnings, in order, and nothing else. An item may be wrapped or have items below it."""
    remaining = list(starts)
    for number, line in report.written:
        if matched := next((start for start in remaining if line.startswith(start)), None):
            position = remaining.index(matched)
            yield from ((number, missing) for missing in remaining[:position])
            del remaining[: position + 1]
        elif line not in forms.ADMINISTRATOR_LINE.values() and not report.lines[number - 1].startswith("  "):
            yield number, line[:120]
    yield from ((None, missing) for missing in remaining)


def _form_a(report: _Report) -> Iterator[_Found]:
    return _form(
        report, [forms.API_UNAVAILABLE, forms.FORM_A_HEADING, *(f"- {label}:" for label in forms.FORM_A_LABELS)]
    )


def _form_b(report: _Report) -> Iterator[_Found]:
    return _form(report, [forms.FORM_B_HEADING, *(f"- {label}:" for label in forms.FORM_B_LABELS)])


def rated_dimensions(lines: list[str]) -> set[str]:
    rows = [line[:200] for line in lines if "|" in line]
    return {
        name
        for name, words in _DIMENSIONS.items()
        if any(re.match(rf"(?i)\s*\|?[^|]*(?:{words})[^|]*\|\s*(?:{_RATING})", row) for row in rows)
    }


def _rating_table(report: _Report) -> Iterator[_Found]:
    rated = rated_dimensions(report.lines)
    return ((None, name) for name in _DIMENSIONS if name not in rated)


def _console_links(report: _Report) -> Iterator[_Found]:
    for page in ("overview", "monitor"):
        if not any(re.search(_CONSOLE_LINK + page, line) for line in report.lines):
            yield None, page


def _utilisation_notice(report: _Report) -> Iterator[_Found]:
    ending = tuple(line for _, line in report.written[-2:])
    for first, second in forms.UTILISATION_NOTICE.values():
        if ending == (first, second) or (report.expected.shows_utilisation and ending[-1:] == (first,)):
            return
    yield (report.written[-1][0], ending[-1][:120]) if ending else (None, "")


def _diagnosed(report: _Report) -> Iterator[_Found]:
    return _words(report, re.compile(_DIAGNOSIS))
