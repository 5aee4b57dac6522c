"""A long queue, and the node blocklist."""

import pytest

from tests.support.siflow import GPU, NOW, POOL, PREEMPTED, ago, demo, make_policy, make_quota, make_task

BLOCKED = "quota check failed due to node blacklist: gpu-node-06"


def waiting(siflow, *, used=0, ahead=None, **fields):
    siflow.quotas.append(make_quota(64, used))
    return siflow.add(make_task("Queueing", queueInfo={"aheadInPool": ahead or {}}, **fields))


async def test_a_full_pool_is_named_with_its_shortfall_and_holders(siflow, diagnose):
    task = waiting(siflow, used=56, guarantee=False)
    siflow.add(make_task("Running", 2, owner="bo", pods=4))
    siflow.add(make_task("Running", 3, owner="cy", pods=1))
    siflow.add(make_task("Running", 4, owner="elsewhere", pods=9, resourcePool="other"))
    siflow.pool_usage.append({"resourcePoolName": POOL, "userInstanceUsage": [{"user": "di", "usages": {GPU: 16}}]})

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["basis"], verdict["stage"]) == ("resource.quota", "inferred", "queue")
    assert verdict["summary"] == "The pool’s quota is 8 × `sci.g21-3` short"
    holders = [(each["user"], each["used"]["gpu"]) for each in verdict["queue"]["holders"]]
    assert holders == [("bo", 32), ("di", 16), ("cy", 8)]
    assert "not guaranteed" in verdict["report"]
    assert (verdict["next_steps"], verdict["recovery"]["remedies"], verdict["recovery"]["action"]) == ([], [], None)


@pytest.mark.parametrize("wrap", [list, lambda rows: {"rows": rows}], ids=["list", "object"])
async def test_what_is_available_counts_and_not_what_is_unused(siflow, diagnose, wrap):
    siflow.answers["quotas"] = 200, {"status": True, "data": wrap([make_quota(64, used=8, avail=12)])}

    verdict = await diagnose(waiting(siflow))

    assert verdict["summary"] == "The pool’s quota is 4 × `sci.g21-3` short"


async def test_a_task_larger_than_its_pool_never_fits(siflow, diagnose):
    verdict = await diagnose(waiting(siflow, pods=9))

    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("resource.quota", False)
    assert verdict["queue"]["total_gpus"] == 72


async def test_a_user_s_own_quota_can_be_the_limit(siflow, diagnose):
    siflow.user_quotas += [
        {"userName": "ana", "instanceQuotaId": 11, "total": 24, "used": 16},
        {"userName": "bo", "instanceQuotaId": 11, "total": 8, "used": 8},
    ]

    verdict = await diagnose(waiting(siflow, used=24))

    assert verdict["summary"] == "The user’s quota is 8 × `sci.g21-3` short"


async def test_instances_without_gpus_are_not_counted_as_gpus(siflow, diagnose):
    siflow.quotas.append(make_quota(100, 90, id=12, instanceName="sci.c23-2"))
    task = waiting(siflow, instances=[{"name": "sci.c23-2", "countPerPod": 8}], selectedInstances=None)

    verdict = await diagnose(task)

    assert verdict["summary"] == "The pool’s quota is 6 × `sci.c23-2` short"
    assert verdict["queue"]["total_gpus"] == 0


async def test_one_of_several_instance_types_does_not_decide(siflow, diagnose):
    types = [{"name": name, "countPerPod": 8} for name in (GPU, "sci.g20-3")]

    verdict = await diagnose(waiting(siflow, used=64, instances=types, selectedInstances=[]))

    assert (verdict["cause"], verdict["queue"]["total_gpus"]) == ("unknown", 16)


async def test_those_ahead_are_counted_by_priority_and_named(siflow, diagnose):
    task = waiting(siflow, ahead={"high": 1, "medium": 1}, priority="medium")
    siflow.add(make_task("Queueing", 2, name="urgent", owner="bo", priority="high", created=ago(5)))
    siflow.add(make_task("Queueing", 3, name="older", owner="cy", created=ago(200)))
    siflow.add(make_task("Queueing", 4, name="later", created=ago(10)))
    siflow.add(make_task("Queueing", 5, name="modest", priority="low", created=ago(900)))

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["queue"]["place"]["ahead"]) == ("resource.queue_order", 2)
    assert [each["name"] for each in verdict["queue"]["standing"]["rivals"]] == ["urgent", "older"]


async def test_a_guarantee_does_not_fit_a_pool_of_idle_resources(siflow, diagnose):
    task = waiting(siflow)
    siflow.quotas[0]["resourcePoolQosType"] = "spot"

    verdict = await diagnose(task)

    assert verdict["cause"] == "config.placement"
    assert "guarantee off" in verdict["steps"]


@pytest.mark.parametrize(("minutes", "cause"), [(120, "config.placement"), (1, "unknown")])
async def test_a_narrow_node_policy_explains_only_a_long_wait(siflow, diagnose, minutes, cause):
    siflow.policies.append(make_policy(1, "gpu-node-03", type="NodeIn"))

    verdict = await diagnose(waiting(siflow, created=ago(minutes)))

    assert verdict["cause"] == cause
    assert "confines it to `gpu-node-03`" in verdict["report"]


async def test_a_policy_that_the_status_does_not_blame_is_only_a_fact(siflow, diagnose):
    siflow.policies.append(make_policy(1, "gpu-node-03"))

    verdict = await diagnose(waiting(siflow))

    assert (verdict["cause"], verdict["queue"]["standing"]["excluded_nodes"]) == ("unknown", 1)


async def test_the_blocklist_is_no_quota_problem_and_only_matching_policies_are_shown(siflow, diagnose):
    siflow.policies += [
        make_policy(1, "gpu-node-0"),
        make_policy(2, "gpu-node-06", scope="tenant", reason="ECC errors", expireAt=int(NOW.timestamp() + 60) * 1000),
        make_policy(3, "expired", expireAt=int(ago(1).timestamp())),
        make_policy(4, "disabled", enabled=False),
        make_policy(5, "notebooks", workloadTypes=["jupyter"]),
        make_policy(6, "another-user", user="bo"),
    ]

    verdict = await diagnose(waiting(siflow, used=64, statusMsg=BLOCKED))

    assert (verdict["cause"], verdict["basis"]) == ("config.node_blacklist", "direct")
    assert verdict["evidence"][0]["text"] == BLOCKED
    policies = [(each["node"], each["named"]) for each in verdict["queue"]["standing"]["policies"]]
    assert policies == [("gpu-node-06", True), ("gpu-node-0", False)]
    assert "`gpu-node-06` once" in verdict["steps"]
    assert "administrator" in verdict["steps"]


async def test_a_task_that_failed_on_the_blocklist_shows_the_policies_too(siflow, diagnose):
    siflow.policies.append(make_policy(9, "gpu-node-06"))

    verdict = await diagnose(siflow.add(make_task("Error", statusMsg=BLOCKED)))

    assert (verdict["cause"], verdict["stage"]) == ("config.node_blacklist", "queue")
    assert "user policy 9 excludes `gpu-node-06`" in verdict["report"]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("quota check error: pretrain/sci.g21-3: Resource fragmentation cannot be scheduled", "resource.capacity"),
        ("quota check failed: requested 16, available 8", "resource.quota"),
        (PREEMPTED, "resource.preempted"),
    ],
)
async def test_the_status_text_decides_before_the_figures(siflow, diagnose, message, cause):
    verdict = await diagnose(waiting(siflow, ahead={"high": 3}, statusMsg=message))

    assert (verdict["cause"], verdict["basis"], verdict["next_steps"]) == (cause, "direct", [])


async def test_a_pending_task_with_a_pod_that_has_no_node_is_still_queued(siflow, diagnose):
    task = siflow.add(make_task("PartialPending"))
    task.pod("worker-0").update(node=None, statusMsg="0/8 nodes are available: 8 Insufficient nvidia.com/gpu.")
    siflow.quotas.append(make_quota(64, used=64))

    verdict = await diagnose(task)

    assert (verdict["scenario"], verdict["cause"]) == ("queue", "resource.capacity")


async def test_unread_sources_are_named_and_nothing_is_guessed(siflow, diagnose):
    task = waiting(siflow, used=64, ahead={"high": 1})
    siflow.answers["quotas"] = 200, {"status": True, "data": {"items": siflow.quotas}}
    siflow.refuse("policies", 403, "no permission")
    siflow.is_admin = False

    verdict = await diagnose(task)

    assert verdict["cause"] == "unknown"
    gaps = {(gap["source"], gap["kind"]) for gap in verdict["coverage"]["gaps"]}
    assert gaps >= {
        ("quota", "malformed_reply"),
        ("node_policies", "siflow_denied"),
        ("pool_tasks", "siflow_own_tasks_only"),
    }
    assert "none applies" not in verdict["report"]


async def test_today_s_use_does_not_explain_a_wait_that_is_over(siflow, diagnose):
    task = siflow.add(make_task("Stopped", started=None))
    task.pods.clear()
    siflow.quotas.append(make_quota(64, used=64))

    stopped, queue = await diagnose(task), await diagnose(task, scenario="queue")

    assert (stopped["scenario"], stopped["suggested_scenario"], stopped["stage"]) == ("stopped", "queue", "queue")
    assert (queue["cause"], queue["queue"]["state"]) == ("unknown", "never_ran")


async def test_the_demo_names_both_policies(siflow, diagnose):
    verdict = await diagnose(demo.build(siflow))

    assert [each["id"] for each in verdict["queue"]["standing"]["policies"]] == ["41", "17"]


async def test_a_blocklist_in_supplied_events_outranks_a_full_quota(siflow, diagnose):
    siflow.quotas.append(make_quota(used=64))
    event = "Warning  FailedScheduling  2m  scheduler  quota check failed due to node blacklist: gpu-node-07"

    verdict = await diagnose(siflow.add(make_task("Queueing", statusMsg="waiting")), text=event)

    assert (verdict["cause"], verdict["evidence"][-1]["text"]) == ("config.node_blacklist", event)
