"""The command for a job that is about to be submitted."""

from importlib.resources import as_file
from pathlib import Path
from typing import Any

import click

from trainsleuth.bundled import BUNDLED
from trainsleuth.cli import options
from trainsleuth.cli.output import Output
from trainsleuth.model.results import Result


@click.command()
@click.argument("job", metavar="JOB.yaml")
@options.setting("--config", metavar="FILE", help="The RLinf config that the run script names, beside its groups.")
@options.setting("--nodes", metavar="FILE", help="Saved nodes, and on Kubernetes quotas. By default RLark's gateway.")
@options.setting("--registry", is_flag=True, help="Ask each image's registry about it.")
@options.setting("--launch-record", metavar="FILE", help="Count this record's attestations, and report any drift.")
@click.option("--init-launch-record", type=options.FILE, metavar="FILE", help="Draft a launch record in a new file.")
@options.setting("--strict", is_flag=True, help="Also exit with 1 when something is unchecked or unattested.")
@options.setting("--show-config", is_flag=True, help="Print the whole final config.")
@click.option("--name", help="Which job, when the file holds several.")
@options.setting(
    "--context", help="Read nodes and quotas from this kubeconfig context. Without it, no cluster is read."
)
@options.setting("--namespace", "-n", help="The namespace of a manifest that names none.")
@options.answering
def preflight(output: Output, init_launch_record: Path | None, strict: bool, **request: Any) -> None:
    """Check an RLark Job or a Kubernetes manifest before it is submitted. Exits with 1 if a check fails.

    Nothing that the job names is run or imported. JOB.yaml can be JSON, or - for standard input.
    """
    import asyncio

    from trainsleuth.operations.preflight import Access, Request, check_job

    checked = asyncio.run(check_job(Request(**request), Access()))
    if init_launch_record:
        checked.write_record(init_launch_record, output.language)
    output.answer(checked.result)
    if init_launch_record:
        output.remark("preflight.record_written", path=str(init_launch_record))
    if not checked.result.ready or (strict and checked.result.outcome != "ready"):
        raise SystemExit(options.BLOCKING_FAULT)


def demo() -> Result:
    import asyncio

    from trainsleuth.operations.preflight import Access, Request, check_job

    with as_file(BUNDLED / "demos" / "preflight") as folder:
        request = Request("job.yaml", config="config/ppo_pick_place.yaml", nodes="nodes.yaml")
        return asyncio.run(check_job(request, Access(folders=[folder]))).result
