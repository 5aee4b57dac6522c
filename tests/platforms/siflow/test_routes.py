"""One GET stops a task. Whatever is asked, only listed routes are reached: the stand-in fails on any other."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.support.siflow import NOW, TASK_ID, demo, make_quota, make_task
from tests.support.siflow.calls import opened, read_job, verdict_on
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import JobFilter
from trainsleuth.model.usage import UsageQuery
from trainsleuth.platforms.recording import Recorder, Recording
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.account import sign

_PIECES = (
    *("stop", TASK_ID, "pods", "deletion", "..", ".", "/", "/", "\\", "%2F", "%2f", "%252F", "%2e%2e", "／", "?", "#"),
    *("&", "=", ";", ",", " ", "\r\n", "\0", "\t", "{uuid}", "-", "https://console.siflow.cn/", "?cluster=", "\ud800"),
)
hostile = st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=6).map("".join) | st.sampled_from(
    ["stop", f"stop/{TASK_ID}", f"{TASK_ID}/../stop/{TASK_ID}", f"stop%2F{TASK_ID}", f"{TASK_ID}\n"]
)
maybe = st.none() | hostile
over_http = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


def assert_untouched(siflow):
    assert siflow.unlisted == []
    assert all(task.record["status"] != "Stopped" for task in siflow.tasks.values())


def test_the_signature_is_the_sdk_s():
    expected = "19cf3c11007a5e534648731d755ac80f59a62d1c5c54a2c9907454a7fe716ccb"

    assert sign("test-secret", "0123456789", "1700000000") == expected


def test_the_stand_in_notices_the_route_that_stops_a_task(siflow):
    task = siflow.add(make_task())

    siflow.respond("GET", f"/sfapi/task-service/v1/tasks/{TASK_ID}/../stop%2F{TASK_ID}", {})

    assert (task.record["status"], len(siflow.unlisted)) == ("Stopped", 1)
    siflow.unlisted.clear()


@settings(max_examples=500)
@given(st.sampled_from([routes.GET_TASK, routes.LIST_PODS]), hostile)
@example(routes.LIST_PODS, "stop")
def test_an_id_in_a_path_is_only_hex_digits_and_hyphens(route, text):
    with suppress(TrainsleuthError):
        path = route.request({"uuid": text}).path
        assert set(text) <= set("0123456789abcdefABCDEF-")
        assert path == route.path.replace("{uuid}", text)


@over_http
@given(text=hostile)
async def test_no_id_or_name_reaches_another_route(siflow, text):
    siflow.add(make_task())

    with suppress(TrainsleuthError):
        await verdict_on(text)
    with suppress(TrainsleuthError):
        async with opened() as platform:
            await platform.job(text)

    assert_untouched(siflow)


@pytest.mark.parametrize("text", [f"stop/{TASK_ID}", f"../stop/{TASK_ID}", f"stop%2F{TASK_ID}", "x" * 300])
async def test_a_path_is_refused_before_any_request(siflow, text):
    with pytest.raises(TrainsleuthError, match="siflow_bad_id"):
        await read_job(text)

    assert siflow.requests == []


@over_http
@given(region=maybe, cluster=maybe)
async def test_no_region_or_cluster_changes_the_route_or_adds_a_header(siflow, region, cluster):
    siflow.add(make_task("Queueing"))

    with suppress(TrainsleuthError):
        await verdict_on(region=region, cluster=cluster)

    assert_untouched(siflow)
    assert len({frozenset(request.headers) for request in siflow.requests}) <= 1


@over_http
@given(name=maybe, user=maybe, node=maybe, status=st.none() | st.just("running") | hostile, mine=st.booleans())
async def test_no_filter_reaches_another_route(siflow, name, user, node, status, mine):
    siflow.add(make_task())

    with suppress(TrainsleuthError):
        async with opened(None, user=user) as platform:
            await platform.workloads(UsageQuery.model_construct(since=NOW, pool=name, user=user))
            await platform.list_jobs(JobFilter.model_construct(name=name, node=node, status=status, mine=mine), 5)

    assert_untouched(siflow)


@over_http
@given(text=hostile, status=st.sampled_from(["Queueing", "Failed"]))
async def test_no_id_in_a_reply_reaches_another_route(siflow, text, status):
    siflow.clear()
    task = siflow.add(make_task(status, name=text, rootTaskName=text + "x", resourcePool=text).tolerate(3, [text]))
    other = siflow.add(make_task("Failed", 2, name=text + "x", created=NOW.replace(year=2025)))
    task.record["uuid"] = other.record["uuid"] = text
    siflow.quotas.append(make_quota(id=text, resourcePoolName=text))

    for job_id in (TASK_ID, None):
        with suppress(TrainsleuthError):
            await verdict_on(job_id)
    async with opened(None) as platform:
        await platform.check_setup()
        with suppress(TrainsleuthError):
            await platform.list_jobs(JobFilter(node="gpu-node-00"), 5)

    assert_untouched(siflow)


@over_http
@given(text=hostile, field=st.sampled_from(["job_id", "region", "cluster", "job", "utc_offset", "path"]))
async def test_a_hostile_recording_sends_nothing_and_runs_nothing(siflow, siflow_sdk, tmp_path, text, field):
    path = tmp_path / "recording.json"
    if not path.exists():
        recorder = Recorder()
        await verdict_on(demo.build(siflow).id, recorder=recorder)
        recorder.save(path)
    document, requests = json.loads(path.read_text(encoding="utf-8")), len(siflow.requests)
    document["exchanges"].append({"request": {"action": "tasks.query_logs", "path": text}, "reply": {}})
    places = {"path": document["exchanges"][0]["request"], "job": document.setdefault("learned", {})}
    (places | {"utc_offset": document["learned"]}).get(field, document["target"])[field] = text
    (edited := tmp_path / "edited.json").write_text(json.dumps(document), encoding="utf-8")

    with suppress(TrainsleuthError):
        await verdict_on(None, replay=[Recording.load(edited)], scenario="failure")

    assert (len(siflow.requests), siflow_sdk.calls) == (requests, [])
