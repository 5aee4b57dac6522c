"""Runs an operation on the platform that a command's options name."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from trainsleuth.platforms.base import Platform
    from trainsleuth.platforms.recording import Recording

AnswerT = TypeVar("AnswerT")


def ask(
    operation: Callable[["Platform"], Awaitable[AnswerT]],
    replay: Sequence["Traversable | Recording"] = (),
    record: Path | None = None,
    **target: str | None,
) -> AnswerT:
    import asyncio

    from trainsleuth.platforms.base import Target
    from trainsleuth.platforms.connect import connect
    from trainsleuth.platforms.recording import Recorder, Recording

    # Not returned from the task: on Python 3.11, `asyncio.run` would take the repr of a large answer.
    answers: list[AnswerT] = []

    async def run() -> None:
        recorder = Recorder() if record else None
        recordings = [each if isinstance(each, Recording) else Recording.load(each) for each in replay]
        async with connect(Target(**target), recorder=recorder, replay=recordings) as platform:
            try:
                answers.append(await operation(platform))
            finally:
                # A run that failed is the one most worth attaching to a bug report.
                if recorder and record and recorder.exchanges:
                    recorder.save(record)

    asyncio.run(run())
    return answers[0]
