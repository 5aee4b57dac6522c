import json
from datetime import UTC, datetime

import pytest

from tests.support import kubernetes as bed
from tests.support import prometheus
from tests.support.kubernetes import condition, situations, users
from tests.support.kubernetes.calls import ROLE, ago, answer, ask, command, train, workloads
from tests.support.kubernetes.pods import Pod
from trainsleuth.model.usage import UsageQuery
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.kubernetes.objects import replies, skimming
from trainsleuth.platforms.kubernetes.usage import reading
from trainsleuth.platforms.recording import Recorder

SPOT = {"karpenter.sh/capacity-type": "spot"}


def by_name(*arguments, **query):
    return {each.name: each for each in workloads(*arguments, **query).items}


def waiting_for(job):
    async def read(platform):
        return await platform.workloads(UsageQuery(since=ago(days=7), waiting=await platform.job()))

    return sorted(each.name for each in ask(read, Target(job.id)).items if each.in_the_way)


def test_every_kind_of_job_is_one_workload_with_the_id_and_size_that_the_job_has(kube):
    labels = {"node.kubernetes.io/instance-type": "p5.48xlarge", "nvidia.com/gpu.product": "NVIDIA-H100"}
    bed.nodes(kube, 2, gpus=64, labels=labels, allocatable={"cpu": "960", "memory": "9Ti"})
    builders = [bed.batch_job, bed.pytorch_job, bed.mpi_job, bed.jobset, bed.train_job, bed.ray_job, bed.volcano_job]
    for number, build in enumerate(builders):
        build(kube, f"llm-{number}", labels={"user": "li"}).run()
    bed.batch_job(kube, "no-gpus", gpus=0).run()
    jobs = {each["job_id"]: each["gpus"] for each in answer("jobs", "--name", "llm")["jobs"]}
    listing = workloads()
    assert ({each.id: each.gpus for each in listing.items}, len(jobs), listing.complete) == (jobs, 7, True)
    assert {(w.type, w.phase, w.user, w.gpus_held, w.instance_type, w.gpu_type) for w in listing.items} == {
        ("training", "running", "li", 16, "p5.48xlarge", "NVIDIA-H100")
    }
    assert {each.pool for each in listing.items} == {kube.namespace, "research"}


def test_skimming_a_listing_keeps_all_that_parsing_it_whole_does(kube, monkeypatch):
    pages = []
    monkeypatch.setattr(replies, "skim", lambda text, wire: pages.append((text, wire)) or json.loads(text))
    victim = situations.preempted(kube, bed.pytorch_job)
    bed.local_queue(kube, bed.cluster_queue(kube))
    bed.workload(bed.batch_job(kube, "queued", suspend=True, native_sidecars=["fuse"])).lack_quota(8)
    for number, build in enumerate([bed.mpi_job, bed.jobset, bed.train_job, bed.ray_job, bed.volcano_job]):
        build(kube, f"llm-{number}")
    for arguments in (["usage"], ["jobs"], ["diagnose", victim.id], ["diagnose", f"{kube.namespace}/queued"]):
        command(*arguments)
    skimmed = [(wire, skimming.skim(text, wire), json.loads(text)) for text, wire in pages]
    assert sum(len(str(part)) for _, part, _ in skimmed) < sum(len(str(whole)) for _, _, whole in skimmed) / 2
    for wire, part, whole in skimmed:
        assert wire.model_validate(part) == wire.model_validate(whole)


def test_services_notebooks_and_bare_pods_are_folded_into_their_owners(kube):
    bed.node(kube)
    template = {"metadata": {"labels": {"app": "chat"}}, "spec": bed.pod_spec(gpus=2, restartPolicy="Always")}
    kube.create(
        "Deployment", "chat", spec={"replicas": 2, "selector": {"matchLabels": {"app": "chat"}}, "template": template}
    )
    bed.wait_for(lambda: len(kube.api.list("Pod", kube.namespace)) == 2, "the replicas")
    for body in kube.api.list("Pod", kube.namespace):
        Pod(kube, "Pod", body).run()
    notebook = kube.create("Notebook", "lab", annotations={"notebooks.kubeflow.org/creator": "wu@example.com"})
    bed.pod(kube, "lab-0", gpus=1, labels={"notebook-name": "lab"}, owner=notebook).run()
    bed.pod(kube, "jupyter-li", gpus=1, labels={"hub.jupyter.org/username": "li"}).run()
    bed.pod(kube, "debug", gpus=2).run()
    bed.pod(kube, "slice", gpus=0, container={"resources": {"limits": {"nvidia.com/mig-1g.10gb": "1"}}})
    listing = workloads()
    assert {each.name: (each.type, each.kind, each.user, each.gpus_held) for each in listing.items} == {
        "chat": ("service", "Deployment", None, 4),
        "lab": ("notebook", "Notebook", "wu@example.com", 1),
        "jupyter-li": ("notebook", "Pod", "li", 1),
        "debug": ("other", "Pod", None, 2),
        "slice": ("other", "Pod", None, 0),
    }
    assert "note.gpu_shares" in [each.key for each in listing.notes]


def test_what_waits_and_what_holds_is_counted_however_old_and_what_ended_only_in_the_period(kube):
    partly = situations.partly_placed(kube, bed.pytorch_job)
    partly.backdate(ago(days=90))
    bed.local_queue(kube, bed.cluster_queue(kube))
    bed.workload(bed.batch_job(kube, "queued", suspend=True)).lack_quota(8)
    for name, days in [("recent", 2), ("old", 20)]:
        job = bed.pytorch_job(kube, name, create_pods=False)
        job.backdate(ago(days=30))
        job.mark("Running", at=ago(days=days, hours=3)).mark("Succeeded", at=ago(days=days))
    found = by_name()
    assert {name: (each.phase, each.gpus, each.gpus_held, each.pool) for name, each in found.items()} == {
        "llm": ("queued", 24, 16, kube.namespace),
        "queued": ("queued", 16, 0, "gpus"),
        "recent": ("succeeded", 16, 0, kube.namespace),
    }
    assert (found["queued"].pool_id, found["queued"].started_at, found["llm"].started_at) == ("training", None, None)
    assert (found["recent"].finished_at - found["recent"].started_at).total_seconds() == pytest.approx(3 * 3600, abs=5)


def test_a_job_that_has_ended_still_holds_the_gpus_of_pods_that_run_on(kube):
    bed.nodes(kube, 2)
    job = bed.ray_job(kube)
    job.run()
    job.mark("Succeeded", at=ago(days=20))
    assert [(each.phase, each.gpus_held) for each in workloads().items] == [("succeeded", 16)]


def test_all_namespaces_are_read_unless_one_is_named_or_only_one_is_permitted(kube, cluster):
    bed.nodes(kube, 3)
    bed.pytorch_job(kube, "ours").run()
    with bed.Sandbox(cluster) as other:
        bed.pod(other, "theirs").run()
        kube.sign_in(users.role_holder(kube, ROLE))
        assert (sorted(by_name()), list(by_name(Target(namespace=other.namespace)))) == (["ours", "theirs"], ["theirs"])
        kube.sign_in(users.viewer(kube))
        listing = workloads()
    assert ([(each.name, each.gpus_held) for each in listing.items], listing.complete) == ([("ours", 16)], False)
    assert listing.notes[0].key == "note.one_namespace"


def test_the_number_of_requests_does_not_grow_and_a_listing_that_is_cut_says_so(kube, monkeypatch):
    def requests():
        recorder = Recorder()
        ask(lambda platform: platform.workloads(UsageQuery(since=ago(days=7))), recorder=recorder)
        return len(recorder.exchanges)

    bed.pytorch_job(kube, "first")
    few = requests()
    for number in range(5):
        bed.pytorch_job(kube, f"more-{number}")
    assert requests() == few
    monkeypatch.setattr(reading, "MOST_RECORDS", 8)
    listing = workloads()
    assert (listing.complete, listing.gaps[0].kind, len(listing.items)) == (False, "too_many_objects", 6)


def test_a_waiting_pod_is_in_line_behind_the_holders_of_nodes_that_it_could_use(kube):
    for each in (bed.node(kube, "a100"), bed.node(kube, "t4", gpus=4)):
        situations.holder(kube, each, 4)
    job = bed.pod(kube)
    job.await_unschedulable()
    assert waiting_for(job) == ["holder-a100"]


def test_a_queued_job_is_in_line_behind_the_holders_of_its_cluster_queue(kube):
    bed.nodes(kube, 3)
    shared, own = bed.cluster_queue(kube), bed.cluster_queue(kube, "own")
    for name, queue in [("training", shared), ("sweeps", shared), ("private", own)]:
        bed.local_queue(kube, queue, name)
        bed.pod(kube, f"in-{name}", labels={"kueue.x-k8s.io/queue-name": name}).run()
    job = bed.batch_job(kube, suspend=True)
    bed.workload(job).lack_quota(16)
    assert waiting_for(job) == ["in-sweeps", "in-training"]


def test_preemptible_is_by_the_node_the_selector_or_the_priority(kube):
    spot, steady = bed.node(kube, labels=SPOT), bed.node(kube)
    bed.pod(kube, "on-spot", nodeName=spot.name).run()
    bed.pod(kube, "steady", nodeName=steady.name).run()
    bed.pytorch_job(kube, "selects", create_pods=False, nodeSelector=SPOT)
    for name in ("low-priority", "non-preemptible", "workflow"):
        bed.pytorch_job(kube, name, create_pods=False, priorityClassName=name)
    bed.workload(bed.batch_job(kube, "negative", suspend=True), priority=-10)
    found = by_name()
    assert sorted(name for name in found if found[name].preemptible) == [
        "low-priority",
        "negative",
        "on-spot",
        "selects",
    ]
    assert {each.preempted for each in found.values()} == {False}


@pytest.mark.parametrize("deleted", [False, True])
def test_a_preemption_by_the_real_scheduler_is_found_with_or_without_its_victim(kube, deleted):
    [victim] = situations.preempted(kube, bed.pytorch_job).pods()
    if deleted:
        victim.delete()
    found = by_name()
    assert (found["llm"].preempted, found["urgent"].preempted) == (True, False)
    assert deleted or found["llm"].first_preempted_at >= found["llm"].started_at


def test_kueue_gives_the_time_to_the_first_preemption_and_the_time_run(kube):
    entries = {name: bed.workload(bed.batch_job(kube, name, suspend=True)) for name in ("once", "twice")}
    for count, entry in enumerate(entries.values(), 1):
        entry.set_conditions(condition("Preempted", True, "InClusterQueue", at=ago(hours=2)))
        evictions = [{"reason": "Preempted", "count": count}, {"reason": "PodsReadyTimeout", "count": 5}]
        entry.set_status(accumulatedPastExecutionTimeSeconds=1800, schedulingStats={"evictions": evictions})
    once, twice = (by_name()[name] for name in entries)
    assert ((once.first_preempted_at - once.started_at).total_seconds(), once.running_seconds) == (1800, 1800)
    assert (once.preempted, twice.preempted, twice.first_preempted_at) == (True, True, None)


def test_an_old_job_whose_pods_were_replaced_is_not_said_to_be_unpreempted(kube):
    bed.nodes(kube, 2)
    for name in ("replaced", "original"):
        job = bed.pytorch_job(kube, name, pods=1)
        [pod] = job.run(ago(hours=5))
        for each in (job, pod) if name == "original" else (job,):
            each.backdate(ago(hours=5))
    assert {name: each.preempted for name, each in by_name().items()} == {"replaced": None, "original": False}


def test_utilisation_comes_from_prometheus_and_is_replayed(kube, monkeypatch, tmp_path):
    bed.nodes(kube, 3)
    job, now = bed.pytorch_job(kube), datetime.now(UTC)
    master, worker = map(train, job.run(ago(hours=2)))
    bed.pod(kube, "unmeasured").run(ago(hours=2))
    assert (by_name()["llm"].gpu_utilisation, workloads().gaps[0].kind) == (None, "no_prometheus")
    series = [
        each
        for pod, percent in ((master, 90), (worker, 10))
        for each in (
            *prometheus.gpu_series(kube.namespace, pod.name, percent, now),
            prometheus.cpu_series(kube.namespace, pod.name, 2, now),
        )
    ]
    with prometheus.running(series) as url:
        monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", url)
        found = by_name()
        figures = ask(lambda platform: _utilisation(platform, job.id))
        live = command("diagnose", job.id, "--utilisation", "--record", tmp_path / "job.json")
    assert (found["llm"].gpu_utilisation, found["llm"].cpu_utilisation) == pytest.approx((50, 25))
    assert (found["unmeasured"].gpu_utilisation, figures) == (None, {master.name: 90, worker.name: 10})
    monkeypatch.delenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT")
    assert ("10%" in live, command("diagnose", "--utilisation", "--replay", tmp_path / "job.json") in live) == (
        True,
        True,
    )


async def _utilisation(platform, job_id):
    job = await platform.job(job_id)
    assert "utilisation" in job.supplies
    return {each.pod: each.gpu for each in await platform.utilisation(job)}
