"""Finds the JSON and YAML in a text that also holds prompts, prose or other commands' output.

Read as a log, such a document would mislead: an error's name stands on one line, and that it is over on another.
"""

import re
from collections.abc import Iterator

from trainsleuth.platforms.gpu.sheet import Sheet

_JSON_START = re.compile(r"\s*+(?:\[\s*+\{?|\{)\s*+(?:\"|$)")
_YAML_START = re.compile(r"(?:apiVersion|kind|items|metadata):(?:\s|$)")
_YAML_LINE = re.compile(r"\s|$|-(?: |--)|[a-z][A-Za-z]*+:(?: ?\S*+\s*+$| [\[{\"'])")
_IS_EVIDENCE = re.compile(r"apiVersion\"?:|\"(?:alertname|involvedObject|EventType|__name__)\"|\"Instance:\w")


def take_documents(sheet: Sheet) -> Iterator[str]:
    """Other JSON, such as a program's log lines, is left on the sheet."""
    lines, start = sheet.lines, 0
    while start < len(lines):
        end = start + 1
        if _JSON_START.match(lines[start]):
            end = _json_end(lines, start)
        elif _YAML_START.match(lines[start]):
            while end < len(lines) and _YAML_LINE.match(lines[end]):
                end += 1
        else:
            start = end
            continue
        if _IS_EVIDENCE.search(text := "\n".join(lines[start:end])):
            lines[start:end] = [""] * (end - start)
            yield text
        start = end


def _json_end(lines: list[str], start: int) -> int:
    first = lines[start]
    inside = " " * (len(first) - len(first.lstrip()) + 1), "\t"
    for end in range(start + 1, len(lines)):
        if lines[end].strip() and not lines[end].startswith(inside):
            return end + lines[end].lstrip().startswith(("}", "]"))
    return len(lines)
