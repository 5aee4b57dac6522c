import asyncio
import json
import threading

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.pai import JOB_ID, KEY_ID, NOW, SECRET, Answer, StandIn, make_job
from tests.support.pai.calls import failure, opened, read_job
from trainsleuth import __version__
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Pod
from trainsleuth.platforms import transport
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.lanes import LANES
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.account import find_account
from trainsleuth.platforms.pai.dialect import PaiDialect
from trainsleuth.platforms.pai.dlc_wire import JobItem
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.wire import Route


async def test_a_route_or_parameter_that_is_not_listed_is_never_sent(pai):
    gate = Gate(PaiDialect(ResolvedTarget(platform="pai")), await find_account(None, None))
    with pytest.raises(LookupError, match="GetToken"):
        await gate.get(Route("dlc", "GetToken", "/api/v1/tokens", JobItem))
    with pytest.raises(LookupError, match="DownloadToFile"):
        await gate.get(routes.POD_LOGS, JobId=JOB_ID, PodId="p", DownloadToFile="true")
    assert pai.requests == []


@given(st.text() | st.text("ab./%2F?#\\\n{}", max_size=8))
@example("..")
@example("a\n")
@example("x/../../tokens")
def test_no_id_changes_the_route(value):
    try:
        path = routes.POD_LOGS.request({"JobId": JOB_ID, "PodId": value}).path
    except TrainsleuthError as error:
        assert error.kind == "bad_id"
    else:
        sent = httpx.URL("https://example.invalid" + path)
        assert sent.raw_path.decode().split("/") == ["", "api", "v1", "jobs", JOB_ID, "pods", value, "logs"]


async def test_a_hostile_pod_id_is_refused_and_a_hostile_uid_stays_one_value(pai):
    pai.add(make_job())
    async with opened() as platform:
        job = await platform.job()
        with pytest.raises(TrainsleuthError, match="bad_id"):
            await platform.pod_log(job, Pod(id="../../../tokens"), 100)
        await platform.pod_log(job, Pod(id=job.pods[0].id, uid="u +é&DownloadToFile=true#"), 100)
    [request] = pai.calls("GetPodLogs")
    assert request.query["PodUid"] == "u +é&DownloadToFile=true#"
    assert request.query.keys() == {"PodUid", "MaxLines", "StartTime", "EndTime"}


async def test_requests_are_gets_with_the_fixed_user_agent_and_no_cookie(pai):
    pai.add(make_job())
    pai.refuse("GetJob", 503, "ServiceUnavailable", times=1, headers={"Set-Cookie": "a=b"})
    await read_job()
    agent = f"AlibabaCloud-Agent-Skills/alibabacloud-pai-dlc-job-diagnostics trainsleuth/{__version__}"
    assert [(r.method, r.headers["user-agent"], "cookie" in r.headers) for r in pai.requests] == [
        ("GET", agent, False)
    ] * 2


async def test_a_redirect_is_not_followed(pai):
    pai.inject("GetJob", Answer(302, headers={"Location": f"http://{pai.address}/elsewhere"}))
    assert ((await failure()).kind, len(pai.requests)) == ("redirect", 1)


async def test_an_oversized_reply_is_refused(pai, monkeypatch):
    monkeypatch.setattr(transport, "REPLY_BYTES", 2**20)
    pai.inject("GetJob", Answer(body={"DisplayName": "x" * 2**21}))
    error = await failure()
    assert (error.kind, error.message, len(pai.requests)) == ("oversized", "over 1 MiB", 1)


@pytest.mark.parametrize("manner", ["stall", "trickle"])
async def test_a_reply_that_never_ends_times_out(pai, impatient, manner):
    pai.inject("GetJob", Answer(manner=manner))
    error = await failure()
    assert (error.kind, error.http_status) == ("timeout", None)


async def test_a_dead_endpoint_is_a_connection_error(pai, monkeypatch):
    with StandIn() as gone:
        monkeypatch.setenv("TRAINSLEUTH_PAI_DLC_ENDPOINT", f"http://{gone.address}")
    error = await failure()
    assert (error.kind, error.http_status) == ("connection", None)


async def test_an_unusable_proxy_is_reported_without_its_password(pai, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"gopher://li:swordfish@{pai.address}")
    error = await failure()
    assert error.kind == "connection"
    assert "proxy" in error.message
    assert "swordfish" not in repr(error)


@pytest.mark.parametrize(
    "answer",
    [
        Answer(manner="reset"),
        Answer(502, b"<html>Bad Gateway</html>"),
        Answer(429),
        Answer(400, {"Code": "Throttling.Api"}),
    ],
)
async def test_a_passing_fault_is_retried_with_a_new_signature(pai, answer):
    pai.add(make_job())
    pai.inject("GetJob", answer, times=3)
    assert (await read_job()).id == JOB_ID
    assert len({request.headers["authorization"] for request in pai.requests}) == 4


@pytest.mark.parametrize(("status", "code", "tries"), [(503, "ServiceUnavailable", 6), (403, "Forbidden.RAM", 1)])
async def test_retries_are_bounded_and_only_for_what_can_pass(pai, status, code, tries):
    pai.refuse("GetJob", status, code)
    assert ((await failure()).http_status, len(pai.requests)) == (status, tries)


async def test_retry_after_is_read_as_milliseconds(pai, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    pai.add(make_job())
    pai.refuse("GetJob", 400, "Busy", times=1, headers={"x-acs-retry-after": "1500"})
    await read_job()
    assert max(pauses) == pytest.approx(1.5, abs=0.01)


async def test_a_pause_longer_than_the_budget_is_not_waited_for(pai):
    pai.refuse("GetJob", 400, "Busy", headers={"x-acs-retry-after": "60000"})
    assert ((await failure()).kind, len(pai.requests)) == ("throttled", 1)


async def test_requests_run_together_up_to_the_limit(pai):
    pai.add(make_job(pods=3 * LANES))
    together = threading.Barrier(LANES, timeout=20)
    inside, counts = set(), []

    def hold(request):
        inside.add(request.path)
        counts.append(len(inside))
        together.wait()
        inside.remove(request.path)

    pai.inject("GetPodLogs", hold)
    async with opened() as platform:
        job = await platform.job()
        await asyncio.gather(*(platform.pod_log(job, pod, 100) for pod in job.pods))
    assert max(counts) == LANES


async def test_cancelled_requests_free_their_lanes(pai):
    pai.add(make_job(pods=LANES))
    pai.inject("GetPodLogs", Answer(manner="stall"))
    async with asyncio.timeout(20), opened() as platform:
        job = await platform.job()
        reading = asyncio.gather(*(platform.pod_log(job, pod, 100) for pod in job.pods), return_exceptions=True)
        while len(pai.calls("GetPodLogs")) < LANES:
            await asyncio.sleep(0.01)
        reading.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reading
        assert await platform.job() == job


async def test_the_live_credentials_and_address_are_scrubbed_from_echoes(pai, monkeypatch):
    pai.token = "plain/looking+value"
    monkeypatch.setenv("ALIBABA_CLOUD_SECURITY_TOKEN", pai.token)
    pai.add(make_job()).log("master-0", [f"saw {KEY_ID} {SECRET} on 127.0.0.1"], NOW)
    pai.refuse("GetJobEvents", 400, "Odd", f"{pai.token} plain%2Flooking%2Bvalue at {pai.address}")
    async with opened() as platform:
        job = await platform.job()
        assert (await platform.pod_log(job, job.pods[0], 100)).lines == ["saw <redacted> <redacted> on 127.0.0.1"]
        with pytest.raises(TrainsleuthError) as caught:
            await platform.job_events(job, 50)
    assert caught.value.message == "<redacted> <redacted> at <redacted>"


async def test_a_message_is_redacted_before_it_is_cut(pai):
    pai.refuse("GetJob", 400, "Odd", "x" * 280 + " hf_" + "Ab1" * 12 + " y" * 100)
    message = (await failure()).message
    assert (len(message), "Ab1" in message) == (300, False)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b"<html>Log in</html>", "not_json"),
        (b"", "not_json"),
        (b"\xff\xfe\x00", "not_json"),
        (b"[" * 100_000, "not_json"),
        (json.dumps([1]).encode(), "malformed_reply"),
        (b"{}", "malformed_reply"),
    ],
    ids=["html", "empty", "binary", "deep", "list", "no job"],
)
async def test_a_success_that_is_not_the_apis_is_an_error(pai, body, kind):
    pai.inject("GetJob", Answer(body=body))
    assert (await failure()).kind == kind
