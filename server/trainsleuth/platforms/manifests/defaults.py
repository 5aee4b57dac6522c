"""Hydra's defaults list: which files make up a config, where each one goes, and in what order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import UNKNOWN, Located
from trainsleuth.model.preflight import Finding, fail, warn
from trainsleuth.platforms.files.discovery import is_allowed
from trainsleuth.platforms.manifests.parsing import LARGEST_CHARS, parse
from trainsleuth.platforms.manifests.sources import SourceText, read_file

_MOST_FILES = 200
_MOST_ABSENCES = 20
_DEEPEST = 20
_MOST_VALUES = 200_000
# An ordinary comment above it ends the header.
_HEADER = re.compile(r"\s*+#[ \t]*@package[ \t]+(\S+)")

Package = tuple[str, ...]


def parse_config(source: SourceText) -> Located:
    documents = parse(source) or [Located({}, source.name, 1)]
    if len(documents) > 1 or not isinstance(documents[0].value, dict):
        raise TrainsleuthError("not_a_config", path=source.name, line=documents[-1].line)
    return documents[0]


class Folders:
    """The search path, as folders of this machine."""

    def __init__(self, primary: Path | None, allowed: Sequence[Path] | None) -> None:
        self._allowed = allowed
        self._roots = [primary.parent] if primary else []
        self._is_checkout = True
        self.entries: list[str] = []

    def add(self, entry: str) -> None:
        """An entry names a folder in the container. Its twin here ends the same, below an ancestor of the config."""
        self.entries.append(entry.replace(UNKNOWN, "…"))
        parts = PurePosixPath(entry.removeprefix("file://").rpartition(UNKNOWN)[2].lstrip("/")).parts[-_DEEPEST:]
        ancestors = (self._roots[0], *self._roots[0].parents) if self._roots and "pkg://" not in entry else ()
        twins = ((ancestor, parts[start:]) for start in range(len(parts)) for ancestor in ancestors)
        ancestor, shared = next(
            (each for each in twins if self._holds(each[0].joinpath(*each[1]), folder=True)), (Path(), ())
        )
        self._roots += [ancestor.joinpath(*shared)] if shared else []
        # Any project has a folder named `config`.
        self._is_checkout = self._is_checkout and len(shared) > 1

    def find(self, name: str) -> Path | None:
        paths = (root / f"{name.removesuffix('.yaml')}.yaml" for root in self._roots)
        return next((path for path in paths if self._holds(path, folder=False)), None)

    def has_group(self, group: str) -> bool:
        return bool(group) and any(self._holds(root / group, folder=True) for root in self._roots)

    def options(self, group: str) -> list[str]:
        folders = [root / group for root in self._roots if self._holds(root / group, folder=True)]
        return [path.stem for folder in folders for path in folder.glob("*.yaml")]

    def rules_out(self, names: Sequence[str]) -> bool:
        """Whether files that are not here are not in the container either.

        Outside a checkout, a group with no folder shows that these are a user's own files, and the image has the rest.
        """
        paths = [root / f"{name}.yaml" for root in self._roots for name in names]
        if not paths or not all(is_allowed(path, self._allowed) for path in paths):
            return False
        return self._is_checkout or all(self.has_group(name.rpartition("/")[0]) for name in names)

    def _holds(self, path: Path, *, folder: bool) -> bool:
        try:
            return is_allowed(path, self._allowed) and (path.is_dir() if folder else path.is_file())
        except (OSError, ValueError):
            return False


@dataclass(frozen=True)
class _Entry:
    at: Located
    # Absolute, without a slash at either end.
    group: str
    package: Package
    has_own_package: bool
    options: list[str]
    keywords: list[str]
    # Written as `group: option`, which an override can change.
    is_choice: bool

    @property
    def key(self) -> str:
        """As the command line names it."""
        is_default = self.package == tuple(filter(None, self.group.split("/")))
        return self.group if is_default else f"{self.group}@{'.'.join(self.package) or '_global_'}"


class DefaultsList:
    def __init__(self, folders: Folders, chosen: dict[str, Located]) -> None:
        """`chosen` has the command line's option for each group, or None for one that it deletes."""
        self._folders = folders
        self._chosen = dict(chosen)
        self._size = self._values = 0
        self._absent: dict[str, Located] = {}
        self.used: dict[str, str] = {}
        self.files: list[str] = []
        self.findings: list[Finding] = []
        self.is_whole = True

    def parts(
        self, config: Located, group: str = "", package: Package = (), above: tuple[str, ...] = ()
    ) -> Iterator[tuple[Package, Located]]:
        """Each file's content with its package, the last to be merged first: a later choice overrides an earlier."""
        own = config.with_value({key: each for key, each in config.entries.items() if key != "defaults"})
        listed = config["defaults"].items
        if config["defaults"].is_set and not isinstance(config["defaults"].value, list):
            self._give_up(fail("defaults_entry", "aborts", config["defaults"]))
        entries = [None if each.value == "_self_" else self._entry(each, group, package) for each in listed]
        for entry in entries:
            if entry and "override" in entry.keywords:
                self._chosen.setdefault(entry.key, entry.at.holding(entry.options))
        if not any(each.value == "_self_" for each in listed):
            yield package, own
        for written, entry in reversed(list(zip(listed, entries, strict=True))):
            if written.value == "_self_":
                yield package, own
            elif entry and "override" not in entry.keywords:
                yield from self._chosen_parts(entry, above)

    def unused_choices(self) -> dict[str, Located]:
        return {key: at for key, at in self._chosen.items() if key not in self.used}

    def absences(self) -> list[Finding]:
        absent = list(self._absent.items())[:_MOST_ABSENCES]
        if self._folders.rules_out([name for name, _ in absent]):
            return [self._missing(name, at) for name, at in absent]
        names = [name for name, _ in reversed(absent)]
        return [self._unread(names, at) for _, at in absent[-1:]]

    def _unread(self, names: list[str], at: Located) -> Finding:
        return warn("group_unread", "config_partial", at, names=names, folders=self._folders.entries[:3])

    def _entry(self, at: Located, parent: str, package: Package) -> _Entry | None:
        if len(at.entries) != 1 and not isinstance(at.value, str):
            self._give_up(fail("defaults_entry", "aborts", at))
            return None
        written, value = next(iter(at.entries.items()), (at.text, at))
        *keywords, name = written.split() or [""]
        path, has_package, named = name.partition("@")
        options = [each.text for each in value.items or [value] if each.is_set]
        if not at.entries:
            is_absolute, (path, _, option) = path.startswith("/"), path.rpartition("/")
            path, options = path or "/" * is_absolute, [option]
        group = (path if path.startswith("/") else f"{parent}/{path}").strip("/")
        if group.partition("/")[0] == "hydra":
            return None
        inner = _package(named if has_package else path.replace("/", "."), package, group)
        return _Entry(at, group, inner, bool(has_package), options, keywords, bool(at.entries))

    def _chosen_parts(self, entry: _Entry, above: tuple[str, ...]) -> Iterator[tuple[Package, Located]]:
        at, options = entry.at, entry.options
        if entry.is_choice and (choice := self._chosen.get(entry.key)):
            at, options = choice, [each.text for each in choice.items or [choice] if each.is_set]
        if entry.is_choice:
            self.used[entry.key] = ",".join(options)
        for option in reversed(options):
            name = f"{entry.group}/{option}".strip("/")
            if "${" in name or UNKNOWN in name:
                self._give_up(self._unread([name], at))
            elif name in above or len(above) >= _DEEPEST:
                self._give_up(fail("defaults_cycle", "aborts", at, name=name))
            elif path := self._folders.find(name):
                source, config = self._read(path, f"{name.removesuffix('.yaml')}.yaml")
                header = None if entry.has_own_package else _HEADER.match(source.text)
                package = _package(header[1], (), entry.group) if header else entry.package
                yield from self.parts(config, entry.group, package, (*above, name))
            elif "optional" not in entry.keywords:
                self.is_whole = False
                self._absent.setdefault(name, at)

    def _read(self, path: Path, name: str) -> tuple[SourceText, Located]:
        source = read_file(path, name)
        config = parse_config(source)
        self.files.append(name)
        self._size += len(source.text)
        self._values += sum(1 for _ in config.walk())
        if len(self.files) > _MOST_FILES or self._size > 2 * LARGEST_CHARS or self._values > _MOST_VALUES:
            raise TrainsleuthError("config_expands", path=name, line=1)
        return source, config

    def _missing(self, name: str, at: Located) -> Finding:
        group, _, option = name.rpartition("/")
        close = get_close_matches(option, self._folders.options(group), 3)
        return fail("group_missing", "aborts", at, name=name, close=close)

    def _give_up(self, finding: Finding) -> None:
        self.is_whole = False
        self.findings.append(finding)


def _package(written: str, parent: Package, group: str) -> Package:
    package = list(parent)
    for part in written.replace("_group_", group.replace("/", ".")).split(".")[:_DEEPEST]:
        if part == "_global_":
            package.clear()
        elif part not in ("", "_here_"):
            package.append(part)
    return tuple(package[-_DEEPEST:])
