"""Every error that the platforms raise has its words, and they ask only for values that the error carries."""

import ast
import re
from importlib.resources import files
from pathlib import Path
from typing import get_args

import pytest
import rtoml
from jinja2 import Environment, meta

from trainsleuth import platforms
from trainsleuth.platforms.pai import dialect
from trainsleuth.platforms.wire import Fault

PHRASES = rtoml.loads((files("trainsleuth.bundled") / "prompts/phrases/platforms.toml").read_text(encoding="utf-8"))

WORDED_ELSEWHERE = {"unknown_container"}


def raised_kinds():
    of_a_request = {"http_status", "message", "action"}
    of_a_refusal = of_a_request | {"code", "ram_action", "job_id", "region"}
    refusals = [*dict(dialect._KINDS_BY_CODE), "job_not_found", "server_error", "request_rejected"]
    yield from ((kind, of_a_request) for kind in get_args(Fault))
    yield from ((kind, of_a_refusal) for kind in refusals)
    yield from ((kind, {"path", "limit_mib"}) for kind in ("settings_too_big", "recording_too_big"))
    folder = Path(platforms.__file__).parent
    shared = [folder / f"{name}.py" for name in ("connect", "endpoints", "gate", "recording", "wire")]
    for path in [*shared, *sorted(folder.glob("pai/*.py"))]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            raises = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "TrainsleuthError"
            if raises and isinstance(node.args[0], ast.Constant) and node.args[0].value not in WORDED_ELSEWHERE:
                yield node.args[0].value, {keyword.arg for keyword in node.keywords}


@pytest.mark.parametrize(("kind", "values"), list(raised_kinds()))
def test_an_error_has_a_cause_and_a_remedy_in_both_languages(kind, values):
    environment = Environment()
    environment.filters["code"] = str
    for key in (f"error.{kind}", f"remedy.{kind}"):
        assert PHRASES[key].keys() == {"en", "zh"}
        for text in PHRASES[key].values():
            assert meta.find_undeclared_variables(environment.parse(text)) <= values


def test_no_phrase_is_left_unused():
    assert {key[6:] for key in PHRASES if key.startswith("error.")} == {kind for kind, _ in raised_kinds()}


def test_no_phrase_hedges_and_no_cause_gives_advice():
    for key, texts in PHRASES.items():
        text = " ".join(texts.values())
        assert not re.search(r"(?i)\b(might|may|maybe|perhaps|possibly|probably|likely)\b|可能|也许|或许", text), key
        assert key.startswith("remedy.") or not re.search(r"\b(Check|Run|Use|Ask|try|should)\b|请(?!求)|建议", text), (
            key
        )
