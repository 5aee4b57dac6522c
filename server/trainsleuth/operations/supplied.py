"""Reads the logs, dumps and events that a caller brings beside a job."""

import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import webencodings

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.diagnosis.joining import events_of_pods, logs_by_pod
from trainsleuth.diagnosis.silence import mark_old_copies, zoned
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest
from trainsleuth.model.gap import Gap
from trainsleuth.model.telemetry import Event
from trainsleuth.operations.logs import read_logs
from trainsleuth.platforms.files.discovery import LogFile, find_logs
from trainsleuth.platforms.files.reading import open_bytes
from trainsleuth.redaction import strip_controls

# A longer list of events is read as a log.
_EVENT_BYTES = 2**20
_EVENT_FILE = re.compile(r"(?i)(?<![a-z])events?(?![a-z])|事件")
_EVENT_LINE = re.compile(r"(?:^|[\s|,])(?:Normal|Warning)[\s|,]+[A-Z][A-Za-z]+[\s|,]")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)")
_SNIFFED_LINES = 20


@dataclass(frozen=True)
class Supplied:
    digests: list[Digest]
    # By the name of the file. Each of these files has its digest too.
    events: dict[str, list[Event]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    # The platform has no logs to add.
    is_all: bool = False
    # When each file was last written, by its name.
    written: dict[str, datetime] = field(default_factory=dict)

    def join(self, dossier: Dossier) -> None:
        job = dossier.job
        dossier.given_events = events_of_pods(job, self.events)
        logs = logs_by_pod(job, (digest for digest in self.digests if digest.source.name not in self.events))
        mark_old_copies([digest for digests in logs.values() for digest in digests], self.written, dossier)
        dossier.give_logs(logs, is_all=self.is_all and bool(logs))
        # An event without a time cannot be placed after the job's start, so these are weighed as lines of a log.
        undated = {name for name, events in self.events.items() if not all(event.time for event in events)}
        if job.running_at:
            dossier.undated_events = [digest for digest in self.digests if digest.source.name in undated]
        dossier.given_gaps = self.gaps


def read_supplied(
    paths: Sequence[str],
    text: str | None,
    matcher: Matcher,
    allowed: Sequence[Path] | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Supplied | None:
    """None when nothing was given. Raises `TrainsleuthError` when none of it can be read."""
    if not paths and not (text or "").strip():
        return None
    if text and len(text) > limits.PASTED_LOG_CHARS:
        raise TrainsleuthError("text_too_long", limit=limits.PASTED_LOG_CHARS)
    files, problems = find_logs(paths, allowed)
    digests, empty = read_logs(files, text, matcher, problems, on_progress)
    # An empty file can be a failed export, which must not stand in for the pod's log.
    empty = [digest for digest in empty if digest.is_dump]
    if not digests and not empty:
        raise problems[0] if problems else TrainsleuthError("no_logs_given")
    texts = chain(((file.source.name, _short_text(file)) for file in files), [("text", text)])
    events = {name: found for name, content in texts if (found := _events_in(name, content or ""))}
    gaps = [each.as_gap(str(each.details["path"])) for each in problems]
    return Supplied(digests + empty, events, gaps, written=_times_written(files))


def _times_written(files: list[LogFile]) -> dict[str, datetime]:
    times = {}
    for file in files:
        with suppress(OSError, OverflowError, ValueError):
            if file.path and file.path.is_file():
                times[file.source.name] = datetime.fromtimestamp(file.path.stat().st_mtime, UTC)
    return times


def _short_text(file: LogFile) -> str | None:
    """Standard input and pipes cannot be read twice. What is wrong with a file has been noted by then."""
    if file.path is None or not file.path.is_file():
        return None
    try:
        with open_bytes(file) as stream:
            content = stream.read(_EVENT_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        return None
    return str(webencodings.decode(content, "utf-8")[0]) if len(content) <= _EVENT_BYTES else None


def _events_in(name: str, text: str) -> list[Event]:
    lines = [line for raw in text.splitlines() if (line := strip_controls(raw).strip())]
    head = lines[:_SNIFFED_LINES]
    is_table = 2 * sum(bool(_EVENT_LINE.search(line[:300])) for line in head) >= len(head) > 0
    if not is_table and not _EVENT_FILE.search(Path(name).name):
        return []
    return [
        Event(time=zoned(stamp[0]) if (stamp := _STAMP.search(line, 0, 300)) else None, message=line)
        for line in lines
        if not line.startswith(("LAST SEEN", "Type ", "----"))
    ]
