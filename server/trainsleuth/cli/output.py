"""Prints answers: formatted in a terminal, plain Markdown in a pipe, or JSON."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import click

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Language
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict
from trainsleuth.reports.guard import guard, guard_error
from trainsleuth.reports.wording import Wording


@dataclass(frozen=True)
class Output:
    language: Language
    as_json: bool

    def answer(self, result: Verdict | Result) -> None:
        answer = guard(result, self.language)
        if self.as_json:
            self.data(answer.data)
        else:
            self.markdown(answer.text)

    def error(self, error: TrainsleuthError) -> None:
        answer = guard_error(error, self.language)
        click.echo(answer.text, err=True)
        if self.as_json:
            self.data(answer.data)

    def data(self, data: object) -> None:
        click.echo(json.dumps(data, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None))

    def markdown(self, text: str) -> None:
        if not sys.stdout.isatty():
            click.echo(text)
            return
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(text, code_theme="ansi_dark", hyperlinks=False))

    def remark(self, key: str, **values: object) -> None:
        """Goes to standard error, so that the answer can be piped."""
        click.echo(Wording(self.language).t(key, **values), err=True)

    @contextmanager
    def progress(self) -> Iterator[Callable[[int, int], None]]:
        if not sys.stderr.isatty():
            yield lambda done, total: None
            return
        from rich.console import Console

        label = Wording(self.language).t("cli.reading")
        with Console(stderr=True).status(f"{label}…") as status:
            yield lambda done, total: status.update(f"{label} {done}/{total}")
