"""Finds the secrets that a manifest or a config holds in clear."""

import re
from collections.abc import Iterator
from itertools import pairwise

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.shell import is_secret
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Finding, fail, warn
from trainsleuth.redaction import REDACTED, redact

# A variable or a path only says where a secret is.
_POINTER = re.compile(r"""\$\w+|\$\(\w+\)|\$\{\w+(?::?-|:?\?[^}\n]{0,200})?\}|(?<=[= ])["']?/[\w./-]++["']?""")
_WITH_DEFAULT = re.compile(r"\$\{\w+:?[-=]([^{}\n]{1,500})\}")
_STAND_IN = "$POINTER"
_NOT_SUBMITTED = re.compile(r"status\b|metadata\.(?:managedFields|annotations\.kubectl)")


def no_secrets(case: Case) -> Outcomes:
    yield from _in_manifest(case.job.at)
    for path, at in case.config_secrets:
        # Examples are full of dummy keys, such as EMPTY for a local server.
        if at.file != case.job.at.file and len(at.text) >= 8:
            yield warn("config_secret", "config_printed", at, key=path)


def _in_manifest(document: Located) -> Iterator[Finding]:
    reported: set[int] = set()
    for path, at in document.walk():
        if _NOT_SUBMITTED.match(path) or id(at) in reported:
            continue
        name, value = at["name"].text, at["value"]
        if name and value.text and "$" not in value.text and is_secret(name, value.text):
            reported.add(id(value))
            # Such a variable often holds the name of a Secret.
            is_a_name = name.upper().endswith("SECRET") and re.fullmatch(r"[a-z-]{1,24}", value.text)
            yield (warn if is_a_name else fail)("secret", "secret_exposed", value, name=name)
        elif isinstance(at.value, str):
            for index in _lines_with_secrets(at.text)[:20]:
                yield fail("secret", "secret_exposed", at.line_at(index), name=None)
        elif path.endswith(("command", "args")):
            for flag, given in pairwise(at.items):
                if re.fullmatch(r"--[\w-]+", flag.text) and _lines_with_secrets(f"{flag.text} {given.text}"):
                    reported.add(id(given))
                    yield fail("secret", "secret_exposed", given, name=flag.text)


def _lines_with_secrets(text: str) -> list[int]:
    """Those from which redaction takes out more than pointers."""
    text = _POINTER.sub(_STAND_IN, _WITH_DEFAULT.sub(r"\1", text))
    pairs = enumerate(zip(text.split("\n"), redact(text).split("\n"), strict=False))
    return [
        index
        for index, (line, cleaned) in pairs
        if cleaned.count(REDACTED) - line.count(REDACTED) > line.count(_STAND_IN) - cleaned.count(_STAND_IN)
    ]
