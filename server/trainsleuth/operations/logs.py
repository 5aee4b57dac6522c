"""Diagnoses log files and pasted text."""

from collections.abc import Callable, Sequence
from pathlib import Path

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher, bundled_matcher
from trainsleuth.catalog.signature import read_signatures
from trainsleuth.diagnosis.files import diagnose_files
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.scanner import digest_log
from trainsleuth.model.verdict import Verdict
from trainsleuth.platforms.files.discovery import find_logs
from trainsleuth.platforms.files.reading import read_log


def load_matcher(signatures: Path | None) -> Matcher:
    return Matcher(read_signatures(signatures)) if signatures else bundled_matcher()


def diagnose_logs(
    paths: Sequence[str] = (),
    text: str | None = None,
    *,
    matcher: Matcher,
    allowed: Sequence[Path] | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Verdict:
    """Raises `TrainsleuthError` only when there is nothing at all to read."""
    digests = _digest_pasted(text, matcher) if text and text.strip() else []
    files, problems = find_logs(paths, allowed)
    empty: list[Digest] = []
    for done, file in enumerate(files):
        on_progress(done, len(files))
        read, problem = read_log(file, matcher)
        digests += read
        is_empty = problem is not None and problem.kind == "empty_file"
        # A pod that printed nothing is still one of the job's pods.
        empty += digest_log(file.source, [], matcher) if is_empty else []
        # torchrun makes files for every rank, whether it prints or not.
        if problem and not (is_empty and file.source.local_rank is not None):
            problems.append(problem)
    if not digests:
        raise problems[0] if problems else TrainsleuthError("no_logs_given")
    return diagnose_files(digests + empty, [problem.as_gap(str(problem.details["path"])) for problem in problems])


def _digest_pasted(text: str, matcher: Matcher) -> list[Digest]:
    if len(text) > limits.PASTED_LOG_CHARS:
        raise TrainsleuthError("text_too_long", limit=limits.PASTED_LOG_CHARS)
    return digest_log(Source("text"), [text], matcher)
