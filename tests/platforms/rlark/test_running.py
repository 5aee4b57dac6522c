"""Jobs whose pods all read Running."""

import pytest

from tests.support.kubernetes.calls import gaps, ratings
from tests.support.rlark import CLUSTER, ago, logs, task
from tests.support.rlark.calls import diagnose, first_run, quoted, training

GPU_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
NO_MODULE = "ModuleNotFoundError: No module named 'mani_skill'"


@pytest.mark.parametrize("database", [False, True])
def test_a_healthy_first_run_is_verified_on_all_five_counts(rlark, database):
    rlark.database = database
    verdict = diagnose(training(rlark, task("env", replicas=2), task("actor", head=True)))
    assert (verdict["cause"], verdict["progress"]["last_step"]) == ("none", 15)
    assert set(first_run(verdict).values()) == {"verified"} and len(first_run(verdict)) == 5
    assert verdict["first_run"]["placement"][0] == {"pod": "pick-place-actor-0", "node": "gpu-02", "node_rank": 2}
    assert "past 15" in verdict["next_steps"][0]


def test_what_has_left_the_last_thousand_lines_is_not_seen(rlark):
    verdict = diagnose(training(rlark, last=300, created=ago(minutes=310)))
    assert verdict["cause"] == "none"
    unseen = [name for name, status in first_run(verdict).items() if status == "not_seen"]
    assert unseen == ["ray_membership", "final_config", "output_path"]


def test_a_job_far_older_than_its_training_clock_is_not_called_healthy(rlark):
    verdict = diagnose(training(rlark, created=ago(hours=9)))
    assert verdict["cause"] == "unknown"
    assert "9h 0m" in verdict["report"] and "15 min" in verdict["report"]


def test_a_progress_bar_is_a_training_signal_once_it_has_moved(rlark):
    job = rlark.add_job()
    job.head.log += [*logs.script(), "Global Step:   0%|          | 0/500 [00:00<?, ?it/s]"]
    assert first_run(diagnose(job))["training_signal"] == "not_seen"
    job.head.log[-1] += "\rGlobal Step:   1%|          | 3/500 [04:30<12:25:30, 90.00s/it, actor/loss=0.1]"
    verdict = diagnose(job)
    assert (verdict["cause"], first_run(verdict)["training_signal"]) == ("none", "verified")
    assert "3 min" in verdict["next_steps"][0]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/workspace/RLinf/logs/run", "failed"),
        ("/mnt/results-old", "failed"),
        ("/mnt/results/../scratch", "failed"),
        ("../results", "not_seen"),
        ("/mnt/results", "verified"),
    ],
)
def test_the_output_path_is_held_against_the_mounts(rlark, path, status):
    job = rlark.add_job()
    job.head.log += logs.script(log_path=path) + logs.steps(1, 15)
    verdict = diagnose(job)
    assert first_run(verdict)["output_path"] == status
    assert ("lost" in verdict["summary"]) == (status == "failed")


def test_a_config_for_fewer_nodes_than_pods_fails_the_record(rlark):
    job = rlark.add_job()
    job.head.log += logs.script(2) + logs.steps(1, 15)
    assert first_run(diagnose(job))["final_config"] == "failed"


def test_a_crash_loop_is_seen_through_and_the_workers_are_not_blamed(rlark):
    job = rlark.add_job()
    job.phase = "Running"
    job.head.crash_loop(logs.head() + logs.traceback(NO_MODULE) + logs.STOPPING)
    for rank, pod in enumerate(job.pods[1:], 1):
        pod.crash_loop(logs.worker_without_head(rank))
    verdict = diagnose(job)
    assert (verdict["status"], verdict["scenario"], verdict["cause"]) == (
        "Running",
        "failure",
        "runtime.missing_dependency",
    )
    assert verdict["culprit"]["pod"] == job.head.name
    assert first_run(verdict)["training_signal"] == "failed"
    assert "GCS" not in verdict["report"]


@pytest.mark.parametrize(
    ("error", "cause"),
    [(GPU_OOM, "runtime.gpu_oom"), ("KeyError: 'wrist_image'", "runtime.exception")],
)
def test_an_error_that_the_head_relays_is_placed_on_the_pod_it_happened_in(rlark, error, cause):
    job = training(rlark)
    job.head.log += logs.worker_error(job.pod("env-1").ip, error)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"], verdict["culprit"]["node"]) == (
        cause,
        "pick-place-env-1",
        "gpu-02",
    )
    assert error in quoted(verdict)


def test_an_error_from_an_unknown_address_blames_no_pod(rlark):
    job = training(rlark)
    job.head.log += logs.worker_error("192.0.2.7", GPU_OOM)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]) == ("runtime.gpu_oom", None)


def test_a_workers_own_failure_explains_the_waiting_head(rlark):
    job = rlark.add_job()
    job.head.log = logs.head(3, joined=2) + logs.config() + logs.waiting(3, 2)
    job.pod("env-1").crash_loop([*logs.preparing(2), "Error: Ray CLI is not found. Please ensure Ray is installed."])
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.missing_dependency", "pick-place-env-1")


@pytest.mark.parametrize("gave_up", [False, True])
def test_ready_after_a_failed_check_is_not_believed(rlark, gave_up):
    job = rlark.add_job()
    job.head.log = logs.head(3, joined=2) + logs.config() + logs.waiting(3, 2)
    job.pod("env-1").log = logs.seeking(2)
    if gave_up:
        job.pod("env-1").crash_loop(logs.worker_without_head(2))
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("network.rendezvous", "pick-place-env-1")
    assert first_run(verdict)["ray_membership"] == "failed"


def test_nodes_that_join_after_the_check_are_verified(rlark):
    job = rlark.add_job()
    job.head.log = logs.head(3, joined=2) + logs.waiting(3, 2) + logs.script() + logs.steps(1, 3)
    verdict = diagnose(job)
    assert (verdict["cause"], first_run(verdict)["ray_membership"]) == ("none", "verified")


def test_a_check_that_could_not_run_is_not_the_cause_of_a_later_crash(rlark):
    job = rlark.add_job()
    start = [
        "Waiting for 3 nodes to join the Ray cluster...",
        "/rlark/scripts/ray_head.sh: line 74: python: command not found",
    ]
    job.head.crash_loop([*start, *logs.head(3, joined=2)[-7:], *logs.traceback("KeyError: 'actor'"), *logs.STOPPING])
    verdict = diagnose(job)
    assert (verdict["cause"], first_run(verdict)["ray_membership"]) == ("runtime.exception", "not_seen")


@pytest.mark.parametrize("seconds", [30, 2000])
def test_waiting_for_more_nodes_than_the_job_has_is_its_config(rlark, seconds):
    job = rlark.add_job()
    job.head.log += logs.config(4) + logs.waiting(4, 3, seconds)
    verdict = diagnose(job)
    assert (verdict["cause"], first_run(verdict)["final_config"]) == ("config.argument", "failed")
    assert "Waiting for 4 nodes" in quoted(verdict)


def test_a_finished_run_that_will_be_restarted_is_no_failure(rlark):
    job = training(rlark)
    job.head.crash_loop(job.head.log + logs.steps(1000, 1000) + logs.STOPPING, starts=2)
    job.pod("env-0").crash_loop(logs.worker_without_head())
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["ended"]) == ("none", False)
    assert verdict["next_steps"][0].startswith("Stop the job")


def test_an_error_after_the_final_step_is_a_failure(rlark):
    job = training(rlark)
    job.head.log += (
        logs.steps(1000, 1000) + logs.traceback("OSError: [Errno 28] No space left on device") + logs.STOPPING
    )
    assert diagnose(job)["cause"] == "system.disk_full"


def test_a_run_that_began_again_says_so(rlark):
    job = training(rlark, last=3, created=ago(hours=30))
    job.head.started(ago(minutes=8), count=2)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["health"]["restarts"]) == ("none", 1)
    assert "started again at least 1 time" in verdict["report"]


@pytest.mark.parametrize("ending", [[], logs.STOPPING])
def test_a_head_that_ends_with_no_error_is_unknown(rlark, ending):
    job = training(rlark)
    job.head.crash_loop(job.head.log + ending)
    job.pod("env-0").crash_loop(logs.worker_without_head())
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("unknown", job.head.name)
    assert "--previous" in verdict["next_steps"][0]


def test_a_back_off_that_the_head_has_got_past_is_no_crash_loop(rlark):
    job = training(rlark, last=2)
    job.head.event("BackOff", "Back-off restarting failed container main in pod x", time=ago(minutes=6))
    job.head.started(ago(minutes=5), count=3)
    assert diagnose(job)["scenario"] == "health"


def test_a_looping_sidecar_does_not_fail_the_job(rlark):
    job = training(rlark)
    job.head.event("BackOff", "Back-off restarting failed container tensorboard in pod x")
    verdict = diagnose(job)
    assert verdict["cause"] == "none" and "tensorboard" in verdict["report"]


def test_a_head_without_a_run_script_sleeps(rlark):
    job = rlark.add_job(task("actor", head=True, runScript=""))
    job.head.log[-1] = "No run script provided, keeping cluster alive."
    assert diagnose(job)["cause"] == "config.argument"


@pytest.mark.parametrize(("age", "cause"), [(5, "none"), (120, "unknown")])
def test_a_script_without_a_step_is_given_time(rlark, age, cause):
    job = rlark.add_job(created=ago(minutes=age))
    job.head.log += logs.script()
    assert diagnose(job)["cause"] == cause


def test_a_job_that_reads_failed_for_good_can_be_healthy(rlark):
    job = training(rlark, task("actor", head=True), task("env", kind="Deployment"))
    job.phase = "Failed"
    verdict = diagnose(job)
    assert (verdict["status"], verdict["cause"], verdict["ended"]) == ("Failed", "none", False)


@pytest.mark.parametrize(("cordoned", "cause"), [(False, "system.node_lost"), (True, "none")])
def test_an_offline_node_is_lost_unless_it_is_cordoned(rlark, cordoned, cause):
    job = training(rlark)
    node = rlark.node_of(job.pod("env-0"))
    node["status"]["phase"], node["spec"]["unschedulable"] = "Offline", cordoned
    assert diagnose(job)["cause"] == cause


def test_a_blamed_node_s_other_jobs_are_its_history(rlark):
    job, also, bystander, elsewhere = (training(rlark, name=name) for name in ("now", "also", "bystander", "elsewhere"))
    node = job.pod("env-0").node
    also.pod("env-0").node = bystander.pod("env-0").node = node
    for each, error in ((job, ECC), (also, ECC), (bystander, NO_MODULE), (elsewhere, ECC)):
        each.head.crash_loop(each.head.log + logs.worker_error(each.pod("env-0").ip, error))

    history = diagnose(job)["node_history"]

    assert (history["node"], history["culprit_in"], history["present_in"]) == (node, ["also"], ["bystander"])
    assert history["complete"]


def test_a_node_s_history_is_not_called_complete_once_a_stopped_job_has_lost_its_pods(rlark):
    job = training(rlark)
    training(rlark, name="earlier").stop()
    job.head.crash_loop(job.head.log + logs.worker_error(job.pod("env-0").ip, ECC))

    history = diagnose(job)["node_history"]

    assert (history["culprit_in"], history["complete"]) == ([], False)


def test_a_cluster_whose_agent_is_down_is_not_rated(rlark):
    job = training(rlark)
    rlark.cut_off.add(CLUSTER)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]) == ("unknown", None)
    assert ("logs", "agent_unreachable") in gaps(verdict)
    assert "agent" in verdict["next_steps"][0] and ratings(verdict)["hardware"] == "not_rated"


def test_the_object_and_events_of_a_replaced_pod_are_left_out(rlark):
    job = training(rlark, created=ago(minutes=20))
    old = type(job.head)(**vars(job.head) | {"created": ago(hours=2), "phase": "Pending", "node": "gone"})
    job.pods.append(old)
    job.head.event("Failed", "Failed to pull image: not found", time=ago(minutes=50))
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["coverage"]["pods"]) == ("none", 3)


def test_a_stopped_job_is_not_diagnosed(rlark):
    job = training(rlark)
    job.stop()
    verdict = diagnose(job)
    assert (verdict["scenario"], verdict["first_run"], verdict["suggested_scenario"]) == ("stopped", None, None)


def test_steps_after_a_wait_for_nodes_show_that_they_all_joined(rlark):
    job = training(rlark)
    job.head.log = [*logs.head(3, 2), *logs.waiting(3, 2), *(f"step {n}/500 loss=2.5" for n in range(1, 9))]
    verdict = diagnose(job)
    assert (verdict["cause"], first_run(verdict)["ray_membership"]) == ("none", "verified")
