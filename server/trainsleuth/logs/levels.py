"""How serious a line says it is."""

import re
from typing import Literal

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
_COPED = re.compile(
    r"\b(?:skipping|ignoring|retrying|will (?:retry|proceed|continue|be ignored)|falling back|from scratch|continuing"
    r"|using (?:the )?default|defaulting to|creating it)\b",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"""
    (?<!\bno\ )(?<!\b0\ )(?<!without\ )(?<![\w/.-])
    (?:error|errno|fatal|fail(?:ed|ure)|panic|abort(?:ed|ing)|killed|cannot|can't|could\ ?n[o']t|unable\ to
       |denied|refused|timed\ out|unhealthy|crash(?:ed)?)
    (?![\w/-]|["']?\s*[=:]\s*(?:0|none|false|null|nil|\[\]|[\d.]+(?:$|[\s,%]))|\ rate|\ \.{3})
    | 错误|失败
    """,
    re.VERBOSE | re.IGNORECASE,
)


def level_of(message: str) -> Level:
    """The logger's own level where there is one; otherwise what the words say: that it coped, or that it failed."""
    if stated := _LEVEL.search(message, 0, 200):
        if stated.lastgroup == "error":
            return "error"
        return "warning" if stated.lastgroup == "warning" else "info"
    if _COPED.search(message, 0, 400):
        return "warning"
    return "error" if _TROUBLE.search(message, 0, 400) else "plain"
