"""Diagnoses log files and pasted text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher, bundled_matcher
from trainsleuth.catalog.signature import read_signatures
from trainsleuth.diagnosis.files import diagnose_files
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Attempt, Digest, Source
from trainsleuth.logs.quoting import shape
from trainsleuth.logs.scanner import digest_log
from trainsleuth.model.verdict import Scenario, Verdict
from trainsleuth.platforms.files.discovery import LogFile, find_logs, find_saved_objects
from trainsleuth.platforms.files.dumps import UNUSABLE
from trainsleuth.platforms.files.reading import digest_text, read_log
from trainsleuth.platforms.files.sniffing import begins_with_objects, holds_objects


def load_matcher(signatures: Path | None) -> Matcher:
    return Matcher(read_signatures(signatures)) if signatures else bundled_matcher()


def diagnose_logs(
    paths: Sequence[str] = (),
    text: str | None = None,
    *,
    matcher: Matcher,
    allowed: Sequence[Path] | None = None,
    must_be_saved: bool = False,
    job_id: str | None = None,
    scenario: Scenario | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Verdict:
    """Raises `TrainsleuthError` only when there is nothing at all to read.

    With saved `kubectl get` output among the input, the job in it is diagnosed: `job_id`, or the only one.
    """
    if text and len(text) > limits.PASTED_LOG_CHARS:
        raise TrainsleuthError("text_too_long", limit=limits.PASTED_LOG_CHARS)
    files, problems = find_logs(paths, allowed)
    objects = [file for file in find_saved_objects(paths, allowed) if holds_objects(file)]
    if must_be_saved and not objects and len(files) == 1:
        objects = files
    saved = None
    if objects or must_be_saved or begins_with_objects(text or ""):
        # Imported late, so that plain logs do not wait for YAML and the platform to load.
        from trainsleuth.operations.saved import SavedOutput

        saved = SavedOutput.open(objects, text, files, problems, job_id, required=must_be_saved)
    if saved:
        files, text = saved.log_files, saved.log_text
    digests, empty = read_logs(files, text, matcher, problems, on_progress)
    gaps = [problem.as_gap(str(problem.details["path"])) for problem in problems]
    if saved:
        return saved.diagnose(digests + empty, gaps, matcher, scenario)
    if not digests:
        raise problems[0] if problems else TrainsleuthError("no_logs_given")
    return diagnose_files(digests + empty, gaps)


def read_logs(
    files: Sequence[LogFile],
    text: str | None,
    matcher: Matcher,
    problems: list[TrainsleuthError],
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[list[Digest], list[Digest]]:
    """The digests of the logs that hold something, and of the empty ones. What cannot be read joins `problems`."""
    digests: list[Digest] = []
    empty: list[Digest] = []
    try:
        digests += digest_text(Source("text"), iter([text.lstrip("\ufeff")]), matcher) if text and text.strip() else []
    except TrainsleuthError as error:
        problems.append(error)
    for done, file in enumerate(files):
        read, problem = read_log(file, matcher, partial(on_progress, done, len(files)))
        digests += read
        is_empty = problem is not None and problem.kind == "empty_file"
        # A pod that printed nothing is still one of the job's pods.
        empty += digest_log(file.source, [], matcher) if is_empty else []
        if problem and problem.kind in UNUSABLE:
            empty.append(_unusable_dump(file.source))
        # torchrun makes files for every rank, whether it prints or not.
        if problem and not (is_empty and file.source.local_rank is not None):
            problems.append(problem)
    # Files that are named like the dumps were meant to be dumps.
    dump_names = {shape(digest.source.name) for digest in digests if digest.is_dump}
    for digest in empty:
        digest.is_dump = digest.is_dump or _is_named_like(digest, dump_names)
    foreign = {each.source.name: each for each in digests if _is_named_like(each, dump_names) and _shows_nothing(each)}
    problems += [TrainsleuthError("foreign_dump", path=name) for name in foreign]
    empty += [_unusable_dump(digest.source) for digest in foreign.values()]
    return [digest for digest in digests if digest.source.name not in foreign], empty


def _unusable_dump(source: Source) -> Digest:
    """It stands in for the file, so that its rank is not taken for one that wrote no dump."""
    return Digest(replace(source, ends_early=True), [Attempt()], is_dump=True)


def _is_named_like(digest: Digest, names: set[str]) -> bool:
    return bool(names) and digest.source.local_rank is None and shape(digest.source.name) in names


def _shows_nothing(digest: Digest) -> bool:
    attempt = digest.latest
    has_errors = any(finding.cause != "unknown" for finding in attempt.findings)
    return not (digest.is_dump or digest.has_launcher or attempt.stacks or attempt.series or has_errors)
