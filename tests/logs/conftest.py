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
        verdict = diagnose_logs([str(tmp_path)], matcher=bundled_matcher())
        assert guard(verdict, "zh").data["broken_rule"] is None
        answer = guard(verdict, "en")
        assert answer.data["broken_rule"] is None
        return {**answer.data, "rank": (answer.data["culprit"] or {}).get("rank"), "report": answer.text}

    return run
