"""Finds the secrets that a manifest or a config holds in clear."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.shell import is_secret
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Finding, fail, warn
from trainsleuth.redaction import REDACTED, redact, strip_controls

# A variable or a path only says where a secret is.
_POINTER = re.compile(r"""\$\w+|\$\(\w+\)|\$\{[^{}\n]{1,200}\}|(?<=[= ])["']?(?:~|\.\.?)?/[\w./-]++["']?""")
_WITH_DEFAULT = re.compile(r"\$\{\w+:?[-=]([^{}\n]{1,500})\}")
_STAND_IN = "$POINTER"
# A switch, a variable's name, or a blank to be filled in.
_NO_VALUE = re.compile(
    r"\W*+(?:\d?|(?:[A-Z]+_)+(?:TOKEN|KEY|SECRET|PASSWORD|HERE)"
    r"|(?i:on|off|yes|no|empty|dummy|todo|(?:[a-z]+[_-])?x{3,}|your[_ -].*+))\W*+"
)
_SHORTEST = 6
_MOST_LINES = 20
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
            yield from _graded(value, name, [value.text])
        elif isinstance(at.value, str):
            for index, values in islice(_secrets_by_line(at.text), _MOST_LINES):
                yield from _graded(at.line_at(index), None, values)
        elif path.endswith(("command", "args")):
            for flag, given in (pair for pair in pairwise(at.items) if re.fullmatch(r"--[\w-]+", pair[0].text)):
                for _, values in _secrets_by_line(f"{flag.text} {given.text}"):
                    reported.add(id(given))
                    yield from _graded(given, flag.text, values)


def _graded(at: Located, name: str | None, values: list[str]) -> Iterator[Finding]:
    """A name alone does not prove that a short word is a secret, or one that can be the name of a Secret."""
    given = [value for value in values if not _NO_VALUE.fullmatch(value)]
    if not given or (name or "").upper().endswith("PULL_SECRET"):
        return
    is_a_name = (name or "").upper().endswith("SECRET") and re.fullmatch(r"[a-z-]{1,24}", given[0])
    if is_a_name or max(map(len, given)) < _SHORTEST:
        yield warn("secret_named", "secret_exposed", at, name=name)
    else:
        yield fail("secret", "secret_exposed", at, name=name)


def _secrets_by_line(text: str) -> Iterator[tuple[int, list[str]]]:
    """What redaction takes out of each line, other than pointers."""
    text = _POINTER.sub(_STAND_IN, _WITH_DEFAULT.sub(r"\1", strip_controls(text).replace(REDACTED, _STAND_IN)))
    for index, (line, cleaned) in enumerate(zip(text.split("\n"), redact(text).split("\n"), strict=False)):
        # A URL's user goes with its password.
        taken = [each for each in _taken(line, cleaned) if not each.endswith(f":{_STAND_IN}")]
        if values := [each.replace(_STAND_IN, "") for each in taken if each != _STAND_IN]:
            yield index, values


def _taken(line: str, cleaned: str) -> Iterator[str]:
    first, *kept = cleaned.split(REDACTED)
    start = len(first)
    for number, part in enumerate(kept, 1):
        end = len(line) - len(part) if number == len(kept) else line.find(part, start + 1)
        yield line[start:end]
        start = end + len(part)
