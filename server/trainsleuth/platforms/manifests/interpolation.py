"""Resolves `${...}` with OmegaConf's grammar alone: its resolvers are global, and read our own environment."""

import operator
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from omegaconf import grammar_parser
from omegaconf.errors import OmegaConfBaseException
from omegaconf.grammar_visitor import GrammarVisitor

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import OTHER_VARIABLES, UNKNOWN, Located
from trainsleuth.model.preflight import Finding, fail, warn

# ANTLR's parsers share their prediction tables between threads.
GRAMMAR_LOCK = threading.RLock()
LONGEST_EXPRESSION = 4000

_MOST_WORK = 300_000
_PARSE_WORK = 10
_LONGEST_CHAIN = 20
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "multiply": operator.mul,
    "int_div": operator.floordiv,
    "subtract": operator.sub,
}
_PLAIN_REFERENCE = re.compile(r"\$\{([\w.]+)\}", re.ASCII)

KeyPath = tuple[str, ...]


class _UnresolvedError(Exception):
    def __init__(self, rule: str, name: str = "") -> None:
        self.rule, self.name = rule, name


class Resolver:
    def __init__(self, root: Located, env: Mapping[str, str]) -> None:
        self._root = root
        self._env = env
        self._done: dict[KeyPath, Located] = {}
        self._open: list[tuple[KeyPath, Located]] = []
        self._work = 0
        self.findings: list[Finding] = []

    def resolve(self, node: Located, path: KeyPath = ()) -> Located:
        if isinstance(node.value, dict):
            return node.with_value({key: self.resolve(each, (*path, key)) for key, each in node.value.items()})
        if isinstance(node.value, list):
            return node.with_value([self.resolve(each, (*path, str(at))) for at, each in enumerate(node.value)])
        if "${" not in node.text:
            return node
        if any(path == opened for opened, _ in self._open):
            raise _UnresolvedError("interpolation_cycle")
        if path not in self._done:
            self._done[path] = node.holding(self._value(node, path))
        return self._done[path]

    def _value(self, node: Located, path: KeyPath) -> Any:
        if len(self._open) >= _LONGEST_CHAIN or len(node.text) > LONGEST_EXPRESSION:
            return UNKNOWN
        self._open.append((path, node))
        try:
            return self._evaluate(node.text)
        except _UnresolvedError as error:
            self.findings.append(fail(error.rule, "aborts", node, key=".".join(path), name=error.name))
        except OmegaConfBaseException:
            self.findings.append(fail("interpolation_syntax", "aborts", node, key=".".join(path), name=""))
        except RecursionError:
            pass
        finally:
            self._open.pop()
        return UNKNOWN

    def _evaluate(self, text: str, rule: str = "configValue", mode: str = "DEFAULT_MODE") -> Any:
        if plain := _PLAIN_REFERENCE.fullmatch(text):
            return self._reference(plain[1])
        self._spend(_PARSE_WORK * len(text))
        with GRAMMAR_LOCK:
            tree = grammar_parser.parse(text, parser_rule=rule, lexer_mode=mode)
        return GrammarVisitor(lambda key, memo: self._reference(key), self._call, None).visit(tree)

    def _reference(self, key: str) -> Any:
        dots = len(key) - len(key.lstrip("."))
        steps = (*(self._open[-1][0][:-dots] if dots else ()), *re.findall(r"[^.\[\]]+", key))
        node, is_resolved = self._root, False
        for depth, step in enumerate(steps):
            if "${" in node.text and not is_resolved:
                node, is_resolved = self.resolve(node, steps[:depth]), True
            if UNKNOWN in step or not node.is_known:
                return UNKNOWN
            found = node.entries.get(step) or {str(at): each for at, each in enumerate(node.items)}.get(step)
            if found is None:
                raise _UnresolvedError("interpolation_key", key)
            node = found
        node = node if is_resolved else self.resolve(node, steps)
        if node.value == "???":
            raise _UnresolvedError("interpolation_key", key)
        below = dict(node.walk())
        self._spend(sum(1 + len(each.text) // 8 for each in below.values()))
        return node.plain if all(place.count(".") < _LONGEST_CHAIN for place in below) else UNKNOWN

    def _call(self, name: str, args: tuple[Any, ...], args_str: tuple[str, ...]) -> Any:
        if args and any(UNKNOWN in str(each) for each in (args if name in _ARITHMETIC else args[:1])):
            return args[0] if name == "oc.decode" else UNKNOWN
        match name, args:
            case "oc.env", (str(variable), *default):
                return self._variable(variable, default)
            case "oc.select", (str(key), *default):
                try:
                    return self._reference(key)
                except _UnresolvedError:
                    return default[0] if default else None
            case "oc.decode", (text,):
                is_short = isinstance(text, str) and len(text) <= LONGEST_EXPRESSION
                return self._evaluate(text, "singleElement", "VALUE_MODE") if is_short and "${" not in text else text
            case "not", (value,):
                return not value
            case "torch.dtype", (dtype,):
                return f"torch.{dtype}"
            case _, (int() | float() as left, int() | float() as right) if name in _ARITHMETIC:
                if name == "int_div" and not right:
                    raise _UnresolvedError("interpolation_syntax")
                return result if abs(result := _ARITHMETIC[name](left, right)) < 2**63 else UNKNOWN
        # A fork can register resolvers of its own, and Hydra's, such as `now`, depend on the run.
        return UNKNOWN

    def _variable(self, name: str, default: list[Any]) -> str | None:
        if name in self._env:
            self._spend(len(self._env[name]) // 8)
            return self._env[name]
        if OTHER_VARIABLES in self._env:
            return UNKNOWN
        if default:
            return None if default[0] is None else str(default[0])
        self.findings.append(warn("variable_unset", "aborts_unless_image", self._open[-1][1], name=name))
        return UNKNOWN

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            at = self._open[-1][1]
            raise TrainsleuthError("config_expands", path=at.file, line=at.line)


# OmegaConf warns of an empty argument, with the text of the expression, which is the user's to see and not our log's.
warnings.filterwarnings("ignore", category=UserWarning, module=r"omegaconf\.grammar_visitor")
