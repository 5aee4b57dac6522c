import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes import users
from tests.support.kubernetes.calls import GPU_OOM, answer, command, diagnose, gaps, refusal

KINDS = [
    (bed.batch_job, "job", 2),
    (bed.pytorch_job, "pytorchjob", 2),
    (bed.mpi_job, "mpijob", 3),
    (bed.jobset, "jobset", 2),
    (bed.train_job, "trainjob", 2),
    (bed.ray_job, "rayjob", 4),
    (bed.volcano_job, "vcjob", 2),
]


@pytest.mark.parametrize(("build", "word", "pods"), KINDS)
def test_every_kind_is_found_by_its_name_and_from_each_of_its_pods(kube, build, word, pods):
    bed.nodes(kube, 2)
    build(kube).run()
    job = answer("show", "job", f"{kube.namespace}/llm")
    assert (job["job_id"], job["phase"], job["gpus"]) == (f"{kube.namespace}/{word}/llm", "running", 16)
    assert len(job["pods"]) == pods
    for pod in job["pods"]:
        assert answer("show", "job", f"{kube.namespace}/{pod['pod_id']}")["job_id"] == job["job_id"]
    assert [each["job_id"] for each in answer("jobs")["jobs"]] == [job["job_id"]]


def test_an_older_mpi_job_is_read_at_the_version_that_is_served(kube, cluster):
    bed.nodes(kube, 2)
    with cluster.serving("MPIJob", "v1"):
        job = bed.mpi_job(kube, version="v1")
        job.run()[0].log(GPU_OOM).exit(1)
        assert diagnose(job.mark("Failed"))["cause"] == "runtime.gpu_oom"


def test_two_jobs_of_one_name_are_listed_and_told_apart_by_kind(kube):
    bed.batch_job(kube, pods=1).pods()
    bed.pytorch_job(kube)
    kind, message = refusal("diagnose", f"{kube.namespace}/llm")
    assert (kind, f"{kube.namespace}/job/llm, {kube.namespace}/pytorchjob/llm" in message) == ("ambiguous_job", True)
    assert len(answer("show", "job", f"{kube.namespace}/pytorchjobs.kubeflow.org/llm")["pods"]) == 2
    assert len(answer("show", "job", f"{kube.namespace}/Job/llm")["pods"]) == 1


def test_a_bare_name_is_in_the_contexts_namespace(kube):
    bed.pod(kube)
    assert answer("show", "job", "llm")["job_id"] == f"{kube.namespace}/pod/llm"


def test_with_two_platforms_set_up_only_the_ids_form_or_an_option_decides(kube, pai):
    bed.pod(kube)
    kind, message = refusal("diagnose", "llm")
    assert (kind, "pai, kubernetes" in message) == ("platform_needed", True)
    for words in (["llm", "--platform", "ACK"], ["llm", "--context", "test"], [f"`{kube.namespace}/llm`"]):
        assert answer("show", "job", *words)["platform"] == "kubernetes"
    assert pai.requests == []
    assert [each["platform"] for each in answer("check")["platforms"] if each["credentials"]] == ["pai", "kubernetes"]


@pytest.mark.parametrize(
    ("job_id", "kind"),
    [
        ("{}/absent", "no_such_job"),
        ("{}/secret/llm", "unknown_kind"),
        ("{}/../secrets", "bad_kubernetes_id"),
        ("{}/llm?watch=1", "bad_kubernetes_id"),
        ("{}/llm,job-name!=x", "bad_kubernetes_id"),
    ],
)
def test_a_bad_id_is_named(kube, job_id, kind):
    assert refusal("diagnose", job_id.format(kube.namespace))[0] == kind
    assert kind == "no_such_job" or kube.requests() == []


@pytest.mark.parametrize("as_viewer", [False, True])
def test_a_kind_that_is_not_installed_is_not_taken_for_a_denial(kube, cluster, as_viewer):
    if as_viewer:
        kube.sign_in(users.viewer(kube))
    with cluster.without("TrainJob"):
        kind, message = refusal("diagnose", f"{kube.namespace}/trainjob/llm")
    assert (kind, "trainjobs.trainer.kubeflow.org" in message) == ("kind_not_installed", True)


@pytest.mark.parametrize("build", [bed.pytorch_job, bed.jobset, bed.volcano_job])
def test_a_viewer_knows_a_hidden_kind_by_its_pods(kube, build):
    bed.nodes(kube, 2)
    job = build(kube, **({"spec": {"failurePolicy": {"maxRestarts": 0}}} if build is bed.jobset else {}))
    job.run()[1].log(GPU_OOM).exit(1)
    kube.sign_in(users.viewer(kube))
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["job_name"]) == ("runtime.gpu_oom", "llm")
    assert gaps(verdict) == {("job", "forbidden"), ("node", "forbidden")}


def test_a_viewer_is_refused_another_namespace_by_name(kube):
    kube.sign_in(users.viewer(kube))
    kind, message = refusal("diagnose", "default/llm")
    assert (kind, "in namespace `default`" in message) == ("forbidden", True)


def test_jobs_are_listed_by_status_with_what_is_hidden(kube):
    bed.node(kube)
    bed.batch_job(kube, "runs", pods=1).run()
    bed.batch_job(kube, "waits", pods=1).pods()
    bed.pytorch_job(kube, "failed", create_pods=False).mark("Failed")
    for status, name in [("Running", "runs"), ("queued", "waits"), ("FAILED", "failed")]:
        assert [each["name"] for each in answer("jobs", "-n", kube.namespace, "--status", status)["jobs"]] == [name]
    assert (answer("jobs", "--max-jobs", 1)["total"], refusal("jobs", "--status", "x")[0]) == (3, "bad_status")
    kube.sign_in(users.viewer(kube))
    listing = answer("jobs")
    assert (listing["total"], "pytorchjobs.kubeflow.org" in listing["notes"][0]) == (2, True)


def test_the_fact_tools_keep_their_limits(kube):
    bed.nodes(kube, 2)
    job = bed.pytorch_job(kube, sidecars=["istio-proxy"])
    _, worker = job.run()
    worker.log("\n".join(f"line {number}" for number in range(300))).log("proxy noise", "istio-proxy")
    for number in range(25):
        worker.event("Unhealthy", f"probe {number} failed")
    logs = answer("show", "logs", job.id, "--pod-id", "worker-0", "--max-lines", 500)
    assert ([line.partition(" ")[2] for line in logs["lines"]], logs["truncated"]) == (
        [f"line {number}" for number in range(200, 300)],
        True,
    )
    events = answer("show", "events", job.id, "--pod-id", worker.name)
    assert (len(events["events"]), events["truncated"]) == (20, True)
    assert "Created pod: llm-master-0" in command("show", "events", job.id)
    assert "runs no sanity checks" in command("show", "sanity", job.id)
    assert "PyTorchJob in namespace" in command("show", "job", job.id)


def test_a_wait_that_is_over_is_explained_by_the_schedulers_event(kube):
    first = bed.node(kube, gpus=4)
    job = bed.pod(kube)
    job.await_unschedulable("Insufficient")
    bed.node(kube)
    verdict = diagnose(job.run(), scenario="queue")
    assert (verdict["cause"], verdict["queue"]["state"]) == ("resource.capacity", "ran")
    assert job.await_node() != first.name


def test_a_job_with_a_manual_selector_has_its_own_pods(kube):
    bed.nodes(kube, 2)
    selector = {"matchExpressions": [{"key": "run", "operator": "In", "values": ["a", "b"]}]}
    spec = {"manualSelector": True, "selector": selector, "template": {"metadata": {"labels": {"run": "a"}}}}
    job = bed.batch_job(kube, spec=spec)
    job.selector = "run=a"
    own = [pod.name for pod in job.run()]
    bed.pod(kube, "other", gpus=0, labels={"run": "a"}, owner=kube.create("ConfigMap", "other"))
    assert [each["pod_id"] for each in answer("show", "job", job.id)["pods"]] == own
    assert [each["status"] for each in answer("jobs")["jobs"]] == ["Running"]


def test_a_ray_head_without_a_group_label_is_still_the_head(kube):
    bed.nodes(kube, 2)
    job = bed.ray_job(kube)
    [head] = [pod for pod in job.run() if pod.labels["ray.io/node-type"] == "head"]
    head.patch(metadata={"labels": {"ray.io/group": None}})
    shown = answer("show", "job", job.id)
    assert {each["pod_id"]: each["role"] for each in shown["pods"]}[head.name] == "headgroup"
    assert (shown["gpus"], shown["notes"]) == (16, [])
