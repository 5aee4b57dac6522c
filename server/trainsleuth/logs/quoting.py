"""Cuts lines down, for keeping and for comparing."""

import re

from trainsleuth.logs.digest import Quote
from trainsleuth.logs.lines import Line
from trainsleuth.redaction import redact

_KEPT_CHARS = 2000
_VARYING = re.compile(r"0x[0-9a-f]+|[0-9a-f]*\d[0-9a-f]*")


def quote(line: Line, focus: str = "") -> Quote:
    """Only a very long line is redacted here, because it must be cut. The rest are redacted if they are shown."""
    text = line.text if len(line.text) <= _KEPT_CHARS else cut(redact(line.text), _KEPT_CHARS, focus)
    return Quote(line.number, text, focus)


def cut(text: str, limit: int, focus: str = "") -> str:
    """At most `limit` characters, with `focus` among them."""
    if len(text) <= limit:
        return text
    position = text.lower().find(focus.lower())
    if position + len(focus) < limit * 3 // 4:
        return text[: limit - 1] + "…"
    start = max(1, min(position - limit // 3, len(text) - limit + 1))
    return "…" + cut(text[start:], limit - 1)


def shape(message: str) -> str:
    """The same for lines that differ only in their numbers."""
    return _VARYING.sub("#", message[:200].strip())
