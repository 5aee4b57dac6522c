"""Composes a config as Hydra 1.1 does, with a line for every value.

Only Hydra's grammar for overrides is used. Hydra itself keeps global state, scans for plugins, and imports the
packages that a search path names.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import OTHER_VARIABLES, UNKNOWN, Located
from trainsleuth.model.preflight import Config, Finding, fail, warn
from trainsleuth.platforms.manifests.defaults import DefaultsList, Folders, parse_config
from trainsleuth.platforms.manifests.interpolation import GRAMMAR_LOCK, LONGEST_EXPRESSION, Resolver
from trainsleuth.platforms.manifests.sources import SourceText
from trainsleuth.redaction import REDACTED

_DEEPEST_KEY = 20
# Where RLinf's launchers point these. Without one, the search path is still followed on this machine.
_LAUNCHER_FOLDERS = {"EMBODIED_PATH": f"{UNKNOWN}/examples/embodiment"}

_Written = tuple[Located, Override]


def compose(
    source: SourceText,
    overrides: Sequence[Located],
    env: Mapping[str, str],
    allowed: Sequence[Path] | None,
    config_dir: str | None = None,
) -> Config:
    """`env` is the job's environment, and `config_dir` its `--config-dir`. Files outside `allowed` are not touched."""
    primary = parse_config(source)
    if primary["apiVersion"].is_set and primary["kind"].is_set:
        raise TrainsleuthError("manifest_as_config", path=source.name, job_kind=primary["kind"].text[:63])
    findings: list[Finding] = []
    parsed = [(at, each) for at in overrides if (each := _parsed(at, findings))]
    folders = _search_path(source, primary, parsed, env, allowed, findings)
    if config_dir:
        folders.add(config_dir)
    parsed = [(at, each) for at, each in parsed if not re.match(r"hydra(?:[./]|$)", each.key_or_group)]
    of_groups = [(at, each) for at, each in parsed if _names_group(each, folders)]
    added = [at.holding({each.get_key_element().lstrip("+"): each.value()}) for at, each in of_groups if each.is_add()]
    chosen = {
        each.get_key_element().lstrip("+~"): at.holding(None if each.is_delete() else each.value())
        for at, each in of_groups
        if not each.is_add()
    }
    defaults = DefaultsList(folders, chosen)
    parts = [*defaults.parts(primary.with_value({"defaults": primary.with_value(added)})), *defaults.parts(primary)]
    tree = primary.holding({})
    for package, content in reversed(parts):
        tree = _merged(tree, _nested(package, content))
    for key, at in defaults.unused_choices().items() if defaults.is_whole else ():
        close = [each for each in defaults.used if each.partition("@")[0] == key.partition("@")[0]]
        findings.append(fail("override_group", "aborts", at, key=key, close=close[:3]))
    tree = tree.with_value({key: each for key, each in tree.entries.items() if key != "hydra"})
    for at, override in parsed:
        if not _names_group(override, folders):
            tree = _overridden(tree, at, override, findings if defaults.is_whole else [])
    resolver = Resolver(tree, env)
    resolved = resolver.resolve(tree)
    findings += [each for each in resolver.findings if defaults.is_whole or each.rule != "interpolation_key"]
    return Config(
        tree=resolved,
        name=source.path.stem if source.path else "",
        files=[source.name, *dict.fromkeys(reversed(defaults.files))],
        findings=[*reversed(defaults.findings), *reversed(defaults.absences()), *findings],
        is_whole=defaults.is_whole,
    )


def _parsed(at: Located, findings: list[Finding]) -> Override | None:
    key = at.text.partition("=")[0]
    if UNKNOWN in key:
        return None
    text = at.text.replace(REDACTED, UNKNOWN) if len(at.text) <= LONGEST_EXPRESSION else f"{key[:200]}={UNKNOWN}"
    try:
        with GRAMMAR_LOCK:
            (override,) = OverridesParser.create().parse_overrides([text])
    except (HydraException, RecursionError):
        findings.append(fail("override_syntax", "aborts", at, override=at.text))
        return None
    if override.is_sweep_override():
        findings.append(fail("override_sweep", "aborts", at, override=at.text))
        return None
    return override


def _search_path(
    source: SourceText,
    primary: Located,
    overrides: list[_Written],
    env: Mapping[str, str],
    allowed: Sequence[Path] | None,
    findings: list[Finding],
) -> Folders:
    given = [at.holding(each.value()) for at, each in overrides if each.key_or_group == "hydra.searchpath"]
    listed = given[-1] if given else primary["hydra.searchpath"]
    stand_ins = {name: folder for name, folder in _LAUNCHER_FOLDERS.items() if env.get(name, UNKNOWN) == UNKNOWN}
    resolver = Resolver(primary, {**env, **stand_ins})
    folders = Folders(source.path, allowed)
    for entry in resolver.resolve(listed, ("hydra", "searchpath")).items[:_DEEPEST_KEY]:
        folders.add(entry.text)
    findings += resolver.findings
    for entry in listed.items:
        unset = [
            name
            for name in stand_ins
            if env.keys().isdisjoint((name, OTHER_VARIABLES)) and f"oc.env:{name}}}" in entry.text
        ]
        findings += [warn("variable_unset", "aborts_unless_image", entry, name=name) for name in unset]
    return folders


def _names_group(override: Override, folders: Folders) -> bool:
    is_path = "/" in override.key_or_group or override.package is not None
    return not isinstance(override.value(), dict) and (is_path or folders.has_group(override.key_or_group))


def _nested(path: Sequence[str], content: Located) -> Located:
    for key in reversed(path):
        content = content.with_value({key: content})
    return content


def _merged(base: Located, over: Located) -> Located:
    if isinstance(base.value, dict) and isinstance(over.value, dict):
        both = {key: _merged(base.value[key], each) for key, each in over.value.items() if key in base.value}
        return over.with_value(base.value | over.value | both)
    return base if over.value == "???" else over


def _overridden(tree: Located, at: Located, override: Override, findings: list[Finding]) -> Located:
    steps, value = re.findall(r"[^.\[\]]+", override.key_or_group)[:_DEEPEST_KEY], override.value()
    found, key = _trail(tree, steps), override.key_or_group
    exists = len(found) > len(steps)
    if not exists and not (override.is_add() or override.is_force_add()):
        siblings = get_close_matches(steps[len(found) - 1], list(found[-1].entries), 1)
        close = [".".join([*steps[: len(found) - 1], each, *steps[len(found) :]]) for each in siblings]
        if target := re.fullmatch(r"\$\{(\w[\w.]*)\}", found[-1].text):
            # Hydra does not look below `a: ${b}`.
            close = [".".join([target[1], *steps[len(found) - 1 :]])]
        findings.append(fail("override_key", "aborts", at, key=key, close=close))
        if override.is_delete():
            return tree
    if override.is_add() and exists and found[-1].is_set and not isinstance(value, dict | list):
        findings.append(fail("override_exists", "aborts", at, key=key))
    return _updated(tree, steps, None if override.is_delete() else at.holding(value))


def _trail(tree: Located, steps: Sequence[str]) -> list[Located]:
    """The tree, and what each step leads to for as long as one leads anywhere."""
    trail = [tree]
    for step in steps:
        members = trail[-1].entries or {str(index): each for index, each in enumerate(trail[-1].items)}
        if step not in members:
            break
        trail.append(members[step])
    return trail


def _updated(node: Located, steps: Sequence[str], value: Located | None) -> Located:
    """None deletes."""
    if not steps:
        return node if value is None else _merged(node, value)
    members = {str(index): each for index, each in enumerate(node.items)} or dict(node.entries)
    if value is None and len(steps) == 1:
        members.pop(steps[0], None)
    else:
        members[steps[0]] = _updated(members.get(steps[0]) or (value or node).holding(None), steps[1:], value)
    return node.with_value(list(members.values()) if node.items else members)
