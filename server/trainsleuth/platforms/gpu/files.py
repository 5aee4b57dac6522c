"""Reads the files about a node."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.files.discovery import LogFile, find_logs, find_saved_objects
from trainsleuth.platforms.files.reading import TextStream

FILE_CHARS = 32 * 2**20


def read_files(
    paths: Sequence[str], allowed: Sequence[Path] | None, problems: list[TrainsleuthError]
) -> Iterator[tuple[str, str]]:
    """Each file's name and text. What is wrong with one is added to `problems`."""
    logs, unusable = find_logs(paths, allowed)
    objects = find_saved_objects(paths, allowed)
    problems += [each for each in unusable if each.kind != "empty_folder" or not objects]
    for file in ({each.path: each for each in objects} | {each.path: each for each in logs}).values():
        try:
            yield file.source.name, _text(file, problems)
        except TrainsleuthError as error:
            problems.append(error)


def _text(file: LogFile, problems: list[TrainsleuthError]) -> str:
    stream, pieces, size = TextStream(file), [], 0
    for piece in stream:
        pieces.append(piece)
        if (size := size + len(piece)) > FILE_CHARS:
            raise TrainsleuthError("gpu_file_too_big", path=file.source.name, limit_mib=FILE_CHARS // 2**20)
    if not stream.has_text:
        raise stream.problem or TrainsleuthError("empty_file", path=file.source.name)
    problems += filter(None, [stream.problem])
    return "".join(pieces)
