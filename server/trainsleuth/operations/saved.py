"""Diagnoses a Kubernetes job from saved `kubectl get` output and any logs that came with it."""

import asyncio
import gzip
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trainsleuth.catalog.matcher import Matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.verdict import Scenario, Verdict
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.operations.supplied import Supplied
from trainsleuth.platforms.files.discovery import LogFile
from trainsleuth.platforms.files.reading import open_bytes
from trainsleuth.platforms.files.sniffing import begins_with_objects
from trainsleuth.platforms.kubernetes.documents import parse_documents, read_text
from trainsleuth.platforms.kubernetes.platform import KubernetesPlatform
from trainsleuth.platforms.kubernetes.saved import open_saved


@dataclass(frozen=True)
class SavedOutput:
    platform: KubernetesPlatform
    # The rest of the input.
    log_files: list[LogFile]
    log_text: str | None

    @classmethod
    def open(
        cls,
        objects: list[LogFile],
        text: str | None,
        files: list[LogFile],
        problems: list[TrainsleuthError],
        job_id: str | None,
        *,
        required: bool,
    ) -> "SavedOutput | None":
        """None when the input holds no job after all, and is to be read as logs."""
        paths = {file.path for file in objects}
        log_files = [file for file in files if file.path not in paths]
        documents: list[Any] = []
        for file in objects:
            try:
                documents += _read_objects(file)
            except TrainsleuthError as error:
                if required or not log_files:
                    raise
                problems.append(error)
        if text and begins_with_objects(text):
            # People paste an excerpt, or objects and a log together. Those are read as a log.
            with suppress(TrainsleuthError):
                documents, text = [*documents, *parse_documents(text.lstrip("\ufeff"), "text")], None
        try:
            platform = asyncio.run(open_saved(documents, job_id))
        except TrainsleuthError as error:
            # Standard input cannot be read a second time.
            if error.kind == "no_job_saved" and not required and None not in paths:
                return None
            raise (problems[0] if problems and not objects else error) from None
        problems[:] = [problem for problem in problems if problem.kind != "empty_folder"]
        return cls(platform, log_files, text)

    def diagnose(self, digests: list[Digest], gaps: list[Gap], matcher: Matcher, scenario: Scenario | None) -> Verdict:
        supplied = Supplied(digests, gaps=gaps, is_all=True)
        verdict = asyncio.run(diagnose_job(self.platform, matcher=matcher, scenario=scenario, supplied=supplied))
        if verdict.scenario != "failure":
            verdict.notes.append(Phrase("note.saved", time=self.platform.now))
        return verdict


def _read_objects(file: LogFile) -> list[Any]:
    name = file.source.name
    try:
        with open_bytes(file) as stream:
            return parse_documents(read_text(stream, name), name)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise TrainsleuthError("damaged_gzip", path=name) from None
    except OSError as error:
        raise TrainsleuthError("unreadable_file", path=name, problem=error.strerror) from None
