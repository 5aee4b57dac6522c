"""The launch record as a file."""

from pathlib import Path

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import RECORD_FORMAT
from trainsleuth.platforms.manifests.parsing import parse
from trainsleuth.platforms.manifests.sources import SourceText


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
