"""Commands that read local files."""

from pathlib import Path
from typing import BinaryIO

import click
import webencodings

from trainsleuth import limits
from trainsleuth.cli import options
from trainsleuth.cli.output import Output
from trainsleuth.operations.logs import diagnose_logs, load_matcher
from trainsleuth.reports.drafts import validate_draft


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.signatures
@options.answering
def logs(output: Output, paths: tuple[str, ...], signatures: Path | None) -> None:
    """Diagnose logs and stack or Flight Recorder dumps: files, folders, or - for standard input.

    Give all the logs of one job together: the culprit is found by comparing them.
    """
    with output.progress() as on_progress:
        verdict = diagnose_logs(paths, matcher=load_matcher(signatures), on_progress=on_progress)
    output.answer(verdict)


@click.command()
@click.argument("report", type=click.File("rb"), default="-")
@click.option(
    "--scenario",
    type=click.Choice(["queue", "failure", "health", "starting", "stopped", "gpu_node"]),
    help="The verdict's scenario.",
)
@click.option("--platform", help="The verdict's platform.")
@click.option("--cause", help="The verdict's cause id.")
@click.option("--evidence", type=click.File("rb"), multiple=True, help="A file with the text that the report quotes.")
@options.answering
def validate(
    output: Output,
    report: BinaryIO,
    scenario: str | None,
    cause: str | None,
    platform: str | None,
    evidence: tuple[BinaryIO, ...],
) -> None:
    """Check a report against the report rules. Exits with 1 if it breaks one."""
    result = validate_draft(
        _text(report), scenario=scenario, cause=cause, platform=platform, evidence=[_text(file) for file in evidence]
    )
    output.answer(result)
    if not result.valid:
        raise SystemExit(options.BLOCKING_FAULT)


def _text(file: BinaryIO) -> str:
    """Reads no more than it takes to see that a file is over the limit."""
    text: str = webencodings.decode(file.read(4 * limits.DRAFT_CHARS + 8), "utf-8")[0]
    return text
