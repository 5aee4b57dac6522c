"""Commands that read a platform."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainsleuth import limits
from trainsleuth.cli import options
from trainsleuth.cli.connection import ask
from trainsleuth.cli.output import Output
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Scenario, Verdict
from trainsleuth.operations.logs import diagnose_logs, load_matcher

if TYPE_CHECKING:
    from trainsleuth.platforms.base import Platform


def diagnose_live(output: Output, source: dict[str, Any], signatures: Path | None = None, **request: Any) -> Verdict:
    from trainsleuth.operations.diagnose import diagnose_job

    matcher = load_matcher(signatures)
    with output.progress() as show_progress:

        async def on_progress(done: int, total: int) -> None:
            show_progress(done, total)

        return ask(
            lambda platform: diagnose_job(platform, matcher=matcher, on_progress=on_progress, **request), **source
        )


@click.command()
@click.argument("job_id", metavar="JOB", required=False)
@options.account
@click.option(
    "-f",
    "--filename",
    metavar="PATH",
    multiple=True,
    help="Read saved `kubectl get -o yaml|json` output and pod logs, not a cluster: a file, a folder or -.",
)
@options.setting("--scenario", type=click.Choice(["queue", "failure", "health"]), help="By default the status decides.")
@options.setting("--utilisation", is_flag=True, help="Add GPU utilisation to a health report.")
@options.setting("--record", type=options.FILE, help="Save the redacted traffic to this file.")
@options.replay
@options.signatures
@options.answering
def diagnose(
    output: Output,
    scenario: Scenario | None,
    utilisation: bool,
    signatures: Path | None,
    filename: tuple[str, ...],
    **source: Any,
) -> None:
    """Diagnose one job.

    JOB is its id, its console URL or NAMESPACE/NAME.
    """
    if filename:
        if source["record"] or source["replay"]:
            raise click.UsageError("--filename cannot be combined with --record or --replay.")
        matcher, job_id = load_matcher(signatures), source["job_id"]
        output.answer(diagnose_logs(filename, matcher=matcher, must_be_saved=True, job_id=job_id, scenario=scenario))
        return
    output.answer(diagnose_live(output, source, signatures, scenario=scenario, utilisation=utilisation))
    if source["record"]:
        output.remark("cli.recorded", path=str(source["record"]))


@click.command()
@click.argument("what", type=click.Choice(["job", "events", "logs", "sanity", "quota"]))
@click.argument("job_id", metavar="JOB", required=False)
@options.account
@options.setting("--pod-id", help="For logs and events: the pod, such as worker-1. Logs default to the first.")
@options.setting("--max-lines", type=int, default=limits.LOG_LINES, help=f"At most {limits.LOG_LINES}.")
@options.setting("--max-events", type=int, help=f"At most {limits.JOB_EVENTS} of a job, {limits.POD_EVENTS} of a pod.")
@options.replay
@options.signatures
@options.answering
def show(
    output: Output,
    what: str,
    pod_id: str | None,
    max_lines: int,
    max_events: int | None,
    signatures: Path | None,
    **source: Any,
) -> None:
    """Show a job's details, events, logs, sanity checks or quota."""
    from trainsleuth.operations import facts

    async def read(platform: "Platform") -> Result:
        limit = {} if max_events is None else {"max_events": max_events}
        match what:
            case "events" if pod_id:
                return await facts.get_pod_events(platform, pod_id, **limit)
            case "events":
                return await facts.get_job_events(platform, **limit)
            case "logs":
                return await facts.get_pod_logs(platform, pod_id, max_lines)
            case "sanity":
                return await facts.sanity_check_results(platform)
            case "quota":
                return await facts.quota_diagnosis(platform, load_matcher(signatures))
        return await facts.get_job(platform)

    output.answer(ask(read, **source))


@click.command("jobs")
@options.account
@options.namespace
@options.setting("--status", help="Only jobs with this status, such as Running, Queuing or Failed.")
@options.setting("--max-jobs", type=int, default=20, help=f"At most {limits.LISTED_JOBS}.")
@options.answering
def list_jobs(output: Output, status: str | None, max_jobs: int, **source: Any) -> None:
    """List jobs, newest first."""
    from trainsleuth.operations import facts

    output.answer(ask(lambda platform: facts.list_jobs(platform, status, max_jobs), **source))


@click.command()
@click.argument("job_id", metavar="[JOB]", required=False)
@options.account
@options.namespace
@options.answering
def check(output: Output, **source: Any) -> None:
    """Check the credentials and permissions.

    Each call is tried on JOB, or on the newest job.
    """
    import asyncio

    from trainsleuth.operations import facts
    from trainsleuth.platforms.base import Target

    output.answer(asyncio.run(facts.check_setup(Target(**source))))
