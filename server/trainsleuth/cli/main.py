"""The `trainsleuth` command."""

import click

from trainsleuth import __version__
from trainsleuth.cli import assistants, demos, files, gpu, jobs, preflight, usage


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="trainsleuth")
def trainsleuth() -> None:
    """Tell why a distributed training job is stuck, failed or unhealthy. It only ever reads.

    Start with `trainsleuth demo`, which needs no account.
    """


for command in (
    *(jobs.diagnose, jobs.show, jobs.list_jobs, jobs.check, demos.demo),
    *(usage.usage, gpu.gpu, preflight.preflight),
    *(files.logs, files.validate),
    *(assistants.serve, assistants.setup, assistants.skill),
):
    trainsleuth.add_command(command)
