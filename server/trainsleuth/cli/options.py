"""Options that commands share. Each can also be set by the `TRAINSLEUTH_` variable of its name."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trainsleuth.cli.output import Output
from trainsleuth.errors import TrainsleuthError, internal_error
from trainsleuth.model.base import Language

Command = Callable[..., None]

BLOCKING_FAULT = 1
COULD_NOT_RUN = 2
FILE = click.Path(path_type=Path, readable=False)


def setting(flag: str, *short: str, **attributes: Any) -> Callable[[Command], Command]:
    variable = "TRAINSLEUTH_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *short, envvar=variable, show_envvar=True, **attributes)


def answering(command: Command) -> Command:
    """Adds `--json` and `--lang`, hands the command an `Output`, and turns any failure into one message."""

    @click.option("--json", "as_json", is_flag=True, envvar="TRAINSLEUTH_JSON", help="Print JSON in place of Markdown.")
    @click.option(
        "--lang",
        "--language",
        "language",
        type=click.Choice(["en", "zh"], case_sensitive=False),
        default="en",
        envvar=["TRAINSLEUTH_LANGUAGE", "TRAINSLEUTH_LANG"],
        help="The language of the answer.",
    )
    @functools.wraps(command)
    def run(*, as_json: bool, language: Language, **arguments: Any) -> None:
        output = Output(language, as_json)
        try:
            command(output, **arguments)
        except (click.ClickException, BrokenPipeError):
            raise
        except Exception as error:
            output.error(error if isinstance(error, TrainsleuthError) else internal_error(error))
            raise SystemExit(COULD_NOT_RUN) from error

    return run


def account(command: Command) -> Command:
    for option in (
        setting("--cluster", help="The SiFlow cluster. By default SIFLOW_CLUSTER."),
        setting("--context", help="The kubeconfig context. By default the current one."),
        setting("--profile", help="The aliyun CLI profile to take credentials from."),
        setting("--workspace", help="The workspace id."),
        setting("--region", help="Such as cn-hangzhou. By default from the URL, the environment or the profile."),
        setting("--platform", help="pai, kubernetes, siflow or rlark. By default by the id, or the only one set up."),
    ):
        command = option(command)
    return command


def period(command: Command) -> Command:
    until = setting("--until", help="The end of the period, in the same forms.")
    return setting("--since", help="A span before now, such as 30m or 7d, or an ISO 8601 time.")(until(command))


user = setting("--user", help="Without JOB: whose newest job is meant, by name or id. By default your own.")
namespace = setting("--namespace", "-n", help="The Kubernetes namespace. By default that of the context.")
replay = setting("--replay", type=FILE, multiple=True, help="Answer from this recording, offline.")
signatures = setting("--signatures", type=FILE, help="A TOML file with signatures of your own.")
