"""Dumps of real `torchrun` jobs that were made to hang."""

import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.demos import RUNS
from trainsleuth.bundled import BUNDLED
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.reports.guard import guard

HANGS = RUNS.with_name("hangs")
FOLDERS = sorted(HANGS.glob("*/input/*"))


def diagnose(*paths):
    verdict = diagnose_logs(list(map(str, paths)), matcher=bundled_matcher())
    assert [guard(verdict, language).data["broken_rule"] for language in ("en", "zh")] == [None, None]
    return verdict


def label(case):
    return json.loads((case / "expected.json").read_text(encoding="utf-8"))


def rank_of(verdict):
    return verdict.culprit.rank if verdict.culprit else None


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parts[-3]}/{folder.name}")
def test_each_kind_of_dump_names_the_rank_with_the_fault_or_no_one(folder):
    expected = label(folder.parent.parent)

    verdict = diagnose(folder)

    assert verdict.coverage.gaps == [] or folder.parts[-3:] == ("stopped-rank", "input", "faulthandler")
    if folder.name in expected["shown_by"]:
        assert rank_of(verdict) == expected["rank"]
        assert folder.name.startswith("flight") or verdict.stacks.frame.startswith(expected["frame"])
    elif verdict.culprit:
        assert rank_of(verdict) in (None, expected["rank"])
        assert verdict.culprit.pod == ("llm-master-0", "llm-worker-0")[expected["rank"] // 2]
    for item in verdict.evidence:
        if item.line:
            assert item.text in (folder / item.source).read_text(encoding="utf-8").split("\n")[item.line - 1]


@pytest.mark.parametrize("case", sorted(HANGS.iterdir()), ids=lambda case: case.name)
def test_all_kinds_together_count_each_rank_once_and_agree(case):
    expected = label(case)

    verdict = diagnose(case / "input")

    assert rank_of(verdict) == (expected["rank"] if expected["shown_by"] else None)
    assert verdict.stacks.processes == (0 if case.name == "dumped-on-timeout" else 4)


@pytest.mark.parametrize("kind", ["logs", "py-spy-tree"])
def test_dumps_without_ranks_name_the_pod_past_launchers_and_loader_workers(kind):
    verdict = diagnose(HANGS / "blocked-loader/input" / kind)

    assert (verdict.culprit.pod, verdict.stacks.processes) == ("llm-worker-0", 4)
    assert [(group.count, group.doing) for group in verdict.stacks.groups] == [(1, "data"), (3, "device")]


def with_one_changed(folder, kind, rank, change):
    shutil.copytree(HANGS / "blocked-loader/input" / kind, folder, dirs_exist_ok=True)
    file = sorted(folder.iterdir())[rank]
    file.write_bytes(change(file.read_bytes()))
    return diagnose(folder)


KINDS = st.sampled_from(["py-spy", "py-spy-json", "faulthandler", "flight", "flight-json"])


@given(KINDS, st.integers(0, 3), st.integers(0, 999))
def test_a_dump_cut_anywhere_never_blames_another_rank(tmp_path_factory, kind, rank, thousandths):
    verdict = with_one_changed(
        tmp_path_factory.mktemp("cut"), kind, rank, lambda data: data[: len(data) * thousandths // 1000]
    )

    assert rank_of(verdict) in ((2, None) if rank == 2 else (2,))


@given(KINDS, st.integers(0, 10**6), st.integers(0, 40), st.binary(max_size=6))
def test_a_dump_with_any_damage_still_gets_an_answer(tmp_path_factory, kind, position, length, inserted):
    def damage(data):
        start = position % len(data)
        return data[:start] + inserted + data[start + length :]

    stacks = with_one_changed(tmp_path_factory.mktemp("damaged"), kind, 0, damage).stacks

    assert stacks.processes + stacks.flight_records >= 3


def ranks_in(pattern, text):
    return {int(rank) for listed in re.findall(pattern, text) for rank in listed.split(",")}


def expanded(ranges):
    ends = (part.partition("-") for part in ranges.split(", ")) if ranges else ()
    return {rank for first, _, last in ends for rank in range(int(first), int(last or first) + 1)}


@pytest.mark.parametrize("case", sorted(HANGS.iterdir()), ids=lambda case: case.name)
def test_the_flight_recorder_is_read_as_torchfrtrace_reads_it(case):
    theirs = (case / "torchfrtrace.txt").read_text(encoding="utf-8")

    waits = diagnose(case / "input/flight").stacks.collectives

    def ours(field):
        return set().union(*(expanded(getattr(wait, field)) for wait in waits))

    assert ours("absent") == ranks_in(r"missing ranks: \{([\d, ]+)\}", theirs)
    assert ours("no_dump") == ranks_in(r"missed FR dumps from ranks \(\{([\d, ]+)\}", theirs)
    # Its culprits are the ranks that differ from whichever file it read first, so only the split is compared.
    assert ranks_in(r"Culprit rank (\d+)", theirs) in (
        [ours("entered_another"), ours("entered")] if ours("entered_another") else [set()]
    )
    if not ours("no_dump"):
        assert {wait.sequence for wait in waits} == ranks_in(r"sequence number: (\d+)", theirs)


def test_the_demo_is_a_recorded_case():
    recorded = HANGS / "blocked-loader/input/py-spy"

    bundled = {file.name: file.read_bytes() for file in (BUNDLED / "demos/stacks").iterdir()}

    assert bundled == {file.name: file.read_bytes() for file in recorded.iterdir()}
