"""Commands that read a platform."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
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


def diagnose_live(
    output: Output, source: dict[str, Any], signatures: Path | None = None, logs: Sequence[str] = (), **request: Any
) -> Verdict:
    from trainsleuth.operations.diagnose import diagnose_job
    from trainsleuth.operations.supplied import read_supplied
    from trainsleuth.platforms.recording import Recording

    matcher = load_matcher(signatures)
    with output.progress() as show_progress:

        async def on_progress(done: int, total: int) -> None:
            show_progress(done, total)

        recordings = [Recording.load(path) for path in source.get("replay", ())]
        operation = partial(
            diagnose_job,
            matcher=matcher,
            on_progress=on_progress,
            supplied=read_supplied(logs, None, matcher),
            recordings=recordings,
            account={name: source.get(name) for name in ("profile", "context")},
            **request,
        )
        source = {**source, "replay": recordings}
        return ask(operation, **source)


@click.command()
@click.argument("job_id", metavar="[JOB]", required=False)
@options.account
@options.namespace
@options.user
@options.setting(
    "--logs",
    metavar="PATH",
    multiple=True,
    help="Logs, stack dumps or events to read beside the job: a file, folder or -.",
)
@click.option(
    "-f",
    "--filename",
    metavar="PATH",
    multiple=True,
    help="Read saved `kubectl get -o yaml|json` output and pod logs, not a cluster: a file, a folder or -.",
)
@options.setting("--scenario", type=click.Choice(["queue", "failure", "health"]), help="By default the status decides.")
@options.setting("--utilisation", is_flag=True, help="Add GPU utilisation to a health report.")
@options.setting(
    "--deadline",
    type=float,
    default=limits.DEADLINE_SECONDS,
    show_default=True,
    help="Seconds after which the best verdict so far is given.",
)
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
    logs: tuple[str, ...],
    deadline: float,
    **source: Any,
) -> None:
    """Diagnose one job.

    JOB is its id, display name, console URL or NAMESPACE/NAME. Without it, your newest job is diagnosed.
    """
    if filename:
        if source["record"] or source["replay"]:
            raise click.UsageError("--filename cannot be combined with --record or --replay.")
        matcher, job_id = load_matcher(signatures), source["job_id"]
        output.answer(
            diagnose_logs(filename + logs, matcher=matcher, must_be_saved=True, job_id=job_id, scenario=scenario)
        )
        return
    verdict = diagnose_live(
        output, source, signatures, logs, scenario=scenario, utilisation=utilisation, deadline_seconds=deadline
    )
    output.answer(verdict)
    # The fixed forms have no place for it.
    if verdict.chosen_by:
        output.remark("report.chosen", by=verdict.chosen_by, job_id=verdict.job_id)
    if source["record"]:
        output.remark("cli.recorded", path=str(source["record"]))


@click.command()
@click.argument("what", type=click.Choice(["job", "events", "logs", "sanity", "quota"]))
@click.argument("job_id", metavar="[JOB]", required=False)
@options.account
@options.namespace
@options.user
@options.setting("--pod-id", help="For logs and events: the pod, such as worker-1. Logs default to the first.")
@options.setting("--rank", type=int, help="For logs: a global rank, in place of a pod.")
@options.setting("--attempt", type=int, help="For logs: 1 is the first attempt, -1 the one before the latest.")
@options.setting("--container", "-c", help="For logs: another container of the pod.")
@options.period
@options.setting("--contains", help="For logs: only lines with this literal text, in any case.")
@options.setting("--context-lines", "-C", type=int, default=limits.CONTEXT_LINES, help="Lines around each match.")
@options.setting("--max-lines", type=int, default=limits.LOG_LINES, help=f"At most {limits.LOG_LINES}.")
@options.setting("--max-events", type=int, help=f"At most {limits.JOB_EVENTS} of a job, {limits.POD_EVENTS} of a pod.")
@options.replay
@options.signatures
@options.answering
def show(output: Output, what: str, max_events: int | None, signatures: Path | None, **source: Any) -> None:
    """Show a job's details, events, logs, sanity checks or quota."""
    from trainsleuth.operations import facts, search

    query = search.LogQuery(**{field.name: source.pop(field.name) for field in fields(search.LogQuery)})

    async def read(platform: "Platform") -> Result:
        limit = {} if max_events is None else {"max_events": max_events}
        match what:
            case "events" if query.pod_id:
                return await facts.get_pod_events(platform, query.pod_id, **limit)
            case "events":
                return await facts.get_job_events(platform, **limit)
            case "logs":
                return await search.get_pod_logs(platform, query, load_matcher(signatures))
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
@options.setting("--mine", is_flag=True, help="Only your own jobs.")
@options.setting("--user", help="Only this user's jobs, by name or id.")
@options.setting("--name", help="Only jobs whose name contains this.")
@options.setting("--node", help="Only jobs that ran on this node.")
@options.period
@options.setting("--max-jobs", type=int, default=20, help=f"At most {limits.LISTED_JOBS}.")
@options.answering
def list_jobs(output: Output, max_jobs: int, **source: Any) -> None:
    """List jobs, newest first."""
    from trainsleuth.operations import facts

    filters = {name: source.pop(name) for name in ("status", "mine", "user", "name", "node", "since", "until")}
    output.answer(ask(lambda platform: facts.list_jobs(platform, max_jobs, **filters), **source))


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
