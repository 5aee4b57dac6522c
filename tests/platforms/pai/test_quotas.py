import pytest

from tests.support.pai import JOB_ID, QUOTA_ID, Answer, make_diagnosis, make_job, make_quota
from tests.support.pai.calls import opened
from trainsleuth.model.job import Resources
from trainsleuth.model.queue import HyperNode, NodeGroup, QueueFacts, QueuePlace, QuotaCheck

DIAGNOSIS = "GetQuotaWorkloadDiagnosis"


def gpus(count):
    return Resources(gpu=count, cpu=12 * count, memory_gib=100 * count)


async def facts():
    async with opened() as platform:
        return await platform.queue_facts(await platform.job())


@pytest.fixture
def quota(pai):
    pai.add(make_job("Queuing", quota=QUOTA_ID))
    quota = pai.add(make_quota(holders={"bob": 4, "alice": 24}))
    diagnosis = make_diagnosis(
        "SelfQuotaLimit",
        blocking=["dlcbig"],
        unschedulable={"NotEnoughGPU": ["n0", "n1"], "AIMasterBlackList": ["n2"], "NewReason": ["n3"]},
        hyper_nodes=[("h0", 4, 1, 2)],
    )
    quota.enqueue("dlcfirst", 8)
    quota.enqueue("dlcsecond", 16)
    quota.enqueue(JOB_ID, 16, diagnosis, Code="roleMaximumResource", Reason="Over the limit")
    quota.enqueue("dlclast", 8)
    return quota


async def test_the_scheduler_the_quota_the_queue_the_holders_and_the_nodes_are_read(pai, quota):
    pai.max_page_size = 1
    found = await facts()
    assert (found.gaps, found.scheduler_gap) == ([], None)
    assert found.scheduler.checks[0] == QuotaCheck(
        name="own_quota", passed=False, exceeded=["gpu"], used=gpus(28), limit=gpus(32), blocking_workloads=["dlcbig"]
    )
    assert [check.passed for check in found.scheduler.checks] == [False, True, True, True]
    assert [(group.obstacle, group.nodes) for group in found.scheduler.unavailable] == [
        ("full", ["n0", "n1"]),
        ("blocklist", ["n2"]),
        ("other", ["n3"]),
    ]
    assert found.scheduler.hyper_nodes == [
        HyperNode(name="h0", nodes=4, available_nodes=1, required_nodes=2, fits=False, status="PartiallyAvailable")
    ]
    assert (found.quota.capacity, found.quota.used) == (gpus(32), gpus(28))
    assert found.place == QueuePlace(ahead=2, gpus_ahead=24, reason="roleMaximumResource: Over the limit")
    assert [(holder.user, holder.used.gpu) for holder in found.holders] == [("alice", 24), ("bob", 4)]
    assert [(node.capacity.gpu, node.used.gpu) for node in found.nodes] == [(8, 8), (8, 8), (8, 8), (8, 4)]


@pytest.mark.parametrize("pool", [None, "rg123"])
async def test_a_job_without_a_quota_makes_no_call(pai, pool):
    pai.add(make_job("Queuing", quota=pool))
    assert (await facts(), len(pai.requests)) == (QueueFacts(), 1)


async def test_a_job_that_left_the_queue_has_no_place_in_it(pai, quota):
    pai.add(make_job("Stopped", reached="Queuing", quota=QUOTA_ID))
    assert ((await facts()).place, pai.calls("ListQuotaWorkloads")) == (None, [])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer(400, {"Code": "InvalidParameter", "Message": "Not queuing"}), ("request_rejected", 400, "Not queuing")),
        (Answer(404), ("no_such_resource", 404, "Not Found")),
        (Answer(403, {"Code": "Forbidden.RAM"}), ("permission_denied", 403, "Forbidden.RAM")),
        (Answer(body={"Diagnosis": None}), ("malformed_reply", 200, "the reply is not in the expected form")),
        (Answer(manner="stall"), ("timeout", None, "no complete reply within 1 s")),
    ],
)
async def test_any_failure_of_the_diagnosis_leaves_the_published_figures(pai, quota, impatient, answer, expected):
    pai.inject(DIAGNOSIS, answer)
    found = await facts()
    gap = found.scheduler_gap
    assert (gap.source, gap.kind, gap.http_status, gap.message) == (DIAGNOSIS, *expected)
    assert (found.scheduler, found.gaps, found.quota.used.gpu, found.place.ahead) == (None, [], 28, 2)


async def test_the_diagnosis_is_read_in_its_other_shapes(pai, quota):
    def node(name, fits, info=None):
        return {
            "NodeName": name,
            "WorkloadSchedulingStatusOnNode": {"AvailableForWorkload": fits, "UnschedulableInfo": info},
        }

    scheduling = {
        "TaskNum": "2",
        "UnschedulableNodes": {"OutOfGPU": [{"NodeName": "n0"}]},
        "TotalNodes": [node("n0", False), node("n1", "false", {"Reason": "GPUUnhealthy"}), node("n2", True)],
    }
    pai.inject(DIAGNOSIS, Answer(body={"body": {"Diagnosis": {"SchedulingDiagnosis": scheduling}}}))
    view = (await facts()).scheduler
    assert (view.pods, view.available_nodes, view.checks) == (2, ["n2"], [])
    assert view.unavailable == [
        NodeGroup(reason="OutOfGPU", obstacle="full", nodes=["n0"]),
        NodeGroup(reason="GPUUnhealthy", obstacle="unhealthy", nodes=["n1"]),
    ]


async def test_each_source_that_fails_is_a_gap_of_its_own(pai, quota):
    pai.refuse("GetQuota", 403, "Forbidden.RAM")
    pai.refuse("ListQuotaWorkloads", 500, "InternalError")
    found = await facts()
    assert [(gap.source, gap.kind) for gap in found.gaps] == [
        ("GetQuota", "permission_denied"),
        ("ListQuotaWorkloads", "server_error"),
    ]
    assert (found.quota, found.place, len(found.nodes)) == (None, None, 4)


@pytest.mark.parametrize("name", [lambda request: "same", lambda request: request.query["PageNumber"]])
async def test_a_node_list_that_repeats_or_never_ends_is_left_out(pai, quota, name):
    pai.inject("ListNodes", lambda request: Answer(body={"Nodes": [{"NodeName": name(request)}], "TotalCount": 900}))
    found = await facts()
    assert (found.nodes, [gap.kind for gap in found.gaps]) == (None, ["incomplete_listing"])


async def test_the_job_and_those_behind_it_are_not_counted_when_the_filter_is_ignored(pai, quota):
    pai.inject("ListQuotaWorkloads", Answer(body={"Workloads": quota.workloads, "TotalCount": 4}))
    place = (await facts()).place
    assert (place.ahead, place.gpus_ahead) == (2, 24)
