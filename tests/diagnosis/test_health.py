from datetime import timedelta

import pytest

from tests.support.demos import add_run
from tests.support.pai import NOW, make_job

NOTICE = (
    "> Real-time GPU and memory utilization must be viewed on the monitoring dashboard above.\n"
    "> This skill's CLI commands do not support fetching runtime utilization data directly."
)
NOTICE_ZH = (
    "> GPU/内存实时资源利用率指标需要通过上述监控仪表板查看。\n> 此技能的 CLI 命令不支持直接获取运行时利用率数据。"
)
IN_COLLECTIVE = "node-1:88:88 [0] NCCL INFO AllReduce: opCount 5a sendbuff 0x7f00 count 1024"


def steps(seconds):
    return [f"step {number}/900 loss=2.0 step_time={time}s" for number, time in enumerate(seconds, 1)]


def running(pai, lines=None, *, silent_minutes=0, status="Running"):
    job = pai.add(make_job(status))
    end = NOW - timedelta(minutes=silent_minutes if status == "Running" else 60, seconds=1)
    job.log("master-0", lines or steps([1.0] * 30), end)
    return job


def ratings(verdict):
    return {dimension["name"]: dimension["rating"] for dimension in verdict["health"]["dimensions"]}


async def test_a_healthy_job_gets_the_table_both_links_and_the_notice(pai, diagnose):
    verdict = await diagnose(running(pai))

    assert verdict["cause"] == "none"
    assert ratings(verdict) == {"throughput": "good", "hang": "good", "hardware": "not_rated", "restarts": "good"}
    assert "| Hardware | N/A | Sanity checks are off for this job |" in verdict["report"]
    assert verdict["report"].endswith(f"<{verdict['links']['monitor']}>\n\n{NOTICE}")
    assert verdict["links"]["overview"] in verdict["report"]
    assert verdict["report_zh"].endswith(NOTICE_ZH)
    assert not pai.calls("ListJobSanityCheckResults") and not pai.calls("GetJobMetrics")


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize(
    ("minutes", "last_line", "rating"),
    [
        (4, None, "good"),
        (4, IN_COLLECTIVE, "good"),
        (7, IN_COLLECTIVE, "warning"),
        (12, None, "warning"),
        (12, IN_COLLECTIVE, "bad"),
        (29, None, "warning"),
        (31, None, "bad"),
    ],
)
async def test_silence_is_rated_by_its_length_and_place(pai, diagnose, stamped, minutes, last_line, rating):
    stamp = f"{NOW - timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%S}Z " if stamped else ""
    lines = [stamp + line for line in (*steps([1.0] * 30), *filter(None, [last_line]))]

    verdict = await diagnose(running(pai, lines, silent_minutes=minutes))

    assert ratings(verdict)["hang"] == rating
    assert verdict["cause"] == ("runtime.stalled" if rating == "bad" else "none")


async def test_a_local_time_in_the_log_is_not_taken_for_silence(pai, diagnose):
    lines = [f"2026-03-02 04:00:00,000 INFO {line}" for line in steps([1.0] * 30)]

    assert ratings(await diagnose(running(pai, lines)))["hang"] == "good"


async def test_silence_during_a_save_says_that_it_is_no_proof(pai, diagnose):
    verdict = await diagnose(running(pai, [*steps([1.0] * 30), "Saving checkpoint at step 30"], silent_minutes=40))

    assert (verdict["cause"], verdict["basis"]) == ("runtime.stalled", "symptom")
    assert "last activity: saving a checkpoint, which takes long and is no proof of a hang" in verdict["report"]


async def test_logs_that_cannot_be_read_are_neither_a_hang_nor_health(pai, diagnose):
    job = running(pai, silent_minutes=40)
    pai.refuse("GetPodLogs", 403, "Forbidden.RAM", pod="master-0")

    verdict = await diagnose(job)

    assert (verdict["cause"], ratings(verdict)["hang"]) == ("unknown", "not_rated")


@pytest.mark.parametrize("status", ["Succeeded", "Stopped", "Failed"])
async def test_a_finished_job_is_not_rated_for_hangs_and_keeps_the_notice(pai, diagnose, status):
    verdict = await diagnose(running(pai, status=status), scenario="health")

    assert ratings(verdict)["hang"] == "not_rated"
    assert verdict["report"].endswith(NOTICE)


@pytest.mark.parametrize(("seconds", "rating"), [(1.1, "good"), (1.4, "warning"), (3.0, "bad")])
async def test_throughput_is_compared_with_the_job_s_own_earlier_speed(pai, diagnose, seconds, rating):
    verdict = await diagnose(running(pai, steps([9.0] + [1.0] * 30 + [seconds] * 30)))

    assert ratings(verdict)["throughput"] == rating


async def test_a_running_job_s_straggler_is_named(pai, diagnose):
    verdict = await diagnose(add_run(pai, "straggler", "Running"))

    assert (verdict["cause"], verdict["culprit"]["rank"], ratings(verdict)["throughput"]) == (
        "runtime.straggler",
        1,
        "bad",
    )


async def test_an_old_handled_error_on_a_quiet_pod_is_not_a_fault(pai, diagnose):
    job = running(pai)
    job.log("worker-0", ["OSError: [Errno 5] Input/output error: '/data/a.bin'"], NOW - timedelta(hours=1))

    assert (await diagnose(job))["cause"] == "none"


@pytest.mark.parametrize(("count", "rating"), [(1, "warning"), (8, "warning"), (9, "bad")])
async def test_restarts_are_rated_against_the_budget_with_their_causes(pai, diagnose, count, rating):
    job = running(pai)
    for number in range(count):
        job.restarted(NOW - timedelta(minutes=90 - number), "worker-0", "Fault", "uncorrectable ECC error encountered")

    verdict = await diagnose(job)

    assert ratings(verdict)["restarts"] == rating
    assert f"{count} of 10 allowed ({count}0%): {count} × " in verdict["report"]
    assert verdict["cause"] == ("hardware.gpu_memory" if rating == "bad" else "none")


async def test_restarts_without_records_take_their_causes_from_events(pai, diagnose):
    job = running(pai)
    job.wire["RestartTimes"] = "1/3"
    job.event(NOW - timedelta(minutes=30), "Container pytorch was OOMKilled")

    verdict = await diagnose(job)

    assert [each["cause"] for each in verdict["health"]["restart_causes"]] == ["runtime.host_oom"]


async def test_the_notice_comes_last_even_after_the_administrator_line(pai, diagnose):
    job = pai.add(make_job("Failed", ReasonCode="JobEvicted"))

    verdict = await diagnose(job, scenario="health")

    assert verdict["next_steps"] == []
    assert verdict["report"].endswith(f"please contact your platform administrator.\n\n{NOTICE}")


@pytest.mark.parametrize(
    ("rounds", "rating"), [([None], "good"), (["DeviceCheck", None], "warning"), ([None, "DeviceCheck"], "bad")]
)
async def test_hardware_is_rated_by_the_latest_sanity_check(pai, diagnose, rounds, rating):
    job = running(pai)
    for number, failed in enumerate(rounds):
        job.sanity_round(NOW - timedelta(minutes=100 - number), failed, "gemm is slow")

    assert ratings(await diagnose(job))["hardware"] == rating


async def test_utilisation_is_shown_when_asked_for_and_drops_the_second_line(pai, diagnose):
    job = running(pai)
    job.utilisation("master-0", NOW, 90, 70)
    job.utilisation("worker-0", NOW, 10, 70)

    verdict = await diagnose(job, utilisation=True)

    assert f"GPU 50%, GPU memory 70%; lowest `{job.id}-worker-0` at 10%" in verdict["report"]
    assert verdict["report"].endswith(NOTICE.splitlines()[0])


async def test_utilisation_without_samples_is_unknown_and_keeps_the_whole_notice(pai, diagnose):
    verdict = await diagnose(running(pai), utilisation=True)

    assert verdict["health"]["utilisation"] is None
    assert verdict["report"].endswith(NOTICE)


async def test_a_pod_that_is_down_in_a_running_job_is_the_finding(pai, diagnose):
    job = running(pai)
    job.pod("worker-0").update(Status="Failed", SubStatus="Evicted")

    verdict = await diagnose(job)

    assert (verdict["scenario"], verdict["cause"], ratings(verdict)["hang"]) == ("health", "resource.evicted", "bad")
    assert f"Pod `{job.id}-worker-0` is Evicted" in verdict["report"]


async def test_a_job_that_is_being_restarted_does_not_hang(pai, diagnose):
    job = running(pai, silent_minutes=40)
    job.wire["Status"] = "Restarting"

    verdict = await diagnose(job)

    assert (verdict["cause"], ratings(verdict)["hang"]) == ("unknown", "not_rated")


async def test_silence_is_no_hang_while_another_pod_prints(pai, diagnose):
    job = running(pai, silent_minutes=45)
    job.log("worker-0", ["scoring prompt 81"], NOW - timedelta(seconds=6))

    verdict = await diagnose(job)

    assert (verdict["cause"], ratings(verdict)["hang"]) == ("none", "warning")
    assert f"`{job.id}-worker-0` still prints" in verdict["report"]


async def test_a_job_that_never_printed_is_not_said_to_hang(pai, diagnose):
    verdict = await diagnose(pai.add(make_job()))

    assert (verdict["basis"], verdict["summary"][:32]) == ("symptom", "The job has been silent too long")


@pytest.mark.parametrize(("status", "scenario"), [("Succeeded", "health"), ("Running", "failure")])
async def test_with_no_log_read_the_answer_is_unknown_and_the_step_is_the_permission(pai, diagnose, status, scenario):
    job = running(pai, status=status)
    pai.refuse("GetPodLogs", 403, "Forbidden.RAM")

    verdict = await diagnose(job, scenario=scenario)

    assert verdict["cause"] == "unknown"
    assert "paidlc:GetPodLogs" in verdict["report"]
    assert verdict["next_steps"][0].startswith("Ask an administrator to grant")


async def test_one_record_does_not_explain_nine_restarts(pai, diagnose):
    job = running(pai)
    job.restarted(NOW - timedelta(minutes=90), "worker-0", "Fault", "Pod was preempted by another job")
    job.wire["RestartTimes"] = "9/10"

    assert (await diagnose(job))["cause"] == "unknown"
