"""A text that several readers share, since people paste the output of many commands into one file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from trainsleuth.catalog.matcher import Matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.gpu.clock import Clock


@dataclass
class Sheet:
    name: str
    # A reader blanks the lines that it has read, so that the next one does not take them for something else.
    lines: list[str]
    clock: Clock
    matcher: Matcher
    problems: list[TrainsleuthError] = field(default_factory=list)

    def find(self, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
        """Each line that begins with the pattern, and its number."""
        for number, line in enumerate(self.lines, 1):
            if line and (found := pattern.match(line)):
                yield number, found

    def take(self, number: int) -> str:
        line, self.lines[number - 1] = self.lines[number - 1], ""
        return line.strip()

    def report(self, kind: str, **details: str | int) -> None:
        if not any(problem.kind == kind for problem in self.problems):
            self.problems.append(TrainsleuthError(kind, path=self.name, **details))
