import json
from datetime import datetime, timedelta
from functools import partial

import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes import condition, situations, users
from tests.support.kubernetes.calls import (
    GPU_OOM,
    PEER_LOST,
    RUNS,
    ago,
    answer,
    command,
    diagnose,
    gaps,
    ratings,
    train,
)

XID_48 = "NVRM: Xid (PCI:0000:3b:00): 48, pid=1, An uncorrectable double bit error (DBE) has been detected on GPU"
CUDA_ERROR = GPU_OOM.rpartition("\n")[0] + "\nRuntimeError: CUDA error: an illegal memory access was encountered"
KEY_ERROR = GPU_OOM.rpartition("\n")[0] + "\nKeyError: 'labels'"


def running(kube, **options):
    nodes = {each.name: each for each in bed.nodes(kube, 2)}
    job = bed.pytorch_job(kube, **options)
    master, worker = job.run(ago(minutes=50))
    return job, master, worker, nodes[worker.await_node()]


@pytest.mark.parametrize("name", ["disk-full", "hang", "sigkill", "key-error", "segfault", "missing-module"])
def test_a_recorded_run_gets_the_verdict_of_its_logs(kube, name):
    expected = json.loads((RUNS / name / "expected.json").read_text(encoding="utf-8"))
    verdict = diagnose(bed.job_from_logs(kube, RUNS / name / "input", sidecars=["istio-proxy"]))
    assert verdict["cause"] in expected["cause"]
    assert (verdict["culprit"] or {}).get("rank") == expected.get("rank")
    assert expected.get("evidence", "") in verdict["report"]


def test_oom_killed_is_stated_by_the_container_and_names_its_limit(kube):
    job, master, worker, node = running(kube, sidecars=["fluent-bit"])
    worker.log("OSError: [Errno 28] No space left on device", "fluent-bit").exit(137, "OOMKilled")
    master.log(PEER_LOST).exit(1)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["basis"]) == ("runtime.host_oom", "direct")
    assert (verdict["culprit"]["pod"], verdict["culprit"]["node"]) == (worker.name, node.name)
    assert "memory limit 64Gi" in verdict["evidence"][0]["text"]


def test_exit_code_137_alone_is_not_out_of_memory(kube):
    job, master, worker, _ = running(kube)
    train(worker, ago(minutes=2)).exit(137, at=ago(minutes=2))
    train(master, ago(minutes=2)).exit(137)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.killed", worker.name)


def test_a_pod_killed_after_another_had_failed_is_not_the_cause(kube):
    job, master, worker, _ = running(kube)
    master.log(GPU_OOM, at=ago(minutes=3)).exit(1, at=ago(minutes=3))
    worker.exit(137, "OOMKilled")
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.gpu_oom", master.name)


def test_a_crash_loop_is_diagnosed_by_the_previous_container(kube):
    job, master, worker, _ = running(kube, restartPolicy="OnFailure", spec={"runPolicy": {"backoffLimit": 10}})
    worker.log(GPU_OOM).crash_loop(restarts=0)
    master.log(PEER_LOST).exit(1).start().log("waiting for the other nodes")
    verdict = diagnose(job)
    assert (verdict["scenario"], verdict["status"], verdict["ended"]) == ("failure", "CrashLoopBackOff", False)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.gpu_oom", worker.name)
    assert verdict["earlier_errors"] == []
    assert diagnose(job, scenario="health")["cause"] == "runtime.gpu_oom"
    assert "last failed run" in command("show", "logs", job.id, "--pod-id", "worker-0")


def test_a_crash_loop_caught_between_two_crashes_is_not_healthy(kube):
    bed.node(kube)
    pod = bed.pod(kube, restartPolicy="OnFailure").run(ago(seconds=90))
    pod.exit(1, at=ago(seconds=70)).start(at=ago(seconds=50)).log(GPU_OOM).exit(1, at=ago(seconds=30)).start()
    assert diagnose(pod)["cause"] == "runtime.gpu_oom"


def test_the_controllers_clean_up_is_reported_as_lost_evidence(kube):
    verdict = diagnose(situations.backoff_limit(kube, GPU_OOM))
    assert (verdict["cause"], verdict["reason_code"]) == ("runtime.gpu_oom", "BackoffLimitExceeded")
    assert (verdict["coverage"]["pods_read"], verdict["coverage"]["pods"]) == (1, 2)
    assert gaps(verdict) == {("pods", "pods_gone")}


def test_a_retry_that_fails_differently_keeps_the_first_error(kube):
    bed.node(kube)
    job = bed.batch_job(kube, pods=1, spec={"backoffLimit": 1})
    [first] = job.run(ago(minutes=2))
    first.log(GPU_OOM).exit(1, at=ago(minutes=1))
    [second] = [each for each in job.pods(2) if each.name != first.name]
    second.run().log(KEY_ERROR).exit(1)
    job.await_condition("Failed")
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.exception", second.name)
    assert [each["cause"] for each in verdict["earlier_errors"]] == ["runtime.gpu_oom"]
    assert "`backoffLimit`" in verdict["report"]


@pytest.mark.parametrize(
    ("codes", "status", "cause"), [((0, 1), "Failing", "runtime.gpu_oom"), ((1, None), "Running", "none")]
)
def test_without_indexes_only_a_later_pod_replaces_a_failed_one(kube, codes, status, cause):
    bed.node(kube)
    job = bed.batch_job(kube, pods=1, spec={"completionMode": "NonIndexed", "completions": 3, "backoffLimit": 5})
    seen = []
    for code in codes:
        [pod] = [each for each in job.pods(len(seen) + 1) if each.name not in seen]
        seen.append(pod.name)
        # Creation times have whole seconds, so these pods would otherwise be of one age.
        pod.backdate(ago(minutes=10 - 4 * len(seen)))
        train(pod.run(ago(minutes=9 - 4 * len(seen))))
        if code is not None:
            pod.log(GPU_OOM if code else "done").exit(code, at=ago(minutes=8 - 4 * len(seen)))
    verdict = diagnose(job)
    assert (verdict["status"], verdict["cause"]) == (status, cause)


def test_a_deadline_is_the_cause_though_every_pod_is_gone(kube):
    verdict = diagnose(situations.deadline_exceeded(kube))
    assert (verdict["cause"], verdict["stage"]) == ("config.time_limit", None)
    assert ("pods", "pods_gone") in gaps(verdict)


def test_with_pods_and_events_gone_the_cause_is_unknown(kube):
    job = bed.pytorch_job(kube, create_pods=False).mark("Failed")
    verdict = diagnose(job, now=ago(hours=-3))
    assert (verdict["cause"], gaps(verdict)) == ("unknown", {("pods", "pods_gone"), ("job_events", "events_expired")})
    assert "cleanPodPolicy" in verdict["next_steps"][0]


@pytest.mark.parametrize("deleted", [False, True])
def test_a_preemption_by_the_real_scheduler(kube, deleted):
    job = situations.preempted(kube)
    [victim] = job.pods()
    if deleted:
        victim.exit(143).delete()
        job.await_condition("Failed")
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("resource.preempted", victim.name)
    assert (verdict["next_steps"], verdict["affected_pods"][0].split()[0]) == ([], victim.name)
    assert verdict["report"].startswith("## Diagnosis Conclusion")


def test_an_eviction_outranks_the_errors_that_follow_it(kube):
    job, master, worker, _ = running(kube)
    worker.evict()
    master.log(PEER_LOST).exit(1)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["affected_pods"]) == ("resource.evicted", [f"{worker.name} (Evicted)"])


def test_a_drain_after_the_failure_is_not_its_cause(kube):
    job, master, worker, _ = running(kube)
    worker.log(GPU_OOM).exit(1, at=ago(minutes=20))
    worker.set_conditions(condition("DisruptionTarget", True, "EvictionByEvictionAPI", "Eviction API: evicting"))
    master.log(PEER_LOST).exit(1, at=ago(minutes=20))
    assert diagnose(job.mark("Failed"))["cause"] == "runtime.gpu_oom"


@pytest.mark.parametrize("signal", ["ack", "karpenter", "gke", "eci"])
def test_a_spot_reclaim_takes_a_signal_of_its_own(kube, signal):
    job, master, worker, node = running(kube)
    master.log(PEER_LOST).exit(1)
    match signal:
        case "ack":
            node.set_conditions(condition("InstanceExpired", True, "InstanceToBeTerminated"))
            worker.evict("Eviction API: evicting")
        case "karpenter":
            node.event("SpotInterrupted", "Spot interruption warning was triggered")
            worker.delete()
            node.delete()
        case "gke":
            node.patch(metadata={"labels": {"cloud.google.com/gke-spot": "true"}})
            worker.evict("Pod was terminated in response to imminent node shutdown.", "Terminated")
        case "eci":
            worker.exit(137).set_status(reason="BidFailed", message="The pod is spot instance, and have been released")
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("resource.spot_reclaimed", worker.name)


@pytest.mark.parametrize("as_viewer", [False, True])
def test_a_lost_node_explains_the_peers_errors(kube, as_viewer):
    job, master, worker, node = running(kube)
    master.log(PEER_LOST).exit(1)
    node.lose()
    if as_viewer:
        kube.sign_in(users.viewer(kube))
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["node"]) == ("system.node_lost", node.name)
    assert ("logs", "log_unavailable") in gaps(verdict)
    assert worker.name in verdict["summary"]


@pytest.mark.parametrize(
    ("log", "on_its_node", "minutes_ago", "cause"),
    [
        (CUDA_ERROR, True, 0, "hardware.gpu_memory"),
        (CUDA_ERROR, False, 0, "runtime.cuda_error"),
        (CUDA_ERROR, True, 55, "runtime.cuda_error"),
        (KEY_ERROR, True, 0, "runtime.exception"),
    ],
    ids=["beneath", "another node", "before the job", "unrelated error"],
)
def test_a_gpu_fault_outranks_only_the_cuda_error_above_it(kube, log, on_its_node, minutes_ago, cause):
    job, master, worker, node = running(kube)
    faulty = next(each for each in kube.made("Node") if (each is node) == on_its_node)
    faulty.event("NvidiaXID48Error", XID_48, at=ago(minutes=minutes_ago))
    worker.log(log).exit(1)
    master.log(PEER_LOST).exit(1)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["pod"]) == (cause, worker.name)


def test_a_log_that_the_runtime_removed_is_not_read_as_a_log(kube):
    job, master, worker, _ = running(kube)
    master.exit(1).lose_log()
    worker.exit(1).lose_log()
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["coverage"]["pods_read"], gaps(verdict)) == ("unknown", 0, {("logs", "log_gone")})


def test_an_mpi_rank_is_not_placed_in_the_launcher_that_relays_it(kube):
    bed.nodes(kube, 2)
    job = bed.mpi_job(kube)
    launcher = job.run()[0]
    launcher.log("\n".join(f"[1,9]<stderr>:{line}" for line in GPU_OOM.splitlines())).exit(1)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["rank"], verdict["culprit"]["pod"]) == ("runtime.gpu_oom", 9, None)


def test_a_ray_job_is_read_through_its_submitter(kube):
    bed.nodes(kube, 2)
    job = bed.ray_job(kube)
    job.run()
    job.submitter.pods()[0].log(GPU_OOM).exit(1)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["reason_code"], verdict["culprit"]) == ("runtime.gpu_oom", "AppFailed", None)


def test_a_healthy_job_is_rated_with_nothing_of_pai(kube):
    job, master, _, _ = running(kube)
    train(master)
    verdict = diagnose(job, utilisation=True)
    assert (verdict["cause"], verdict["links"], set(ratings(verdict).values())) == ("none", None, {"good"})
    assert gaps(verdict) == {("utilisation", "no_utilisation")}
    assert "anity" not in verdict["report"]


def test_the_kubelets_timestamps_give_the_exact_silence(kube):
    job, master, _, _ = running(kube)
    now = ago()
    train(master, now - timedelta(minutes=41))
    verdict = diagnose(job, now=now)
    assert (verdict["cause"], verdict["health"]["silent_seconds"]) == ("runtime.stalled", 41 * 60)


def test_a_job_that_recovered_is_running_and_says_why_it_restarted(kube):
    job, master, worker, _ = running(kube, restartPolicy="OnFailure", spec={"runPolicy": {"backoffLimit": 10}})
    worker.log(GPU_OOM).exit(1, at=ago(minutes=30)).start(at=ago(minutes=29))
    train(master.log(PEER_LOST).exit(1, at=ago(minutes=30)).start(at=ago(minutes=29)))
    health = diagnose(job)["health"]
    assert (health["restarts"], health["restart_budget"]) == (2, 10)
    assert [(each["cause"], each["count"]) for each in health["restart_causes"]] == [("runtime.gpu_oom", 2)]


def test_a_running_job_on_a_lost_node_is_not_healthy(kube):
    job, master, _, node = running(kube)
    train(master)
    node.lose()
    verdict = diagnose(job)
    assert (verdict["cause"], ratings(verdict)["hardware"]) == ("system.node_lost", "bad")


@pytest.mark.parametrize(
    ("build", "spec", "status", "expected"),
    [
        (bed.jobset, {"failurePolicy": {"maxRestarts": 4}}, {"restarts": 3, "restartsCountTowardsMax": 2}, (2, 4)),
        (bed.volcano_job, {"maxRetry": 5}, {"retryCount": 1}, (1, 5)),
        (bed.ray_job, {"backoffLimit": 3}, {"failed": 2}, (2, 3)),
        (bed.batch_job, {"backoffLimit": 7}, {}, (0, 7)),
    ],
)
def test_restarts_are_counted_against_the_kinds_own_budget(kube, build, spec, status, expected):
    bed.nodes(kube, 2)
    job = build(kube, spec=spec)
    job.run()
    job.set_status(**status)
    health = diagnose(job)["health"]
    assert (health["restarts"], health["restart_budget"]) == expected


@pytest.mark.parametrize(("minutes_later", "cause"), [(1, "system.node_lost"), (40, "runtime.killed")])
def test_a_node_that_is_lost_long_after_the_failure_did_not_cause_it(kube, minutes_later, cause):
    job, master, worker, node = running(kube)
    worker.exit(137, at=ago(minutes=minutes_later))
    master.exit(137, at=ago(minutes=minutes_later))
    node.lose()
    assert diagnose(job.mark("Failed", at=ago(minutes=minutes_later)))["cause"] == cause


NO_SUCH_IMAGE = (
    'Failed to pull image "vision/train:1.4": rpc error: code = NotFound desc = failed to pull and unpack image '
    '"vision/train:1.4": failed to resolve reference "vision/train:1.4": vision/train:1.4: not found'
)


@pytest.mark.parametrize(("event", "cause"), [(NO_SUCH_IMAGE, "image.not_found"), (None, "unknown")])
def test_a_pod_that_cannot_start_is_blamed_and_not_the_one_that_waits_for_it(kube, event, cause):
    bed.nodes(kube, 2)
    job = bed.pytorch_job(kube, init=["init-pytorch"])
    master, worker = job.pods()
    worker.crash_loop(container="init-pytorch").log(f"nslookup: can't resolve '{master.name}'", "init-pytorch")
    master.wait("ImagePullBackOff", 'Back-off pulling image "vision/train:1.4"')
    if event:
        master.event("Failed", event, at=datetime.fromisoformat(master.await_event("Scheduled")["eventTime"]))
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == (cause, master.name)


@pytest.mark.parametrize(("log", "cause"), [("loading", "runtime.killed"), (GPU_OOM, "runtime.gpu_oom")])
def test_a_kill_for_a_failed_probe_is_named_unless_an_error_came_first(kube, log, cause):
    job, master, worker, _ = running(kube)
    worker.event("Killing", "Container pytorch failed liveness probe", "Normal")
    worker.log(log).exit(137)
    master.log(PEER_LOST).exit(1)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["pod"]) == (cause, worker.name)
    assert ("failed its probe" in verdict["summary"]) == (cause == "runtime.killed")


def test_a_word_in_the_log_that_ray_quotes_is_no_preemption(kube):
    bed.nodes(kube, 2)
    job = bed.ray_job(kube)
    job.run()
    log = f"WARNING Sequence group 7 is preempted by PreemptionMode.RECOMPUTE mode\n{KEY_ERROR}"
    job.submitter.pods()[0].log(log).exit(1)
    message = f"Job entrypoint command failed with exit code 1, last available logs (truncated to 20,000 chars):\n{log}"
    assert diagnose(job.mark("Failed", message=message))["cause"] == "runtime.exception"


def test_a_running_job_that_lacks_a_pod_is_not_healthy(kube):
    job, master, worker, _ = running(kube)
    train(master)
    worker.delete()
    verdict = diagnose(job)
    assert (verdict["cause"], gaps(verdict)) == ("unknown", {("pods", "pods_gone")})
    assert "1 of its pods is missing" in verdict["summary"]


@pytest.mark.parametrize("prefix", ["", "pytorch-"])
def test_the_pods_of_an_old_operator_are_found(kube, prefix):
    bed.nodes(kube, 3)
    job = bed.pytorch_job(kube, create_pods=False)
    for role, log in [("master", PEER_LOST), ("worker", GPU_OOM)]:
        labels = {"job-name": job.name, f"{prefix}replica-type": role, f"{prefix}replica-index": "0"}
        bed.pod(kube, f"llm-{role}-0", labels=labels, owner=job).run().log(log).exit(1)
    bed.pod(kube, "stranger", labels={"job-name": job.name}).exit(137, "OOMKilled")
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"], gaps(verdict)) == ("runtime.gpu_oom", "llm-worker-0", set())


@pytest.mark.parametrize("trainer_runs", [False, True])
def test_a_sidecar_that_cannot_start_is_the_cause(kube, trainer_runs):
    bed.node(kube)
    pod = bed.pod(kube, sidecars=["fuse"])
    if trainer_runs:
        pod.start()
    pod.wait("CreateContainerConfigError", 'secret "oss" not found', container="fuse")
    verdict = diagnose(pod)
    assert (verdict["cause"], "container fuse waiting" in verdict["report"]) == ("config.mount", True)


def test_a_sidecar_that_keeps_crashing_is_noted(kube):
    job, master, _, _ = running(kube, sidecars=["fluent-bit"], restartPolicy="OnFailure")
    train(master).crash_loop(container="fluent-bit")
    verdict = diagnose(job)
    assert (verdict["cause"], "`fluent-bit: CrashLoopBackOff`" in verdict["report"]) == ("none", True)


@pytest.mark.parametrize(("code", "cause"), [(1, "runtime.gpu_oom"), (143, "none")])
def test_a_worker_that_crashed_is_found_in_a_job_marked_as_succeeded(kube, code, cause):
    job, master, worker, _ = running(kube)
    worker.log(GPU_OOM).exit(code)
    train(master).exit(0)
    verdict = diagnose(job.mark("Succeeded"))
    assert (verdict["cause"], "marked as succeeded" in verdict["report"]) == (cause, code == 1)


def test_pods_without_owners_are_joined_by_their_labels(kube, tmp_path):
    bed.nodes(kube, 2)
    job = bed.pytorch_job(kube, create_pods=False).mark("Failed")
    for role, ending in [("master", (1,)), ("worker", (137, "OOMKilled"))]:
        labels = {"training.kubeflow.org/job-name": job.name, "training.kubeflow.org/replica-type": role}
        bed.pod(kube, f"llm-{role}-0", labels=labels).exit(*ending)
    (tmp_path / "pods.yaml").write_text(kube.kubectl("get", "pods", "-o", "yaml"), encoding="utf-8")
    verdicts = [diagnose(f"{job.id}-master-0"), json.loads(command("diagnose", "-f", tmp_path / "pods.yaml", "--json"))]
    kube.sign_in(users.viewer(kube))
    found = {(each["job_name"], each["cause"], each["culprit"]["pod"]) for each in (*verdicts, diagnose(job))}
    assert found == {("llm", "runtime.host_oom", "llm-worker-0")}


def test_a_volcano_task_that_is_named_only_in_an_annotation_has_its_pods(kube):
    bed.node(kube)
    tasks = [{"name": "trainer", "replicas": 1, "template": {"spec": bed.pod_spec()}}]
    job = kube.create("VolcanoJob", "llm", spec={"tasks": tasks}, status={"state": {"phase": "Failed"}})
    marks = {"labels": {"volcano.sh/job-name": "llm"}, "annotations": {"volcano.sh/task-spec": "trainer"}}
    bed.pod(kube, "llm-trainer-0", owner=job, **marks).log(GPU_OOM).exit(1)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["coverage"]["pods"], gaps(verdict)) == ("runtime.gpu_oom", 1, set())


RENDEZVOUS = GPU_OOM.rpartition("\n")[0] + (
    "\ntorch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 2/3 clients joined."
)


@pytest.mark.parametrize(("log", "cause"), [(KEY_ERROR, "runtime.exception"), (RENDEZVOUS, "resource.capacity")])
def test_a_failure_beside_a_pod_with_no_node_is_the_cause_unless_it_comes_from_the_wait(kube, log, cause):
    job = situations.partly_placed(kube, partial(bed.pytorch_job, restartPolicy="OnFailure"))
    failed = next(pod for pod in job.pods() if pod.status()["phase"] == "Running")
    failed.crash_loop(restarts=1).log(log, previous=True)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["status"]) == (cause, "CrashLoopBackOff")
    assert f"`{failed.name}` has failed with exit code 1, and 1 other pod has no node" in verdict["report"]
    assert diagnose(job, scenario="queue")["cause"] == "resource.capacity"


@pytest.mark.parametrize("combined", [False, True])
def test_pods_that_kubeflow_creates_again_count_as_restarts(kube, combined):
    job, master, worker, _ = running(kube, restartPolicy="ExitCode")
    job.backdate(ago(hours=1))
    exited = f"Pod: {kube.namespace}.{worker.name} exited with code 137"
    job.event("ExitedWithCode", exited, "Normal", at=ago(minutes=20), count=3)
    prefix = "(combined from similar events): " * combined
    job.event("SuccessfulCreatePod", f"{prefix}Created pod: {worker.name}", "Normal", count=2)
    train(master), train(worker)
    restarts = answer("show", "job", job.id)["restarts"]
    assert (restarts["count"], restarts["budget"]) == (1 if combined else 2, None)
    assert ratings(diagnose(job))["restarts"] != "good"
