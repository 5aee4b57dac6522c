import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes import GPU, situations, users
from tests.support.kubernetes.calls import answer, diagnose, gaps
from trainsleuth.bundled import BUNDLED


def groups(verdict):
    return {(each["obstacle"], each["reason"], each["count"]) for each in verdict["queue"]["unavailable_nodes"]}


def shortfall(verdict):
    [check] = [each for each in verdict["queue"]["checks"] if each["name"] == "own_quota"]
    return [(each["used"], each["requested"], each["limit"], each["gap"]) for each in check["shortfalls"]]


@pytest.mark.parametrize("build", [bed.batch_job, bed.pytorch_job, bed.jobset])
def test_a_resource_quota_gives_the_gap_and_its_holder(kube, build):
    verdict = diagnose(situations.quota_exceeded(kube, build))
    assert (verdict["cause"], verdict["next_steps"], shortfall(verdict)) == ("resource.quota", [], [(8, 8, 12, 4)])
    assert verdict["queue"]["can_ever_fit"] is True
    assert [each["user"] for each in verdict["queue"]["holders"]] == [f"{kube.namespace}/holder-gpu-0"]
    assert "exceeded quota: gpu" in verdict["evidence"][0]["text"]


def test_a_job_larger_than_its_quota_can_never_fit(kube):
    job = situations.quota_exceeded(kube, limit=4, used=0)
    assert answer("show", "quota", job.id)["queue"]["can_ever_fit"] is False


def test_pods_that_were_let_in_are_not_counted_twice_against_the_quota(kube):
    bed.nodes(kube, 3)
    situations.resource_quota(kube, {f"requests.{GPU}": "16"})
    job = bed.pytorch_job(kube, pods=3)
    job.run()
    bed.wait_for(lambda: kube.made("ResourceQuota")[0].status()["used"][f"requests.{GPU}"] == "16", "the count")
    verdict = diagnose(job)
    assert (verdict["cause"], shortfall(verdict)) == ("resource.quota", [(0, 24, 16, 8)])


def test_a_pod_that_the_api_server_rejects_is_a_fault_of_the_spec(kube):
    job = bed.batch_job(kube, priorityClassName="absent")
    job.await_event("FailedCreate")
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("config.argument", None)
    assert "no PriorityClass with name absent" in verdict["report"]


def test_every_group_of_nodes_has_its_reason(kube):
    verdict = diagnose(situations.no_capacity(kube, lambda kube: bed.batch_job(kube, pods=1)))
    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("resource.capacity", True)
    assert groups(verdict) == {
        ("full", f"Insufficient {GPU}", 1),
        ("placement", "taint dedicated=inference:NoSchedule", 1),
        ("cordoned", "SchedulingDisabled", 1),
    }
    assert verdict["queue"]["holders"][0]["used"]["gpu"] == 8


def test_free_gpus_on_separate_nodes_are_fragmentation(kube):
    verdict = diagnose(situations.fragmented(kube))
    assert verdict["cause"] == "resource.capacity"
    assert verdict["queue"]["fragmentation"] == {"free_gpus": 12, "gpus_per_pod": 8, "pods": 1, "pods_that_fit": 0}


def test_a_job_that_is_placed_in_part_still_waits(kube):
    verdict = diagnose(situations.partly_placed(kube, bed.pytorch_job))
    assert (verdict["cause"], verdict["queue"]["schedulable_pods"]) == ("resource.capacity", 2)
    assert (verdict["queue"]["can_ever_fit"], verdict["queue"]["holders"]) == (False, [])


@pytest.mark.parametrize("as_viewer", [False, True])
@pytest.mark.parametrize(
    ("situation", "cause", "words"),
    [
        (situations.too_large, "config.placement", "Too small even when empty"),
        (situations.wrong_selector, "config.placement", "didn't match Pod's node affinity/selector"),
        (situations.untolerated_taint, "config.placement", "untolerated taint"),
        (situations.unbound_volume, "config.mount", 'storageclass.storage.k8s.io "nas" not found'),
    ],
)
def test_a_wait_that_never_ends_is_a_fault_of_the_spec(kube, situation, cause, words, as_viewer):
    job = situation(kube)
    if as_viewer:
        kube.sign_in(users.viewer(kube))
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["diagnosis_api"]) == (cause, None)
    # The scheduler does not name a taint, and that of a node which is down reads the same.
    is_proven = cause == "config.placement" and not (as_viewer and situation is situations.untolerated_taint)
    assert verdict["queue"]["can_ever_fit"] is (False if is_proven else None)
    assert words in verdict["report"]


def test_nodes_without_gpus_do_not_hide_a_taint_on_those_with_them(kube):
    bed.nodes(kube, 3, gpus=0)
    verdict = diagnose(situations.untolerated_taint(kube))
    assert verdict["cause"] == "config.placement"
    assert groups(verdict) == {("too_small", f"{GPU}: 0", 3), ("placement", "taint dedicated=inference:NoSchedule", 2)}


def test_a_viewer_gets_the_schedulers_counts_and_is_told_what_is_missing(kube):
    job = situations.fragmented(kube)
    kube.sign_in(users.viewer(kube))
    verdict = diagnose(job)
    assert (verdict["cause"], groups(verdict)) == ("resource.capacity", {("full", f"Insufficient {GPU}", 3)})
    assert gaps(verdict) == {("node", "forbidden")}


@pytest.mark.parametrize(
    "event",
    [
        ("TriggeredScaleUp", "pod triggered scale-up: [{h100 0->1 (max: 4)}]"),
        ("Nominated", "Pod should schedule on: nodeclaim/h100-x7k2p"),
        ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 in backoff after failed scale-up"),
    ],
)
def test_an_autoscaler_that_is_adding_nodes_overrules_todays_nodes(kube, event):
    job = situations.too_large(kube)
    job.pods()[0].event(*event, "Normal")
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("resource.capacity", None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schedulerName": "nobody"}, "asks for the scheduler `nobody`"),
        ({"schedulingGates": [{"name": "example.com/approval"}]}, "`example.com/approval`"),
    ],
)
def test_a_pod_that_no_scheduler_looks_at_says_so(kube, options, words):
    bed.node(kube)
    verdict = diagnose(bed.pod(kube, **options))
    assert verdict["cause"] == "unknown"
    assert words in verdict["report"]


def test_a_replacement_that_waits_remembers_the_preemption(kube):
    job = situations.preempted(kube, lambda kube, pods: bed.batch_job(kube, pods=pods, spec={"backoffLimit": 3}))
    victim, replacement = sorted(job.pods(2), key=lambda pod: "deletionTimestamp" not in pod.read()["metadata"])
    victim.exit(143).delete()
    replacement.await_unschedulable()
    verdict = diagnose(job)
    assert verdict["cause"] == "resource.capacity"
    assert f"lost `{victim.name}`: `Normal Preempted" in verdict["report"]


def kueue(kube, **options):
    queue = bed.cluster_queue(kube, **options)
    bed.local_queue(kube, queue)
    bed.nodes(kube, 2)
    return queue


def test_kueue_gives_the_gap_the_place_and_the_holders(kube):
    queue = kueue(kube, gpus=16, used=8)
    bed.workload(bed.batch_job(kube, "early", pods=1, suspend=True)).admit(queue)
    job = bed.pytorch_job(kube, suspend=True)
    bed.workload(job).lack_quota(8)
    bed.workload(bed.batch_job(kube, "urgent", suspend=True), priority=100).lack_quota(8)
    bed.workload(bed.batch_job(kube, "minor", suspend=True), priority=-1).lack_quota(8)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["status"], shortfall(verdict)) == (
        "resource.quota",
        "Suspended",
        [(8, 16, 16, 8)],
    )
    assert (verdict["queue"]["place"]["ahead"], verdict["queue"]["place"]["gpus_ahead"]) == (1, 16)
    assert [each["user"] for each in verdict["queue"]["holders"]] == [f"{kube.namespace}/early"]
    assert verdict["queue"]["can_ever_fit"] is True


def test_a_queue_that_borrows_takes_kueues_own_gap(kube):
    kueue(kube, gpus=8, used=8, spec={"cohortName": "lab"})
    job = bed.batch_job(kube, suspend=True)
    bed.workload(job).lack_quota(4)
    verdict = diagnose(job)
    assert (shortfall(verdict), verdict["queue"]["can_ever_fit"]) == ([(None, 16, None, 4)], True)


def test_a_job_beyond_kueues_maximum_can_never_fit(kube):
    kueue(kube, gpus=8)
    job = bed.train_job(kube, suspend=True)
    bed.workload(job).exceed_quota(8)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("resource.quota", False)


def test_a_strict_queue_holds_a_job_that_would_fit(kube):
    kueue(kube, gpus=16, used=8, spec={"queueingStrategy": "StrictFIFO"})
    bed.workload(bed.batch_job(kube, "first", suspend=True), priority=1).lack_quota(8)
    job = bed.batch_job(kube, pods=1, suspend=True)
    bed.workload(job)
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["place"]["ahead"]) == ("resource.queue_order", 1)


def test_a_missing_local_queue_is_a_fault_of_the_spec(kube):
    job = bed.batch_job(kube, suspend=True)
    bed.workload(job, "absent").hold("LocalQueue absent doesn't exist", "Inadmissible")
    assert diagnose(job)["cause"] == "config.argument"


def test_a_job_that_kueue_took_back_is_preempted(kube):
    kueue(kube)
    job = bed.batch_job(kube, suspend=True)
    bed.workload(job).preempt(bed.workload(bed.batch_job(kube, "urgent", suspend=True), priority=9))
    assert diagnose(job)["cause"] == "resource.preempted"


def test_a_viewer_who_cannot_see_workloads_is_told_that_kueue_holds_the_job(kube):
    kueue(kube)
    job = bed.batch_job(kube, suspend=True)
    bed.workload(job).lack_quota(8)
    kube.sign_in(users.viewer(kube))
    verdict = diagnose(job)
    assert (verdict["cause"], ("queue", "forbidden") in gaps(verdict)) == ("unknown", True)
    assert "until Kueue admits it from the queue `training`" in verdict["report"]


def test_volcanos_queue_quota_is_not_taken_for_a_full_cluster(kube):
    bed.nodes(kube, 2)
    bed.volcano_queue(kube, gpus=24, allocated=16)
    verdict = diagnose(bed.volcano_job(kube, held="queue resource quota insufficient"))
    assert (verdict["cause"], shortfall(verdict)) == ("resource.quota", [(16, 16, 24, 8)])
    assert verdict["queue"]["place"]["ahead"] == 0


def test_a_gang_that_fits_only_in_part(kube):
    bed.volcano_queue(kube, gpus=64)
    situations.holder(kube, bed.nodes(kube, 3)[0])
    job = bed.volcano_job(kube, pods=3)
    job.pod_group.fit_only(job.pods(), 2, f"0/3 nodes are unavailable: 3 Insufficient {GPU}.")
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["queue"]["can_ever_fit"]) == ("resource.capacity", True)
    assert "2 of 3 pods can be placed" in verdict["summary"]


def test_a_job_that_its_owner_suspended_is_stopped(kube):
    verdict = diagnose(bed.batch_job(kube, suspend=True))
    assert (verdict["scenario"], verdict["status"]) == ("stopped", "Suspended")


def test_the_demo_counts_as_free_only_what_the_job_does_not_hold():
    fragmentation = answer("diagnose", "--replay", BUNDLED / "demos" / "kubernetes.json")["queue"]["fragmentation"]
    assert fragmentation == {"free_gpus": 10, "gpus_per_pod": 8, "pods": 1, "pods_that_fit": 0}
