from datetime import timedelta

import pytest

from tests.support.pai import JOB_ID, NOW, make_job
from tests.support.pai.calls import failure, opened, read_job
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import JobFilter, Period
from trainsleuth.platforms.pai import searching
from trainsleuth.platforms.recording import Recorder, Recording

DAY = timedelta(days=1)


def add(pai, job_id, status="Failed", age=DAY, user="alice", **options):
    return pai.add(make_job(status, job_id=job_id, created=NOW - age, **options)).owned_by(user)


async def search(limit=50, **wanted):
    async with opened(None) as platform:
        return await platform.list_jobs(JobFilter(**wanted), limit)


async def ids(**wanted):
    return [job.id for job in (await search(**wanted)).jobs]


async def test_without_an_id_the_callers_newest_job_is_chosen_however_old(pai):
    add(pai, "dlcolder", age=40 * DAY)
    add(pai, "dlcmine", age=30 * DAY)
    add(pai, "dlcbobs", user="bob")
    job = await read_job(None)
    assert (job.id, job.chosen_by, len(job.pods)) == ("dlcmine", "newest", 2)
    assert (await read_job(None, user="bob")).id == "dlcbobs"
    assert (await failure(None, user="carol")).kind == "no_own_job"


@pytest.mark.parametrize("name", ["Llama SFT", "微调-v2", "dlc-test", "a&Status=Running#"])
async def test_a_display_name_chooses_its_job_and_not_one_that_contains_it(pai, name):
    add(pai, "dlcwanted", age=2 * DAY, DisplayName=name)
    add(pai, "dlclonger", DisplayName=f"{name}-copy")
    job = await read_job(name)
    assert (job.id, job.chosen_by) == ("dlcwanted", "name")


@pytest.mark.parametrize("name", ["sft", "dlc-sft"])
async def test_a_name_that_two_jobs_have_chooses_neither(pai, name):
    add(pai, "dlcfirst", DisplayName=name)
    add(pai, "dlcsecond", DisplayName=name)
    error = await failure(name)
    assert (error.kind, error.details["count"]) == ("ambiguous_name", 2)


async def test_a_missing_id_is_not_taken_for_a_name(pai):
    assert ((await failure(JOB_ID)).kind, pai.calls("ListJobs")) == ("job_not_found", [])
    assert (await failure("dlc-gone")).kind == "job_not_found"


async def test_another_job_is_named_in_its_own_error(pai):
    async with opened() as platform:
        with pytest.raises(TrainsleuthError) as caught:
            await platform.job("dlcother")
    assert caught.value.details["job_id"] == "dlcother"


async def test_a_job_chosen_by_name_is_replayed_by_its_name_or_its_id(pai, tmp_path):
    add(pai, JOB_ID, DisplayName="Sft")
    live = await read_job("Sft", recorder=(recorder := Recorder()))
    recorder.save(tmp_path / "job.json")
    replay = [Recording.load(tmp_path / "job.json")]
    assert [await read_job(words, replay=replay) for words in ("Sft", JOB_ID, None)] == [live] * 3


async def test_a_user_is_matched_whole_by_name_id_or_number(pai):
    add(pai, "dlcli", user="li")
    lisa = add(pai, "dlclisa", user="lisa")
    add(pai, "dlcnumbered", user="10234")
    assert await ids(user="LI") == ["dlcli"]
    assert await ids(user=lisa.wire["UserId"]) == ["dlclisa"]
    assert await ids(user="10234") == ["dlcnumbered"]


@pytest.mark.parametrize("long_gone", [0, 150])
async def test_a_period_holds_the_jobs_that_existed_in_it(pai, long_gone):
    for number in range(long_gone):
        add(pai, f"dlcgone{number}", age=20 * DAY)
    add(pai, "dlcafter", age=DAY)
    add(pai, "dlcwithin", age=3 * DAY)
    add(pai, "dlcbefore", age=9 * DAY)
    add(pai, "dlcendedwithin", age=30 * DAY, finished=NOW - 4 * DAY)
    add(pai, "dlcstillruns", "Running", age=60 * DAY)
    found = await search(since=NOW - 7 * DAY, until=NOW - 2 * DAY)
    assert [job.id for job in found.jobs] == ["dlcwithin", "dlcendedwithin", "dlcstillruns"]
    assert (found.total, found.notes) == (3, [])
    assert await ids(since=NOW - 7 * DAY, status="running") == ["dlcstillruns"]


@pytest.mark.parametrize("lists_nodes", [True, False])
async def test_jobs_are_found_by_node(pai, lists_nodes):
    pai.lists_nodes = lists_nodes
    add(pai, "dlcthere", pods=3)
    add(pai, "dlcelsewhere", pods=2)
    add(pai, "dlcwaiting", "Queuing")
    assert await ids(node="GPU-node-02") == ["dlcthere"]
    assert len(pai.calls("GetJob")) == (0 if lists_nodes else 2)


async def test_a_search_by_node_is_bounded_and_says_so(pai, monkeypatch):
    monkeypatch.setattr(searching, "OPENED_JOBS", 5)
    pai.max_page_size, pai.lists_nodes = 2, False
    for number in range(30):
        add(pai, f"dlcjob{number}", age=number * DAY)
    found = await search(node="gpu-node-77")
    assert found.notes == [Phrase("note.search_partial", searched=20), Phrase("note.nodes_unknown", count=15)]
    assert (found.jobs, found.total, len(pai.requests)) == ([], None, searching.SEARCHED_PAGES + 5)


async def test_a_page_that_fails_leaves_a_gap_beside_the_jobs_that_were_read(pai):
    pai.max_page_size = 2
    for number in range(5):
        add(pai, f"dlcjob{number}", age=number * DAY)
    pai.inject("ListJobs", lambda request: None, times=1)
    pai.refuse("ListJobs", 503, "ServiceUnavailable")
    found = await search()
    assert ([job.id for job in found.jobs], [gap.kind for gap in found.gaps]) == (
        ["dlcjob0", "dlcjob1"],
        ["server_error"],
    )


@pytest.mark.parametrize("keeps", ["head", "tail"])
async def test_a_log_is_read_to_the_end_of_a_period(pai, keeps):
    pai.keeps = keeps
    pai.add(make_job()).log("master-0", [f"line {number}" for number in range(1000)], NOW)
    async with opened() as platform:
        job = await platform.job()
        period = Period(since=NOW - timedelta(seconds=800), until=NOW - timedelta(seconds=500))
        log = await platform.pod_log(job, job.pods[0], 100, period)
        outside = await platform.pod_log(job, job.pods[0], 100, Period(until=NOW - DAY))
    assert (log.lines[-1], log.truncated, log.reaches_end, outside.lines) == ("line 499", True, True, [])


async def test_each_incarnation_of_a_pod_has_its_own_log(pai):
    fake = pai.add(make_job())
    for attempt, minutes in enumerate((50, 30)):
        fake.log("worker-0", [f"attempt {attempt}"], NOW - timedelta(minutes=minutes + 1))
        fake.restarted(NOW - timedelta(minutes=minutes), "worker-0", "Error")
    fake.log("worker-0", ["attempt 2"], NOW)
    async with opened() as platform:
        job = await platform.job()
        logs = [await platform.pod_log(job, pod, 100) for pod in (*job.pods[1].earlier, job.pods[1])]
    assert [log.lines for log in logs] == [["attempt 0"], ["attempt 1"], ["attempt 2"]]


async def test_a_sidecar_is_read_and_a_wrong_container_is_named(pai):
    pai.add(make_job()).sidecars["metrics"] = [(NOW, "scraped")]
    async with opened() as platform:
        job = await platform.job()
        sidecar, wrong = (job.pods[0].model_copy(update={"container": name}) for name in ("metrics", "metric"))
        assert (await platform.pod_log(job, sidecar, 100)).lines == ["scraped"]
        with pytest.raises(TrainsleuthError, match="pytorch, metrics"):
            await platform.pod_log(job, wrong, 100)


async def test_a_display_name_can_hold_a_slash(pai):
    job = pai.add(make_job(DisplayName="预训练 7B/v2"))
    async with opened("预训练 7B/v2") as platform:
        assert (await platform.job()).id == job.id


async def test_a_job_that_is_retained_after_it_failed_is_among_the_failed(pai):
    add(pai, "dlcold", age=2 * DAY)
    add(pai, "dlckept", "FailedReserving")
    add(pai, "dlcfine", "SucceededReserving")
    assert await ids(status="failed") == ["dlckept", "dlcold"]
