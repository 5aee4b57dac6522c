"""Parses YAML or JSON into values that know their lines. An error gives the line and none of its text."""

import re
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import Located
from trainsleuth.platforms.kubernetes.documents import check_bounds, without_fence
from trainsleuth.platforms.manifests.sources import SourceText

LARGEST_CHARS = 2**20
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TYPED = {f"{_TAG}{name}" for name in ("int", "float", "bool", "null")}
_LONGEST_NUMBER = 100
# Kubernetes, JSON and OmegaConf all read 3e-4 as a number. PyYAML does not.
_EXPONENT = re.compile(r"[-+]?\d[\d_]*(?:\.[\d_]*)?[eE][-+]?\d+", re.ASCII)
# How JSON escapes a character beyond the basic plane, which libyaml refuses.
_SURROGATES = re.compile(r"(?<!\\)\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
# RLark's console previews an empty list so.
_STRAY_LIST = re.compile(r"^\[\] *$", re.MULTILINE)
# A web page or an input method leaves these where YAML needs a plain space or colon.
_ODD_SPACE = re.compile(r"^[ -]*+(?:[\w./-]++(?::[\xa0\u3000]|\uff1a)|[\xa0\u3000])", re.MULTILINE)


def parse(source: SourceText) -> list[Located]:
    """The documents that are not empty."""
    if len(source.text) > LARGEST_CHARS:
        raise TrainsleuthError("manifest_too_big", path=source.name, limit_mib=LARGEST_CHARS // 2**20)
    text = without_fence(source.text).replace("\r\n", "\n")
    if text.lstrip().startswith(("{", "[")):
        text = _SURROGATES.sub(lambda pair: bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"), text)
        text = text.replace("\t", " ")
    try:
        check_bounds(text, source.name)
        builder = _Builder(text, source.name)
        documents = [builder.build(node, node) for node in yaml.compose_all(text, _LOADER)]
    except (yaml.YAMLError, UnicodeError) as error:
        raise _invalid(error, text, source.name) from None
    return [document for document in documents if document.is_set]


def _invalid(error: Exception, text: str, name: str) -> TrainsleuthError:
    if stray := _STRAY_LIST.search(text):
        return TrainsleuthError("console_preview", path=name, line=text.count("\n", 0, stray.start()) + 1)
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        # A quotation or a key that never ends is noticed well after its start.
        is_unfinished = (error.context or "").startswith(("while scanning a simple key", "while scanning a quoted"))
        mark = error.context_mark if is_unfinished and error.context_mark else error.problem_mark
        line, problem = mark.line + 1, error.problem
    else:
        line = text.encode(errors="replace").count(b"\n", 0, getattr(error, "position", 0)) + 1
        problem = getattr(error, "reason", None)
    written = "".join(text.split("\n")[line - 1 : line])
    if odd := _ODD_SPACE.search(text):
        at = text.count("\n", 0, odd.end()) + 1
        if abs(at - line) <= 2:
            return TrainsleuthError("odd_space", path=name, line=at)
    return TrainsleuthError("manifest_invalid", path=name, line=line, problem=problem, has_tab="\t" in written)


class _Builder:
    def __init__(self, text: str, name: str) -> None:
        self._lines = text.split("\n")
        self._text = text
        self._name = name
        self._constructor = SafeConstructor()

    def build(self, node: yaml.Node, key: yaml.Node) -> Located:
        line = key.start_mark.line + 1
        if isinstance(node, yaml.MappingNode):
            return Located(self._entries(node), self._name, line)
        if isinstance(node, yaml.SequenceNode):
            return Located([self.build(each, each) for each in node.value], self._name, line)
        assert isinstance(node, yaml.ScalarNode)
        first = node.start_mark.line + 1
        if node.style == '"' and any(each[:1].strip() for each in self._lines[first : node.end_mark.line + 1]):
            # The console's preview puts a script between quotes as it is, so its later lines are not indented.
            written = self._text[node.start_mark.index + 1 : node.end_mark.index - 1]
            return Located(written.replace('\\"', '"'), self._name, line, first, folded=True)
        return Located(self._scalar(node), self._name, line, first + 1 if node.style == "|" else None)

    def _entries(self, node: yaml.MappingNode) -> dict[str, Located]:
        merged: dict[str, Located] = {}
        own: dict[str, Located] = {}
        for key, value in node.value:
            line, built = key.start_mark.line + 1, self.build(value, key)
            if key.tag == f"{_TAG}merge":
                for each in built.items or [built]:
                    merged = each.entries | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise TrainsleuthError("manifest_template", path=self._name, line=line)
            elif key.value in own:
                raise TrainsleuthError(
                    "duplicate_key", path=self._name, line=line, key=key.value, first=own[key.value].line
                )
            else:
                own[key.value] = built
        return merged | own

    def _scalar(self, node: yaml.ScalarNode) -> Any:
        """Any other tag leaves the text as it is: nothing that a file names is constructed."""
        if len(node.value) > _LONGEST_NUMBER:
            return node.value
        try:
            if node.tag in _TYPED:
                value = self._constructor.construct_object(node)
            else:
                value = float(node.value) if not node.style and _EXPONENT.fullmatch(node.value) else node.value
        except (ValueError, KeyError, IndexError):
            return node.value
        # JSON has no way to write infinity.
        return node.value if isinstance(value, float) and value - value != 0 else value
