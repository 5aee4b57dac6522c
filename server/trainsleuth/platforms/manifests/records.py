"""The launch record as a file, and the final config as text."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import RECORD_FORMAT
from trainsleuth.platforms.manifests.parsing import parse
from trainsleuth.platforms.manifests.sources import SourceText

_WIDTH = 120


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """A script keeps its lines, and text that our reader would take for a number keeps its quotes."""
        style = "|" if "\n" in data else "'" if data[:1].isdigit() or data[:1] in "+-" else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(value: Any, *, compact: bool) -> str:
    """`compact` puts a map or list of plain values on one line."""
    style = None if compact else False
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style, width=_WIDTH)


def record_text(record: Mapping[str, Any], say: Callable[[Phrase], str]) -> str:
    heading = "".join(f"# {line}\n" for line in say(Phrase("preflight.record_heading")).splitlines())
    attestations = {
        check: entry | {"statement": str(say(entry["statement"]))} for check, entry in record["attestations"].items()
    }
    sections = {**record, "attestations": attestations}
    return heading + "".join(as_yaml({key: each}, compact=key == "final_config") for key, each in sections.items())


def write_record(path: Path, text: str) -> None:
    """A file that exists holds someone's attestations, and is never replaced."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise TrainsleuthError("record_exists", path=str(path)) from None
    except OSError as error:
        raise TrainsleuthError("cannot_write", path=str(path), problem=error.strerror) from None


def read_record(source: SourceText) -> Located:
    record = next(iter(parse(source)), Located(None, source.name, 1))
    version = record["format"]
    if version.text not in ("", str(RECORD_FORMAT)):
        raise TrainsleuthError("record_format", path=source.name, line=version.line, format=version.text)
    for part in ("format", "job.name", "launch_manifest.tasks", "deployment_record.tasks"):
        if not record[part].is_set:
            raise TrainsleuthError("not_a_record", path=source.name, line=record[part].line, part=part)
    return record
