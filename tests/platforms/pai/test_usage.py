import asyncio
from datetime import timedelta

import pytest

from tests.support.pai import JOB_ID, NOW, QUOTA_ID, Answer, make_job, make_quota
from tests.support.pai.calls import opened
from tests.support.pai.jobs import stamp
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.usage import UsageQuery
from trainsleuth.platforms.pai import usage

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
# The stand-in's jobs queue for a minute and prepare for two.
STARTED = NOW - 10 * HOUR
CREATED = STARTED - timedelta(minutes=3)


async def survey(**query):
    async with opened(None) as platform:
        return await platform.workloads(UsageQuery(since=NOW - 7 * DAY, **query))


async def by_id(**query):
    return {each.id: each for each in (await survey(**query)).items}


async def test_whatever_runs_or_ended_in_the_period_is_listed_however_old(pai):
    for number in range(250):
        pai.add(make_job("Succeeded", job_id=f"dlcgone{number}", created=NOW - 20 * DAY))
    old = NOW - 90 * DAY
    pai.add(make_job("Running", job_id="dlcruns", created=old))
    pai.add(make_job("Queuing", job_id="dlcwaits", created=old))
    pai.add(make_job("Failed", job_id="dlcended", created=old, finished=NOW - DAY))
    pai.add(make_job("FailedReserving", job_id="dlckept", created=old))
    pai.add(make_job("Bidding", job_id="dlcbids"))
    found = await survey()
    held = {each.id: each.gpus_held for each in found.items}
    assert held == {"dlcruns": None, "dlcwaits": 0, "dlcended": None, "dlckept": 16, "dlcbids": 0}
    assert (found.complete, found.gaps) == (True, [])


async def test_sizes_come_from_the_instance_type_and_stay_unknown_without_it(pai):
    pai.add(make_job(instance_type="ecs.gn7e-c16g1.32xlarge", pods=3))
    pai.add(make_job(instance_type="ecs.unlisted", job_id="dlcunsized"))
    found = await by_id()
    assert (found[JOB_ID].gpus, found[JOB_ID].instances, found[JOB_ID].gpu_type) == (24, 3, "A100")
    assert found["dlcunsized"].gpus is None


async def test_notebooks_services_and_unlisted_jobs_come_from_the_quotas_once(pai):
    pai.add(make_job(quota=QUOTA_ID))
    quota, other = pai.add(make_quota()), pai.add(make_quota(quota_id="quotanotebooks"))
    other.wire |= {"ResourceType": "Lingjun", "QuotaName": "research"}
    quota.hold(JOB_ID, 16, "alice", NOW - HOUR, "dlc")
    quota.hold("dlcprivate", 8, "carol", NOW - HOUR, "dlc")
    quota.hold("eas-1", 4, "bob", NOW - 40 * DAY, "eas")
    quota.hold("dsw-stopped", 1, "bob", NOW - DAY, WorkloadStatus="Stopped")
    quota.enqueue("dsw-waits", 2, WorkloadType="dsw")
    other.hold("dsw-1", 1, "bob", NOW - DAY)
    assert {key: (each.type, each.phase, each.gpus, each.pool) for key, each in (await by_id()).items()} == {
        JOB_ID: ("training", "running", 16, "llm-team"),
        "dlcprivate": ("training", "running", 8, "llm-team"),
        "eas-1": ("service", "running", 4, "llm-team"),
        "dsw-waits": ("notebook", "queued", 2, "llm-team"),
        "dsw-1": ("notebook", "running", 1, "research"),
    }


async def test_a_job_that_queued_again_was_preempted_and_its_wait_is_no_running_time(pai):
    job = pai.add(make_job(created=CREATED)).on_idle_resources()
    job.preempted(STARTED + HOUR, back_at=STARTED + 3 * HOUR).preempted(STARTED + 5 * HOUR, back_at=STARTED + 9 * HOUR)
    job.wire["GmtRunningTime"] = stamp(STARTED + 9 * HOUR)
    found = (await by_id())[JOB_ID]
    assert (found.preemptible, found.preempted, found.first_preempted_at) == (True, True, STARTED + HOUR)
    assert (found.started_at, found.running_seconds) == (STARTED, 4 * 3600)


@pytest.mark.parametrize(
    ("code", "message", "preempted"),
    [
        ("JobEvicted", "", True),
        ("JobFailed", "The spot instance was reclaimed", True),
        ("JobFailed", "任务被抢占", True),
        ("JobFailed", "Preemptible job failed because 1 replica(s) failed", False),
        ("JobEvicted", "The node was low on resource: ephemeral-storage", False),
        ("JobStoppedByUser", "", False),
    ],
)
async def test_the_reason_for_an_end_tells_a_preemption(pai, code, message, preempted):
    pai.add(make_job("Failed", created=CREATED, ReasonCode=code, ReasonMessage=message)).on_idle_resources()
    found = (await by_id())[JOB_ID]
    assert (found.preempted, found.first_preempted_at) == (preempted, STARTED + HOUR if preempted else None)


@pytest.mark.parametrize(("reason", "preempted"), [("Preempted", True), ("Hang", False)])
async def test_a_restart_is_looked_up_to_tell_a_preemption_from_a_crash(pai, reason, preempted):
    pai.add(make_job(created=CREATED)).on_idle_resources().restarted(NOW - HOUR, "worker-0", reason)
    found = (await by_id())[JOB_ID]
    assert (found.preempted, found.first_preempted_at) == (preempted, NOW - HOUR if preempted else None)
    pai.refuse("GetJob", 403, "Forbidden.RAM")
    assert (await by_id())[JOB_ID].preempted is None


@pytest.mark.parametrize("hours_ahead", [8, 0])
async def test_a_restart_time_without_a_zone_is_local_unless_that_precedes_the_job(pai, hours_ahead):
    job = pai.add(make_job(created=CREATED)).on_idle_resources()
    job.restarted(STARTED + HOUR, "worker-0", "Preempted")
    job.wire["RestartRecord"][0]["OccurTime"] = f"{STARTED + (1 + hours_ahead) * HOUR:%F %T}"
    assert (await by_id())[JOB_ID].first_preempted_at == STARTED + HOUR


async def test_a_bare_failure_is_looked_up_for_an_evicted_pod(pai):
    job = pai.add(make_job("Failed", created=CREATED, ReasonCode="JobFailed")).on_idle_resources()
    job.pod("worker-0")["SubStatus"] = "Evicted"
    job.listed["Pods"] = None
    assert (await by_id())[JOB_ID].preempted is True


@pytest.mark.parametrize("used", [True, False])
async def test_a_job_that_accepts_idle_resources_is_idle_only_if_it_got_them(pai, used):
    pai.add(make_job(Settings={"OversoldType": "AcceptQuotaOverSold"})).listed["UseOversoldResource"] = used
    assert (await by_id())[JOB_ID].preemptible is used


async def test_utilisation_has_its_age_and_no_data_is_unknown(pai):
    sampled = NOW - timedelta(minutes=10)
    pai.add(make_job(created=CREATED)).utilisation(None, sampled, gpu=4, cpu=95, hours=9)
    pai.add(make_job(job_id="dlcunmeasured"))
    pai.add(make_job(job_id="dlcmostlyunmeasured", pods=3)).utilisation("master-0", NOW, gpu=0)
    found = await by_id()
    low = found.pop(JOB_ID)
    assert (low.gpu_utilisation, low.cpu_utilisation, low.measured_at, len(low.gpu_history)) == (4, 95, sampled, 9)
    assert [each.gpu_utilisation for each in found.values()] == [None, None]


async def test_a_pod_without_gpus_does_not_lower_the_figure(pai):
    job = pai.add(make_job(pods=1)).utilisation(None, NOW, gpu=90)
    job.metrics["GpuCoreUsage"][f"{JOB_ID}-aimaster-0"] = [(NOW, 0)]
    assert (await by_id())[JOB_ID].gpu_utilisation == 90


async def test_metrics_are_read_for_the_largest_of_the_jobs_that_are_asked_about(pai, monkeypatch):
    monkeypatch.setattr(usage, "GPU_MEASURED_JOBS", 1)
    for pods, user in enumerate(("bob", "bob", "alice"), 1):
        pai.add(make_job(job_id=f"dlcof{pods}", pods=pods)).owned_by(user).utilisation(None, NOW, gpu=50)
    found = await survey(user="Bob")
    assert [each.id for each in found.items if each.gpu_utilisation] == ["dlcof2"]
    assert found.notes == [Phrase("note.measured_largest", measured=1, running=2)]


async def test_a_denied_source_is_a_gap_unless_it_is_the_job_list(pai):
    pai.add(make_job(quota=QUOTA_ID))
    for action in ("GetJobMetrics", "ListQuotas", "ListQuotaWorkloads"):
        pai.refuse(action, 403, "Forbidden.RAM")
    found = await survey()
    assert [gap.source for gap in found.gaps] == ["ListQuotaWorkloads", "ListQuotas", "utilisation"]
    assert [each.gpu_utilisation for each in found.items] == [None]
    assert found.notes == [Phrase("note.quota_workloads_unread")]
    pai.refuse("ListJobs", 403, "Forbidden.RAM")
    with pytest.raises(TrainsleuthError, match="permission_denied"):
        await survey()


async def test_a_listing_past_its_bound_is_partial_and_still_has_every_running_job(pai, monkeypatch):
    monkeypatch.setattr(usage, "LISTED_PAGES", 3)
    pai.max_page_size = 2
    pai.add(make_job(created=NOW - 6 * DAY))
    for number in range(20):
        pai.add(make_job("Failed", job_id=f"dlcended{number}"))
    found = await survey()
    assert (found.complete, found.total, len(found.items), found.items[-1].id) == (False, 21, 7, JOB_ID)


async def test_a_deadline_keeps_the_pages_that_arrived(pai):
    pai.max_page_size = 2
    for number in range(6):
        pai.add(make_job("Failed", job_id=f"dlcended{number}"))
    pai.inject("ListJobs", lambda request: Answer(manner="stall") if request.query["PageNumber"] == "2" else None)
    found = await survey(deadline=asyncio.get_running_loop().time() + 3)
    assert (found.complete, len(found.items), found.gaps[0].kind) == (False, 4, "out_of_time")
