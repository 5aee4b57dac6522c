"""Blanks out the quotations in a report, so that only its own words are judged."""

import re
from collections.abc import Collection

_QUOTED = re.compile(r"(`{1,20})(?!`)(.{1,2000}?)(?<!`)\1(?!`)|[\"“「]([^\"“”「」]{1,2000})[\"”」]")
_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})")
_CUT = re.compile(r"…|\.{3}")
# Stands for a quotation, so that the words around it still read as a sentence.
_BLANK = "DATA"


def own_words(report: str, evidence: Collection[str]) -> list[str]:
    """The report's lines, with each quotation of the evidence replaced."""
    known = sorted({_spaced(line) for item in evidence for line in item.splitlines()} - {""}, key=len, reverse=True)
    haystack = "\n".join(known)
    # A single word, such as a job's name, is a quotation only where it stands as a word.
    phrases = [item for item in known if " " in item or not item.isascii()]
    words = frozenset(known).difference(phrases)

    def is_quoted(text: str) -> bool:
        return all(part.strip() in haystack for part in _CUT.split(_spaced(text).replace("\\|", "|")))

    def blank_span(span: re.Match[str]) -> str:
        return _BLANK if is_quoted(span[2] or span[3]) else span[0]

    lines, in_fence = [], False
    for line in report.split("\n"):
        in_fence = in_fence != bool(_FENCE.match(line))
        if (in_fence or line.lstrip().startswith(">")) and (is_quoted(line) or is_quoted(line.lstrip("> "))):
            lines.append(_BLANK)
            continue
        own = _QUOTED.sub(blank_span, _spaced(line))
        for phrase in phrases:
            own = own.replace(phrase, _BLANK)
        lines.append(re.sub(r"[\w./-]*\w", lambda word: _BLANK if word[0] in words else word[0], own, flags=re.ASCII))
    return lines


def _spaced(text: str) -> str:
    return " ".join(text.split())
