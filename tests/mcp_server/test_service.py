import asyncio
import re
import threading
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from mcp import Client

from tests.support.pai import NOW, QUOTA_ID, SECRET, make_job, make_quota
from tests.support.service import TOKEN, serving
from tests.support.tools import answer, error
from trainsleuth.cli.main import trainsleuth
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model.scope import Scope
from trainsleuth.platforms import confinement
from trainsleuth.platforms.base import Platform


def crashed(pai, number):
    job = pai.add(make_job("Failed", job_id=f"dlcjob{number:03}", pods=1, gpus=64))
    job.log("master-0", [f"[rank{number}]: torch.OutOfMemoryError: CUDA out of memory."], NOW - timedelta(hours=1))
    return job


def test_a_request_needs_the_token_and_an_allowed_host_and_no_session():
    with serving("--allowed-host", "sleuth.example.com") as service:
        bearer = {"authorization": f"Bearer {TOKEN}"}
        answered = service.post(**bearer, host="sleuth.example.com")

        assert (answered.status_code, "diagnose_job" in answered.text) == (200, True)
        assert "mcp-session-id" not in answered.headers
        assert service.post().status_code == service.post(authorization=f"Bearer {TOKEN}x").status_code == 401
        assert service.post(**bearer, host="other.example.com").status_code == 421
        assert service.post(**bearer, origin="http://other.example.com").status_code == 403
        assert httpx.get(service.url.replace("/mcp", "/healthz")).json()["status"] == "ok"


async def test_fifty_clients_at_once_get_their_own_answers_and_a_log_line_each(pai):
    async def ask(number):
        async with service.client("legacy" if number % 2 else "auto") as client:
            verdict = (await client.call_tool("diagnose_job", {"job_id": f"dlcjob{number:03}"})).structured_content
        return verdict["job_id"], verdict["culprit"]["rank"]

    jobs = [crashed(pai, number) for number in range(50)]
    with serving() as service:
        assert await asyncio.gather(*map(ask, range(50))) == [(job.id, rank) for rank, job in enumerate(jobs)]
        async with service.client() as client:
            await client.call_tool("get_job", {"job_id": "dlcjob000", "password": "swordfish"})
        log = service.log()

    assert len(re.findall(r'call tool=diagnose_job seconds=\S+ outcome=ok job_id="dlcjob\d+" cause=', log)) == 50
    assert "tool=get_job" in log
    assert not any(secret in log for secret in (TOKEN, SECRET, "swordfish"))


async def test_local_files_are_off_unless_a_folder_is_named(tmp_path, monkeypatch):
    (tmp_path / "train.log").write_text("torch.OutOfMemoryError: CUDA out of memory.\n", encoding="utf-8")
    monkeypatch.chdir(tmp_path)

    for options, refused in (((), True), (("--log-dir", str(tmp_path)), False)):
        with serving(*options) as service:
            async with service.client() as client:
                assert (await client.call_tool("diagnose_logs", {"paths": ["train.log"]})).is_error == refused


@pytest.mark.parametrize(
    ("options", "token", "words"),
    [
        (["--host", "0.0.0.0"], "", "no token and no allowed hosts"),
        (["--host", "0.0.0.0"], TOKEN, "no allowed hosts"),
        (["--host", "0.0.0.0", "--allowed-host", "a.example.com"], "", "no token"),
        ([], "short", "fewer than 16 characters"),
    ],
)
def test_an_unsafe_listener_is_refused_before_it_opens(monkeypatch, options, token, words):
    monkeypatch.setattr("trainsleuth.mcp_server.http.serve_http", lambda *_: pytest.fail("it would have listened"))

    result = CliRunner().invoke(trainsleuth, ["serve", "--http", *options], env={"TRAINSLEUTH_HTTP_TOKEN": token})

    assert (result.exit_code, words in result.stderr) == (2, True)


@pytest.mark.parametrize(("tool", "arguments"), [("diagnose_job", {}), ("get_job", {}), ("list_jobs", {"mine": True})])
async def test_my_jobs_need_an_explicit_user(pai, tool, arguments):
    pai.add(make_job())

    assert "does not know who is calling" in await error(tool, Settings(is_shared=True), **arguments)
    assert pai.requests == []


async def test_with_a_user_the_newest_job_is_theirs(pai):
    pai.add(make_job(job_id="dlcnewer", UserId="2", created=NOW - timedelta(hours=1)))
    pai.add(make_job(job_id="dlcolder", UserId="1"))

    assert (await answer("diagnose_job", Settings(is_shared=True), user="1"))["job_id"] == "dlcolder"


@pytest.mark.parametrize("argument", ["profile", "context"])
async def test_a_caller_cannot_choose_another_identity(argument):
    for tool in ("get_job", "check_setup"):
        message = await error(tool, Settings(is_shared=True), job_id="dlcabc", **{argument: "admin"})

        assert "reads as its own identity" in message


@pytest.fixture
def confined(pai):
    pai.add(make_job(job_id="dlcinside", WorkspaceId="1", DisplayName="shared-name"))
    pai.add(make_job(job_id="dlcoutside", WorkspaceId="2", DisplayName="shared-name"))
    return lambda *more: Settings(scope=Scope(frozenset(["1", *more]), frozenset(["ours"])), is_shared=True)


@pytest.mark.parametrize("tool", ["diagnose_job", "get_job", "get_pod_logs", "get_job_events", "quota_diagnosis"])
async def test_a_job_of_another_workspace_is_refused_before_its_logs_are_read(pai, confined, tool):
    assert "reads only the PAI workspaces `1`" in await error(tool, confined(), job_id="dlcoutside")
    assert {request.action for request in pai.requests} == {"GetJob"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"job_id": "theirs/train"},
        {"job_id": "theirs/pytorchjob/train", "namespace": "ours"},
        {"job_id": "train", "namespace": "theirs"},
        {"job_id": "dlcinside", "workspace": "2"},
        {"job_id": "train", "platform": "siflow"},
        {"job_id": "train", "platform": "rlark"},
    ],
)
async def test_another_place_is_refused_without_a_request(pai, confined, arguments):
    assert "This server reads only" in await error("diagnose_job", confined(), **arguments)
    assert pai.requests == []


async def test_listings_and_names_stay_inside_the_scope(confined):
    listed = await answer("list_jobs", confined(), platform="pai")
    named = await answer("get_job", confined(), job_id="shared-name", platform="pai")
    usage = await answer("resource_usage", confined(), platform="pai")

    assert [job["job_id"] for job in listed["jobs"]] == [named["job_id"]] == ["dlcinside"]
    assert [each["jobs"] for each in usage["by_user"]] == [1]


async def test_with_several_workspaces_an_id_is_enough_but_a_listing_names_one(confined):
    assert (await answer("get_job", confined("3"), job_id="dlcinside"))["workspace"] == "1"
    assert "Give `workspace`" in await error("list_jobs", confined("3"), platform="pai")
    assert "Give `workspace`" in await error("get_job", confined("3"), job_id="shared-name", platform="pai")


@pytest.mark.parametrize("name", ["dlc-train", "dlctrain"])
async def test_a_name_that_looks_like_an_id_is_not_sought_in_other_workspaces(pai, confined, name):
    for number in (1, 2):
        pai.add(make_job(job_id=f"dlcsecret{number}", WorkspaceId="2", DisplayName=name))

    assert "dlcsecret" not in await error("get_job", confined("3"), job_id=name)
    assert {request.action for request in pai.requests} == {"GetJob"}


async def test_with_several_namespaces_a_bare_name_needs_one_and_every_tool_takes_it():
    settings = Settings(scope=Scope(namespaces=frozenset(["a", "b"])))

    for tool in ("get_job", "get_job_events", "get_pod_events", "get_pod_logs", "quota_diagnosis"):
        assert "Give `workspace` or `namespace`" in await error(tool, settings, job_id="dlc-llm")
        assert "no kubeconfig" in await error(tool, settings, job_id="dlc-llm", namespace="a")


async def test_holders_outside_the_scope_make_a_queued_job_s_answer_partial(pai, confined):
    pai.add(make_quota(used=(8, 8), holders={})).hold("dlcholder", 16, "bob", NOW - timedelta(hours=1), WorkspaceId="2")
    pai.add(make_job("Queuing", job_id="dlcwaiter", WorkspaceId="1", quota=QUOTA_ID))

    usage = await answer("resource_usage", confined(), job_id="dlcwaiter")

    assert usage["partial"]
    assert "dlcholder" not in str(usage)


def test_a_confined_platform_decides_on_every_method():
    assert {name for name in vars(Platform) if not name.startswith("_")} <= vars(confinement._Confined).keys()


async def test_a_cancelled_call_stops_reading_its_logs(tmp_path, monkeypatch):
    begun, closed, given_up = threading.Event(), threading.Event(), threading.Event()

    @contextmanager
    def endless(file):
        begun.set()
        try:
            yield SimpleNamespace(read1=lambda size: b"" if given_up.is_set() else b"step 1 loss=2.5\n" * 1000)
        finally:
            closed.set()

    monkeypatch.setattr("trainsleuth.platforms.files.reading.open_bytes", endless)
    (tmp_path / "train.log").write_bytes(b"step 1")
    async with Client(build_server(Settings(log_folders=[tmp_path]))) as client:
        call = asyncio.create_task(client.call_tool("diagnose_logs", {"paths": [str(tmp_path / "train.log")]}))
        assert await asyncio.to_thread(begun.wait, 60)
        call.cancel()
        has_stopped = await asyncio.to_thread(closed.wait, 30)
        given_up.set()

    assert has_stopped
