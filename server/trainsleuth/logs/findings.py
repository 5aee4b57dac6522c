"""Folds repeated findings, so that memory does not grow with the log."""

from collections.abc import Callable
from dataclasses import replace

from trainsleuth.logs.digest import Finding, Strength
from trainsleuth.logs.quoting import shape

# After this many training steps, the job has gone on past a message.
STEPS_TO_SURVIVE = 3

_SHAPES_PER_KIND = 8
_SPEAKERS = 20_000


class FindingSet:
    def __init__(self) -> None:
        self._kinds: dict[tuple[str, str, Strength], dict[str, Finding]] = {}

    @property
    def findings(self) -> list[Finding]:
        folded = (finding for shapes in self._kinds.values() for finding in shapes.values())
        return sorted(folded, key=lambda finding: finding.first.line)

    def holds_an_error(self) -> bool:
        kinds = (kind for kind, shapes in self._kinds.items() if shapes)
        return any(cause != "unknown" and strength != Strength.HINT for cause, _, strength in kinds)

    def remove(self, resolved: Callable[[Finding], bool]) -> None:
        for kind, shapes in self._kinds.items():
            self._kinds[kind] = {key: finding for key, finding in shapes.items() if not resolved(finding)}

    def absorb(self, other: "FindingSet") -> None:
        for finding in other.findings:
            self.add(finding)

    def add(self, finding: Finding) -> None:
        shapes = self._kinds.setdefault((finding.cause, finding.role, finding.strength), {})
        key = f"{finding.uncaught} {finding.location} {shape(finding.quote.text)}"
        if key not in shapes and len(shapes) >= _SHAPES_PER_KIND:
            # The first few and the newest are the ones that can decide a verdict.
            newest = shapes.popitem()[1]
            if finding.first.ordinary == newest.last.ordinary and finding.first.steps == newest.last.steps:
                shapes[key] = newest
        known = shapes.get(key)
        if known is None:
            shapes[key] = finding
        elif not finding.uncaught and finding.first.steps - known.first.steps >= STEPS_TO_SURVIVE:
            shapes[key] = replace(
                finding, count=known.count + finding.count, recurring=finding.strength < Strength.FATAL
            )
        else:
            known.count += finding.count
            known.last = finding.last
            if len(known.speakers) < _SPEAKERS:
                known.speakers |= finding.speakers
            if known.blamed_rank != finding.blamed_rank:
                known.blamed_rank = None
            if known.node != finding.node:
                known.node = None
