import pytest

from tests.support.demos import RUNS
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.diagnosis.logs.analysis import analyse_logs
from trainsleuth.logs.digest import Source
from trainsleuth.logs.scanner import digest_log
from trainsleuth.logs.thinning import thin, without_older_steps

CASES = sorted(path.name for path in RUNS.iterdir() if len(list(path.glob("input/*.log"))) > 1)


def conclude(logs, *, thinly):
    digests, has_failed = [], any("Traceback" in line for lines in logs.values() for line in lines)
    for name, lines in logs.items():
        kept = without_older_steps(lines, 3, bundled_matcher(), has_failed=has_failed) if thinly else lines
        digests += digest_log(Source(name, name), ["\n".join(kept)], bundled_matcher())
    for digest in digests if thinly else ():
        thin(digest)
    conclusion = analyse_logs(digests).conclusion
    return conclusion.cause, conclusion.basis, conclusion.culprit, conclusion.evidence[:1]


@pytest.mark.parametrize("case", CASES)
def test_thinning_changes_no_recorded_run_s_answer(case):
    paths = sorted((RUNS / case).glob("input/*.log"))
    logs = {path.stem: path.read_bytes().decode(errors="replace").split("\n") for path in paths}

    assert conclude(logs, thinly=True) == conclude(logs, thinly=False)


def test_only_the_middle_of_a_run_of_routine_steps_is_dropped():
    steps = [f"[rank0]: step {step} loss=1.{step}" for step in range(20)]
    others = ["[rank0]: step 20 loss=nan", "[rank0]: step 21 loss=1.0 CUDA out of memory", "saved a checkpoint"]

    thinned = without_older_steps([*steps, *others * 9, *steps], 1, bundled_matcher())

    run = [steps[0], *[""] * 15, *steps[-4:]]
    assert thinned == [*run, *others * 9, *run]


def test_a_failed_job_keeps_fewer_only_of_the_steps_before_any_error():
    steps = [f"[rank0]: step {step} loss=1.{step}" for step in range(20)]

    thinned = without_older_steps([*steps, "an error", *steps], 1, bundled_matcher(), has_failed=True)

    assert [line for line in thinned if line] == [steps[0], *steps[-2:], "an error", steps[0], *steps[-4:]]
