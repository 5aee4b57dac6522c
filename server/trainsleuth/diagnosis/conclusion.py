"""A cause with what shows it: the part of a verdict that every analysis produces."""

from dataclasses import dataclass, field
from typing import Any

from trainsleuth.catalog.cause import load_causes
from trainsleuth.catalog.figures import applicable_steps, find_figures
from trainsleuth.logs.digest import Quote
from trainsleuth.logs.quoting import cut
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Basis, Culprit, Evidence, Verdict
from trainsleuth.redaction import redact

_EVIDENCE_LINES = 5
_LEADING_CHARS = 700
_SUPPORTING_CHARS = 320


@dataclass
class Conclusion:
    cause: str
    basis: Basis
    evidence: list[Evidence] = field(default_factory=list)
    culprit: Culprit | None = None
    notes: list[Phrase] = field(default_factory=list)
    figures: dict[str, str] = field(default_factory=dict)
    # These two replace the cause's own wording and next steps.
    summary: Phrase | None = None
    steps: list[Phrase] | None = None

    @property
    def is_origin(self) -> bool:
        return self.basis != "symptom" and self.cause not in ("none", "unknown")

    def verdict(self, **details: Any) -> Verdict:
        return Verdict(
            cause=self.cause,
            basis=self.basis,
            summary=self.summary or Phrase("summary.cause", cause=self.cause, basis=self.basis, culprit=self.culprit),
            culprit=self.culprit,
            evidence=distinct(self.evidence),
            notes=self.notes,
            next_steps=self._next_steps() if self.steps is None else self.steps,
            **details,
        )

    def _next_steps(self) -> list[Phrase]:
        cause = load_causes()[self.cause]
        culprit = self.culprit.model_dump(exclude_none=True) if self.culprit else {}
        figures = find_figures(cause, (item.text for item in self.evidence)) | self.figures
        figures |= {name: str(value) for name, value in culprit.items()}
        return [Phrase("step", text=step, figures=figures) for step in applicable_steps(cause, figures)]


def cite(source: str, quote: Quote, *, leading: bool = False) -> Evidence:
    return cite_text(source, quote.text, quote.focus, line=quote.number, leading=leading)


def cite_text(source: str, text: str, focus: str = "", *, line: int | None = None, leading: bool = False) -> Evidence:
    """Redacts before cutting, since half of a secret is no longer recognised."""
    shown = cut(redact(text).strip(), _LEADING_CHARS if leading else _SUPPORTING_CHARS, focus)
    return Evidence(source=source, line=line, text=shown)


def distinct(evidence: list[Evidence]) -> list[Evidence]:
    firsts: dict[tuple[str, int | None, str], Evidence] = {}
    for item in evidence:
        firsts.setdefault((item.source, item.line, item.text[:80]), item)
    return list(firsts.values())[:_EVIDENCE_LINES]
