"""The command for a job that is about to be submitted."""

import click

from trainsleuth.cli import options
from trainsleuth.cli.output import Output
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict


@click.command()
@options.answering
def preflight(output: Output) -> None:
    raise NotImplementedError


def demo() -> Verdict | Result | None:
    return None
