"""Takes a log line out of its wrappings: colour, JSON, timestamps and the prefixes of launchers and loggers."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from trainsleuth.redaction import strip_controls

# Patterns written for `re` see this much of a line, which bounds their running time.
HEAD_CHARS = 1000
# Some loggers print no year. This one is a leap year that no log comes from.
NO_YEAR = 1904

_DATE_TIME = r"\d{4}[-/]\d\d[-/]\d\d[T _]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"""
    \[rank(?P<rank>\d{{1,7}})\]:\ ?                                    # PyTorch
  | \[?(?P<stamp>{_DATE_TIME})\]?(?:\ std(?:out|err)\ [FP])?(?:[ \t]|$)  # kubectl, CRI, most loggers
  | \[pod/(?P<pod>[^/\]]+)/[^\]]+\]\                                   # kubectl logs --prefix
  | \[(?:\d+,)?(?P<mpi_rank>\d{{1,7}})\]<std(?:out|err)>:              # mpirun --tag-output
  | \[[a-z_]+(?P<local_rank>\d{{1,3}})\]:                              # torchrun --tee
  | \ {{0,5}}(?P<task>\d{{1,6}}):(?:\ |$)                              # srun --label
  | (?:\[\d+m)*\((?P<actor>[^()]{{0,80}}pid=\d+[^()]{{0,40}})\)(?:\[0m)?\ ?  # Ray, vLLM
    """,
    re.VERBOSE,
)
_HOST_PREFIX = re.compile(r"(?P<host>(?=[a-z.-]*\d)[a-z0-9][a-z0-9.-]{1,62}):(?: |$)")
# What only a training process prints, and so shows that the word before it is a host, as pdsh writes it.
_PROCESS_OUTPUT = re.compile(r'\[rank\d|\[\d{4}-\d\d-\d\d |Traceback \(|  File "|\[?[IWE]\d{4} ')
_SHORT_STAMP = r"(?P<month>\d\d)-?(?P<day>\d\d) (?P<clock>\d\d:\d\d:\d\d(?:\.\d+)?)"
# glog and vLLM repeat their prefix on every line of a traceback.
_LOGGER_PREFIX = re.compile(rf"(?:\[?[IWEF]|(?:INFO|WARNING|ERROR|CRITICAL) ){_SHORT_STAMP} [^\]]{{1,200}}\] ?")
# A progress bar ends in no newline, so the next line printed is glued to it.
_BAR_END = re.compile(r"<[\d:?]+, [^\[\]]{1,200}\](?=[\[(\w{])")
# As `dmesg -T` and syslog write it.
_KERNEL_STAMP = re.compile(
    r"(?:\[\w{3} )?(?P<month>[A-Z][a-z]{2}) +(?P<day>\d\d?) (?P<clock>\d\d:\d\d:\d\d)(?: (?P<year>\d{4})\])?"
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LAUNCHER_BANNER = re.compile(r"Setting OMP_NUM_THREADS environment variable|WORLD INFO DICT")
_ACTOR_RANK = re.compile(r"\brank=(\d{1,7})")
_ACTOR_HOST = re.compile(r"\bip=([\w.:]+)")
_STATED_RANK = re.compile(r"\[(?:PG (?:ID )?0\b[^\]]{0,60} )?(?:global[_ ])?rank[ :=_]{0,2}(\d{1,7})(?:/\d+)?\]", re.I)

ZEROS = bytes.maketrans(b"123456789", b"000000000")

_JSON_MESSAGES = ("log", "message", "msg", "content", "textPayload", "MESSAGE")
_JSON_DETAILS = ("error", "err", "reason", "exception", "exc_info", "stack_trace")
_JSON_TIMES = ("time", "timestamp", "@timestamp", "ts", "asctime")


class Speaker(NamedTuple):
    """Which process printed a line, as far as its prefixes say."""

    rank: int | None = None
    local_rank: int | None = None
    # Slurm's task number: a rank, unless each task is itself a launcher.
    task: int | None = None
    actor: str | None = None

    @property
    def host(self) -> str | None:
        found = _ACTOR_HOST.search(self.actor or "")
        return found[1] if found else None


NOBODY = Speaker()


@dataclass(slots=True)
class Line:
    number: int
    text: str
    # Without timestamps and launchers' prefixes; signatures match this.
    message: str
    # The head of the message, without a logger's prefix; a traceback's indentation is intact.
    body: str
    speaker: Speaker
    pod: str | None
    stamp: str | None

    def stated_rank(self) -> int | None:
        """The rank in the prefix, or else one that the logger put in brackets."""
        if self.speaker.rank is not None:
            return self.speaker.rank
        found = _STATED_RANK.search(self.message, 0, 200)
        return int(found[1]) if found else None


def zeroed(text: str) -> bytes:
    """The same for lines that differ only in their digits, with every character in its place."""
    return text.encode(errors="replace").translate(ZEROS)


def parse_stamp(stamp: str | None) -> datetime | None:
    """A zoned stamp becomes UTC; any other stays naive."""
    if stamp is None:
        return None
    try:
        time = datetime.fromisoformat(stamp.replace("/", "-"))
        return time.astimezone(UTC) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


class LineParser:
    """Parses the lines of one log, in order."""

    def __init__(self) -> None:
        self._hosts: set[str] = set()
        self._previous: Line | None = None
        # Each of Slurm's tasks is a launcher of its own.
        self._tasks_are_nodes = False

    def parse(self, number: int, raw: str) -> Iterator[Line]:
        """One raw line can hold several: a bar and what follows it, or a JSON record's whole traceback."""
        if "<" in raw and (bar := _BAR_END.search(raw, 0, HEAD_CHARS)):
            yield self._without_prefixes(number, raw[: bar.end()])
            raw = raw[bar.end() :]
        line = self._without_prefixes(number, raw)
        record = _json_record(line.message) if line.message.startswith('{"') else None
        if record is None:
            yield line
            return
        stamp = next((time for key in _JSON_TIMES if isinstance(time := record.get(key), str)), line.stamp)
        rank = record.get("rank")
        speaker = Speaker(rank=rank) if isinstance(rank, int) else line.speaker
        for text in _wrapped_lines(record):
            inner = self._without_prefixes(number, text)
            inner.stamp = stamp or inner.stamp
            inner.pod = inner.pod or line.pod
            inner.speaker = speaker if inner.speaker is NOBODY else inner.speaker
            yield inner

    def _without_prefixes(self, number: int, raw: str) -> Line:
        # Text copied from a web console is indented with no-break spaces.
        text = raw if raw.isprintable() else strip_controls(raw).replace("\xa0", " ")
        found: dict[str, str] = {}
        start = 0
        for _ in range(6):
            if prefix := _PREFIX.match(text, start):
                name = prefix.lastgroup or ""
                found.setdefault(name, prefix[name])
            elif (prefix := _HOST_PREFIX.match(text, start)) and self._is_host(prefix, text):
                found.setdefault("pod", prefix["host"])
            else:
                break
            start = prefix.end()
        message = text[start:]
        stamp, pod = found.pop("stamp", None), found.pop("pod", None)
        body = message[:HEAD_CHARS]
        if "task" in found:
            self._tasks_are_nodes = self._tasks_are_nodes or bool(_LAUNCHER_BANNER.search(body))
            pod = pod or (f"task-{found.pop('task')}" if self._tasks_are_nodes else None)
        if logger := _LOGGER_PREFIX.match(body):
            body = body[logger.end() :]
            stamp = stamp or f"{NO_YEAR}-{logger['month']}-{logger['day']} {logger['clock']}"
        elif stamp is None and (kernel := _KERNEL_STAMP.match(body)) and kernel["month"] in _MONTHS:
            month = _MONTHS.index(kernel["month"]) + 1
            stamp = f"{kernel['year'] or NO_YEAR}-{month:02}-{int(kernel['day']):02} {kernel['clock']}"
        if self._previous and self._previous.number == number:
            # The rest of a line after a carriage return has no prefixes of its own.
            pod, stamp = pod or self._previous.pod, stamp or self._previous.stamp
        self._previous = Line(number, text, message, body, _speaker(**found) if found else NOBODY, pod, stamp)
        return self._previous

    def _is_host(self, prefix: re.Match[str], text: str) -> bool:
        if _PROCESS_OUTPUT.match(text, prefix.end()):
            self._hosts.add(prefix["host"])
        return prefix["host"] in self._hosts


@lru_cache(maxsize=4096)
def _speaker(
    rank: str | None = None,
    mpi_rank: str | None = None,
    local_rank: str | None = None,
    task: str | None = None,
    actor: str | None = None,
) -> Speaker:
    actor_rank = _ACTOR_RANK.search(actor) if actor else None
    stated = rank or mpi_rank or (actor_rank[1] if actor_rank else None)
    return Speaker(_number(stated), _number(local_rank), _number(task), actor)


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)


def _json_record(message: str) -> dict[str, object] | None:
    try:
        record: dict[str, object] = json.loads(message)
    except (ValueError, RecursionError):
        return None
    # A record of metrics is read as it stands.
    return record if "loss" not in record and any(_wrapped_lines(record)) else None


def _wrapped_lines(record: dict[str, object]) -> list[str]:
    message = next((record[key] for key in _JSON_MESSAGES if key in record), None)
    if isinstance(message, dict) and isinstance(extra := message.get("extraInfo"), dict):
        message = extra.get("py_callstack")  # torchrun's error.json
    if not isinstance(message, str):
        return []
    parts = [message, *(detail for key in _JSON_DETAILS if isinstance(detail := record.get(key), str))]
    # JSON can spell a lone surrogate, which no later step could encode.
    return [text for part in parts for text in part.encode(errors="replace").decode().splitlines() or [""]]
