from textwrap import dedent

import pytest

from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.reports.guard import guard


@pytest.fixture
def diagnose(tmp_path):
    """Writes each log to a file and returns the verdict as JSON, with its report. One log may go unnamed."""

    def run(log=None, /, **named):
        for name, content in (named or {"train": log}).items():
            text = dedent(content).lstrip("\n") if isinstance(content, str) else "\n".join(content) + "\n"
            (tmp_path / f"{name}.log").write_bytes(text.encode())
        return _answer(tmp_path)

    return run


@pytest.fixture
def diagnose_files(tmp_path):
    """The same for files given by name, or as a list with one for each rank. None leaves a rank out."""

    def run(files, name="rank{}.txt"):
        named = files if isinstance(files, dict) else {name.format(rank): each for rank, each in enumerate(files)}
        for path, content in named.items():
            if content is not None:
                (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
                (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return _answer(tmp_path)

    return run


def _answer(folder):
    verdict = diagnose_logs([str(folder)], matcher=bundled_matcher())
    assert guard(verdict, "zh").data["broken_rule"] is None
    answer = guard(verdict, "en")
    assert answer.data["broken_rule"] is None
    return {**answer.data, "rank": (answer.data["culprit"] or {}).get("rank"), "report": answer.text}
