"""The command for a GPU node."""

import click

from trainsleuth.cli import options
from trainsleuth.cli.output import Output
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict


@click.command()
@options.answering
def gpu(output: Output) -> None:
    raise NotImplementedError


def demo() -> Verdict | Result | None:
    return None
