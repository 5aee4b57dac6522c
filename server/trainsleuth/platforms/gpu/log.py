"""Reads the logs of a node's kernel, Fabric Manager, device plugin and container runtime, and tables of events."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from trainsleuth.catalog.gpu_faults import Meaning, line_meaning
from trainsleuth.model.gpu_evidence import Capture, CardId, Ending, Message, SourceKind
from trainsleuth.platforms.gpu.notices import CLOUD_EVENT, cloud_event
from trainsleuth.platforms.gpu.sheet import Sheet

# Who wrote a line. The first that fits decides.
_WRITERS: dict[SourceKind, str] = {
    "events": r"^(?:(?:\S++ ++)?(?:\d[\dhmsd]*+|<unknown>)(?: \(x[^)]++\))? ++)?(?:Warning|Normal) ++[A-Z]\w++ ++[\w<]"
    r"|^(?:NAMESPACE +)?LAST SEEN +TYPE",
    "kernel_log": r"NVRM:|SXid \(|\bkernel: \S|^\d+,\d+,\d+,[^;]{1,40};|^(?:<\d+>|\w+ *:\w+ *: )?"
    r"(?:\[ *\d+\.\d{6}\]|\[\w{1,3} {1,2}\w{2,3} [ \d]\d [\d:]{8} \d{4}\] "
    r"|[\d-]{10}T[\d:]{8},\d{6}[+-][\d:]{4,5} )",
    "fabric_manager": r"\] \[[A-Z]+\] \[tid \d|nv(?:idia)?-fabricmanager|NVSwitch|[Ff]abric [Mm]anager",
    "diagnostic": r"^\| (?:Error|Warning) {3,}+\| ",
    "cgpu_log": r"c(?:gpu|GPU)|could not insert 'km'",
    "smi_summary": r"^\s*+(?:Unable to determine the device handle|NVIDIA-SMI has|No devices were found"
    r"|Failed to initialize NVML|WARNING: infoROM)",
    "container_log": r"nvidia-container|nvidia-ctk|[Dd]evice[ -][Pp]lugin|XidCriticalError|'nvidia\.com/|CDI devices"
    r"|\b(?:containerd|dockerd|kubelet|crio)\[|^[IWEF]\d{4} [\d:.]+ +\d+ \w+\.go:|^time=\"[^\"]+\" level=",
}
_WRITTEN_BY = {kind: re.compile(pattern) for kind, pattern in _WRITERS.items()}
_PROGRAM = re.compile(
    r"Traceback \(most|\[rank ?\d|\bNCCL\b|torch[./]|CUDA (?:error|out)|\b[Ll]oss\b['\"]?[ =:]+[\dNn]|\b[Ee]poch \d"
)
_HOST = re.compile(
    r"(?:\w{2,3} [ \d]\d [\d:.]{8,15}|[\d-]{10}T[\d:.]++(?:Z|[+-][\d:]{4,5}))"
    r" ([A-Za-z0-9][\w.-]*+) [\w./-]++(?:\[\d+\])?: "
)
_EVENT_NODE = re.compile(r"\s[Nn]ode/([a-z0-9][a-z0-9.-]*)")
_BOOT = re.compile(
    r"(?:[\];:]|[+-]\d\d:?\d\d) ?Linux version \d|^-- (?:Boot [0-9a-f]+|Reboot) --|has been rebooted, boot id"
)
# A line that shows the end of earlier faults, and the remedies that it shows were applied.
_RECOVERIES = {
    "Registered device plugin for": ("plugin", "toolkit", "inspect"),
    "NVRM: loading NVIDIA UNIX": ("driver", "reset"),
    "Successfully configured all the available": ("fabric_manager",),
    "): 10005,": ("cooling",),
}
_MARKS = re.compile("|".join(map(re.escape, ("Linux version", "-- Boot", "-- Reboot", "been rebooted", *_RECOVERIES))))
_NAMED_CARD = re.compile(r"NVRM: GPU at PCI:\S+ GPU-")
# This message goes on over the next lines.
_CARD_ALONE = re.compile(r"NVRM: The NVIDIA GPU [\w:.]+$")
_CONTINUED_LINES = 3
_HEAD_CHARS = 2000
_MOST_MESSAGES = 500


@dataclass
class _Host:
    captures: dict[SourceKind, Capture] = field(default_factory=dict)
    # The messages that nothing has ended yet.
    standing: dict[object, tuple[SourceKind, Message, Meaning]] = field(default_factory=dict)


def _forget_one(capture: Capture) -> bool:
    """The oldest error that is over makes room for a new one."""
    place = next((place for place, each in enumerate(capture.messages) if each.ended), None)
    return place is not None and bool(capture.messages.pop(place))


class LogReader:
    """After `read`, the sheet holds only the lines that no system program wrote."""

    def __init__(self, sheet: Sheet, default: SourceKind = "other") -> None:
        self.is_a_programs = default == "other" and any(_PROGRAM.search(line, 0, _HEAD_CHARS) for line in sheet.lines)
        self._sheet = sheet
        self._default = default
        self._hosts: dict[str | None, _Host] = {}
        self._cloud_events: list[Capture] = []
        self._host: str | None = None
        self._announced = 0, CardId()

    def read(self) -> list[Capture]:
        for number, line in enumerate(self._sheet.lines, 1):
            if text := line.strip():
                self._read_line(number, text)
        return [capture for host in self._hosts.values() for capture in host.captures.values()] + self._cloud_events

    def _read_line(self, number: int, text: str) -> None:
        head, sheet = text[:_HEAD_CHARS], self._sheet
        kind = next((kind for kind, pattern in _WRITTEN_BY.items() if pattern.search(head)), self._default)
        if kind == "events":
            # The rows of a table are about different nodes, whereas a log's lines go on about the same host.
            self._host = named[1] if (named := _EVENT_NODE.search(head)) else None
        elif named := _HOST.match(head):
            self._host = named[1]
        if kind != "other":
            sheet.take(number)
            self._capture(kind)
        if _MARKS.search(head):
            self._read_mark(kind, head)
            if _BOOT.search(head):
                return
        if kind == "other" and CLOUD_EVENT.search(head):
            self._cloud_events += filter(
                None, [cloud_event(sheet.name, sheet.take(number), number, sheet.clock.read(head))]
            )
        elif kind == "kernel_log" and _NAMED_CARD.search(head):
            self._capture(kind).cards.append(CardId.within(head))
        elif kind == "kernel_log" and _CARD_ALONE.search(head):
            self._announced = number, CardId.within(head)
        elif meaning := line_meaning(text, sheet.matcher, of_program=kind == "events"):
            # A program's log is weighed as a whole, since a program goes on past many errors.
            if kind == "other" and self.is_a_programs and not meaning.code:
                return
            self._add(kind, Message(text, number, card=self._card(number, head, meaning)), meaning)

    def _capture(self, kind: SourceKind) -> Capture:
        captures = self._hosts.setdefault(self._host, _Host()).captures
        return captures.get(kind) or captures.setdefault(kind, Capture(self._sheet.name, kind, self._host))

    def _add(self, kind: SourceKind, message: Message, meaning: Meaning) -> None:
        capture, standing = self._capture(kind), self._hosts[self._host].standing
        time = self._sheet.clock.read(message.text)
        key = kind, meaning.code, meaning.fault.cause, str(meaning.fault.meaning), message.card
        if meaning.code == "Xid 154":
            # Each change of the recovery action replaces the one before.
            for earlier in [each for each in standing if each != key and standing[each][2].code == meaning.code]:
                if standing[earlier][1].card == message.card:
                    self._end(earlier, "recovered", time)
        if key in standing:
            first = standing[key][1]
            first.count, first.last = first.count + 1, time or first.last
        elif len(capture.messages) < _MOST_MESSAGES or _forget_one(capture):
            message.first = message.last = time
            capture.messages.append(message)
            standing[key] = kind, message, meaning
        else:
            capture.complete = False
            self._sheet.report("gpu_too_many_errors", limit=_MOST_MESSAGES)

    def _read_mark(self, kind: SourceKind, text: str) -> None:
        standing, time = self._hosts.setdefault(self._host, _Host()).standing, self._sheet.clock.read(text)
        if _BOOT.search(text):
            capture = self._capture(kind if kind == "events" else "kernel_log")
            capture.has_boot, capture.booted_at = True, time or capture.booted_at
            for key in list(standing):
                self._end(key, "boot", time)
        remedies = [remedy for mark, each in _RECOVERIES.items() if mark in text for remedy in each]
        for key, (writer, _, meaning) in list(standing.items()):
            if writer == kind and meaning.fault.remedy in remedies and not (meaning.code and kind == "container_log"):
                self._end(key, "recovered", time)

    def _end(self, key: object, ending: Ending, time: datetime | None) -> None:
        standing = self._hosts[self._host].standing
        last = standing[key][1].last
        # `journalctl -r` prints the newest line first.
        if not (time and last and (time.tzinfo is None) == (last.tzinfo is None) and time < last):
            standing.pop(key)[1].ended = ending

    def _card(self, number: int, text: str, meaning: Meaning) -> CardId:
        if (meaning.code or "").startswith("S"):
            return CardId()
        (line, announced), named = self._announced, CardId.within(text)
        return announced if number - line <= _CONTINUED_LINES and named == CardId() else named
