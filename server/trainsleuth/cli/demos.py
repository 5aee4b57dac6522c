"""Shows each kind of answer on bundled input, through the real code path."""

from collections.abc import Callable
from importlib.resources import as_file

import click

from trainsleuth.bundled import BUNDLED
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.cli import gpu, jobs, options, preflight, usage
from trainsleuth.cli.output import Output
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.reports.guard import guard

_JOBS = ("queued", "crashed", "hung", "preempted", "healthy", "kubernetes", "siflow", "rlark", "stacks")
_COMMANDS: dict[str, Callable[[], Verdict | Result]] = {
    "usage": usage.demo,
    "gpu": gpu.demo,
    "preflight": preflight.demo,
}
DEMOS = (*_JOBS, *_COMMANDS)


@click.command(help=f"Show an answer of each kind, offline.\n\nNAME chooses one: {', '.join(DEMOS)}.")
@click.argument("name", required=False)
@options.answering
def demo(output: Output, name: str | None) -> None:
    if name and name not in DEMOS:
        raise TrainsleuthError("unknown_demo", name=name, choices=", ".join(DEMOS))
    answers = {each: _run(output, each) for each in DEMOS if name in (None, each)}
    if output.as_json and not name:
        # Callers read every value as a verdict. The other answers are printed when they are named.
        verdicts = {each: answer for each, answer in answers.items() if isinstance(answer, Verdict)}
        output.data({each: guard(verdict, output.language).data for each, verdict in verdicts.items()})
        return
    for position, (each, answer) in enumerate(answers.items()):
        if position:
            output.markdown("\n---\n")
        output.remark("cli.demo", name=each)
        output.answer(answer)


def _run(output: Output, name: str) -> Verdict | Result:
    """A job is a recording, a folder of logs, or both."""
    if name in _COMMANDS:
        return _COMMANDS[name]()
    recording = BUNDLED / "demos" / f"{name}.json"
    with as_file(BUNDLED / "demos") as demos:
        logs = [str(demos / name)] if (demos / name).is_dir() else []
        if recording.is_file():
            return jobs.diagnose_live(output, {"replay": [recording]}, logs=logs)
        return diagnose_logs(logs, matcher=bundled_matcher())
