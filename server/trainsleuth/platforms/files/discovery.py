"""Finds the log files below the given paths, and reads pod, rank and attempt from their names."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from trainsleuth import limits
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Source

STANDARD_INPUT = "-"

# What lies beside the logs in an output folder: source code, documents and configuration quote error messages too.
_NOT_A_LOG = re.compile(
    r"^\.|\.(?:pyc?|sh|md|rst|ipynb|ya?ml|toml|cfg|ini|env|pem|key|c|cc|cpp|cu|h|html|csv"
    r"|pth?|bin|ckpt|safetensors|distcp|np[yz]|parquet|arrow|so|png|jpg|pdf)$"
    # A pickle is read only under the name of a Flight Recorder dump.
    r"|^(?!.*(?:rank|trace|flight|nccl|dump).*\d).*\.pkl$",
    re.IGNORECASE,
)
_NOT_OBJECTS = re.compile(r"^\.|^(?!.*\.(?:ya?ml|json|txt)(?:\.gz)?$)", re.IGNORECASE)
_TORCHRUN_FOLDER = re.compile(r"(?:(?P<above>.*)/)?attempt_(?P<attempt>\d{1,6})/(?P<local_rank>\d{1,4})/[^/]+")
_SLURM_OUTPUT = re.compile(r"slurm-(\d{1,12})\.(?:out|err)")
_RANK_IN_NAME = re.compile(r"(?<![a-z])(?<!local_)(?<!node_)rank[-_.]?(\d{1,7})", re.IGNORECASE)
_LOG_SUFFIXES = re.compile(r"(?:\.(?:log|txt|out|err|stdout|stderr|jsonl?|pkl|gz))+$")


@dataclass(frozen=True)
class LogFile:
    source: Source
    # None for standard input.
    path: Path | None


def find_logs(
    paths: Sequence[str], allowed: Sequence[Path] | None = None
) -> tuple[list[LogFile], list[TrainsleuthError]]:
    """The files to read, and why others will not be. With `allowed`, nothing outside those folders is touched."""
    found: dict[Path | None, str] = {}
    problems: list[TrainsleuthError] = []
    for given in paths:
        if given == STANDARD_INPUT and allowed is None:
            found[None] = "stdin"
            continue
        for name, path in _files_at(given, allowed, problems, _NOT_A_LOG):
            found.setdefault(path, name if len(paths) == 1 or name == path.name else f"{Path(given).name}/{name}")
            if len(found) > limits.LOG_FILES:
                raise TrainsleuthError("too_many_files", limit=limits.LOG_FILES)
    names = Counter(found.values())
    found = {path: f"{path.parent.name}/{name}" if path and names[name] > 1 else name for path, name in found.items()}
    launchers = {match["above"] or "" for name in found.values() if (match := _TORCHRUN_FOLDER.fullmatch(name))}
    slurm_jobs = sorted({int(match[1]) for name in found.values() if (match := _SLURM_OUTPUT.fullmatch(name))})
    siblings = Counter(PurePosixPath(folder).parent.name for folder in launchers)
    files = [LogFile(_source(name, siblings, slurm_jobs), path) for path, name in found.items()]
    if len(files) == 1:
        files = [replace(files[0], source=replace(files[0].source, pod=None))]
    return files, problems


def find_saved_objects(paths: Sequence[str], allowed: Sequence[Path] | None = None) -> list[LogFile]:
    """The files that can hold `kubectl get` output. What is wrong with a path is reported by `find_logs`."""
    found: dict[Path | None, str] = {}
    for given in paths:
        is_stdin = given == STANDARD_INPUT and allowed is None
        files = [("stdin", None)] if is_stdin else islice(_files_at(given, allowed, [], _NOT_OBJECTS), limits.LOG_FILES)
        found |= {path: name for name, path in files}
    return [LogFile(Source(name), path) for path, name in found.items()]


def find_file(given: str, allowed: Sequence[Path] | None) -> Path:
    """One named file, which need not exist. Raises `TrainsleuthError` for a folder, or what `allowed` rules out."""
    if "\0" in given:
        raise TrainsleuthError("no_such_file", path=given)
    path = _located(given, allowed)
    if not is_allowed(path, allowed):
        raise _outside(given, allowed)
    if os.path.isdir(path) or (allowed is not None and os.path.exists(path) and not path.is_file()):  # noqa: PTH110, PTH112
        raise TrainsleuthError("not_a_file", path=given)
    return path


def _files_at(
    given: str, allowed: Sequence[Path] | None, problems: list[TrainsleuthError], skipped: re.Pattern[str]
) -> Iterator[tuple[str, Path]]:
    if "\0" in given:
        problems.append(TrainsleuthError("no_such_file", path=given))
        return
    root = _located(given, allowed)
    is_folder = is_allowed(root, allowed) and os.path.isdir(root)  # noqa: PTH112 - this one never raises
    candidates = _walk(root, problems, skipped) if is_folder else [(root.name, root)]
    found_any = False
    for name, path in candidates:
        found_any = True
        if not is_allowed(path, allowed):
            problems.append(_outside(name if is_folder else given, allowed))
        elif (is_folder or allowed is not None) and os.path.exists(path) and not path.is_file():  # noqa: PTH110
            # Opening a pipe would wait for ever.
            problems.append(TrainsleuthError("not_a_file", path=name))
        else:
            yield name, path
    if not found_any:
        problems.append(TrainsleuthError("empty_folder", path=given))


def _located(given: str, allowed: Sequence[Path] | None) -> Path:
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if not allowed:
        return path
    return next((folder / path for folder in allowed if os.path.lexists(folder / path)), allowed[0] / path)


def _outside(name: str, allowed: Sequence[Path] | None) -> TrainsleuthError:
    return TrainsleuthError("outside_log_folders", path=name, folders=", ".join(map(str, allowed or [])))


def is_allowed(path: Path, allowed: Sequence[Path] | None) -> bool:
    return allowed is None or any(Path(os.path.realpath(path)).is_relative_to(folder.resolve()) for folder in allowed)


def _walk(root: Path, problems: list[TrainsleuthError], skipped: re.Pattern[str]) -> Iterator[tuple[str, Path]]:
    def note(error: OSError) -> None:
        problems.append(TrainsleuthError("unreadable_file", path=error.filename, problem=error.strerror))

    for folder, subfolders, names in os.walk(root, onerror=note):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            path = Path(folder, name)
            if not skipped.search(name):
                yield path.relative_to(root).as_posix(), path


def _source(name: str, launchers_in: Counter[str], slurm_jobs: list[int]) -> Source:
    if torchrun := _TORCHRUN_FOLDER.fullmatch(name):
        # Each launcher makes a folder with a random name. A folder that holds just one is named for its pod.
        launcher = PurePosixPath(torchrun["above"] or "torchrun")
        pod = (
            launcher.parent.name if launcher.parent.name and launchers_in[launcher.parent.name] == 1 else launcher.name
        )
        return Source(name, pod=pod, local_rank=int(torchrun["local_rank"]), attempt=int(torchrun["attempt"]))
    if slurm := _SLURM_OUTPUT.fullmatch(name):
        # Each submission has a file of its own, so several of them are attempts, not pods.
        return Source(name, attempt=slurm_jobs.index(int(slurm[1])) if len(slurm_jobs) > 1 else None)
    rank = _RANK_IN_NAME.search(name)
    return Source(name, pod=_LOG_SUFFIXES.sub("", name) or name, rank=int(rank[1]) if rank else None)
