"""Works out from its content what a text is, and hands it to the readers that know it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from trainsleuth.catalog.matcher import Matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gpu_evidence import Capture, SourceKind
from trainsleuth.model.scope import Scope
from trainsleuth.platforms.files.sniffing import begins_with_objects
from trainsleuth.platforms.gpu.checks import read_checks
from trainsleuth.platforms.gpu.clock import Clock
from trainsleuth.platforms.gpu.description import read_descriptions, read_node_list
from trainsleuth.platforms.gpu.embedded import take_documents
from trainsleuth.platforms.gpu.log import LogReader
from trainsleuth.platforms.gpu.metrics import read_scrape
from trainsleuth.platforms.gpu.notices import read_notices
from trainsleuth.platforms.gpu.sheet import Sheet
from trainsleuth.platforms.gpu.smi_table import read_tables
from trainsleuth.platforms.gpu.smi_text import read_queries
from trainsleuth.platforms.gpu.smi_xml import read_xml
from trainsleuth.platforms.kubernetes.documents import parse_documents
from trainsleuth.redaction import strip_controls

_JSON = re.compile(r"\s*+(?:```\w*+\s*+)?(?:\[\s*+)?\{\s*+\"")
_OBJECT_KEYS = {"apiVersion", "items", "involvedObject"}
_READERS = (read_xml, read_queries, read_tables, read_descriptions, read_node_list, read_scrape, read_checks)


@dataclass
class ProgramLog:
    source: str
    text: str
    # False for text that nothing recognised, which counts as a log only if it shows an error.
    is_certain: bool = True
    node: str | None = None
    ended_at: datetime | None = None


@dataclass
class Reception:
    """Gathers what the texts that it is given say."""

    clock: Clock
    matcher: Matcher
    scope: Scope = field(default_factory=Scope)
    programs: list[ProgramLog] = field(default_factory=list)
    problems: list[TrainsleuthError] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)
    # Saved Kubernetes objects are read together, since pods and the jobs that own them can be in different files.
    objects: list[Any] = field(default_factory=list)
    object_files: list[str] = field(default_factory=list)

    def add_system_log(self, name: str, text: str, kind: SourceKind, node: str) -> None:
        for capture in LogReader(self._sheet(name, text), kind).read():
            capture.node = node
            self.captures.append(capture)

    def _sheet(self, name: str, text: str) -> Sheet:
        lines = [strip_controls(line) for line in re.split(r"\r{0,2}\n|\r", text.replace("\u00a0", " "))]
        return Sheet(name, lines, self.clock, self.matcher)

    def add(self, name: str, text: str) -> None:
        text = text.removeprefix("\ufeff")
        if _JSON.match(text) or begins_with_objects(text):
            # It can still be a log in JSON lines, or a document with other output after it.
            with suppress(TrainsleuthError):
                if self._add_document(name, text):
                    return
        sheet = self._sheet(name, text)
        documents = [self._add_embedded(document, sheet) for document in take_documents(sheet)]
        captures = [capture for read in _READERS for capture in read(sheet)]
        reader = LogReader(sheet)
        captures += reader.read()
        self.captures += captures
        self.problems += sheet.problems
        if reader.is_a_programs or not (captures or any(documents) or sheet.problems):
            self.programs.append(ProgramLog(name, "\n".join(sheet.lines), reader.is_a_programs))

    def _add_embedded(self, text: str, sheet: Sheet) -> bool:
        try:
            return self._add_document(sheet.name, text)
        except TrainsleuthError as error:
            if error.kind == "document_invalid":
                sheet.report("gpu_bad_document")
            else:
                sheet.problems.append(error)
            return False

    def _add_document(self, name: str, text: str) -> bool:
        """False if it holds no evidence. Raises `TrainsleuthError` if it does not parse."""
        parsed = parse_documents(text, name)
        # `jq .items` leaves a bare array.
        documents = [each for part in parsed for each in (part if isinstance(part, list) else [part])]
        if any(isinstance(each, dict) and each.keys() & _OBJECT_KEYS for each in documents):
            self.objects += documents
            self.object_files += [name] * (name not in self.object_files[-1:])
            return True
        notices = read_notices(documents, name, self.clock)
        self.captures += notices
        return bool(notices)
