"""Reads what launchers say about the processes they started: torchrun, DeepSpeed, spawn, mpirun and srun."""

import re
from collections.abc import Callable
from typing import Literal

from trainsleuth.catalog.literals import LineSearch
from trainsleuth.logs.digest import SIGNALS, Exit, Position
from trainsleuth.logs.lines import Line
from trainsleuth.logs.quoting import quote

ANCHORS = (
    "failed (exitcode",
    "closing signal",
    "(local_rank: ",
    "exitcode  :",
    "host      :",
    "root cause (first",
    "omp_num_threads environment variable",
    "restarting worker group",
    "will restart worker group",
    "global_ranks=[",
    "world info dict",
    "exits with return code",
    "terminated with signal",
    "terminated with exit code",
    "terminated with code",
    "exited on signal",
    "srun: error: ",
)

_SIGNAL_WORDS = {
    "Hangup": 1,
    "Illegal instruction": 4,
    "Aborted": 6,
    "Bus error": 7,
    "Floating point exception": 8,
    "Killed": 9,
    "Segmentation fault": 11,
    "Terminated": 15,
}

_GLOBAL_RANKS = re.compile(r"\bglobal_ranks=\[(\d{1,7})")
_CLOSING = re.compile(r"Sending process (\d+) closing signal SIG(\w+)")
_FAILED = re.compile(r"failed \(exitcode: (?P<code>-?\d{1,4})\) local_rank: (?P<local>\d{1,4}) \(pid: (?P<pid>\d+)\)")
_TABLE_HOST = re.compile(r"\s*host\s+: (\S+)\s*$")
_TABLE_INDEX = re.compile(r"\[\d+\]:")
_TABLE_TIME = re.compile(r"\s*time\s+: (\d{4}-\d\d-\d\d_[\d:]{8})")
_TABLE_RANK = re.compile(r"\s*rank\s+: (\d{1,7}) \(local_rank: (\d{1,4})\)")
_TABLE_CODE = re.compile(r"\s*exitcode\s+: (-?\d{1,4}) \(pid: (\d+)\)")
_TABLE_OTHER = re.compile(r"\s*(?:error_file\s*: |traceback : (?:Signal |To enable)|Failures:$|\S+ FAILED$)")
_OTHER_EXITS = (
    re.compile(r"\[rank: (?P<rank>\d{1,7})\] Child process with PID \d+ terminated with code (?P<code>-?\d{1,4})"),
    re.compile(r"exits with return code = (?P<code>-?\d{1,4})"),
    re.compile(
        r"process (?P<local>\d{1,4}) terminated with (?:signal SIG(?P<name>[A-Z]+)|exit code (?P<code>\d{1,4}))"
    ),
    re.compile(r"process rank (?P<rank>\d{1,7}) with PID \d+ on node (?P<host>\S+) exited on signal (?P<signal>\d\d?)"),
    re.compile(
        r"srun: error: (?P<host>[\w.-]+): tasks? (?:(?P<task>\d{1,7})|[\d,-]+): "
        rf"(?:Exited with exit code (?P<code>\d{{1,4}})|(?P<word>{'|'.join(_SIGNAL_WORDS)}))"
    ),
)
_WORTH_A_LOOK = LineSearch((*ANCHORS, "time      :", "error_file", "traceback : ", "failures:", " failed"))

News = Literal["started", "restarted", "closed", "failed", "gave_up", "detail"]


class LauncherReader:
    def __init__(self, record: Callable[[Exit], None]) -> None:
        self._record = record
        self.rank_offset: int | None = None
        self.is_torchrun = False
        self.spawns_ranks = False
        self.is_present = False
        # Whose entry in torchrun's table is being read. An entry can hold that rank's traceback.
        self.table_exit: Exit | None = None
        self.has_root_cause = False
        self.merges_nodes = False
        self._by_pid: dict[str, Exit] = {}
        self._closed_pids: set[str] = set()
        self._attempt_offset: int | None = None
        self._time: str | None = None
        self._host: str | None = None
        self._ranks: tuple[int, int] | None = None
        self._in_root_cause = False

    def read(self, line: Line, position: Callable[[], Position]) -> News | None:
        """Returns what the line means for the attempt, or None if it is not a launcher's."""
        body = line.body if len(line.message) < 1000 else line.message[-1000:]
        if body.startswith(("-----", "=====")):
            self.table_exit = None
        if body.endswith("]:") and _TABLE_INDEX.fullmatch(body):
            return "detail"
        if not _WORTH_A_LOOK.occurs_in(body):
            return None
        news = self._read_start(body) or self._read_torchrun(line, body, position)
        news = news or self._read_other_exit(line, body, position)
        self.is_present = self.is_present or news is not None
        return news

    def note_offset(self, offset: int) -> None:
        self.merges_nodes = self.merges_nodes or self._attempt_offset not in (None, offset)
        self.rank_offset = self._attempt_offset = offset

    def begin_attempt(self, *, in_place: bool) -> None:
        self._attempt_offset = None
        if not in_place:
            # A restarted container hands out the same process ids again.
            self._by_pid.clear()
            self._closed_pids.clear()

    def _read_start(self, body: str) -> News | None:
        if "Setting OMP_NUM_THREADS environment variable for each process" in body or "WORLD INFO DICT" in body:
            self.spawns_ranks = True
            return "started"
        if "estarting worker group" in body or "will restart worker group" in body:
            return "restarted"
        if "global_ranks=" in body and (ranks := _GLOBAL_RANKS.search(body)):
            self.note_offset(int(ranks[1]))
            return "detail"
        return None

    def _read_torchrun(self, line: Line, body: str, position: Callable[[], Position]) -> News | None:
        news: News = "detail"
        if (closing := _CLOSING.search(body)) and closing[2] == "TERM":
            self._closed_pids.add(closing[1])
            news = "closed"
        elif failed := _FAILED.search(body):
            ended = Exit(int(failed["code"]), quote(line), position(), local_rank=int(failed["local"]), first=True)
            self._by_pid[failed["pid"]] = ended
            self._record(ended)
            news = "failed"
        elif time := _TABLE_TIME.match(body):
            self._time = time[1]
        elif host := _TABLE_HOST.match(body):
            self._host = host[1]
        elif ranks := _TABLE_RANK.match(body):
            self._ranks = int(ranks[1]), int(ranks[2])
            self.note_offset(int(ranks[1]) - int(ranks[2]))
        elif code := _TABLE_CODE.match(body):
            self._read_table_entry(int(code[1]), code[2], line, position()._replace(stamp=line.stamp or self._time))
            news = "gave_up"
        elif body.startswith("Root Cause (first observed failure)"):
            self._in_root_cause = True
        elif not _TABLE_OTHER.match(body):
            return None
        self.is_torchrun = self.spawns_ranks = True
        return news

    def _read_table_entry(self, code: int, pid: str, line: Line, position: Position) -> None:
        ended = self._by_pid.pop(pid, None)
        if ended is None:
            signalled = pid in self._closed_pids or (code == -SIGNALS["TERM"] and not self._in_root_cause)
            ended = Exit(code, quote(line), position, first=self._in_root_cause and not signalled, signalled=signalled)
            self._record(ended)
        else:
            ended.table_entry = quote(line)
        self.has_root_cause = self.has_root_cause or self._in_root_cause
        ended.host = self._host
        if self._ranks:
            ended.rank, ended.local_rank = self._ranks
        self.table_exit = ended
        self._host, self._ranks, self._in_root_cause = None, None, False

    def _read_other_exit(self, line: Line, body: str, position: Callable[[], Position]) -> News | None:
        found = next(filter(None, (pattern.search(body) for pattern in _OTHER_EXITS)), None)
        if found is None:
            return None
        groups = {name: value for name, value in found.groupdict().items() if value}
        signal = SIGNALS.get(groups.get("name", "")) or _SIGNAL_WORDS.get(groups.get("word", ""))
        code = -signal if signal else int(groups["code"]) if "code" in groups else -int(groups.get("signal", 0))
        self.spawns_ranks = self.spawns_ranks or not groups.keys() & {"rank", "host"}
        rank = groups.get("rank") or (None if self.spawns_ranks else groups.get("task"))
        ended = Exit(code, quote(line, found[0]), position(), host=groups.get("host"))
        ended.rank = int(rank) if rank else None
        ended.local_rank = int(groups["local"]) if "local" in groups else None
        # srun ends the remaining tasks with SIGTERM.
        ended.signalled = groups.get("word") == "Terminated"
        ended.first = not ended.signalled
        self._record(ended)
        return "gave_up"
