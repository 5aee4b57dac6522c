"""Keys, places, addresses and times, and the check of them."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.siflow import KEY_ID, TASK_ID, make_quota, make_task
from tests.support.siflow.calls import opened, read_job
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import platforms_meant
from trainsleuth.platforms.recording import Recorder, Recording, ResolvedTarget
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.account import SiFlowAccount
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.reports.guard import guard_error

URL = f"https://console.siflow.cn/tasks/{TASK_ID}?region=cn-shanghai&cluster=hercules"


async def failure(*arguments, **options):
    with pytest.raises(TrainsleuthError) as caught:
        await read_job(*arguments, **options)
    assert guard_error(caught.value, "zh").text
    return caught.value.kind, guard_error(caught.value, "en").text


@pytest.mark.parametrize(
    ("region", "cluster", "host"),
    [
        ("cn-shanghai", "hercules", "console.siflow.cn"),
        ("kunlun", "hydra", "console.siflow.cn"),
        ("kunlun", "crux", "console.scitix.ai"),
        ("us-west", "a-new-one", "console.scitix.ai"),
        ("ap-southeast", "cks", "console.scitix-inner.ai"),
    ],
)
def test_the_place_decides_the_address(region, cluster, host):
    account = SiFlowAccount(ResolvedTarget(platform="siflow", region=region, cluster=cluster), "id", "key")

    assert account.endpoint(routes.GET_TASK) == f"https://{host}/sfapi"


@pytest.mark.parametrize("text", [TASK_ID, TASK_ID.upper(), f" `{TASK_ID}` ", URL])
async def test_an_id_is_known_by_its_form(siflow, text):
    siflow.add(make_task())

    assert platforms_meant(Target(text)) == ("siflow",)
    assert (await read_job(text)).id == TASK_ID


async def test_a_console_url_can_give_the_place(siflow, monkeypatch):
    siflow.add(make_task())
    monkeypatch.setenv("SIFLOW_CLUSTER", "another")

    assert (await read_job(URL)).cluster == "hercules"


@pytest.mark.parametrize(
    ("variable", "value", "kind"),
    [
        ("SIFLOW_ACCESS_KEY_SECRET", "", "siflow_no_credentials"),
        ("SIFLOW_ACCESS_KEY_ID", "two words", "garbled_credentials"),
        ("SIFLOW_CLUSTER", "", "siflow_no_place"),
        ("SIFLOW_REGION", "cn/shanghai", "siflow_bad_place"),
        ("TRAINSLEUTH_SIFLOW_ENDPOINT", "no address", "bad_endpoint"),
        ("TRAINSLEUTH_SIFLOW_UTC_OFFSET", "Beijing", "siflow_bad_offset"),
    ],
)
async def test_what_is_missing_is_named_by_a_call_and_by_the_check(siflow, monkeypatch, variable, value, kind):
    monkeypatch.setenv(variable, value)

    async with opened(None) as platform:
        setup = await platform.check_setup()

    assert ((await failure())[0], setup.problem.key, siflow.requests) == (kind, f"error.{kind}", [])


async def test_a_rejected_key_is_reported_without_it_or_its_signature(siflow):
    siflow.secret = "another"

    kind, text = await failure()

    assert kind == "siflow_key_rejected"
    assert KEY_ID not in text
    assert siflow.requests[0].headers["signature"] not in text


async def test_a_retired_cluster_and_a_refusal_with_http_200_are_errors(siflow):
    assert (await failure(cluster="auriga"))[0] == "siflow_cluster_gone"
    assert (await failure())[0] == "siflow_task_not_found"
    siflow.answers["task"] = 200, {"status": False, "msg": "busy", "data": make_task().record}
    assert (await failure())[0] == "siflow_refused"


async def test_the_check_tries_every_route(siflow):
    siflow.add(make_task())
    siflow.quotas.append(make_quota())
    siflow.is_admin = False

    async with opened(None) as platform:
        setup = await platform.check_setup()

    assert {each.action: each.outcome for each in setup.permissions} == {
        **{route.action: "permitted" for route in routes.ROUTES},
        "tasks.list isTaskAdmin": "denied",
        "tasks.query_logs": "not_checked",
    }


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-02T10:00:00Z",
        "2026-03-02T18:00:00.000000000+08:00",
        "2026-03-02 18:00:00 +0800 CST",
        "1772445600",
        1772445600000,
    ],
)
async def test_times_come_in_several_forms(siflow, text):
    siflow.add(make_task(createTime=text, endTime="0001-01-01T00:00:00Z"))

    job = await read_job()

    assert (job.created_at, job.finished_at, job.notes) == (datetime(2026, 3, 2, 10, tzinfo=UTC), None, [])


async def test_a_time_without_a_zone_is_noted_until_the_offset_is_set(siflow, monkeypatch, tmp_path):
    siflow.add(make_task(createTime="2026-03-01 18:00:00"))
    unset, recorder = await read_job(), Recorder()
    monkeypatch.setenv("TRAINSLEUTH_SIFLOW_UTC_OFFSET", "+08:00")

    job = await read_job(recorder=recorder)
    recorder.save(tmp_path / "recording.json")
    monkeypatch.delenv("TRAINSLEUTH_SIFLOW_UTC_OFFSET")

    assert (unset.created_at.hour, len(unset.notes), job.created_at.hour, job.notes) == (18, 1, 10, [])
    assert await read_job(replay=[Recording.load(tmp_path / "recording.json")]) == job


@pytest.mark.parametrize("written", ["2026-03-02 18:00:00", "2026/03/02 18:00:00"])
async def test_a_time_that_is_still_to_come_in_utc_is_in_china_s(siflow, written):
    siflow.add(make_task(createTime=written, updateTime=written))

    job = await read_job()

    assert (job.created_at.hour, [note.values for note in job.notes]) == (10, [{"as_utc": False}])


@given(
    st.text() | st.from_regex(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]{0,12}( ?[+-][0-9:]{0,6})?( \w+)?", fullmatch=True)
)
def test_any_text_is_a_time_or_none(text):
    time = Api(None, None, None).moment(text)

    assert time is None or 2000 < time.year < 9000
