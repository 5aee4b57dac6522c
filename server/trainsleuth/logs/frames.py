"""A frame of a dumped stack, and what a stack's frames say of its thread and its process."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

_ENTRY_FUNCTIONS = ("<module>", "_run_module_as_main")
_NATIVE = re.compile(r"\.(?:so(?:\.\d+)*|c|cc|cpp|cu|h|hpp|rs|pyx|dylib)$|^[^.<]*$|^python[\d.]*$")
# Launchers, and the processes that a rank starts to serve it.
_NO_RANK = re.compile(
    r"""
    distributed/(?:run|launch)\.py:|torch/multiprocessing/spawn\.py:(?:join|start_processes)\b
  | deepspeed/launcher/|accelerate/commands/launch\.py
  | utils/data/_utils/worker\.py:_worker_loop|multiprocessing/(?:pool\.py:worker|resource_tracker\.py:main)\b
  | multiprocessing/(?:forkserver\.py:main\n(?!.*_serve_one)|managers\.py:_run_server)
  | futures/process\.py:_process_worker|_inductor/compile_worker/__main__|wandb/__main__|tensorboard/main\.py
    """,
    re.VERBOSE | re.DOTALL,
)


class Frame(NamedTuple):
    function: str
    path: str
    line: int
    # As the dump has it.
    text: str

    @property
    def file(self) -> str:
        """py-spy shortens paths and faulthandler does not, so only the last part is comparable."""
        return self.path.rpartition("/")[2]

    @property
    def is_native(self) -> bool:
        return _NATIVE.search(self.file) is not None

    @property
    def is_entry(self) -> bool:
        return self.function in _ENTRY_FUNCTIONS

    @property
    def starts_a_thread(self) -> bool:
        return self.function == "_bootstrap" and self.file == "threading.py"

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})"


@lru_cache(maxsize=16_384)
def make_frame(function: str, path: str, line: int, text: str = "") -> Frame:
    """Ranks have most frames in common, and so share these. Only some dumps give a method's class, which is dropped."""
    name = function if "::" in function else function.rpartition(".")[2]
    return Frame(name, path.replace("\\", "/"), line, text or f"{function} ({path}:{line})")


def outermost(frames: Sequence[Frame]) -> Frame | None:
    return next((frame for frame in reversed(frames) if not frame.is_native), None)


def outline(frames: Sequence[Frame]) -> str:
    """A line for each frame, outermost first, for patterns to search."""
    return "".join(f"{frame.path}:{frame.function}\n" for frame in reversed(frames))


@lru_cache(maxsize=1024)
def is_a_rank(frames: tuple[Frame, ...]) -> bool:
    text = outline(frames)
    # A forked child has its parent's frames below its own.
    return _NO_RANK.search(text.rpartition("popen_fork.py:_launch")[2]) is None
