"""Fills the templates and phrases in `prompts/`. Every value that goes into one is quoted, unless it is ours."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

import jinja2
import rtoml
from jinja2.bccache import Bucket
from jinja2.runtime import Context

from trainsleuth import __version__, limits
from trainsleuth.bundled import BUNDLED
from trainsleuth.catalog.cause import Text, load_causes
from trainsleuth.logs.quoting import cut
from trainsleuth.model.base import Language, Phrase
from trainsleuth.redaction import redact
from trainsleuth.reports import forms
from trainsleuth.reports.markdown import Markdown, code_span, fenced, inline, table_cell

_VALUE_CHARS = 400


class Wording:
    """Words one answer, and remembers what it quoted: the wording rules do not apply to that."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self.quoted: set[str] = set()

    def render(self, template: str, /, **values: object) -> str:
        return self._fill(f"{template}.md.j2", values).strip()

    def say(self, phrase: Phrase) -> Markdown:
        return Markdown(self._fill(f"{self.language}:{phrase.key}", phrase.values).strip())

    def t(self, key: str, /, **values: object) -> Markdown:
        return self.say(Phrase(key, **values))

    def has(self, key: str) -> bool:
        return key in load_phrases()

    def show(self, value: object) -> Markdown:
        match value:
            case Markdown():
                return value
            case Phrase():
                return self.say(value)
            case datetime():
                return Markdown(f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")
            case float():
                return Markdown(f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}")
            case int():
                return Markdown(value)
            case None:
                return self.t("word.unknown")
        return inline(self.quote(str(value)))

    def quote(self, text: str, limit: int | None = _VALUE_CHARS) -> str:
        one_line = redact(text if limit is None else text[: limits.REDACTED_CHARS]).replace("\n", " ")
        shown = one_line if limit is None else cut(" ".join(one_line.split()), limit)
        self.quoted.add(shown)
        return shown

    def _fill(self, name: str, values: Mapping[str, object]) -> str:
        return (
            _environment().get_template(name).render({"t": self.t, "language": self.language, **values}, wording=self)
        )


@cache
def load_phrases() -> dict[str, Text]:
    files = (BUNDLED / "prompts" / "phrases").iterdir()
    return {key: text for file in files for key, text in rtoml.loads(file.read_text(encoding="utf-8")).items()}


def _source(name: str) -> str:
    language, _, key = name.rpartition(":")
    if language:
        return load_phrases()[key]["zh" if language == "zh" else "en"]
    return (BUNDLED / "prompts").joinpath(*name.split("/")).read_text(encoding="utf-8")


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: Bucket) -> None:
        # A full disk is one of the faults that we are asked about.
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """Compiling them is a sixth of a short run. Jinja keeps them in a temporary folder of the user's own."""
    with suppress(OSError, RuntimeError):
        return _OptionalCache(pattern=f"trainsleuth-{__version__}-%s.cache")
    return None


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        bytecode_cache=_compiled_templates(),
        undefined=jinja2.StrictUndefined,
        finalize=_show,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(forms=forms)
    environment.filters.update(
        code=_code,
        name=_name,
        block=_block,
        cell=_cell,
        listed=_list,
        ours=Markdown,
        cause=_cause,
        fill=_fill_step,
        duration=_duration,
    )
    return environment


def _wording(context: Context) -> Wording:
    wording: Wording = context["wording"]
    return wording


@jinja2.pass_context
def _show(context: Context, value: object) -> Markdown:
    return _wording(context).show(value)


@jinja2.pass_context
def _code(context: Context, value: object) -> Markdown:
    return code_span(_wording(context).quote(str(value)))


@jinja2.pass_context
def _name(context: Context, value: str) -> Markdown:
    """Anyone can name a job, so a name that could read as a sentence is set apart as code."""
    return _code(context, value) if " " in value or not value.isascii() else _show(context, value)


@jinja2.pass_context
def _block(context: Context, lines: Iterable[str]) -> Markdown:
    return fenced(_wording(context).quote(line, limit=None) for line in lines)


@jinja2.pass_context
def _cell(context: Context, value: object) -> Markdown:
    return table_cell(_wording(context).show(value))


@jinja2.pass_context
def _list(context: Context, values: Iterable[Any], separator: str | None = None) -> Markdown:
    wording = _wording(context)
    return Markdown((separator or {"en": ", ", "zh": "、"}[wording.language]).join(map(wording.show, values)))


@jinja2.pass_context
def _cause(context: Context, cause_id: str, part: str = "title") -> Markdown:
    return Markdown(getattr(load_causes()[cause_id], part)[_wording(context).language])


@jinja2.pass_context
def _fill_step(context: Context, step: Text, figures: Mapping[str, str]) -> Markdown:
    shown = {name: value if value.isdecimal() else _code(context, value) for name, value in figures.items()}
    return Markdown(step[_wording(context).language].format_map(shown))


@jinja2.pass_context
def _duration(context: Context, seconds: float) -> Markdown:
    minutes = int(seconds // 60)
    return _wording(context).t("word.duration", hours=minutes // 60, minutes=minutes % 60, seconds=int(seconds))
