"""The command for who holds the resources."""

import click

from trainsleuth.cli import options
from trainsleuth.cli.output import Output
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict


@click.command()
@options.answering
def usage(output: Output) -> None:
    raise NotImplementedError


def demo() -> Verdict | Result | None:
    return None
