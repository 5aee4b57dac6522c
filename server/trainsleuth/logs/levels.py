"""How serious a line says it is."""

import re
from typing import Literal

from trainsleuth.catalog.literals import LineSearch

Level = Literal["error", "warning", "info", "plain"]

_LEVEL = re.compile(
    r"""
    # WARN is the highest level that NCCL and Kubernetes events have.
    (?P<error>NCCL\ WARN|\bWarning\s+[A-Z][a-z]+[A-Z]?\w*\s
        |\b(?:ERROR|FATAL|CRITICAL)\b|^\[?[EF](?:\d{4})?\ |level=(?:error|fatal))
  | (?P<warning>\bWARN(?:ING)?\b|Warning\]?:|\[[Ww]arning\]|\bwarning:|^\[?W(?:\d{4})?\ |\[W\]|level=warn)
  | (?P<info>\b(?:INFO|DEBUG)\b|^\[?I(?:\d{4})?\ |\[I\]|level=(?:info|debug))
    """,
    re.VERBOSE,
)
_COPED = LineSearch(
    (
        *("skipping", "ignoring", "retrying", "will retry", "will proceed", "will continue", "will be ignored"),
        *("falling back", "from scratch", "continuing", "using default", "using the default", "defaulting to"),
        "creating it",
    )
)
_TROUBLE_WORDS = (
    *("error", "errno", "fatal", "failed", "failure", "panic", "aborted", "aborting", "killed", "crash", "crashed"),
    *("cannot", "can't", "could not", "couldn't", "unable to", "denied", "refused", "timed out", "unhealthy"),
)
_CHINESE_TROUBLE_WORDS = ("错误", "失败")
_MENTIONS_TROUBLE = LineSearch(_TROUBLE_WORDS + _CHINESE_TROUBLE_WORDS)
# The word stands alone, is not negated, and is not the name of a metric or a setting.
_TROUBLE = re.compile(
    rf"(?<!\bno )(?<!\b0 )(?<!without )(?<![\w/.=-])(?:{'|'.join(_TROUBLE_WORDS)})"
    r"""(?![\w/-]|["']?\s*[=:]\s*(?:0|n/a|no\b|none|false|null|nil|\[\]|[\d.]+(?:$|[\s,%]))| rate| \.{3}| \w+: 0\b)"""
    rf"|{'|'.join(_CHINESE_TROUBLE_WORDS)}",
    re.IGNORECASE,
)


# Words for a state that is not well, which programs also log at levels below an error.
_UNWELL_WORDS = (
    *("failed", "pending", "notready", "not ready", "unschedulable", "stuck", "hung", "unresponsive", "unreachable"),
    *("lost", "dead", "died", "unavailable", "insufficient", "corrupted", "rejected", "forbidden", "degraded"),
)
_MENTIONS_UNWELL = LineSearch(_UNWELL_WORDS)
_UNWELL = re.compile(rf"""(?<!\bno )(?<!\b0 )(?<![\w/.-])(?:{"|".join(_UNWELL_WORDS)})(?![\w/-]|["']?\s*[=:])""", re.I)
_WELL = LineSearch(
    (
        "succe",
        "complete",
        "finished",
        "passed",
        " ready",
        "started",
        "healthy",
        "recovered",
        "resolved",
        " ok",
        "done",
        "100%",
    )
)
_PYTHON_WARNING = re.compile(r"Warning: |warnings\.warn")


def sounds_unwell(message: str) -> bool:
    """Whether a line that is not an error still speaks of trouble, without saying that it coped."""
    head = message[:400]
    if not _MENTIONS_UNWELL.occurs_in(head) or _COPED.occurs_in(head) or _PYTHON_WARNING.search(head):
        return False
    return bool(_UNWELL.search(head))


def says_it_coped(message: str) -> bool:
    return _COPED.occurs_in(message[:400])


def sounds_well(message: str) -> bool:
    return _WELL.occurs_in(message[:400])


def level_of(message: str) -> Level:
    """The logger's own level where there is one; otherwise what the words say: that it coped, or that it failed."""
    if stated := _LEVEL.search(message, 0, 200):
        if stated.lastgroup == "error":
            return "error"
        return "warning" if stated.lastgroup == "warning" else "info"
    head = message[:400]
    if _COPED.occurs_in(head):
        return "warning"
    return "error" if _MENTIONS_TROUBLE.occurs_in(head) and _TROUBLE.search(head) else "plain"
