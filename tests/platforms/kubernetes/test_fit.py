"""Whether a job "can never fit", "only has to wait", or neither."""

import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes import GPU, situations, users
from tests.support.kubernetes.calls import ago, diagnose, ratings, train
from tests.support.kubernetes.pods import Pod


def sized(gpus=8, cpu=8, **fields):
    return bed.pod_spec("pytorch", gpus=gpus, container={"resources": asking(cpu)}, **fields)


def asking(cpu):
    return {"requests": {"cpu": str(cpu)}, "limits": {"cpu": str(cpu)}}


def mixed_job(kube, master, worker, workers):
    roles = {"Worker": (workers, worker), "Master": (1, master)}
    specs = {role: {"replicas": count, "template": {"spec": spec}} for role, (count, spec) in roles.items()}
    job = kube.create("PyTorchJob", "llm", spec={"pytorchReplicaSpecs": specs})
    for role, (count, spec) in roles.items():
        for index in range(count):
            marks = {"job-name": "llm", "replica-type": role.lower(), "replica-index": str(index)}
            labels = {f"training.kubeflow.org/{key}": value for key, value in marks.items()}
            last = kube.create("Pod", f"llm-{role.lower()}-{index}", labels=labels, owner=job, spec=spec, handle=Pod)
    last.await_unschedulable()
    return job


def fit(job):
    verdict = diagnose(job)
    return verdict["cause"], verdict["queue"]["can_ever_fit"]


@pytest.mark.parametrize(("nodes", "busy", "fits"), [(2, 0, False), (2, 2, False), (3, 1, True), (3, 3, True)])
def test_roles_of_different_sizes_compete_for_the_same_nodes(kube, nodes, busy, fits):
    for node in bed.nodes(kube, nodes)[:busy]:
        situations.holder(kube, node)
    assert fit(mixed_job(kube, sized(cpu=4), sized(), workers=2)) == ("resource.capacity", fits)


def test_a_role_that_waits_for_other_nodes_does_not_make_the_workers_too_large(kube):
    bed.nodes(kube, 2)
    small = bed.node(kube, gpus=0, labels={"pool": "cpu"})
    bed.pod(kube, "etl", gpus=0, container={"resources": asking(96)}, nodeName=small.name)
    job = mixed_job(kube, sized(gpus=0, nodeSelector={"pool": "cpu"}), sized(), workers=2)
    assert fit(job) == ("resource.capacity", True)


@pytest.mark.parametrize(
    ("daemon", "expected"), [(True, ("config.placement", False)), (False, ("resource.capacity", True))]
)
def test_what_a_nodes_own_pods_take_never_comes_free(kube, daemon, expected):
    node = bed.node(kube)
    bed.pod(kube, "agent", gpus=0, nodeName=node.name, owner=node if daemon else None)
    job = bed.pod(kube, container={"resources": asking(96)})
    job.await_unschedulable()
    assert fit(job) == expected


@pytest.mark.parametrize("is_lost", [False, True])
def test_waiting_is_not_promised_to_be_enough_when_it_takes_a_closed_node(kube, is_lost):
    node = bed.node(kube, cordoned=not is_lost)
    if is_lost:
        node.lose()
        bed.wait_for(lambda: node.read()["spec"].get("taints"), "the taint")
    job = bed.pod(kube)
    job.await_unschedulable()
    assert fit(job) == ("resource.capacity", None)
    kube.sign_in(users.viewer(kube))
    assert fit(job)[1] is None


def test_a_viewer_is_not_told_never_because_of_another_jobs_pod(kube):
    bed.node(kube)
    bed.pod(kube, "other", gpus=1, labels={"alone": "yes"}).await_node()
    term = {"labelSelector": {"matchLabels": {"alone": "yes"}}, "topologyKey": "kubernetes.io/hostname"}
    job = bed.pod(
        kube, gpus=1, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    )
    job.await_unschedulable()
    kube.sign_in(users.viewer(kube))
    assert fit(job)[1] is None


@pytest.mark.parametrize(("too_small", "nodes", "fits"), [("a100", 2, False), ("t4", 2, True), ("t4", 1, None)])
def test_kueue_needs_one_flavor_that_is_large_enough_and_the_nodes_for_it(kube, too_small, nodes, fits):
    bed.local_queue(kube, bed.cluster_queue(kube, used=8, spec={"cohortName": "lab"}))
    bed.nodes(kube, nodes)
    job = bed.batch_job(kube, suspend=True)
    bed.workload(job).hold(
        f"couldn't assign flavors to pod set main: insufficient quota for cpu in flavor {too_small}, request > "
        f"maximum capacity (16 > 8), insufficient unused quota for {GPU} in flavor a100, 8 more needed"
    )
    assert fit(job) == ("resource.quota", fits)


def elastic(kube):
    """Four workers, of which two are enough, and those that have a node."""
    job = bed.pytorch_job(kube, pods=4, master=False, spec={"elasticPolicy": {"minReplicas": 2}})
    job.pods()[-1].await_unschedulable()
    return job, [pod for pod in job.pods() if pod.read()["spec"].get("nodeName")]


@pytest.mark.parametrize(("silent_minutes", "cause", "hang"), [(0, "none", "good"), (40, "runtime.stalled", "bad")])
def test_an_elastic_job_that_has_its_minimum_is_running(kube, silent_minutes, cause, hang):
    bed.nodes(kube, 2)
    job, placed = elastic(kube)
    for pod in placed:
        train(pod.run(ago(hours=1)), ago(minutes=silent_minutes))
    verdict = diagnose(job)
    assert (verdict["status"], verdict["cause"], ratings(verdict)["hang"]) == ("Running", cause, hang)
    assert "runs without 2 pods" in verdict["report"]


def test_an_elastic_job_below_its_minimum_waits_only_for_that(kube):
    situations.holder(kube, bed.nodes(kube, 2)[0])
    job, [placed] = elastic(kube)
    placed.run()
    assert fit(job) == ("resource.capacity", True)


@pytest.mark.parametrize(("gpus", "expected"), [(8, ("resource.capacity", None)), (9, ("config.placement", False))])
def test_a_node_with_an_unhealthy_gpu_is_not_too_small_for_good(kube, gpus, expected):
    bed.node(kube, allocatable={GPU: "7"})
    job = bed.pod(kube, gpus=gpus)
    job.await_unschedulable()
    assert fit(job) == expected
    assert (f"Unhealthy ({GPU}: allocatable 7/8)" in diagnose(job)["report"]) == (gpus == 8)


@pytest.mark.parametrize(
    ("node", "fits"),
    [
        ({"gpus": 0}, True),
        ({"gpus": 4, "labels": {"eks.amazonaws.com/nodegroup": "small"}}, True),
        ({"gpus": 4}, False),
    ],
    ids=["no gpu node", "other pools", "fixed nodes"],
)
def test_a_queued_job_is_not_told_never_when_its_pool_can_be_scaled_to_zero(kube, node, fits):
    bed.node(kube, **node)
    bed.local_queue(kube, bed.cluster_queue(kube, used=8))
    job = bed.batch_job(kube, suspend=True)
    bed.workload(job).lack_quota(8)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("resource.quota", fits)
    assert ("scaled down" in verdict["report"]) == fits
