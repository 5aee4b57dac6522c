"""Start-up and run failures, hangs and preemption, with the remedy that fits each."""

import os
from datetime import timedelta

import pytest

from tests.support.logs import OOM, PEER_LOST, crash, steps, watchdog
from tests.support.siflow import PREEMPTED, ago, make_task
from tests.support.siflow.calls import run_logs
from tests.support.siflow.tasks import stamp

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
NO_SHELL = 'OCI runtime create failed: exec: "bash": executable file not found in $PATH: unknown'


def remedy(verdict):
    return verdict["recovery"]["remedies"], verdict["recovery"]["action"]


def write(folder, **logs):
    folder.mkdir(exist_ok=True)
    for pod, lines in logs.items():
        (folder / f"llm-sft-{pod}-0.log").write_text("\n".join(lines), encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    ("status", "stage"),
    [
        ("Error", "submission"),
        ("Queueing", "queue"),
        ("Pending", "environment"),
        ("PartialPending", "environment"),
        ("Running", "running"),
        ("Failed", "running"),
        ("Stopping", "running"),
        ("Succeeded", "ending"),
        ("Unknown", "running"),
        ("SomethingNew", "running"),
    ],
)
async def test_every_status_has_its_place_on_the_timeline(siflow, diagnose, status, stage):
    verdict = await diagnose(siflow.add(make_task(status)))

    assert verdict["stage"] == stage
    assert f"**[{stage}]**" in verdict["report"]
    assert verdict["cause"] == ("none" if status in ("Succeeded", "Stopping") else "unknown")


async def test_a_task_that_was_refused_at_submission_is_created_anew(siflow, diagnose):
    verdict = await diagnose(siflow.add(make_task("Error", statusMsg="create pytorchjob: spec is not valid")))

    assert remedy(verdict) == ([], "create_anew")
    assert verdict["evidence"][0]["text"] == "create pytorchjob: spec is not valid"
    assert "only its events can say more" in verdict["steps"]


async def test_an_image_that_cannot_be_pulled_needs_a_clone(siflow, diagnose):
    task = siflow.add(make_task("Pending"))
    for pod in task.pods:
        pod.update(status="ImagePullBackOff", statusMsg='Failed to pull image "team/train:9": manifest unknown')

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["stage"]) == ("image.not_found", "environment")
    assert remedy(verdict) == ([], "clone_and_edit")


@pytest.mark.parametrize(
    ("message", "cause"),
    [('MountVolume.SetUp failed for volume "data"', "config.mount"), ("quota check failed: 8 short", "unknown")],
)
async def test_the_status_text_explains_a_start_unless_it_is_of_the_wait(siflow, diagnose, message, cause):
    assert (await diagnose(siflow.add(make_task("Pending", statusMsg=message))))["cause"] == cause


async def test_supplied_events_explain_a_start_that_hangs(siflow, diagnose):
    event = 'Warning  FailedMount  pod/llm-sft-worker-0  MountVolume.SetUp failed for volume "team-data" : timed out'

    verdict = await diagnose(siflow.add(make_task("Pending")), text=event)

    assert (verdict["cause"], verdict["culprit"]["node"]) == ("config.mount", "gpu-node-01")


@pytest.mark.parametrize("folder", ["/usr", "/usr/", "//bin", "/", "/opt/conda", "/data/../usr/lib"])
async def test_a_mount_over_a_system_folder_explains_a_missing_shell(siflow, diagnose, folder):
    task = siflow.add(make_task("Failed", datasets=[{"name": "corpus", "mountPath": folder}]))
    for pod in task.pods:
        pod.update(status="StartError", statusMsg=NO_SHELL, exitCode=128)

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["basis"], verdict["stage"]) == ("config.mount", "inferred", "environment")
    assert verdict["evidence"][0]["text"] == f"corpus: {folder}"
    assert remedy(verdict) == ([], "clone_and_edit")


@pytest.mark.parametrize(
    ("folder", "line", "cause", "noted"),
    [
        ("/usr/local/data", "bash: line 1: torchrun: command not found", "runtime.command", False),
        ("/etc", "bash: line 1: torchrun: command not found", "runtime.command", True),
        (
            "/usr/lib",
            "python: can't open file '/w/train.py': [Errno 2] No such file or directory",
            "runtime.command",
            True,
        ),
        ("/usr/lib", OOM, "runtime.gpu_oom", True),
    ],
)
async def test_a_mount_is_not_blamed_for_what_it_cannot_do(siflow, diagnose, folder, line, cause, noted):
    task = siflow.add(make_task("Failed", pods=1, volumes=[{"volumeName": "data", "mountDir": folder}]))

    verdict = await diagnose(task, text=line)

    assert (verdict["cause"], "system folder" in verdict["report"]) == (cause, noted)


@pytest.mark.parametrize(
    ("folder", "minutes", "cause"), [("/lib", 1, "config.mount"), ("/lib", 60, "unknown"), ("/opt/conda", 1, "unknown")]
)
async def test_without_an_error_only_a_vital_folder_explains_a_quick_end(siflow, diagnose, folder, minutes, cause):
    task = make_task("Failed", ended=ago(110 - minutes), volumes=[{"volumeName": "data", "mountDir": folder}])

    assert (await diagnose(siflow.add(task)))["cause"] == cause


async def test_without_logs_the_verdict_says_which_to_supply_and_offers_debug_resubmit(siflow, diagnose):
    task = siflow.add(make_task("Failed", pods=6))
    for pod in task.pods:
        pod.update(status="Terminated", exitCode=0)
    task.pod("worker-2").update(status="Failed", exitCode=1)

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["culprit"]["rank"]) == ("unknown", None)
    assert verdict["recovery"]["logs_needed"][:3] == ["llm-sft-worker-2", "llm-sft-master-0", "llm-sft-worker-4"]
    assert "6 pods" in verdict["next_steps"][0]
    assert "--logs" in verdict["next_steps"][0]
    assert remedy(verdict) == (["debug_resubmit"], None)
    assert "persistent volume (`/volume/data`)" in verdict["steps"]


async def test_only_the_logs_that_are_missing_are_asked_for(siflow, diagnose, tmp_path):
    logs = write(tmp_path / "logs", master=crash(0, PEER_LOST))

    verdict = await diagnose(siflow.add(make_task("Failed")), logs=logs)

    assert (verdict["cause"], verdict["recovery"]["logs_needed"]) == ("network.peer_lost", ["llm-sft-worker-0"])


async def test_logs_are_asked_for_after_the_pods_are_gone(siflow, diagnose):
    task = siflow.add(make_task("Failed"))
    task.pods.clear()

    assert "log of every pod" in (await diagnose(task))["next_steps"][0]


async def test_debug_resubmit_warns_when_nothing_persists(siflow, diagnose):
    assert "this job mounts none" in (await diagnose(siflow.add(make_task("Failed", volumes=[]))))["steps"]


@pytest.mark.parametrize(("status", "cause"), [("OOMKilled", "runtime.host_oom"), ("Failed", "runtime.killed")])
async def test_exit_code_137_is_out_of_memory_only_when_the_pod_says_so(siflow, diagnose, status, cause):
    task = siflow.add(make_task("Failed", pods=1))
    task.pods[0].update(status=status, exitCode=137)

    assert (await diagnose(task))["cause"] == cause


async def test_supplied_logs_are_joined_to_pods_and_nodes(siflow, diagnose):
    task = siflow.add(make_task("Failed", name="llm", gpus=3))

    verdict = await diagnose(task, logs=run_logs("key-error"))

    culprit = verdict["culprit"]
    assert verdict["cause"] == "runtime.exception"
    assert task.pod(culprit["pod"])["node"] == culprit["node"]
    assert (remedy(verdict), verdict["recovery"]["logs_needed"]) == (([], "resubmit"), [])


async def test_running_out_of_gpu_memory_needs_a_clone_and_no_retry(siflow, diagnose, tmp_path):
    logs = write(tmp_path / "logs", master=steps(1, 30), worker=crash(9, OOM))

    verdict = await diagnose(siflow.add(make_task("Failed")), logs=logs)

    assert (verdict["cause"], verdict["culprit"]["rank"]) == ("runtime.gpu_oom", 9)
    assert remedy(verdict) == ([], "clone_and_edit")


@pytest.mark.parametrize(("tolerant", "remedies"), [(False, ["fault_tolerance"]), (True, [])])
async def test_a_faulty_node_that_is_known_needs_no_bisect(siflow, diagnose, tmp_path, tolerant, remedies):
    task = siflow.add(make_task("Failed").tolerate(0) if tolerant else make_task("Failed"))

    verdict = await diagnose(task, logs=write(tmp_path / "logs", master=steps(1, 30), worker=crash(9, ECC)))

    assert remedy(verdict) == (remedies, "resubmit")
    assert "Exclude `gpu-node-01`" in verdict["steps"]


@pytest.mark.parametrize("status", ["Failed", "Running"])
async def test_a_hang_on_no_known_node_calls_for_bisect(siflow, diagnose, tmp_path, status):
    logs = write(tmp_path / "logs", master=[*steps(1, 30), watchdog(0)], worker=[watchdog(1)])

    verdict = await diagnose(siflow.add(make_task(status, gpus=1)), logs=logs)

    assert verdict["cause"] == "network.collective_timeout"
    assert remedy(verdict) == (["bisect", "fault_tolerance"], "resubmit")


async def test_a_hang_with_a_silent_rank_names_it(siflow, diagnose):
    verdict = await diagnose(siflow.add(make_task("Failed", name="llm", gpus=2)), logs=run_logs("hang"))

    assert verdict["culprit"]["rank"] is not None
    assert "bisect" not in verdict["recovery"]["remedies"]


def stamped(lines, last):
    return [f"{last - timedelta(seconds=len(lines) - n):%Y-%m-%dT%H:%M:%SZ} {line}" for n, line in enumerate(lines, 1)]


@pytest.mark.parametrize(("minutes", "cause"), [(50, "runtime.stalled"), (0, "none")])
async def test_a_running_task_is_rated_by_when_it_last_made_progress(siflow, diagnose, tmp_path, minutes, cause):
    lines = stamped(steps(1, 30), ago(minutes))

    verdict = await diagnose(
        siflow.add(make_task("Running")), logs=write(tmp_path / "logs", master=lines, worker=lines)
    )

    assert (verdict["cause"], verdict["progress"]["last_step"]) == (cause, 30)


async def test_logs_without_times_do_not_show_that_a_task_is_stuck(siflow, diagnose, tmp_path):
    logs = write(tmp_path / "logs", master=steps(1, 30), worker=steps(1, 30))

    verdict = await diagnose(siflow.add(make_task("Running")), logs=logs)

    assert (verdict["cause"], verdict["health"]["dimensions"][1]["rating"]) == ("none", "not_rated")
    assert "for a step past 30" in verdict["steps"]


async def test_a_running_task_without_logs_is_not_called_healthy(siflow, diagnose):
    task = siflow.add(make_task("Running", enhancements={"debugMode": {"enabled": True}}))

    verdict = await diagnose(task)

    assert (verdict["cause"], remedy(verdict)) == ("unknown", ([], None))
    assert verdict["recovery"]["logs_needed"] == ["llm-sft-master-0", "llm-sft-worker-0"]
    assert "does not run its training command" in verdict["report"]


async def test_a_pod_that_vanished_from_a_running_task_is_noticed(siflow, diagnose):
    task = siflow.add(make_task("Running", pods=3))
    task.pod("worker-0")["deleted"] = True

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["coverage"]["pods"]) == ("unknown", 3)
    assert "1 " in verdict["summary"]


@pytest.mark.parametrize("status", ["Failed", "Stopped", "Error"])
async def test_a_preemption_gives_the_facts_for_resuming_and_no_advice(siflow, diagnose, tmp_path, status):
    task = siflow.add(make_task(status, statusMsg=PREEMPTED, guarantee=False).tolerate(3))
    logs = write(tmp_path / "logs", master=[*steps(1, 20), "Saved checkpoint at step 20", *steps(21, 30)])

    verdict = await diagnose(task, logs=logs)

    assert (verdict["cause"], verdict["next_steps"], remedy(verdict)) == ("resource.preempted", [], ([], None))
    assert verdict["report"].startswith("## Diagnosis Conclusion")
    assert f"({status}: {PREEMPTED})" in verdict["report"]
    assert f"{'stopped' if status == 'Stopped' else 'failed'} (3 of 3 retries left)" in verdict["report"]
    assert "checkpoint at step 20, 10 steps lost" in verdict["report"]


@pytest.mark.parametrize(("minutes", "cause"), [(50, "resource.preempted"), (115, "none")])
async def test_a_pod_can_state_the_preemption_unless_the_task_ran_on(siflow, diagnose, minutes, cause):
    task = siflow.add(make_task("Stopped", guarantee=False))
    task.pod("worker-0").update(statusMsg=PREEMPTED, updateTime=stamp(ago(minutes)))

    assert (await diagnose(task))["cause"] == cause


async def test_a_log_named_by_role_and_number_finds_a_pod_with_a_generated_name(siflow, diagnose, tmp_path):
    task = siflow.add(make_task("Failed"))
    for pod in task.pods:
        pod["name"] = pod["name"].replace("llm-sft", "llm-sft-x7k2p") + "-b9qzd"

    verdict = await diagnose(task, logs=write(tmp_path / "logs", master=steps(1, 30), worker=crash(9, OOM)))

    assert (verdict["culprit"]["pod"], verdict["culprit"]["node"]) == ("llm-sft-x7k2p-worker-0-b9qzd", "gpu-node-01")


@pytest.mark.parametrize(
    ("zone", "hours_ahead", "minutes", "rating"),
    [
        ("Asia/Shanghai", 8, 50, "bad"),
        ("Asia/Shanghai", 8, 0, "good"),
        ("Asia/Shanghai", 0, 0, "good"),
        ("Asia/Shanghai", -5, 0, "not_rated"),
        ("../not a zone", 8, 50, "not_rated"),
    ],
)
async def test_times_without_a_zone_are_in_the_task_s_own_or_in_utc(
    siflow, diagnose, zone, hours_ahead, minutes, rating
):
    lines = [line.replace("Z ", " ", 1) for line in stamped(steps(1, 30), ago(minutes - 60 * hours_ahead))]

    verdict = await diagnose(siflow.add(make_task(pods=1, timezone=zone)), text="\n".join(lines))

    assert verdict["health"]["dimensions"][1]["rating"] == rating


@pytest.mark.parametrize(("saved", "cause"), [(90, "unknown"), (40, "runtime.stalled")])
async def test_a_log_that_was_saved_while_steps_went_on_shows_no_hang(siflow, diagnose, tmp_path, saved, cause):
    logs = write(tmp_path / "logs", master=stamped(steps(1, 30), ago(90)))
    os.utime(logs / "llm-sft-master-0.log", (ago(saved).timestamp(),) * 2)

    verdict = await diagnose(siflow.add(make_task(pods=1)), logs=logs)

    assert (verdict["cause"], "afresh" in verdict["steps"]) == (cause, cause == "unknown")
