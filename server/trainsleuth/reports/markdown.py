"""Puts outside text into Markdown as data: it cannot close its fence, start a heading or become a link."""

import re
from collections.abc import Iterable

_ACTIVE = re.compile(r"[`*\[\]<>|\\~#&@!]|://|www\.|(?<![^\W_])_|_(?![^\W_])|^[-+=]|^\d+[.)] ")
_TICKS = re.compile(r"`+")


class Markdown(str):
    """Text that is ours, or has been quoted already."""


def inline(text: str) -> Markdown:
    """The text as it is if Markdown would leave it alone, and otherwise a code span."""
    return code_span(text) if _ACTIVE.search(text) else Markdown(text)


def code_span(text: str) -> Markdown:
    ticks = "`" * (_longest_ticks(text) + 1)
    padding = " " if "`" in text else ""
    return Markdown(f"{ticks}{padding}{text}{padding}{ticks}" if text else "")


def fenced(lines: Iterable[str]) -> Markdown:
    body = "\n".join(lines)
    ticks = "`" * max(3, _longest_ticks(body) + 1)
    return Markdown(f"{ticks}text\n{body}\n{ticks}")


def table_cell(markdown: str) -> Markdown:
    """A bar ends a cell even inside a code span."""
    return Markdown(markdown.replace("\\|", "\\ |").replace("|", "\\|"))


def _longest_ticks(text: str) -> int:
    return max(map(len, _TICKS.findall(text)), default=0)
