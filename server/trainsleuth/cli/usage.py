"""The command for who holds the resources."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from trainsleuth.bundled import BUNDLED
from trainsleuth.cli import options
from trainsleuth.cli.connection import ask
from trainsleuth.cli.output import Output
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.results import Result
from trainsleuth.model.usage import LOW_PERCENT, WorkloadType

if TYPE_CHECKING:
    from trainsleuth.model.usage_result import UsageResult

_DEMO = BUNDLED / "demos" / "usage.json"
_FILTERS = ("pool", "workload_type", "user", "since", "until", "threshold")


@click.command()
@click.argument("job_id", metavar="[JOB]", required=False)
@options.account
@options.namespace
@options.setting("--pool", help="Only this quota, queue or namespace.")
@options.setting("--workload-type", type=click.Choice(get_args(WorkloadType), case_sensitive=False), help="Only these.")
@options.setting("--user", help="Only this user, by name or id.")
@options.setting("--since", help="The period's start, such as 24h, 30d or 2026-03-01. By default 7d.")
@options.setting("--until", help="The period's end. By default now.")
@options.setting("--threshold", type=float, default=LOW_PERCENT, show_default=True, help="Low GPU use, in percent.")
@options.setting("--html", type=options.FILE, help="Also write a self-contained dashboard to this file.")
@click.option("--demo", "use_demo", is_flag=True, help="Use the bundled synthetic cluster, offline.")
@options.setting("--record", type=options.FILE, help="Save the redacted traffic to this file.")
@options.replay
@options.answering
def usage(output: Output, html: Path | None, use_demo: bool, **source: Any) -> None:
    """Show who holds the GPUs, which sit unused, and how idle (spot) tasks fare.

    With a queued JOB, also show who holds what it waits for.
    """
    from trainsleuth.reports.usage import fitted, whole

    if use_demo and any(source[name] for name in ("job_id", "since", "until", "replay")):
        raise click.UsageError("--demo has one fixed period, and takes no JOB, --since, --until or --replay.")
    result = _read(source | {"replay": [_DEMO]} if use_demo else source, for_dashboard=html is not None)
    data = whole(result, output.language) if html or output.as_json else {}
    if html:
        from trainsleuth.reports.dashboard.page import dashboard

        try:
            html.write_text(dashboard(result, data, output.language), encoding="utf-8")
        except OSError as error:
            raise TrainsleuthError("cannot_write", path=str(html), problem=error.strerror) from error
    if output.as_json:
        output.data(data)
    else:
        output.answer(fitted(result, output.language))
    if html:
        output.remark("usage.dashboard_written", path=str(html))
    if source["record"]:
        output.remark("cli.recorded", path=str(source["record"]))


def demo() -> Result:
    from trainsleuth.reports.usage import fitted

    return fitted(_read({"replay": [_DEMO]}), "en")


def _read(source: dict[str, Any], *, for_dashboard: bool = False) -> "UsageResult":
    from trainsleuth.operations.usage import UsageRequest, resource_usage

    request = UsageRequest(
        **{name: source[name] for name in (*_FILTERS, "job_id", "region", "cluster") if name in source}
    )
    target = {name: value for name, value in source.items() if name not in _FILTERS}
    return ask(lambda platform: resource_usage(platform, request, for_dashboard=for_dashboard), **target)
