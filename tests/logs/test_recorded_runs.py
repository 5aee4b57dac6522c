import json

import pytest

from tests.support.demos import RUNS
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.reports.guard import guard


@pytest.mark.parametrize("case", sorted(RUNS.iterdir()), ids=lambda case: case.name)
def test_a_recorded_run_gets_its_cause_rank_and_evidence(case):
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))

    verdict = diagnose_logs([str(case / "input")], matcher=bundled_matcher())

    assert verdict.cause in expected["cause"]
    assert (verdict.culprit.rank if verdict.culprit else None) == expected.get("rank")
    assert expected.get("evidence", "") in "\n".join(item.text for item in verdict.evidence)
    for item in verdict.evidence:
        lines = (case / "input" / item.source).read_bytes().decode().split("\n")
        assert item.source.endswith(".json") or item.text.strip("…")[-40:] in lines[item.line - 1]
    assert [guard(verdict, language).data["broken_rule"] for language in ("en", "zh")] == [None, None]
