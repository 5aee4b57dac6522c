"""Reads the lines of one pod's log and builds its digest."""

import re
import weakref
from collections import deque
from dataclasses import replace
from typing import Literal

from trainsleuth.catalog.matcher import Match, Matcher
from trainsleuth.logs.attempts import AttemptLog
from trainsleuth.logs.collectives import note_collective
from trainsleuth.logs.digest import Digest, Exit, Finding, Position, Quote, Sample, Source, Strength
from trainsleuth.logs.launchers import LauncherReader, News
from trainsleuth.logs.levels import Level, level_of, sounds_unwell, sounds_well
from trainsleuth.logs.lines import NOBODY, Line, Speaker
from trainsleuth.logs.milestones import MilestoneReader
from trainsleuth.logs.nodes import split_by_node
from trainsleuth.logs.progress import parse_progress
from trainsleuth.logs.quoting import quote
from trainsleuth.logs.stacks import StackReader
from trainsleuth.logs.tracebacks import TracebackReader

_TAIL_LINES = 20
# Output that a dying process prints in bulk, and which is no sign that the job went on.
_DEBRIS = re.compile(r"\s*$|\s*(?:frame )?#\d+[: ]|\s*@ +0x|.{0,80}(?:NCCL INFO|\] \[ ?\d+\] /)|\s*[-=*]{5,}")
_SYSTEM_LOG = re.compile(
    r"\[ *\d+\.\d{6}\] |\[\w{3} \w{3} +\d+ [\d:]{8} \d{4}\] |(?:\w{3} +\d+ [\d:]{8} )?\S+ kernel: "
)
# What a whole log can open with. Any other line of a traceback or of a launcher shows that its start was cut off.
_BEGINNING = re.compile(r"Traceback \(most|OMP_NUM_THREADS|WORLD INFO|global_ranks|Exception ignored")
_EVENT_OBJECT = re.compile(r"\spod/\S+")
_LAUNCHER_PID = re.compile(r"E\d{4} [\d:.]+ (\d+) ")
# A line of a private key has nothing that redaction could recognise it by.
_ENCODED = re.compile(r"\s*[A-Za-z0-9+/=]{16,}\s*$")

# "continued": the lines after it matter too; "concluded": they no longer do.
# "thread": a dumped thread's frames follow. "milestone": of its repeats only the latest does; "routine": none.
Outcome = Literal["continued", "thread", "concluded", "noted", "milestone", "routine"]


class LogReader:
    def __init__(self, source: Source, matcher: Matcher) -> None:
        self._source = source
        self._matcher = matcher
        self._attempts = AttemptLog()
        self._tracebacks = TracebackReader(matcher, self._attempts.add_finding)
        # Without a cycle, each of thousands of readers is freed as soon as its log is digested.
        reader: LogReader = weakref.proxy(self)
        self._launcher = LauncherReader(lambda ended: reader._add_exit(ended))
        self.stacks = StackReader(lambda: (reader._attempts.current.stacks, reader._steps))
        self._milestones = MilestoneReader()
        self._tail: deque[Quote] = deque(maxlen=_TAIL_LINES)
        self._line = self._steps = self._ordinary = self._skipped = 0
        self._step: int | None = None
        self._stamp: str | None = None
        self._last_line_stamp: str | None = None
        self._is_system_log = self._has_begun = self._has_rank_prefixes = False

    def read(self, line: Line, skipped: int) -> Outcome:
        """`skipped` counts the lines passed over so far."""
        # A dump shows that the job stands still, so it does not count as the job's output.
        if dumped := self.stacks.read(line):
            self._has_begun, self._skipped = True, skipped
            return dumped
        outcome = self._read(line, skipped)
        if not self._has_begun and line.body.strip(" -=*"):
            self._has_begun = True
            is_within_a_failure = outcome == "continued" or line.body.startswith(("    ", "  what():", "frame #"))
            if is_within_a_failure and not _BEGINNING.search(line.body):
                self._source = replace(self._source, starts_late=True)
        return outcome

    def _read(self, line: Line, skipped: int) -> Outcome:
        # Lines are passed over unseen, so they are taken to be like the one that follows them.
        if skipped > self._skipped and not _DEBRIS.match(line.body):
            self._ordinary += skipped - self._skipped
        self._line, self._skipped, self._last_line_stamp = line.number, skipped, line.stamp
        self._stamp = line.stamp or self._stamp
        speaker = line.speaker
        if speaker.rank is not None and speaker.local_rank is not None:
            self._launcher.note_offset(speaker.rank - speaker.local_rank)
        self._has_rank_prefixes = self._has_rank_prefixes or speaker.rank is not None
        if speaker.rank is not None or not self._has_rank_prefixes:
            note_collective(line, self._attempts.current.collectives)
        if news := self._launcher.read(line, self._position):
            self._follow_launcher(news, line)
            return "continued"
        listed = self._launcher.table_exit
        if speaker is NOBODY and listed and listed.rank is not None and line.body.startswith("  "):
            line.speaker = Speaker(rank=listed.rank)
        if self._tracebacks.read(line, self._position):
            return "continued"
        return self._read_message(line)

    def digests(self) -> list[Digest]:
        self._tracebacks.close_all()
        self.stacks.close_all()
        self._attempts.current.resumed = self._milestones.resumed
        whole = Digest(
            source=self._source,
            attempts=self._attempts.close(self._position()),
            attempt_count=self._attempts.count,
            rank_offset=self._launcher.rank_offset,
            has_launcher=self._launcher.is_present,
            has_torchrun=self._launcher.is_torchrun,
            spawns_ranks=self._launcher.spawns_ranks,
            has_root_cause=self._launcher.has_root_cause,
            merges_nodes=self._launcher.merges_nodes,
            is_system_log=self._is_system_log,
            checkpoint=self._milestones.checkpoint,
            unfinished_checkpoint=self._milestones.unfinished_checkpoint,
            activity=self._milestones.activity,
            activity_quote=self._milestones.activity_quote,
            tail=list(self._tail),
            last_stamp=self._last_line_stamp,
        )
        whole.is_dump = self.stacks.saw_little_else and not _shows_a_run(whole)
        return split_by_node(whole)

    def _position(self) -> Position:
        return Position(self._line, self._steps, self._ordinary, self._stamp)

    def _read_message(self, line: Line) -> Outcome:
        sample = parse_progress(line)
        if sample:
            self._follow_progress(line, sample)
        match = self._matcher.match(line.message)
        if match and match.signature.resolves:
            self._attempts.remove_findings(lambda finding: _resolves(match, line, finding))
        if match.signature.role == "noise" if match else sample:
            self._ordinary += 1
            return "concluded" if sample and self._tracebacks.is_idle else "routine"
        self._is_system_log = self._is_system_log or bool(_SYSTEM_LOG.match(line.body))
        finding = self._finding(line, match, level_of(line.message))
        if finding:
            self._attempts.add_finding(finding)
        if not (finding and match) and not _DEBRIS.match(line.body) and not _ENCODED.match(line.body):
            self._ordinary += finding is None or finding.strength == Strength.WARNING
            self._tail.append(quote(line))
        if finding:
            return "noted" if finding.strength >= Strength.ERROR else "routine"
        if sounds_well(line.message):
            self._attempts.current.last_good_news = line.number
        activity = self._milestones.read(line, self._step)
        resumed = self._milestones.resumed
        if resumed and resumed.quote.number == line.number and self._attempts.restarts_with_resumption():
            self._begin_attempt()
        if activity == "finished":
            self._attempts.current.finished = self._position()
        return "milestone" if activity else "routine"

    def _finding(self, line: Line, match: Match | None, level: Level) -> Finding | None:
        if match is None and level != "error" and (_DEBRIS.match(line.body) or not sounds_unwell(line.message)):
            return None
        position = self._position()
        rank = match.number("rank") if match else None
        speaker = line.speaker
        # A rank inside a message can be that within a process group, so it serves only where there are no prefixes.
        if not self._has_rank_prefixes and (rank := line.stated_rank() if rank is None else rank) is not None:
            speaker = speaker._replace(rank=rank)
        if match is None:
            # Trouble that no signature knows is no cause, but it rules out "no fault".
            alarm = Strength.HINT if level == "error" else Strength.WARNING
            return Finding("unknown", "symptom", alarm, quote(line), position, position, {speaker})
        strength = _strength(match.signature.generic, level)
        if strength is None:
            return None
        return Finding(
            cause=match.signature.cause or "unknown",
            role=match.signature.role,
            strength=strength,
            quote=quote(line, match.anchor),
            first=position,
            last=position,
            speakers={speaker},
            stamped=line.stamp is not None,
            generic=match.signature.generic,
            blamed_rank=match.number("culprit"),
            node=match.groups.get("node"),
        )

    def _follow_progress(self, line: Line, sample: Sample) -> None:
        self._tracebacks.close_finished()
        if sample.step is None or sample.step != self._step:
            self._steps += 1
        if self._attempts.has_failed:
            goes_back = self._attempts.training.goes_back(line, sample)
            if self._attempts.restarts_with_step(goes_back, self._position()):
                self._begin_attempt(in_place=not goes_back)
        self._step = self._step if sample.step is None else sample.step
        self._attempts.training.add(line, sample, self._position)
        self._attempts.current.finished = None
        self._milestones.note_step(line, sample.step)

    def _add_exit(self, ended: Exit) -> None:
        # A traceback that is still open can begin the attempt that this exit belongs to.
        self._tracebacks.close_all()
        self._attempts.add_exit(ended)

    def _follow_launcher(self, news: News, line: Line) -> None:
        self._ordinary += news == "started"
        if news in ("detail", "closed"):
            self._attempts.current.closed_by_launcher += news == "closed"
            return
        self._tracebacks.close_all()
        if news == "failed":
            launcher = _LAUNCHER_PID.match(line.message)
            self._attempts.launcher_failed(f"{line.speaker.task}/{launcher[1]}" if launcher else None, self._position())
            self._milestones.end_attempt()
        elif news == "gave_up":
            self._attempts.launcher_gave_up(self._launcher.table_exit)
        elif self._attempts.has_failed:
            # What came before an announced start belongs to the attempt that failed.
            self._attempts.release_held()
            self._begin_attempt()

    def _begin_attempt(self, *, in_place: bool = False) -> None:
        self._attempts.begin_next(self._position(), revocable=in_place)
        self._launcher.begin_attempt(in_place=in_place)


def _shows_a_run(digest: Digest) -> bool:
    source, attempt = digest.source, digest.latest
    is_a_pods_tail = source.node_rank is not None or source.starts_late
    return is_a_pods_tail or digest.has_launcher or bool(attempt.findings or attempt.series)


def _resolves(match: Match, line: Line, finding: Finding) -> bool:
    """In a listing of several pods' events, one pod's success says nothing about another."""
    text = finding.quote.text
    pods = _EVENT_OBJECT.findall(text)
    same_pod = pods == _EVENT_OBJECT.findall(line.text) and (not pods or finding.count == 1)
    return finding.cause in match.signature.resolves and same_pod and match.groups.get("subject", "") in text


def _strength(generic: bool, level: Level) -> Strength | None:
    if level == "error":
        return Strength.ERROR
    if level == "plain":
        return Strength.HINT if generic else Strength.ERROR
    return None if generic and level == "info" else Strength.WARNING
