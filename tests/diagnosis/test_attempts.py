from datetime import timedelta

import pytest

from tests.support.logs import OOM, crash, steps
from tests.support.pai import NOW, make_job
from trainsleuth.diagnosis.restarts import earlier_rounds, latest_attempt
from trainsleuth.model.job import Job, Pod, Restarts

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
HALF_WRITTEN = "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory"
FINISHED = NOW - timedelta(minutes=5)


def restarted(pai, logs, message="exit code 1", pods=1):
    """Each log but the last ends in a restart whose record says `message`."""
    job = pai.add(make_job("Failed", pods=pods, finished=FINISHED))
    for number, lines in enumerate(logs[:-1]):
        time = NOW - timedelta(minutes=100) + timedelta(minutes=80) * (number + 1) / len(logs)
        job.log("master-0", lines, time - timedelta(seconds=1))
        job.restarted(time, "master-0", "Fault", message, budget=50)
    job.log("master-0", logs[-1], FINISHED)
    return job


def causes(verdict):
    return [(each["number"], each["cause"]) for each in verdict["attempts"]]


async def test_a_job_that_never_restarted_has_one_attempt(pai, diagnose):
    verdict = await diagnose(restarted(pai, [crash(0, OOM)]))

    assert verdict["attempts"] == [{"number": 1, "cause": "runtime.gpu_oom", "node": verdict["culprit"]["node"]}]


async def test_earlier_pods_logs_explain_records_that_say_nothing(pai, diagnose):
    job = restarted(pai, [[*steps(1, 9), *crash(0, ECC)], *[crash(0, HALF_WRITTEN)] * 3])

    verdict = await diagnose(job)

    assert causes(verdict) == [(1, "hardware.gpu_memory"), *((number, "runtime.corrupt_data") for number in (2, 3, 4))]
    assert verdict["attempts"][0]["node"] == job.pod("master-0")["NodeName"]
    assert "The first cause differs from the last" in verdict["report"]
    assert "The last 3 attempts died the same way" in verdict["report"]
    assert verdict["report"].count("ECC error encountered") == 1
    assert "最初的原因与最后一次不同" in verdict["report_zh"]


async def test_attempts_that_die_at_one_step_are_said_to_be_futile(pai, diagnose):
    verdict = await diagnose(restarted(pai, [[*steps(1, 12), *crash(0, OOM)]] * 3))

    assert "Every attempt (3) died the same way at the same step, after step 12" in verdict["report"]


async def test_records_alone_give_causes_but_no_step(pai, diagnose):
    verdict = await diagnose(restarted(pai, [[], [], [*steps(1, 12), *crash(0, OOM)]], message=OOM))

    assert causes(verdict) == [(number, "runtime.gpu_oom") for number in (1, 2, 3)]
    assert "will not help" not in verdict["report"]


async def test_a_preemption_on_record_outranks_what_the_log_shows(pai, diagnose):
    verdict = await diagnose(
        restarted(pai, [crash(0, "KeyError: 1"), crash(0, OOM)], "Pod was preempted by another job")
    )

    assert causes(verdict) == [(1, "resource.preempted"), (2, "runtime.gpu_oom")]


async def test_many_restarts_read_a_bounded_number_of_logs(pai, diagnose):
    verdict = await diagnose(restarted(pai, [crash(0, ECC), *[crash(0, OOM)] * 30]))

    assert len({call.query["PodUid"] for call in pai.calls("GetPodLogs")}) == 5
    assert (causes(verdict)[0], causes(verdict)[-1]) == ((1, "hardware.gpu_memory"), (31, "runtime.gpu_oom"))


async def test_an_attempt_that_every_rank_failed_alike_has_no_node(pai, diagnose):
    job = pai.add(make_job("Failed", finished=FINISHED))
    time = NOW - timedelta(minutes=50)
    for rank, pod in ((0, "master-0"), (8, "worker-0")):
        job.log(pod, crash(rank, HALF_WRITTEN), time - timedelta(seconds=1))
        job.restarted(time, pod, "Fault", "exit code 1")
    del job.wire["RestartRecord"][1]
    job.wire["RestartTimes"] = "1/10"

    assert (await diagnose(job))["attempts"][0] == {"number": 1, "cause": "runtime.corrupt_data", "node": None}


@pytest.mark.parametrize("time", ["", "02/03/2026 6:40 PM", "2026-03-09 18:40:00"])
async def test_earlier_pods_are_matched_to_records_whose_times_are_of_no_use(pai, diagnose, time):
    job = restarted(pai, [crash(0, ECC), crash(0, HALF_WRITTEN), crash(0, OOM)])
    for record in job.wire["RestartRecord"]:
        record["OccurTime"] = time

    assert causes(await diagnose(job)) == [
        (1, "hardware.gpu_memory"),
        (2, "runtime.corrupt_data"),
        (3, "runtime.gpu_oom"),
    ]


@pytest.mark.parametrize(("status", "last"), [("Failed", "runtime.gpu_oom"), ("Running", "none")])
async def test_a_health_report_lists_the_attempts_of_a_job_that_restarted(pai, diagnose, status, last):
    job, time = (
        pai.add(make_job(status, pods=1, finished=FINISHED if last != "none" else None)),
        NOW - timedelta(hours=1),
    )
    job.log("master-0", crash(0, ECC), time - timedelta(seconds=1))
    job.restarted(time, "master-0", "Fault", "exit code 1")
    job.log("master-0", *((steps(1, 30), NOW) if last == "none" else (crash(0, OOM), FINISHED)))

    verdict = await diagnose(job, scenario="health")

    assert causes(verdict) == [(1, "hardware.gpu_memory"), (2, last)]
    assert verdict["node_history"]["node"] == job.pod("master-0")["NodeName"]


async def test_a_restart_that_the_budget_refused_begins_no_attempt(pai, diagnose):
    job = restarted(pai, [crash(0, ECC), crash(0, OOM)])
    job.wire["RestartRecord"].append({"JobRestartCount": 2, "RestartFailReason": "exceeded the maximum"})

    assert causes(await diagnose(job)) == [(1, "hardware.gpu_memory"), (2, "runtime.gpu_oom")]


def run(name, started, ended):
    times = (NOW + timedelta(seconds=seconds) for seconds in (started, ended))
    return Pod(id=name, phase="failed", started_at=next(times), finished_at=next(times))


def numbered(count, **earlier):
    pods = [Pod(id=name, earlier=runs) for name, runs in earlier.items()]
    job = Job(platform="any", id="job", pods=pods, restarts=Restarts(count=count))
    rounds = earlier_rounds(job)
    return [(each.number, [run.successor for run in each.runs]) for each in rounds], latest_attempt(job, rounds)


def test_pods_that_ended_together_are_one_attempt_though_each_restart_was_counted():
    a, b = [run("a", 0, 60), run("a", 70, 130)], [run("b", 0, 62), run("b", 72, 129)]

    assert numbered(4, a=a, b=b) == ([(1, ["a", "b"]), (2, ["b", "a"])], 3)


def test_the_one_previous_container_that_is_kept_follows_those_that_are_gone():
    assert numbered(5, a=[run("a", 0, 60)]) == ([(5, ["a"])], 6)
