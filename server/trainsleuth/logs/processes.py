"""Picks, from the threads of a dumped process, the one stack that shows where its training stands."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

from trainsleuth.logs.dumps import Stack, StackKey, Tool
from trainsleuth.logs.frames import Frame, is_a_rank, outermost
from trainsleuth.logs.lines import Speaker

KEPT_STACKS = 50_000


@dataclass(slots=True)
class Thread:
    id: int | None = None
    is_main: bool = False
    idle: bool | None = None
    frames: list[Frame] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("Q"))
    too_deep: bool = False
    indentation: int | None = None
    name: str | None = None

    @property
    def reaches_the_top(self) -> bool:
        return self.too_deep or bool((root := outermost(self.frames)) and root.is_entry)

    @property
    def was_started_natively(self) -> bool:
        """By its name too, since a helper that was cut short has lost the frame that shows what it is."""
        return not self.is_a_helper and (self.name or "Dummy-").startswith(("Dummy-", "pt_autograd"))

    @property
    def is_a_helper(self) -> bool:
        return not self.frames or bool((root := outermost(self.frames)) and root.starts_a_thread)


@dataclass(slots=True)
class Process:
    tool: Tool
    speaker: Speaker
    # Where its stack is to go, and the steps that the log had shown when the dump began.
    stacks: dict[StackKey, Stack]
    steps: int = 0
    pid: int | None = None
    threads: list[Thread] = field(default_factory=list)
    crashed: bool = False
    foreign_lines: int = 0

    def keep(self, *, torn: bool = False) -> None:
        """Adds its stack to the others, unless it is no rank's."""
        if self.crashed or len(self.stacks) >= KEPT_STACKS:
            return
        main = None if torn else _training_thread(self.threads)
        if main is None:
            self.stacks.setdefault((self.speaker, self.pid), Stack(self.tool, self.speaker, (), (), self.steps))
            return
        inner = _backward_thread(main, self.threads)
        frames = (*inner.frames, *main.frames)
        if not is_a_rank(frames):
            return
        key = self.speaker, self.pid or main.id
        before = self.stacks.get(key)
        moved = _python_places(before.frames) != _python_places(frames) if before and before.frames else None
        idle = inner.idle if inner.frames else main.idle
        lines = inner.lines + main.lines
        self.stacks[key] = Stack(
            self.tool, self.speaker, frames, lines, self.steps, self.pid, idle, main.too_deep, moved
        )


def _training_thread(threads: list[Thread]) -> Thread | None:
    mains = [each for each in threads if each.is_main] or [each for each in threads if each.reaches_the_top]
    main = next(reversed(mains or [each for each in threads if not each.is_a_helper]), None)
    if main is None or not main.frames:
        return None
    # Ray Train runs the loop in a thread, while the main one waits for calls.
    waits_for_calls = main.frames[0].function == "main_loop" and "ray/" in main.frames[0].path
    return max(threads, key=lambda each: len(each.frames)) if waits_for_calls else main


def _backward_thread(main: Thread, threads: list[Thread]) -> Thread:
    """On a GPU, the hooks and functions of a backward pass run in a thread that Python did not start."""
    in_backward = any("torch/autograd/" in frame.path for frame in _python_places(main.frames)[:1])
    others = (each for each in threads if in_backward and each is not main and each.was_started_natively)
    return next(others, Thread())


def _python_places(frames: Sequence[Frame]) -> list[Frame]:
    return [frame for frame in frames if not frame.is_native]
