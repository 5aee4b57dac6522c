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


def logs_of(case):
    return [log.read_bytes().decode() for log in sorted((case / "input").glob("*.log"))]


CRASHES = [RUNS / name for name in ("key-error", "missing-module", "segfault", "sigkill", "nan-raises-on-one-rank")]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("case", CRASHES, ids=lambda case: case.name)
def test_logs_joined_into_one_file_give_the_same_answer(case, order):
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))

    verdict = diagnose_logs(text="".join(logs_of(case)[::order]), matcher=bundled_matcher())

    assert (verdict.cause in expected["cause"], verdict.culprit.rank) == (True, expected["rank"])


@pytest.mark.parametrize("lines", [20, 50])
@pytest.mark.parametrize("case", sorted(RUNS.iterdir()), ids=lambda case: case.name)
def test_logs_cut_to_their_last_lines_never_blame_another_rank(case, lines, tmp_path):
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))
    for number, log in enumerate(logs_of(case)):
        (tmp_path / f"{number}.log").write_bytes("\n".join(log.split("\n")[-lines:]).encode())

    verdict = diagnose_logs([str(tmp_path)], matcher=bundled_matcher())

    assert (verdict.culprit.rank if verdict.culprit else None) in (None, expected.get("rank"))
