import pytest

from tests.support.logs import BANNER, OOM, crash, launcher_failed, steps, torchrun_end

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
HALF_WRITTEN = "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory"


def launch(error, last_step=0, host="gpu-a", rank=1):
    return [BANNER, *steps(1, last_step), *crash(rank, error), *torchrun_end([-15, 1], first=1, host=host)]


def outcomes(verdict):
    return [(each["number"], each["cause"], each["node"]) for each in verdict["attempts"]]


def test_a_job_that_ran_once_has_one_attempt_and_no_list_in_its_report(diagnose):
    verdict = diagnose(launch(OOM, 5))

    assert verdict["attempts"] == [{"number": 1, "cause": "runtime.gpu_oom", "node": "gpu-a"}]
    assert "Attempts" not in verdict["report"]


def test_a_first_cause_that_differs_is_stated_and_quoted_once(diagnose):
    verdict = diagnose([*launch(ECC, 9), *launch(HALF_WRITTEN, host="gpu-b") * 3])

    assert outcomes(verdict) == [
        (1, "hardware.gpu_memory", "gpu-a"),
        *((number, "runtime.corrupt_data", "gpu-b") for number in (2, 3, 4)),
    ]
    report = verdict["report"]
    assert "The first cause differs from the last" in report
    assert "The last 3 attempts died the same way before any step" in report
    assert "attempts 2 to 4" in report
    assert (report.count("uncorrectable ECC error encountered"), "went on past" in report) == (1, False)
    assert verdict["earlier_errors"][0]["cause"] == "hardware.gpu_memory"
    assert "gpu-a" in verdict["next_steps"][-1]


@pytest.mark.parametrize(("last_steps", "futile"), [((7, 7, 7), True), ((7, 8, 9), False)])
def test_another_restart_is_futile_only_when_attempts_die_at_the_same_step(diagnose, last_steps, futile):
    verdict = diagnose([line for step in last_steps for line in launch(OOM, step)])

    assert ("another restart will not help" in verdict["report"]) == futile
    assert ("Every attempt (3) died the same way at the same step, after step 7" in verdict["report"]) == futile


def test_exceptions_from_different_lines_are_not_the_same_death(diagnose):
    first = launch("KeyError: 'a'", 7)

    verdict = diagnose([*first, *(line.replace("line 53", "line 80") for line in first)])

    assert (len(verdict["attempts"]), "will not help" in verdict["report"]) == (2, False)


def test_a_fault_that_stays_on_one_node_is_told_of_the_node(diagnose):
    report = diagnose(launch(ECC, 7) * 2)["report"]

    assert ("same fault on the same node" in report, "will not help" in report) == (True, False)


def test_workers_restarted_in_place_were_on_the_launcher_s_host(diagnose):
    verdict = diagnose([BANNER, *steps(1, 9), *crash(1, ECC), launcher_failed(1, 1, pid=50), *launch(OOM, 5)[1:]])

    assert outcomes(verdict) == [(1, "hardware.gpu_memory", "gpu-a"), (2, "runtime.gpu_oom", "gpu-a")]


def test_of_many_attempts_the_first_and_the_latest_are_kept(diagnose):
    verdict = diagnose([*launch(ECC, 9), *launch(OOM, 4) * 39])

    assert [each["number"] for each in verdict["attempts"]] == [1, *range(30, 41)]
    assert verdict["attempts"][0]["cause"] == "hardware.gpu_memory"


@pytest.mark.parametrize("names", [("slurm-7.out", "slurm-9.out"), ("worker.previous.log", "worker.log")])
def test_files_of_successive_runs_are_attempts(diagnose_files, names):
    logs = ("\n".join(log) for log in (launch(ECC, 9), launch(OOM, 4, host="gpu-b")))

    verdict = diagnose_files(dict(zip(names, logs, strict=True)))

    assert outcomes(verdict) == [(1, "hardware.gpu_memory", "gpu-a"), (2, "runtime.gpu_oom", "gpu-b")]


def test_a_previous_container_is_the_failure_while_its_successor_has_none(diagnose_files):
    verdict = diagnose_files({"worker.previous.log": "\n".join(launch(OOM, 9)), "worker.log": BANNER})

    assert verdict["cause"] == "runtime.gpu_oom"
