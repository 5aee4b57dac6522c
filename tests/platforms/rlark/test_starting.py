"""Jobs that have not got to their run script."""

import pytest

from tests.support.rlark import IMAGE, ago, logs, node, task
from tests.support.rlark.calls import diagnose, first_run, quoted, training

HEAD = task("actor", head=True)
NO_GPU = "0/3 nodes are available: 1 Insufficient nvidia.com/gpu, 2 node(s) didn't match Pod's node affinity/selector."
ONE_EACH = "0/2 nodes are available: 1 node(s) didn't match pod anti-affinity rules, 1 Insufficient nvidia.com/gpu."


@pytest.mark.parametrize(
    ("worker", "cause", "shown"),
    [
        (task("env", kind="CloneSet"), "config.argument", "CloneSet"),
        (task("env", kind=""), "config.argument", 'kind: ""'),
        (task("env", agentType="Docker"), "config.argument", "Docker"),
        (task("env", container="trainer"), "config.argument", "trainer"),
        (task("env", nodeSelector={}), "config.placement", "namespace default"),
        (task("env", nodeSelector={"kubernetes.io/hostname": "gone,gpu-00"}), "config.placement", "gone,gpu-00"),
        (task("env", cluster="rlark-lab"), "network.rendezvous", "spec.domain"),
        (task("env", head=True), "config.argument", "head: true on actor, env"),
    ],
)
@pytest.mark.parametrize("head_log", [logs.counting(2, 1), logs.head(2, joined=1) + logs.waiting(2, 1)])
def test_a_definition_that_can_never_run_is_named(rlark, worker, cause, shown, head_log):
    job = rlark.add_job(HEAD, worker)
    job.head.log = head_log
    verdict = diagnose(job)
    assert (verdict["status"], verdict["cause"]) == ("Running", cause)
    assert shown in quoted(verdict) and verdict["next_steps"]


def test_a_name_too_long_for_a_stateful_set_is_named(rlark):
    job = rlark.add_job(HEAD, name="a" * 60)
    job.pods.clear()
    assert "66 characters" in quoted(diagnose(job))


def test_a_skipped_task_is_only_noted_once_the_job_trains(rlark):
    verdict = diagnose(training(rlark, HEAD, task("arm", agentType="Raw")))
    assert (verdict["cause"], first_run(verdict)["placement"]) == ("none", "failed")
    assert "never run" in verdict["report"]


def test_a_job_of_plain_containers_is_not_faulted(rlark):
    verdict = diagnose(rlark.add_job(task("ping", container="ping"), task("pong", container="pong")))
    assert (verdict["cause"], verdict["first_run"]) == ("unknown", None)
    assert "starts no Ray" in verdict["report"]


def test_a_pod_that_waits_for_a_busy_node(rlark):
    job = rlark.add_job()
    job.head.log = logs.head(3, joined=2) + logs.waiting(3, 2)
    job.pod("env-1").unschedulable(NO_GPU)
    verdict = diagnose(job)
    assert (verdict["status"], verdict["cause"], verdict["next_steps"]) == ("Running", "resource.capacity", [])
    assert verdict["queue"]["unavailable_nodes"][0]["examples"] == ["gpu-02"]
    assert first_run(verdict)["placement"] == "failed"


@pytest.mark.parametrize("other", [None, node("small", gpus=1, labels={"pool": "env"})])
def test_more_replicas_than_suitable_nodes_never_fit(rlark, other):
    job = rlark.add_job(HEAD, task("env", replicas=2, gpus=2))
    rlark.nodes[-1:] = [other] if other else []
    job.pod("env-1").unschedulable(ONE_EACH)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("config.placement", False)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("0/1 nodes are available: 1 node(s) had untolerated taint {dedicated: eval}.", "config.placement"),
        ("0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.", "config.mount"),
    ],
)
def test_what_the_nodes_do_not_show_is_left_to_the_scheduler(rlark, message, cause):
    job = rlark.add_job(HEAD)
    rlark.nodes[0]["status"]["used"] = {}
    job.head.unschedulable(message)
    assert diagnose(job)["cause"] == cause


def test_a_task_whose_agent_made_no_pod_is_unknown_and_named(rlark):
    job = rlark.add_job(HEAD)
    job.pods.clear()
    verdict = diagnose(job)
    assert verdict["cause"] == "unknown" and "rlark-cloud" in verdict["summary"]


def test_a_pending_job_with_a_failed_task_gives_the_tasks_reason(rlark):
    job = rlark.add_job(task("actor", head=True, kind="Deployment"))
    job.pods.clear()
    refusal = 'pods "a" is forbidden: exceeded quota: gpus, requested: requests.nvidia.com/gpu=8, limited: 4'
    job.task_status["actor"] = {"phase": "Failed", "message": refusal}
    verdict = diagnose(job)
    assert (verdict["status"], verdict["cause"]) == ("Pending", "resource.quota")


@pytest.mark.parametrize("phase", ["Pending", "Failed"])
def test_a_deployment_that_reads_failed_while_it_pulls_is_starting(rlark, phase):
    job = rlark.add_job(HEAD, task("env", kind="Deployment"), created=ago(minutes=4))
    job.phase, job.head.log = phase, logs.counting(2, 1)
    job.pod("env").pending("Pulling", f'Pulling image "{IMAGE}"', kind="Normal")
    verdict = diagnose(job)
    assert (verdict["scenario"], verdict["cause"], verdict["waiting"]["step"]) == ("starting", "none", "Pulling")
    assert "even while it starts" in verdict["report"]


def test_workers_that_loop_for_want_of_a_head_do_not_hide_its_missing_image(rlark):
    job = rlark.add_job()
    job.head.pending("Failed", f'Failed to pull image "{IMAGE}": rpc error: code = NotFound desc = {IMAGE}: not found')
    job.head.event("Failed", "Error: ImagePullBackOff")
    job.pod("env-0").crash_loop(logs.worker_without_head())
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("image.not_found", job.head.name)


def test_a_mount_that_failed_before_the_pull_began_is_over(rlark):
    job = rlark.add_job(HEAD)
    job.head.pending("FailedMount", 'MountVolume.SetUp failed for volume "results": timed out', time=ago(minutes=9))
    assert diagnose(job)["cause"] == "config.mount"
    job.head.event("Pulling", f'Pulling image "{IMAGE}"', kind="Normal")
    assert diagnose(job)["cause"] == "none"


@pytest.mark.parametrize("head_log", [logs.preparing(), logs.counting(3, 2, waited=60)])
def test_workers_that_loop_while_the_head_comes_up_are_no_failure(rlark, head_log):
    job = rlark.add_job(created=ago(minutes=8))
    job.head.log = head_log
    job.pod("env-0").crash_loop(logs.worker_without_head())
    verdict = diagnose(job)
    assert (verdict["scenario"], verdict["cause"]) == ("starting", "none")


def test_a_worker_still_in_its_prepare_script_is_named(rlark):
    job = rlark.add_job()
    job.head.log, job.pod("env-1").log = logs.counting(3, 2, waited=600), logs.preparing(2)
    verdict = diagnose(job)
    assert verdict["cause"] == "unknown" and "pick-place-env-1" in verdict["next_steps"][0]


def test_a_failing_prepare_script_is_the_cause(rlark):
    job = rlark.add_job()
    job.head.crash_loop(
        [*logs.preparing(), "/rlark/scripts/ray_head.sh: line 25: cd: /workspace/RLinf: No such file or directory"]
    )
    job.pod("env-0").crash_loop(logs.worker_without_head())
    verdict = diagnose(job)
    assert verdict["cause"] in ("config.missing_path", "runtime.command")
    assert verdict["culprit"]["pod"] == job.head.name


def test_the_pods_of_a_deployment_share_a_rank(rlark):
    job = rlark.add_job(HEAD, task("env", kind="Deployment", replicas=2))
    job.pods[2].log = logs.worker(1)
    error = "AssertionError: RLINF_NODE_RANK should be unique and continuous from 0 to 2, but got: [0, 1, 1]"
    job.head.crash_loop(job.head.log + logs.traceback(error) + logs.STOPPING)
    verdict = diagnose(job)
    assert (verdict["cause"], first_run(verdict)["placement"]) == ("config.argument", "failed")


def test_a_label_that_only_the_control_plane_has_is_no_shortage(rlark):
    job = rlark.add_job(HEAD)
    job.head.unschedulable("0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.")
    verdict = diagnose(job)
    assert verdict["cause"] == "config.placement" and "its own copy of a node" in verdict["report"]


def test_a_node_that_has_lost_a_gpu_is_not_too_small(rlark):
    job = rlark.add_job(HEAD)
    status = rlark.nodes[0]["status"]
    status["capacity"], status["allocatable"] = status["allocatable"], status["allocatable"] | {"nvidia.com/gpu": "7"}
    job.head.unschedulable(NO_GPU)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["unavailable_nodes"][0]["obstacle"]) == (
        "resource.capacity",
        "unhealthy",
    )


@pytest.mark.parametrize("head_log", [logs.counting(3, 2), logs.head(3, joined=2) + logs.waiting(3, 2)])
def test_a_worker_that_dies_silently_in_its_prepare_script_is_no_network_fault(rlark, head_log):
    job = rlark.add_job()
    job.head.log = head_log
    job.pod("env-1").crash_loop(logs.preparing(2))
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("unknown", "pick-place-env-1")


def test_a_wait_for_a_node_that_has_ended_is_not_the_cause(rlark):
    job = rlark.add_job(HEAD)
    job.head.pending("FailedScheduling", NO_GPU, time=ago(minutes=5))
    job.head.event("Pulling", f'Pulling image "{IMAGE}"', kind="Normal")
    assert diagnose(job)["cause"] == "none"
