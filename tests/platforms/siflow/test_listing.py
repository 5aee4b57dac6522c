"""Finding tasks, and who holds the instances."""

import pytest

from tests.support.siflow import GPU, PREEMPTED, ago, make_quota, make_task, task_id
from tests.support.siflow.calls import opened, read_job
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import JobFilter
from trainsleuth.model.usage import UsageQuery

XID = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."
DAY = 24 * 60


@pytest.fixture
def tenant(siflow):
    siflow.add(make_task("Running", 1, name="sft-a", created=ago(30 * DAY)))
    siflow.add(make_task("Failed", 2, name="sft-b", created=ago(20 * DAY), pods=4))
    siflow.add(make_task("Error", 3, name="eval", created=ago(300)))
    siflow.add(make_task("Queueing", 4, name="SFT-c", owner="bo", created=ago(10)))
    return siflow


def crowd(siflow, count):
    for number in range(100, 100 + count):
        siflow.add(make_task("Succeeded", number, name=f"run-{number}", created=ago(number)))


async def listed(limit=20, **wanted):
    async with opened(None) as platform:
        return await platform.list_jobs(JobFilter(**wanted), limit)


async def workloads(**query):
    async with opened(None) as platform:
        return await platform.workloads(UsageQuery(since=ago(7 * DAY), **query))


@pytest.mark.parametrize(
    ("wanted", "numbers"),
    [
        ({}, [4, 3, 2, 1]),
        ({"mine": True}, [3, 2, 1]),
        ({"user": "bo"}, [4]),
        ({"status": "failed"}, [3, 2]),
        ({"status": "queued"}, [4]),
        ({"name": "sft"}, [4, 2, 1]),
        ({"node": "gpu-node-03"}, [2]),
        ({"since": ago(DAY)}, [4, 3, 1]),
        ({"until": ago(DAY), "status": "Running"}, [1]),
    ],
)
async def test_each_filter_selects_its_tasks_newest_first(tenant, wanted, numbers):
    found = await listed(**wanted)

    assert ([job.id for job in found.jobs], found.total) == ([task_id(n) for n in numbers], len(numbers))
    assert found.gaps == found.notes == []


async def test_a_name_or_nothing_chooses_a_task(tenant):
    named, newest, others = await read_job("sft-b"), await read_job(None), await read_job(None, user="bo")

    assert [(job.name, job.chosen_by) for job in (named, newest, others)] == [
        ("sft-b", "name"),
        ("eval", "newest"),
        ("SFT-c", "newest"),
    ]


async def test_an_ambiguous_name_chooses_none(tenant):
    tenant.add(make_task("Running", 5, name="sft-b"))

    with pytest.raises(TrainsleuthError, match="ambiguous_name"):
        await read_job("sft-b")


async def test_the_caller_is_not_guessed_among_several_owners(tenant):
    tenant.caller = None

    with pytest.raises(TrainsleuthError, match="siflow_whose"):
        await read_job(None)


@pytest.mark.parametrize(("oldest_first", "requests"), [(False, 1), (True, 3)])
async def test_the_newest_are_found_in_either_order(siflow, oldest_first, requests):
    crowd(siflow, 500)
    siflow.oldest_first = oldest_first

    found = await listed(2)

    assert ([job.name for job in found.jobs], found.total, found.gaps) == (["run-100", "run-101"], 500, [])
    assert len(siflow.requests) == requests


async def test_the_search_for_a_node_is_bounded_and_says_so(siflow):
    crowd(siflow, 100)

    found = await listed(node="gpu-node-99")

    assert (found.jobs, found.total, len(found.notes), len(siflow.calls("pods"))) == ([], None, 1, 60)


async def test_a_node_s_history_tells_blame_from_presence(siflow, diagnose):
    for number in (1, 2):
        task = siflow.add(make_task("Failed", number, created=ago(number * 200)))
        task.pod("worker-0")["statusMsg"] = XID
    siflow.add(make_task("Succeeded", 3, created=ago(DAY)))
    siflow.add(make_task("Succeeded", 4, created=ago(DAY), pods=1))

    history = (await diagnose(siflow.tasks[task_id(1)]))["node_history"]

    assert (history["node"], history["culprit_in"], history["present_in"]) == (
        "gpu-node-01",
        [task_id(2)],
        [task_id(3)],
    )


async def test_usage_has_what_runs_however_old_and_what_ended_in_the_period(tenant):
    tenant.add(make_task("Succeeded", 5, name="long", created=ago(40 * DAY), ended=ago(60)))
    tenant.add(make_task("DebugHolding", 6, name="held", pods=1))
    cpus = [{"name": "sci.c23-2", "countPerPod": 32, "countTotal": 32}]
    tenant.add(make_task("Running", 7, name="etl", instances=cpus, selectedInstances=cpus))
    tenant.quotas.append(make_quota(used=32))

    found = await workloads()

    assert {each.name: (each.gpus, each.gpus_held) for each in found.items} == {
        "sft-a": (16, 16),
        "eval": (16, 0),
        "SFT-c": (16, 0),
        "long": (16, 0),
        "held": (8, 8),
        "etl": (0, 0),
    }
    assert (found.complete, found.notes[0].values) == (True, {"unlisted": 8})
    assert all(each.gpu_utilisation is None for each in found.items)


async def test_a_task_and_its_retries_are_one_idle_submission(siflow):
    idle = {"guarantee": False, "rootTaskName": "rl"}
    siflow.add(make_task("Failed", 1, name="rl", created=ago(300), ended=ago(260), statusMsg=PREEMPTED, **idle))
    siflow.add(make_task("Running", 2, name="rl-retry-1", created=ago(60), **idle))
    siflow.add(make_task("Succeeded", 3, name="on-spot", resourcePool="spare", guarantee=None))
    siflow.quotas.append(make_quota(resourcePoolName="spare", resourcePoolQosType="spot"))

    retried, on_spot = (await workloads()).items

    assert (retried.id, retried.created_at, retried.first_preempted_at) == (task_id(2), ago(300), ago(260))
    assert (retried.running_seconds, retried.instance_type, retried.pods) == ((30 + 50) * 60, GPU, 2)
    assert (on_spot.preemptible, on_spot.preempted) == (True, False)


async def test_what_is_in_a_queued_task_s_way_has_its_pool_and_instance_type(tenant):
    tenant.add(make_task("Running", 5, name="elsewhere", resourcePool="other"))

    found = await workloads(waiting=await read_job(task_id(4)))

    assert {each.name for each in found.items if each.gpus_held and each.in_the_way} == {"sft-a"}


async def test_a_server_that_caps_its_pages_is_still_read_whole(siflow):
    crowd(siflow, 450)
    siflow.largest_page = 20

    found = await workloads()

    assert (len(found.items), found.complete, len(siflow.calls("tasks"))) == (450, True, 23)


async def test_a_listing_past_the_limit_is_partial_and_still_has_what_runs(tenant, monkeypatch):
    crowd(tenant, 450)
    monkeypatch.setattr("trainsleuth.platforms.siflow.usage.MOST_TASKS", 100)

    found = await workloads()

    assert (found.complete, found.total) == (False, 454)
    assert "sft-a" in {each.name for each in found.items}


async def test_a_key_that_sees_only_its_own_tasks_gives_a_partial_listing(tenant):
    tenant.is_admin = False

    found = await workloads()

    assert ({each.user for each in found.items}, found.complete) == ({"ana"}, False)
    assert "siflow_own_tasks_only" in {gap.kind for gap in found.gaps}


async def test_a_row_without_its_total_of_instances_is_looked_up(siflow):
    siflow.add(make_task("Running", 1, pods=3, selectedInstances=None))
    siflow.add(make_task("Queueing", 2, selectedInstances=None))
    siflow.add(make_task("Succeeded", 3, selectedInstances=None))

    found = {each.id: (each.gpus, each.gpus_held) for each in (await workloads()).items}

    assert found == {task_id(1): (24, 24), task_id(2): (16, 0), task_id(3): (None, 0)}


@pytest.mark.parametrize(("other", "idle", "noted"), [(True, True, False), (False, False, False), (None, False, True)])
async def test_a_missing_guarantee_is_false_only_where_false_is_never_written(siflow, other, idle, noted):
    siflow.add(make_task("Running", 1, guarantee=None))
    siflow.add(make_task("Running", 2, guarantee=other))

    found = await workloads()

    assert {each.id: each.preemptible for each in found.items}[task_id(1)] is idle
    assert (Phrase("note.siflow_no_guarantees") in found.notes) is noted


@pytest.mark.parametrize(("ended", "held"), [(ago(5), 0), (None, 16)])
async def test_a_new_status_holds_gpus_only_while_it_has_no_end(siflow, ended, held):
    siflow.add(make_task("Archived", ended=ended))

    assert [(each.gpus_held, each.finished_at) for each in (await workloads()).items] == [(held, ended)]
