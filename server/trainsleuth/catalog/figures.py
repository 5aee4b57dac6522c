"""Picks figures out of evidence lines, and chooses the next steps that those figures can fill in."""

from collections.abc import Iterable, Mapping
from string import Formatter

from trainsleuth.catalog.cause import Cause, Text
from trainsleuth.catalog.signature import compiled

MAX_FIGURE_LENGTH = 120
MAX_STEPS = 3


def find_figures(cause: Cause, lines: Iterable[str]) -> dict[str, str]:
    """The first value of each named group. An earlier line wins, and within a line the earlier pattern."""
    figures: dict[str, str] = {}
    for line in lines:
        for pattern in cause.figures:
            if found := compiled(pattern).search(line):
                for name, value in found.groupdict().items():
                    if value:
                        figures.setdefault(name, value[:MAX_FIGURE_LENGTH])
    return figures


def applicable_steps(cause: Cause, figures: Mapping[str, str]) -> list[Text]:
    """The first steps that have a figure for every placeholder. They come back unfilled."""
    return [step for step in cause.steps if placeholders(step["en"]) <= figures.keys()][:MAX_STEPS]


def placeholders(text: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(text) if name}
