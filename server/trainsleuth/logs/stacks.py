"""Reads the stack dumps of py-spy and faulthandler, from files of their own or from within a log."""

import re
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from trainsleuth.logs.dumps import Stack, StackKey, Tool
from trainsleuth.logs.frames import Frame, make_frame
from trainsleuth.logs.lines import NOBODY, Line, Speaker
from trainsleuth.logs.processes import Process, Thread

ANCHORS = ("(most recent call first)", "python v3.", " (idle): ", " (active): ", " (active+gil): ")

_HEADER = re.compile(
    r"""\s{0,8}(?:
    (?P<faulthandler>(?:(?:Current\ t|T)hread\ 0x(?P<address>[0-9a-f]{1,16})\ (?:\[.{0,64}\]\ )?|Stack\ )
        \(most\ recent\ call\ first\):\s*$)
  | (?P<spy>Thread\ (?P<id>\d{1,10}|0[xX][0-9A-Fa-f]{1,16})\ \((?P<state>idle|active|active\+gil)\)
        (?::\ "(?P<name>.*)")?\s*$)
  | (?P<version>Python\ v\d\.\d+\S*\ \()
  | (?P<command>(?:Parent\ )?Process\ \d{1,10}:\ \S*(?:python[\d.]*\ +(?:-|\S+\.py|/)|::|pt_))
  | (?P<timeout>Timeout\ \(\d+:\d\d:\d\d[.\d]*\)!)
  | (?P<crash>Fatal\ Python\ error:\ (?!Aborted))
    )""",
    re.VERBOSE,
)
_FRAMES: dict[Tool, re.Pattern[str]] = {
    "py-spy": re.compile(r"(?P<function>\S(?:.*\S)?) \((?P<path>[^()]+?)(?::(?P<line>\d{1,9}))?\)"),
    "faulthandler": re.compile(
        r'File "(?P<path>[^"]+)", line (?:(?P<line>\d{1,9})|\?+) in (?P<function>[\w?\\]+|<[\w ]+>)'
    ),
}
_FILLER = re.compile(r"-*$|Garbage-collecting$|<no Python frame>$|Parent Process \d")
# faulthandler writes a line in several pieces, which those of another process can come between.
_TORN = re.compile(r'(?!File "[^"]+", line \d+, in ).*(?:File "|", line |hread 0x|recent call first)')
_PROCESS = re.compile(r"\s*Process (\d{1,10}): (?:.*--local[-_]rank[= ](\d{1,4}))?")
# What a shell loop, `tail` or a person puts above a dump.
_LABEL = re.compile(
    r"[\W_]*+(?:[\w./-]*[_./-])?(?<!local_)(?<!node_)(?<!group_)rank[ =:_-]{0,2}(\d{1,7})"
    r"(?:\.\w+|[ ,(]+pid[ =:]*\d+)?[\W_]*",
    re.IGNORECASE,
)
_KEPT_THREADS = 1000
_KEPT_FRAMES = 2000
_FOREIGN_LINES = 3


def labelled_rank(above: list[str]) -> int | None:
    """The rank that the last of the lines above a dump gives it."""
    label = _LABEL.fullmatch(above[-1][:200]) if above else None
    return int(label[1]) if label else None


@lru_cache(maxsize=16_384)
def _frame_in(text: str, tool: Tool) -> Frame | None:
    found = _FRAMES[tool].fullmatch(text)
    return make_frame(found["function"], found["path"], int(found["line"] or 0), text) if found else None


@lru_cache(maxsize=256)
def _frames_in(block: bytes, tool: Tool) -> tuple[Frame, ...]:
    """Empty unless every line is a frame."""
    lines = block.decode(errors="replace").split("\n")[:-1]
    frames = [_frame_in(line.strip(), tool) for line in lines if line[:5] != " " * 5 and line.rstrip().isprintable()]
    return tuple(filter(None, frames)) if len(frames) == len(lines) and all(frames) else ()


class StackReader:
    def __init__(self, destination: Callable[[], tuple[dict[StackKey, Stack], int]]) -> None:
        self._destination = destination
        self._open: dict[Speaker, Process] = {}
        self._preceding: deque[Line] = deque(maxlen=2)
        self._crashed: set[Speaker] = set()
        self._torn: set[Speaker] = set()
        self._processes = self._other_lines = 0

    @property
    def saw_little_else(self) -> bool:
        """Dumps, and no more than a prompt, a label and a title for each."""
        return self._processes > 0 and self._other_lines <= 3 * self._processes

    def read(self, line: Line) -> Literal["thread", "continued"] | None:
        """None unless the line is part of a dump."""
        if header := _HEADER.match(line.body):
            if outcome := self._read_header(line, header):
                return outcome
        elif self._open and (process := self._open.get(line.speaker)) and self._read_within(process, line):
            return "continued"
        if line.body:
            self._other_lines += 1
            self._preceding.append(line)
        return None

    def read_block(self, block: bytes, first_line: int) -> bool:
        """Takes the lines below a thread's header, if they are frames and nothing else."""
        process = self._open[NOBODY]
        frames = _frames_in(block, process.tool)
        process.threads[-1].frames += frames
        process.threads[-1].lines.extend(range(first_line, first_line + len(frames)))
        return bool(frames)

    def close_all(self) -> None:
        for speaker in list(self._open):
            self._close(speaker)

    def _read_header(self, line: Line, header: re.Match[str]) -> Literal["thread", "continued"] | None:
        if header["spy"] or header["faulthandler"]:
            self._begin_thread(line, header)
            return "thread"
        if header["version"]:
            self._begin(line, "py-spy")
        elif header["crash"]:
            self._close(line.speaker)
            self._crashed.add(line.speaker)
            return None
        elif not line.body.lstrip().startswith("Parent"):
            self._close(line.speaker)
            self._preceding.extend([line] if header["command"] else [])
        return "continued"

    def _begin(self, line: Line, tool: Tool) -> Process:
        self._close(line.speaker)
        above = [each.body for each in self._preceding if each.speaker == line.speaker]
        title = _PROCESS.match(above[-1]) if above else None
        speaker = line.speaker
        if speaker.rank is None and (rank := labelled_rank(above[:-1] if title else above)) is not None:
            speaker = speaker._replace(rank=rank)
        if title and title[2]:
            speaker = speaker._replace(local_rank=int(title[2]))
        stacks, steps = self._destination()
        process = self._open[line.speaker] = Process(tool, speaker, stacks, steps, int(title[1]) if title else None)
        process.crashed = line.speaker in self._crashed
        self._crashed.discard(line.speaker)
        self._preceding.clear()
        self._processes += 1
        return process

    def _begin_thread(self, line: Line, header: re.Match[str]) -> None:
        tool: Tool = "py-spy" if header["spy"] else "faulthandler"
        process = self._open.get(line.speaker)
        identity = header["id"] or header["address"]
        number = int(identity, 10 if header["id"] and identity.isdecimal() else 16) if identity else None
        idle = header["state"] == "idle" if header["spy"] else None
        thread = Thread(number, header["name"] == "MainThread", idle, name=header["name"])
        if process is None or process.tool != tool or _is_complete(process, thread):
            process = self._begin(line, tool)
        thread.is_main = thread.is_main or (number is not None and number == process.pid)
        process.threads.append(thread)
        process.foreign_lines = 0

    def _read_within(self, process: Process, line: Line) -> bool:
        text = line.body.strip()
        if _FILLER.match(text):
            return True
        thread = process.threads[-1] if process.threads else Thread()
        indentation = len(line.body) - len(line.body.lstrip())
        if process.tool == "py-spy" and thread.indentation is not None and indentation >= thread.indentation + 4:
            # A local variable, which `--locals` adds.
            return True
        if (frame := _frame_in(text, process.tool)) and (indentation or frame.line):
            thread.indentation = indentation
            if len(thread.frames) < _KEPT_FRAMES:
                thread.frames.append(frame)
                thread.lines.append(line.number)
            return True
        if process.tool == "faulthandler" and (text == "..." or _TORN.match(text)):
            thread.too_deep = text == "..."
            self._torn |= set() if thread.too_deep else {line.speaker}
            return True
        process.foreign_lines += 1
        if thread.reaches_the_top or thread.is_a_helper or process.foreign_lines > _FOREIGN_LINES:
            self._close(line.speaker)
        return False

    def _close(self, speaker: Speaker) -> None:
        if process := self._open.pop(speaker, None):
            process.keep(torn=speaker in self._torn)


def _is_complete(process: Process, following: Thread) -> bool:
    """Whether the next thread is another process's. py-spy prints the main thread first, and faulthandler last."""
    if not process.threads or len(process.threads) >= _KEPT_THREADS:
        return bool(process.threads)
    if process.tool == "py-spy":
        return following.is_main and any(each.is_main for each in process.threads)
    return process.threads[-1].reaches_the_top
