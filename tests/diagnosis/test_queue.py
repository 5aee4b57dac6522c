from datetime import timedelta

import pytest

from tests.support.pai import NOW, QUOTA_ID, Answer, make_diagnosis, make_job, make_quota

ADMINISTRATOR = "For quota policy or resource allocation adjustments, please contact your platform administrator."


def queue_up(pai, diagnosis=None, *, used=(8, 8, 8, 4), holders=None, status="Queuing", ahead=0, **options):
    job = pai.add(make_job(status, quota=QUOTA_ID, **options))
    quota = pai.add(make_quota(used=used, holders=holders))
    for number in range(ahead):
        quota.enqueue(f"dlcahead{number}", 8)
    quota.enqueue(job.id, 16, diagnosis)
    return job


@pytest.mark.parametrize(
    ("failing", "name", "summary"),
    [
        ("SelfQuotaLimit", "own_quota", "Own quota exceeded: 12 GPUs short"),
        ("AncestorQuotaLimit", "ancestor_quota", "Ancestor quota exceeded: 12 GPUs short"),
        ("UserLimit", "user_limit", "User limit exceeded: 12 GPUs short"),
    ],
)
async def test_the_failing_limit_is_named_with_its_gap(pai, diagnose, failing, name, summary):
    verdict = await diagnose(queue_up(pai, make_diagnosis(failing)))

    assert (verdict["scenario"], verdict["cause"], verdict["summary"]) == ("queue", "resource.quota", summary)
    failed = [check for check in verdict["queue"]["checks"] if not check["passed"]]
    assert [(check["name"], check["shortfalls"]) for check in failed] == [
        (name, [{"resource": "gpu", "requested": 16, "used": 28, "limit": 32, "gap": 12}])
    ]
    assert verdict["queue"]["can_ever_fit"] is True
    assert verdict["next_steps"] == []
    assert verdict["report"].endswith(ADMINISTRATOR)
    assert verdict["report_zh"].endswith("如需调整配额策略，请联系平台管理员。")


async def test_a_job_larger_than_the_limit_can_never_fit(pai, diagnose):
    verdict = await diagnose(queue_up(pai, make_diagnosis("UserLimit", used=0, limit=8)))

    assert verdict["queue"]["can_ever_fit"] is False
    assert "The job does not fit even when nothing else runs." in verdict["report"]


async def test_the_strategy_gives_the_place_in_the_queue_and_the_holders(pai, diagnose):
    holders = {"team-a": 4, "team-b": 20, "team-c": 4, "idle": 0}
    verdict = await diagnose(queue_up(pai, make_diagnosis("QueueStrategyLimit"), ahead=3, holders=holders))

    assert verdict["cause"] == "resource.queue_order"
    assert "number 4 in the queue, behind requests for 24 GPUs" in verdict["report"]
    assert [holder["user"] for holder in verdict["queue"]["holders"]] == ["team-b", "team-a", "team-c"]


async def test_free_gpus_spread_over_nodes_are_fragmentation(pai, diagnose):
    nodes = [f"gpu-node-{index:02}" for index in range(4)]
    verdict = await diagnose(queue_up(pai, make_diagnosis(unschedulable={"NotEnoughGPU": nodes}), used=(4, 4, 3, 2)))

    assert verdict["cause"] == "resource.capacity"
    assert verdict["queue"]["fragmentation"] == {"free_gpus": 19, "gpus_per_pod": 8, "pods": 2, "pods_that_fit": 0}
    assert "| No room (NotEnoughGPU) | 4 |" in verdict["report"]


@pytest.mark.parametrize(
    ("unschedulable", "cause"),
    [
        ({"AIMasterBlackList": ["a", "b", "c"], "OutOfGPU": ["d"]}, "config.node_blacklist"),
        ({"AIMasterBlackList": ["a"], "OutOfGPU": ["b", "c", "d"]}, "resource.capacity"),
        ({"DriverVersionMismatch": ["a", "b", "c", "d"]}, "config.placement"),
        ({"GPUUnhealthy": ["a", "b", "c"], "NodeUnschedulable": ["d"]}, "resource.capacity"),
    ],
)
async def test_a_constraint_is_the_cause_only_when_waiting_cannot_help(pai, diagnose, unschedulable, cause):
    verdict = await diagnose(queue_up(pai, make_diagnosis(unschedulable=unschedulable), used=(0, 0, 0, 0)))

    assert verdict["cause"] == cause
    assert bool(verdict["next_steps"]) == cause.startswith("config.")
    assert ("only has to wait" in verdict["report"]) == ("OutOfGPU" in unschedulable and cause == "resource.capacity")


async def test_a_pod_larger_than_every_node_can_never_fit(pai, diagnose):
    diagnosis = make_diagnosis(pods=1, unschedulable={"NotEnoughGPU": ["a", "b"]})
    verdict = await diagnose(queue_up(pai, diagnosis, used=(0, 0, 0, 0), pods=1, gpus=16))

    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("config.placement", False)


async def test_hyper_nodes_show_how_far_each_falls_short(pai, diagnose):
    verdict = await diagnose(queue_up(pai, make_diagnosis(hyper_nodes=[("hn-1", 8, 0, 2), ("hn-2", 8, 1, 2)])))

    assert verdict["cause"] == "resource.capacity"
    assert "0 of 2 can take the job; `hn-2` has 1 of 8 nodes free and needs 2" in verdict["report"]


async def test_public_resources_are_diagnosed_from_events_alone(pai, diagnose):
    job = pai.add(make_job("Queuing"))
    job.event(NOW - timedelta(minutes=5), "The resource type is not enough, you might try another type")

    verdict = await diagnose(job)

    assert verdict["cause"] == "resource.capacity"
    assert "you might try another type" in verdict["report"]
    assert verdict["coverage"]["read"] == ["job_events"]
    assert not pai.calls("GetQuota") and not pai.calls("GetQuotaWorkloadDiagnosis")


async def test_a_wait_that_nothing_explains_is_unknown(pai, diagnose):
    verdict = await diagnose(queue_up(pai, make_diagnosis(), used=(0, 0, 0, 0)))

    assert verdict["cause"] == "unknown"


async def test_form_a_is_exact_for_a_job_stopped_in_the_queue(pai, diagnose):
    job = queue_up(pai, status="Stopped", reached="Queuing", finished=NOW - timedelta(minutes=35))
    job.wire["JobSpecs"][0]["EcsSpec"] = "ecs.gn7e-c16g1.32xlarge"
    pai.refuse("GetQuotaWorkloadDiagnosis", 400, "InvalidParameter", "workload is not in the queue")

    verdict = await diagnose(job, scenario="queue")

    assert verdict["report"] == (
        "Resource diagnosis API unavailable: HTTP 400 — workload is not in the queue\n"
        "\n"
        "## Resource Diagnosis (API Unavailable — Configuration-Based Analysis)\n"
        "\n"
        "- Diagnosis API: unavailable (HTTP 400: workload is not in the queue)\n"
        "- Resource demand: 2 pods × 8 GPU = 16 GPU cards\n"
        "- Instance type: ecs.gn7e-c16g1.32xlarge\n"
        "- Queuing duration: 1h 25m\n"
        f"- Quota ID: {QUOTA_ID}\n"
        "- Job final status: Stopped (JobStoppedByUser)\n"
        "- Conclusion: The job requested 16 GPU cards which could not be fulfilled within the queuing window "
        "before the job was stopped."
    )
    assert verdict["report_zh"] == verdict["report"]
    # The quota is nearly full now, which says nothing about the time of the wait.
    assert (verdict["cause"], verdict["next_steps"]) == ("unknown", [])
    assert verdict["queue"]["quota"]["capacity"]["gpu"] == 32


async def test_form_a_for_a_waiting_job_takes_its_cause_from_the_quota_s_figures(pai, diagnose, impatient):
    job = queue_up(pai)
    master = {"Type": "Master", "PodCount": 1, "ResourceConfig": {"GPU": "0", "CPU": "4", "Memory": "16Gi"}}
    job.wire["JobSpecs"].insert(0, master)
    pai.inject("GetQuotaWorkloadDiagnosis", Answer(manner="stall"))

    verdict = await diagnose(job)

    assert verdict["cause"] == "resource.quota"
    assert verdict["queue"]["quota_shortfalls"][0]["gap"] == 12
    lines = verdict["report"].splitlines()
    assert lines[0] == "Resource diagnosis API unavailable: timeout — no complete reply within 1 s"
    assert lines[5] == "- Resource demand: 1 pods × 0 GPU + 2 pods × 8 GPU = 16 GPU cards"
    assert lines[6] == "- Instance type: 0 GPU, 4 CPU, 16 GiB per pod; 8 GPU, 96 CPU, 800 GiB per pod"
    assert lines[-1] == "- Conclusion: The job requested 16 GPU cards and is still waiting for them."


async def test_form_a_does_not_say_that_a_job_which_ran_got_nothing(pai, diagnose):
    job = queue_up(pai, status="Succeeded", created=NOW - timedelta(hours=9), queued=timedelta(hours=3))

    verdict = await diagnose(job, scenario="queue")

    assert "- Queuing duration: 3h 0m" in verdict["report"]
    assert verdict["report"].endswith("and received them after this wait.")


async def test_a_stopped_job_is_not_diagnosed_and_points_to_the_queue_scenario(pai, diagnose):
    verdict = await diagnose(queue_up(pai, status="Stopped", reached="Queuing"))

    assert (verdict["scenario"], verdict["suggested_scenario"], verdict["evidence"]) == ("stopped", "queue", [])
    assert "It waited 1h 0m in the queue and never got its resources." in verdict["report"]
    assert len(pai.requests) == 1


async def test_pods_that_no_packing_could_place_can_never_fit(pai, diagnose):
    diagnosis = make_diagnosis(pods=3, available=["a", "b"])
    verdict = await diagnose(queue_up(pai, diagnosis, used=(0, 0), pods=3, gpus=5))

    assert (verdict["queue"]["can_ever_fit"], verdict["queue"]["fragmentation"]) == (False, None)


async def test_the_present_state_of_the_quota_does_not_explain_a_wait_that_ended(pai, diagnose):
    verdict = await diagnose(queue_up(pai, make_diagnosis("SelfQuotaLimit"), status="Running"), scenario="queue")

    assert (verdict["cause"], verdict["queue"]["checks"]) == ("unknown", [])


async def test_a_status_that_is_new_to_us_is_placed_by_the_job_s_times(pai, diagnose):
    job = pai.add(make_job("Queuing"))
    job.wire["Status"] = "Deliberating"

    assert (await diagnose(job))["queue"]["state"] == "waiting"
