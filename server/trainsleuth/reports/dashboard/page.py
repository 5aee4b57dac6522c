"""Puts a usage result into the page, as data. The scripts show it as text, and the page's policy runs no others."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any

from trainsleuth.model.base import Language
from trainsleuth.model.usage_result import Task, UsageResult
from trainsleuth.redaction import redact
from trainsleuth.reports.usage import whole
from trainsleuth.reports.wording import Wording, load_phrases

_SCRIPTS = ("elements.js", "charts.js", "tasks.js", "idle.js", "main.js")
_LABEL_PREFIX = "dashboard."

_PAGE = """<!doctype html>
<html lang="{language}">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<noscript>{no_script}</noscript>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</body>
</html>
"""


def dashboard(result: UsageResult, data: dict[str, Any], language: Language) -> str:
    """`data` is `whole(result)`, which takes too long to make twice."""
    labels = {
        key.removeprefix(_LABEL_PREFIX): text[language]
        for key, text in load_phrases().items()
        if key.startswith(_LABEL_PREFIX)
    }
    data = data | {
        # Without their keys, which would be most of the file.
        "tasks": [list(task.values()) for task in data["tasks"]],
        "task_keys": list(Task.model_fields),
        "idle_views": [whole(view, language) for view in result.idle_views],
        "sentences": _sentences(result, Wording(language)),
        "labels": labels,
    }
    style, script = _asset("style.css"), "\n".join(map(_asset, _SCRIPTS))
    return _PAGE.format(
        language={"en": "en", "zh": "zh-Hans"}[language],
        title=labels["title"],
        no_script=labels["no_script"],
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}",
        style=style,
        script=script,
        # Without a "<", no name can end the element.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _sentences(result: UsageResult, wording: Wording) -> dict[str, list[str]]:
    """Those that it shares with the report."""
    t, waiting = wording.t, result.waiting
    sentences = {
        "scope": [t("usage.scope", result=result)],
        "partial": [t("usage.partial", listed=result.listed, total=result.platform_total)] if result.partial else [],
        "gaps": [t("report.gap", gap=gap) for gap in result.gaps],
        "waiting": [
            t("usage.waiting", waiting=waiting, partial=result.partial),
            t("usage.waiting_job", waiting=waiting),
        ]
        if waiting
        else [],
    }
    return {name: [redact(each) for each in said] for name, said in sentences.items()}


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
