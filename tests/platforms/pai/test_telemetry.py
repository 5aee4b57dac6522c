from datetime import timedelta

import pytest

from tests.support.pai import JOB_ID, NOW, Answer, job_from_logs, make_job
from tests.support.pai.calls import opened
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.telemetry import Event, PodUtilisation
from trainsleuth.platforms import gate
from trainsleuth.platforms.pai.tail import SEARCH_REQUESTS

CREATED = NOW - timedelta(hours=2)
either_end = pytest.mark.parametrize("keeps", ["head", "tail"])


def steps(count):
    return [f"step {step}" for step in range(count)]


async def master_log(limit=100):
    async with opened() as platform:
        job = await platform.job()
        return await platform.pod_log(job, job.pods[0], limit)


async def job_events(limit=50):
    async with opened() as platform:
        return await platform.job_events(await platform.job(), limit)


async def test_an_old_jobs_log_is_read_whole_in_one_request_to_past_the_jobs_end(pai):
    ended = NOW - timedelta(days=30)
    job = pai.add(make_job("Failed", created=ended - timedelta(days=9), finished=ended))
    job.log("master-0", ["first"], ended - timedelta(days=8))
    job.log("master-0", ["last\n"], ended + timedelta(seconds=31))
    log = await master_log()
    assert (log.lines, log.truncated, log.reaches_end) == (["first", "last"], False, True)
    assert len(pai.calls("GetPodLogs")) == 1


async def test_each_incarnation_of_a_pod_has_its_own_log(pai):
    job = pai.add(make_job())
    job.log("master-0", ["before"], NOW - timedelta(hours=1))
    job.restarted(NOW - timedelta(minutes=30), "master-0", "Crash")
    job.log("master-0", ["after"], NOW)
    async with opened() as platform:
        job = await platform.job()
        pod = job.pods[0]
        assert [(await platform.pod_log(job, each, 100)).lines for each in (pod.earlier[0], pod)] == [
            ["before"],
            ["after"],
        ]


@either_end
@pytest.mark.parametrize("every", [0.1, 1, 40])
@pytest.mark.parametrize("silence", [timedelta(0), timedelta(minutes=47), timedelta(days=2)])
async def test_a_long_log_gives_its_newest_lines_whichever_end_the_api_keeps(pai, keeps, every, silence):
    pai.keeps = keeps
    pai.add(make_job(created=NOW - timedelta(days=9))).log("master-0", steps(3000), NOW - silence, every)
    log = await master_log()
    assert log.lines == steps(3000)[-len(log.lines) :]
    assert len(log.lines) >= (100 if keeps == "tail" else 75)
    assert (log.truncated, log.reaches_end) == (True, True)
    assert len(pai.calls("GetPodLogs")) <= (2 if keeps == "tail" else 2 + SEARCH_REQUESTS)
    assert max(int(request.query["MaxLines"]) for request in pai.requests[1:]) == 100


@pytest.mark.parametrize(("keeps", "requests"), [("tail", 5 + 1), ("head", 5 * 3 + 1)])
async def test_the_kept_end_is_found_once_and_a_steady_log_is_cheap(pai, keeps, requests):
    pai.keeps = keeps
    job = pai.add(make_job(pods=5))
    for pod in job.wire["Pods"]:
        job.log(pod["PodId"].removeprefix(f"{JOB_ID}-"), steps(500), NOW)
    async with opened() as platform:
        job = await platform.job()
        assert [(await platform.pod_log(job, pod, 100)).lines[-1] for pod in job.pods] == ["step 499"] * 5
    assert len(pai.calls("GetPodLogs")) == requests


@either_end
async def test_a_log_of_one_repeated_line_does_not_hide_its_end(pai, keeps):
    pai.keeps = keeps
    pai.add(make_job()).log("master-0", ["waiting"] * 500 + ["gave up"], NOW)
    assert (await master_log()).lines[-1] == "gave up"


async def test_a_log_that_grows_between_requests_is_still_known_for_a_tail(pai):
    job = pai.add(make_job())
    job.log("master-0", steps(200), NOW)
    pai.inject("GetPodLogs", lambda request: job.log("master-0", [f"new {len(pai.requests)}"], NOW))
    log = await master_log()
    assert (len(log.lines), log.reaches_end, len(pai.calls("GetPodLogs"))) == (100, True, 2)


async def test_a_final_burst_that_no_window_can_split_is_not_passed_off_as_the_end(pai):
    pai.keeps = "head"
    job = pai.add(make_job("Failed", finished=NOW))
    job.log("master-0", steps(500), NOW - timedelta(minutes=1))
    job.log("master-0", [f"frame {index}" for index in range(150)], NOW - timedelta(seconds=3), every=0)
    log = await master_log()
    assert (log.lines[0], log.lines[-1], log.truncated, log.reaches_end) == ("frame 0", "frame 99", True, False)
    assert (await master_log(2000)).lines[-1] == "frame 149"


async def test_a_full_page_stays_unproven_when_the_follow_up_requests_fail(pai):
    pai.add(make_job()).log("master-0", steps(500), NOW)
    pai.inject("GetPodLogs", lambda request: None, times=1)
    pai.refuse("GetPodLogs", 503, "ServiceUnavailable")
    log = await master_log()
    assert (len(log.lines), log.truncated, log.reaches_end) == (100, True, False)


async def test_broken_characters_cost_only_themselves(pai):
    pai.add(make_job())
    pai.inject("GetPodLogs", Answer(body=b'{"Logs": ["a\xffb", "c\\ud800d", null]}'))
    assert (await master_log()).lines == ["a\ufffdb", "cd"]


async def test_a_garbled_log_is_an_error_and_not_silence(pai):
    pai.add(make_job())
    pai.inject("GetPodLogs", Answer(body={"Logs": {"text": "step 1"}}), times=gate.UNPROVEN_ATTEMPTS)
    with pytest.raises(TrainsleuthError, match="malformed_reply"):
        await master_log()
    pai.inject("GetPodLogs", Answer(body={"Logs": None}))
    assert (await master_log()).lines == []


@either_end
async def test_silence_is_measured_by_the_platforms_clock(pai, keeps):
    pai.keeps = keeps
    pai.add(make_job()).log("master-0", steps(500), NOW - timedelta(minutes=12))
    async with opened() as platform:
        job = await platform.job()
        answers = [await platform.logged_since(job, job.pods[0], NOW - timedelta(minutes=back)) for back in (10, 30)]
    assert answers == [False, True]


async def test_logs_loaded_from_files_are_served_as_written(pai, tmp_path):
    lines = ["", "2026-02-01 10:00:00,500 INFO step 1", "Traceback", "2026-02-01T10:00:09.123456789Z boom"]
    for pod in ("master-0", "worker-0"):
        (tmp_path / f"llm-{pod}.log").write_text("\n".join(lines) + "\n", encoding="utf-8")
    assert pai.add(job_from_logs(tmp_path)).last_line_at.second == 9
    assert (await master_log()).lines == lines


@either_end
@pytest.mark.parametrize("hours", [8, 0, -5, 5.5])
async def test_zoneless_event_times_are_placed_even_when_the_first_event_is_out_of_reach(pai, keeps, hours):
    pai.keeps, pai.event_offset = keeps, timedelta(hours=hours)
    job = pai.add(make_job())
    for back in reversed(range(80)):
        job.event(NOW - timedelta(minutes=back), f"tick {back}")
    events = await job_events()
    assert events.items[-1] == Event(time=NOW, message="tick 0")
    assert (events.truncated, events.reaches_end) == (True, True)


async def test_events_in_the_usual_zone_take_one_request(pai):
    pai.add(make_job())
    async with opened() as platform:
        job = await platform.job()
        events = await platform.pod_events(job, job.pods[1], 20)
    started = CREATED + timedelta(minutes=3)
    assert events.items[-1] == Event(time=started, message="Created container pytorch", pod=f"{JOB_ID}-worker-0")
    assert [request.query["PodUid"] for request in pai.calls("GetPodEvents")] == [job.pods[1].uid]


@pytest.mark.parametrize(("hours", "time"), [(8, NOW - timedelta(hours=1)), (0, None)])
async def test_a_late_first_event_is_not_taken_for_a_zone(pai, hours, time):
    pai.event_offset = timedelta(hours=hours)
    pai.add(make_job()).events[:] = [(NOW - timedelta(hours=1), "Created pod")]
    assert (await job_events()).items == [Event(time=time, message="Created pod")]


async def test_an_event_with_its_own_zone_or_no_time_is_kept(pai):
    pai.add(make_job())
    pai.inject("GetJobEvents", Answer(body={"Events": ["2026-03-02T12:00:00Z up", "2026-13-45 00:00:00 odd", "plain"]}))
    expected = [Event(time=NOW, message="up"), Event(message="2026-13-45 00:00:00 odd"), Event(message="plain")]
    assert (await job_events()).items == expected


async def test_sanity_rounds_are_flattened_in_order_and_skipped_when_off(pai):
    fake = pai.add(make_job())
    async with opened() as platform:
        assert (await platform.sanity_checks(await platform.job()), pai.calls("ListJobSanityCheckResults")) == ([], [])
        fake.sanity_round(CREATED, "DeviceCheck", "GPU 3 is lost")
        fake.sanity_round(NOW)
        fake.sanity[1][-1]["Status"] = "Running"
        fake.sanity.reverse()
        checks = await platform.sanity_checks(await platform.job())
    assert [(check.number, check.passed) for check in checks] == [(1, True), (1, False), *[(2, True)] * 4, (2, None)]
    assert (checks[0].started_at, checks[1].message) == (CREATED, "GPU 3 is lost")


async def test_utilisation_covers_the_last_hour_that_ran_and_no_samples_is_not_zero(pai):
    ended = NOW - timedelta(days=3)
    job = pai.add(make_job("Succeeded", created=ended - timedelta(hours=5), finished=ended))
    job.utilisation("master-0", ended - timedelta(hours=2), 5, 5)
    job.utilisation("master-0", ended, 90, 70)
    job.utilisation("worker-0", ended - timedelta(hours=2), 5, 5)
    async with opened() as platform:
        assert await platform.utilisation(await platform.job()) == [
            PodUtilisation(pod=f"{JOB_ID}-master-0", gpu=90, gpu_memory=70, gpu_latest=90),
            PodUtilisation(pod=f"{JOB_ID}-worker-0"),
        ]
