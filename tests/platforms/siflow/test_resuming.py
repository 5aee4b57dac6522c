"""Automatic retries, a stop, and pods that are held for debugging."""

import pytest

from tests.support.logs import steps
from tests.support.siflow import PREEMPTED, ago, make_task, task_id
from tests.support.siflow.calls import read_job
from tests.support.siflow.tasks import stamp

XID = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."


def attempts(siflow, *statuses):
    tasks = []
    for index, status in enumerate(statuses):
        name = f"llm-sft-retry-{index}" if index else "llm-sft"
        task = make_task(status, index + 1, name=name, rootTaskName="llm-sft", created=ago(400 - 100 * index))
        tasks.append(siflow.add(task.tolerate(2)))
    return tasks


async def test_a_failed_task_points_to_its_running_retry(siflow, diagnose):
    first, _ = attempts(siflow, "Failed", "Running")
    siflow.add(make_task("Running", 9, name="llm-sft-other", created=ago(1)))

    verdict = await diagnose(first)

    recovery = verdict["recovery"]
    assert (recovery["latest"]["job_id"], recovery["retries_left"]) == (task_id(2), 1)
    assert (recovery["action"], recovery["remedies"]) == ("follow_retry", [])
    assert verdict["next_steps"][0].startswith("Do not resubmit")


async def test_a_preempted_task_states_its_latest_attempt_within_the_fixed_form(siflow, diagnose):
    first, _ = attempts(siflow, "Failed", "Running")
    first.record["statusMsg"] = PREEMPTED

    verdict = await diagnose(first)

    assert f"latest attempt (2) `{task_id(2)}`, now Running" in verdict["report"]
    assert (verdict["next_steps"], verdict["recovery"]["action"]) == ([], None)


async def test_the_last_retry_knows_how_and_where_the_others_ended(siflow, diagnose):
    first, second, last = attempts(siflow, "Failed", "Failed", "Failed")
    first.pod("master-0").update(status="Terminated", exitCode=0)
    first.pod("worker-0")["statusMsg"] = XID
    second.record["statusMsg"] = PREEMPTED

    verdict = await diagnose(last)

    assert (verdict["recovery"]["attempt"], verdict["recovery"]["retries_left"]) == (3, 0)
    assert [(each["number"], each["cause"], each["node"]) for each in verdict["attempts"]] == [
        (1, "hardware.gpu_lost", "gpu-node-01"),
        (2, "resource.preempted", None),
        (3, "unknown", None),
    ]


async def test_a_fault_that_keeps_coming_back_is_not_simply_resubmitted(siflow, diagnose):
    tasks = attempts(siflow, "Failed", "Failed", "Failed")
    for task in tasks:
        task.record["statusMsg"] = "OSError: [Errno 116] Stale file handle"

    verdict = await diagnose(tasks[-1])

    assert verdict["cause"] == "system.storage_io"
    assert "Do not resubmit before that is put right" in verdict["steps"]


async def test_records_count_as_retries_whatever_their_form(siflow):
    siflow.add(make_task("Running").tolerate(5, [PREEMPTED, {"reason": "node lost", "other": "x"}, 7]))

    job = await read_job()

    assert [record.message for record in job.restarts.records] == [PREEMPTED, "node lost", "7"]
    assert (job.restarts.count, job.restarts.budget, job.recovery.retries_left) == (3, 5, 2)


async def test_retries_that_cannot_be_listed_are_a_gap(siflow, diagnose):
    first, _ = attempts(siflow, "Failed", "Running")
    siflow.refuse("tasks", 403, "no permission")

    verdict = await diagnose(first)

    assert "retries" in {gap["source"] for gap in verdict["coverage"]["gaps"]}
    assert verdict["recovery"]["retries_left"] is None


async def test_a_stopped_task_is_not_diagnosed_and_says_how_to_go_on(siflow, diagnose):
    verdict = await diagnose(siflow.add(make_task("Stopped")))

    assert (verdict["scenario"], verdict["cause"], verdict["recovery"]["action"]) == ("stopped", "none", "resubmit")
    assert "checkpoint" in verdict["steps"]


async def test_the_checkpoint_to_load_is_named(siflow, diagnose):
    lines = [*steps(1, 20), "Saved checkpoint at step 20", *steps(21, 30), XID]

    verdict = await diagnose(siflow.add(make_task("Failed", pods=1)), text="\n".join(lines))

    assert "checkpoint of step 20" in verdict["next_steps"][-1]


def held(siflow, exit_code=0, minutes=4, **debug):
    task = make_task("DebugHolding", name="rl", type="rayjob", enhancements={"debugMode": {"enabled": True, **debug}})
    head, worker = task.pods
    head["name"], worker["name"] = "rl-raycluster-x7k2p-head-9fj2s", "rl-raycluster-x7k2p-worker-gpu-a81bd"
    status = "Failed" if exit_code else "Completed"
    ended = {"status": status, "exitCode": exit_code, "updateTime": stamp(ago(minutes))}
    task.pods.append(head | ended | {"name": "rl-submitter-w4c9z"})
    return siflow.add(task)


@pytest.mark.parametrize(("debug", "left"), [({}, 360), ({"ttl": 3600}, 3360), ({"ttl": 60}, 0)])
async def test_debug_holding_is_explained_with_the_time_left(siflow, diagnose, debug, left):
    verdict = await diagnose(held(siflow, **debug))

    assert (verdict["cause"], verdict["stage"], verdict["recovery"]["hold_seconds_left"]) == ("none", "ending", left)
    assert verdict["recovery"]["hold"]["assumed"] == (not debug)
    assert ("`rl-raycluster-x7k2p-head-9fj2s`" in verdict["steps"]) == bool(left)


async def test_a_held_task_whose_program_failed_is_a_failure_that_needs_no_debug_resubmit(siflow, diagnose):
    verdict = await diagnose(held(siflow, exit_code=1))

    assert (verdict["scenario"], verdict["cause"], verdict["recovery"]["remedies"]) == ("failure", "unknown", [])
    assert verdict["recovery"]["logs_needed"][0] == "rl-submitter-w4c9z"
    assert "Time left: 6 min" in verdict["report"]


async def test_a_retry_is_found_though_the_task_does_not_state_its_fault_tolerance(siflow, diagnose):
    first, _ = attempts(siflow, "Failed", "Running")
    del first.record["enhancements"]

    recovery = (await diagnose(first))["recovery"]

    assert (recovery["latest"]["job_id"], recovery["retries_left"]) == (task_id(2), None)


async def test_a_pod_that_was_replaced_under_another_name_is_not_the_last_failure(siflow, diagnose):
    task = siflow.add(make_task("Failed", pods=1))
    past = {"createTime": stamp(ago(119)), "updateTime": stamp(ago(115)), "deleted": True, "exitCode": 137}
    task.pods.append({**task.pods[0], **past, "name": "llm-sft-a1-master-0", "status": "OOMKilled"})

    verdict = await diagnose(task)

    assert [each["cause"] for each in verdict["attempts"]] == ["runtime.host_oom", "unknown"]
    assert (verdict["cause"], verdict["coverage"]["pods"]) == ("unknown", 1)
