"""Writes a final config and a launch record as YAML, and fits them into a result beside its findings."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Language, Phrase
from trainsleuth.model.preflight import PreflightResult
from trainsleuth.reports.wording import Wording

# What the final config and the findings share of a result, and what a drafted record may take of one.
_SHARED_CHARS = 17_000
_FINDING_CHARS = 600
_RECORD_CHARS = 14_000
_EXCERPT_LINES = 30
_WIDTH = 120


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """A script keeps its lines, and text that our reader would take for a number keeps its quotes."""
        style = "|" if "\n" in data else "'" if data[:1].isdigit() or data[:1] in "+-" else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _as_yaml(value: Any, *, compact: bool) -> str:
    """`compact` puts a map or list of plain values on one line."""
    style = None if compact else False
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style, width=_WIDTH)


def record_text(record: Mapping[str, Any], language: Language) -> str:
    say = Wording(language).say
    heading = "".join(f"# {line}\n" for line in say(Phrase("preflight.record_heading")).splitlines())
    attestations = {
        check: entry | {"statement": str(say(entry["statement"]))} for check, entry in record["attestations"].items()
    }
    sections = {**record, "attestations": attestations}
    return heading + "".join(_as_yaml({key: each}, compact=key == "final_config") for key, each in sections.items())


def with_record(result: PreflightResult, record: Mapping[str, Any], language: Language) -> PreflightResult:
    """The draft in place of the warnings and the final config, for a caller that cannot be given a file."""
    failures = [each for each in result.findings if each.status == "fail"]
    room = max(0, min(_RECORD_CHARS, _SHARED_CHARS - len(failures) * _FINDING_CHARS))
    text = record_text(record, language)
    if len(text) > room:
        text = record_text({**record, "final_config": None}, language)
    if len(text) > room:
        raise TrainsleuthError("record_too_big", limit=room)
    left_out: dict[str, Any] = {"final_config": None, "config_lines": (), "findings": failures}
    return result.model_copy(update=left_out | {"launch_record": tuple(text.splitlines())})


def show_config(result: PreflightResult, excerpt: Mapping[str, Any], *, in_full: bool) -> None:
    """A config that leaves the findings no room is given only as its excerpt."""
    findings = min(len(result.findings), 4) if in_full else len(result.findings)
    if len(json.dumps(result.final_config, ensure_ascii=False)) + findings * _FINDING_CHARS > _SHARED_CHARS:
        result.final_config = None
        result.notes.append(Phrase("preflight.config_too_long"))
    result.config_is_excerpt = not (in_full and result.final_config)
    lines = _as_yaml(excerpt if result.config_is_excerpt else result.final_config, compact=True)
    shown = [line[:200] for line in lines.splitlines()]
    result.config_lines = tuple(shown[:_EXCERPT_LINES] if result.config_is_excerpt else shown)
