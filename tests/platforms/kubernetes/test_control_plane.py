"""The test bed itself: what the other Kubernetes tests take for granted."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes import situations, users

RUNS = Path(__file__).parents[2] / "cases/runs"
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def refusal(kube, *arguments):
    with pytest.raises(bed.RefusedError) as caught:
        kube.kubectl(*arguments)
    return str(caught.value)


def messages(kube):
    return "\n".join(event["message"] for event in kube.api.list("Event", kube.namespace))


@pytest.mark.parametrize(
    ("situation", "words"),
    [
        (situations.quota_exceeded, "used: requests.nvidia.com/gpu=8, limited: requests.nvidia.com/gpu=12"),
        (situations.no_capacity, "1 node(s) had untolerated taint(s), 1 node(s) were unschedulable."),
        (situations.too_large, "2 Preemption is not helpful for scheduling."),
        (situations.fragmented, "3 No preemption victims found for incoming pod."),
        (situations.partly_placed, "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."),
        (situations.wrong_selector, "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector."),
        (situations.untolerated_taint, "0/2 nodes are available: 2 node(s) had untolerated taint(s)."),
        (situations.unbound_volume, 'storageclass.storage.k8s.io "nas" not found'),
        (situations.preempted, "Preempted by pod "),
        (situations.backoff_limit, "Job has reached the specified backoff limit"),
        (situations.deadline_exceeded, "Job was active longer than specified deadline"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_real_scheduler_and_controllers_write_the_evidence(kube, situation, words):
    situation(kube)
    assert words in messages(kube)


def test_an_operator_passes_on_the_real_quota_refusal(kube):
    [event] = situations.quota_exceeded(kube, bed.pytorch_job).events()
    assert event["reason"] == "FailedCreatePod"
    assert event["message"].startswith('Error creating: pods "llm-master-0" is forbidden: exceeded quota: gpu,')


def test_a_sandbox_leaves_no_nodes_pods_or_queues(cluster):
    with bed.Sandbox(cluster) as kube:
        bed.nodes(kube, 2)
        bed.jobset(kube).run()
        bed.cluster_queue(kube)
        bed.crowd(kube, 20, events=True)
        assert len(cluster.api.list("Pod")) == 22
        assert kube.kubectl("get", "events", "--field-selector=reason=Pulling", "-o", "name").count("other-") == 20
    assert [cluster.api.list(kind) for kind in ("Node", "Pod", "Job", "JobSet", "ClusterQueue")] == [[]] * 5


def test_kubectl_gets_the_lines_it_asks_for(kube):
    bed.node(kube)
    pod = bed.pod(kube, restartPolicy="OnFailure", sidecars=["proxy"], init=["fetch"]).run()
    pod.log("first attempt").exit(1).start().log("listening", container="proxy")
    for second, text in enumerate(["one", "two", "three"]):
        pod.log(text, at=NOON + timedelta(seconds=second))

    def logs(*flags):
        return kube.kubectl("logs", "llm", "-c", "main", *flags)

    assert logs() == "one\ntwo\nthree\n"
    assert logs("--previous") == "first attempt\n"
    assert logs("--tail=1", "--timestamps") == "2025-03-01T12:00:02.000000000Z three\n"
    assert logs("--since-time=2025-03-01T12:00:01Z") == "two\nthree\n"
    assert logs("--tail=2", "--limit-bytes=6") == "two\nth"
    assert kube.kubectl("logs", "llm", "-c", "proxy") == "listening\n"
    pod.lose_log(previous=True)
    assert logs("--previous").startswith("unable to retrieve container logs for containerd://")


def test_a_missing_log_gets_the_kubelets_own_error(kube):
    node = bed.node(kube)
    bed.pod(kube, "pulling", gpus=1).wait("ImagePullBackOff")
    bed.pod(kube, "evicted", gpus=1).run().evict()
    bed.pod(kube, "rejected", gpus=1).reject("Allocate failed")
    assert "is waiting to start: trying and failing to pull image" in refusal(kube, "logs", "pulling")
    assert 'previous terminated container "main" in pod "pulling" not found' in refusal(kube, "logs", "pulling", "-p")
    assert 'container "main" in pod "evicted" is terminated' in refusal(kube, "logs", "evicted")
    assert 'container "main" in pod "rejected" is not available' in refusal(kube, "logs", "rejected")
    node.lose()
    assert "connection refused" in refusal(kube, "logs", "pulling")
    bed.wait_for(lambda: "node.kubernetes.io/unreachable" in str(node.read()["spec"]), "the controller's taint")


def test_kubectl_reads_pod_statuses_as_a_kubelets(kube):
    bed.node(kube)
    small = {"gpus": 1, "init": ["fetch"], "native_sidecars": ["proxy"]}
    bed.pod(kube, "a", **small).run()
    bed.pod(kube, "b", **small).run().exit(137, "OOMKilled")
    bed.pod(kube, "c", **small, restartPolicy="OnFailure").crash_loop(restarts=4)
    bed.pod(kube, "d", **small).exit(1, container="fetch")
    bed.pod(kube, "e", **small).wait("CreateContainerConfigError")
    assert [row.split()[:4] for row in kube.kubectl("get", "pods", "--no-headers").splitlines()] == [
        ["a", "2/2", "Running", "0"],
        ["b", "0/2", "OOMKilled", "0"],
        ["c", "1/2", "CrashLoopBackOff", "4"],
        ["d", "0/2", "Init:Error", "0"],
        ["e", "1/2", "CreateContainerConfigError", "0"],
    ]


def test_a_recorded_run_is_served_line_for_line(kube):
    folder = RUNS / "abort-c10d/input"
    job = bed.job_from_logs(kube, folder, ending=NOON)
    recorded = (folder / "llm-worker-0.log").read_text(encoding="utf-8").splitlines()
    served = kube.kubectl("logs", "llm-worker-0").splitlines()
    assert all(line.endswith(text) for line, text in zip(recorded, served, strict=True))
    assert job.read()["metadata"]["creationTimestamp"] < job.status()["startTime"] < bed.stamp(NOON)


@pytest.mark.parametrize(
    ("build", "owner", "words"),
    [
        (bed.pytorch_job, "PyTorchJob", "PyTorchJob llm is failed because 1 Worker replica(s) failed."),
        (bed.mpi_job, "MPIJob", "MPIJob llm is failed because 1 Worker replica(s) failed."),
        (bed.jobset, "Job", "(first failed job: llm-workers-0)"),
        (bed.train_job, "Job", "(first failed job: llm-node-0)"),
        (bed.ray_job, "RayCluster", '"reason": "AppFailed"'),
        (bed.volcano_job, "Job", '"phase": "Failed"'),
    ],
)
def test_each_kind_runs_and_fails(kube, build, owner, words):
    bed.nodes(kube, 2)
    job = build(kube)
    last = job.run()[-1].exit(1)
    assert last.read()["metadata"]["ownerReferences"][0]["kind"] == owner
    assert words in json.dumps(job.mark("Failed").status())


def test_a_restarted_jobset_has_new_pods(kube):
    bed.nodes(kube, 2)
    job = bed.jobset(kube)
    job.run()
    assert [pod.labels["jobset.sigs.k8s.io/restart-attempt"] for pod in job.restart().run()] == ["1", "1"]


def test_queues_say_why_they_hold_a_job(kube):
    quota = bed.cluster_queue(kube, gpus=8)
    bed.local_queue(kube, quota)
    large = bed.workload(bed.pytorch_job(kube, suspend=True)).exceed_quota(8)
    bed.workload(bed.batch_job(kube, "small", pods=1, suspend=True)).lack_quota(8).admit(quota).preempt(large)
    bed.node(kube)
    bed.volcano_queue(kube)
    held = bed.volcano_job(kube, "held", held="queue resource quota insufficient")
    gang = bed.volcano_job(kube, "gang")
    gang.pod_group.fit_only(gang.pods(), 1, "0/1 nodes are unavailable: 1 Insufficient nvidia.com/gpu.")
    assert "requests (8) + current podset request (8) > maximum capacity (8)" in messages(kube)
    assert "1/2 tasks in gang unschedulable" in messages(kube)
    assert held.pods() == []
    assert held.pod_group.read()["spec"]["minResources"] == {"cpu": "16", "memory": "128Gi", bed.GPU: "16"}


def test_a_kind_can_be_absent_or_of_another_version(kube):
    path = "/apis/trainer.kubeflow.org/v1alpha1/trainjobs"
    with kube.cluster.without("TrainJob"):
        assert "NotFound" in refusal(kube, "get", "--raw", path)
    assert json.loads(kube.kubectl("get", "--raw", path))["items"] == []
    with kube.cluster.serving("MPIJob", "v1"):
        job = bed.mpi_job(kube, version="v1")
        assert [pod.name for pod in job.pods()] == ["llm-launcher", "llm-worker-0", "llm-worker-1"]


def test_a_viewer_is_kept_to_its_namespace_and_audited(kube):
    kube.sign_in(users.viewer(kube))
    kube.kubectl("get", "pods", "-l", "app=llm")
    assert "Forbidden" in refusal(kube, "get", "nodes")
    assert "Forbidden" in refusal(kube, "get", "pytorchjobs")
    asked = [(each.verb, each.resource, each.query.get("labelSelector")) for each in kube.requests() if each.resource]
    assert asked == [("list", "pods", "app=llm"), ("list", "nodes", None), ("list", "pytorchjobs", None)]
    kube.sign_in(users.viewer(kube, custom_kinds=True))
    assert kube.kubectl("get", "pytorchjobs") == ""


def test_a_role_holder_has_what_the_manifest_grants(kube, tmp_path):
    manifest = tmp_path / "role.yaml"
    manifest.write_text(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: nodes}\n"
        "rules: [{apiGroups: [''], resources: [nodes], verbs: [list]}]\n",
        encoding="utf-8",
    )
    bed.node(kube)
    kube.sign_in(users.role_holder(kube, manifest))
    assert kube.kubectl("get", "nodes", "-o", "name") == "node/gpu-0\n"
    assert "Forbidden" in refusal(kube, "get", "pods")


@pytest.mark.parametrize("make_user", [users.admin, users.service_account])
def test_an_exec_plugin_hands_over_a_certificate_or_a_token(kube, make_user):
    user = kube.sign_in(users.through_plugin(kube, make_user(kube)))
    assert kube.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}") == user.name


def test_an_expired_certificate_is_refused(kube):
    kube.sign_in(users.admin(kube, expired=True))
    assert "You must be logged in" in refusal(kube, "get", "--raw", "/api")
