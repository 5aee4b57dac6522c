"""Diagnoses a Kubernetes job from saved `kubectl get` output and any logs that came with it."""

import asyncio
import gzip
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from trainsleuth.catalog.matcher import Matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.job import Job, Pod
from trainsleuth.model.verdict import Scenario, Verdict
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.files.discovery import LogFile
from trainsleuth.platforms.files.reading import open_bytes
from trainsleuth.platforms.files.sniffing import begins_with_objects
from trainsleuth.platforms.kubernetes.documents import parse_documents, read_text
from trainsleuth.platforms.kubernetes.platform import KubernetesPlatform
from trainsleuth.platforms.kubernetes.saved import open_saved

_PREVIOUS = re.compile(r"(?i)(?<![a-z])prev(?:ious)?(?![a-z])")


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
        async def run() -> Verdict:
            logs = _by_pod(await self.platform.job(), digests) or None
            return await diagnose_job(self.platform, matcher=matcher, scenario=scenario, given_logs=logs)

        verdict = asyncio.run(run())
        verdict.coverage.gaps += gaps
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


def _by_pod(job: Job, digests: list[Digest]) -> dict[str, list[Digest]]:
    """A log that names no pod is kept under its own name. That of a run which has been superseded is left out."""
    witnesses = [pod for pod in job.pods if pod.is_witness]
    replaced = [run for pod in job.pods for run in pod.earlier if run.id != pod.id]
    logs: dict[str, list[Digest]] = {}
    pods: dict[str, Pod] = {}
    for digest in digests:
        source = digest.source
        pod = _pod_named(source.pod or "", job, replaced) or _pod_named(source.name, job, replaced)
        pod = pod or (witnesses[0] if len(witnesses) == 1 else None)
        if pod in replaced:
            continue
        if pod:
            pods[pod.id] = pod
            digest.source = replace(source, pod=pod.id, node=pod.node, node_rank=pod.node_rank)
        logs.setdefault(pod.id if pod else source.pod or source.name, []).append(digest)
    for name, pod in pods.items():
        of_its_run = [each for each in logs[name] if bool(_PREVIOUS.search(each.source.name)) == pod.previous_run]
        # A container that waits to be restarted gives its last run's log with or without `--previous`.
        logs[name] = of_its_run or (logs[name] if pod.phase == "failed" else [])
    return {name: each for name, each in logs.items() if each}


def _pod_named(text: str, job: Job, replaced: list[Pod]) -> Pod | None:
    """By its name, or by what follows the job's name in it, so that worker-1 is not found in worker-12."""
    words = f"-{re.sub(r'[^a-z0-9]+', '-', text.lower())}-"
    named = [
        pod for pod in (*job.pods, *replaced) if f"-{pod.id.removeprefix(f'{job.name}-').replace('.', '-')}-" in words
    ]
    return max(named, key=lambda pod: len(pod.id), default=None)
