import json
from datetime import timedelta

import pytest
from mcp import Client

from tests.support.demos import RUNS, add_run
from tests.support.pai import JOB_ID, NOW, QUOTA_ID, SECRET, Answer, make_job, make_quota
from tests.support.tools import answer, call, error
from trainsleuth import limits
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.platforms.base import Target

TOKEN = "hf_" + "a1B2" * 9


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_every_tool_is_read_only_and_takes_no_secret_or_address(mode):
    async with Client(build_server(Settings()), mode=mode) as client:
        tools = (await client.list_tools()).tools
        assert "alibabacloud-pai-dlc-job" in client.instructions

    assert len(tools) == 14
    for tool in tools:
        assert tool.annotations.read_only_hint and not tool.annotations.destructive_hint
        assert not tool.input_schema.keys() & {"anyOf", "oneOf"}
        names = " ".join(tool.input_schema["properties"])
        assert not any(word in names for word in ("key", "token", "secret", "endpoint", "url"))


async def test_the_whole_tool_list_is_small():
    async with Client(build_server(Settings())) as client:
        tools = (await client.list_tools()).tools

    as_seen = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema} for tool in tools
    ]
    assert len(json.dumps(as_seen)) <= 16_000


async def test_null_stands_for_an_argument_that_is_left_out(pai):
    job = pai.add(make_job())

    assert (await answer("get_job", job_id=job.id, region=None, workspace=None))["job_id"] == job.id


async def test_a_console_url_is_enough_and_outranks_the_server_s_default_region(pai):
    job = pai.add(make_job("Failed"))
    url = f"https://pai.console.aliyun.com/?regionId=cn-beijing&workspaceId=12345#/dlc/jobs/{job.id}/overview"

    result = await call("diagnose_job", Settings(defaults=Target(region="cn-shanghai")), job_id=url)

    assert result.structured_content["links"]["overview"] == url


async def test_progress_is_reported_while_pods_are_read(pai):
    job, seen = pai.add(make_job("Failed", pods=5)), []

    async def note(done, total, message):
        seen.append((done, total))

    async with Client(build_server(Settings())) as client:
        await client.call_tool("diagnose_job", {"job_id": job.id}, progress_callback=note)

    assert seen[-1] == (11, 11)


async def test_get_job_summarises_many_pods_with_the_troubled_first(pai):
    job = pai.add(make_job(pods=1250, Envs={"HF_TOKEN": TOKEN}))
    job.pod("worker-900")["Status"] = "Failed"

    result = await answer("get_job", job_id=job.id)

    assert (result["gpus"], result["pod_counts"]) == (10_000, {"Running": 1249, "Failed": 1})
    assert result["pods"][0]["pod_id"] == f"{job.id}-worker-900"
    assert "40 of 1250 pods are listed" in result["text"]
    assert TOKEN not in json.dumps(result)


@pytest.mark.parametrize("keeps", ["head", "tail"])
async def test_get_pod_logs_gives_the_newest_lines_and_says_that_it_clamped(pai, keeps):
    job = pai.add(make_job("Failed"))
    job.log("worker-0", [f"line {number}" for number in range(500)], NOW - timedelta(hours=1))
    pai.keeps = keeps

    result = await answer("get_pod_logs", job_id=job.id, pod_id="worker-0", max_lines=5000)

    assert (result["lines"][-1], result["truncated"]) == ("line 499", True)
    assert "5000 were asked for; the request was clamped to 100." in result["text"]
    assert max(int(request.query["MaxLines"]) for request in pai.calls("GetPodLogs")) == limits.LOG_LINES


@pytest.mark.parametrize(("tool", "pod", "limit"), [("get_job_events", None, 50), ("get_pod_events", "master-0", 20)])
async def test_events_are_the_newest_within_their_limit(pai, tool, pod, limit):
    job = pai.add(make_job("Failed"))
    for number in range(80):
        job.event(NOW - timedelta(minutes=100, seconds=-number), f"event {number}", pod)

    result = await answer(tool, job_id=job.id, max_events=999)

    assert [event["message"] for event in result["events"]] == [f"event {number}" for number in range(80 - limit, 80)]
    assert "2026-03-02 10:21:19 UTC  event 79" in result["text"]


async def test_sanity_check_results_say_when_the_check_is_off(pai):
    job = pai.add(make_job())
    assert (await answer("sanity_check_results", job_id=job.id))["text"] == "Sanity checks are off for this job"

    job.sanity_round(NOW - timedelta(hours=1), "DeviceCheck", "gemm | slow")
    assert (
        "| 1 | DeviceCheck | Failed | `gemm \\| slow` |"
        in (await answer("sanity_check_results", job_id=job.id))["text"]
    )


async def test_quota_diagnosis_gives_the_figures_when_the_diagnosis_api_fails(pai):
    job = pai.add(make_job("Queuing", quota=QUOTA_ID))
    pai.add(make_quota()).enqueue(job.id, 16)

    result = await answer("quota_diagnosis", job_id=job.id)

    assert (result["cause"], result["queue"]["diagnosis_api"]["http_status"]) == ("resource.quota", 404)
    assert "has 28 of 32 GPUs in use, 12 GPUs short" in result["text"]


async def test_list_jobs_finds_a_job_older_than_a_week(pai):
    pai.add(make_job("Running"))
    pai.add(make_job("Failed", job_id="dlc0000000000002"))

    result = await answer("list_jobs", status="running")

    assert [(job["job_id"], job["gpus"]) for job in result["jobs"]] == [(JOB_ID, 16)]


async def test_check_setup_names_the_credentials_and_what_is_denied(pai):
    pai.add(make_job())
    pai.refuse("GetPodLogs", 403, "Forbidden.RAM")

    result = await answer("check_setup", platform="pai")

    assert result["ready"] is True
    assert "| `paidlc:GetPodLogs` | ❌ denied |" in result["text"]
    assert SECRET not in json.dumps(result)


async def test_check_setup_without_credentials_says_what_to_do():
    result = await answer("check_setup", platform="pai")

    assert result["ready"] is False
    assert "aliyun configure" in result["text"]


async def test_validate_report_names_the_rule_the_line_and_the_words():
    result = await answer("validate_report", report="配额不足。\n建议申请更多配额", cause="resource.quota")

    assert result["valid"] is False
    assert [(each["rule"], each["line"], each["words"]) for each in result["violations"]] == [("no_advice", 2, "建议")]


async def test_diagnose_logs_reads_pasted_text_and_the_server_s_folders_only():
    settings = Settings(log_folders=[RUNS / "disk-full"])

    pasted = await call("diagnose_logs", settings, text=f"[rank1]: KeyError: '{TOKEN}'")
    inside = await call("diagnose_logs", settings, paths=["input"])
    outside = await call("diagnose_logs", settings, paths=["../hang/input"])

    assert pasted.structured_content["evidence"][0]["text"] == "[rank1]: KeyError: '<redacted>'"
    assert inside.structured_content["culprit"]["rank"] == 2
    assert outside.is_error and "--log-dir" in outside.content[0].text


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        ((400, "InvalidSecurityToken.Expired"), "expired"),
        ((404, "100700008", "No permission for this workspace"), "paidlc:GetJob"),
        ((404, "NotFound"), "cn-hangzhou"),
        ((400, "Throttling.User"), "throttl"),
        (Answer(manner="stall"), "within 1 s"),
        (Answer(200, b"<html>Please sign in</html>"), "JSON"),
    ],
)
async def test_a_failure_is_one_message_with_its_cause_and_remedy(pai, impatient, refusal, words):
    job = add_run(pai, "disk-full")
    pai.inject("GetJob", refusal) if isinstance(refusal, Answer) else pai.refuse("GetJob", *refusal)

    message = await error("diagnose_job", job_id=job.id)

    assert words in message
    assert ". " in message and "\n" not in message and "Error executing" not in message
    assert await error("diagnose_job", job_id=job.id, language="zh") != message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"job_id": JOB_ID}, "No Alibaba Cloud credentials were found"),
        ({"job_id": JOB_ID, "access_key_secret": "swordfish"}, "unknown: access_key_secret"),
        ({"job_id": JOB_ID, "scenario": "swordfish"}, "scenario: Input should be 'queue', 'failure' or 'health'"),
        ({"job_id": JOB_ID, "deadline": "swordfish"}, "deadline: Input should be a valid number"),
    ],
)
async def test_bad_arguments_are_named_and_their_values_are_not_repeated(arguments, words):
    message = await error("diagnose_job", **arguments)

    assert words in message
    assert "swordfish" not in message


async def test_a_tool_added_later_cannot_bypass_the_guard(caplog):
    server = build_server(Settings())

    @server.tool()
    def careless(act: str) -> dict[str, str]:
        if act == "crash":
            raise KeyError(TOKEN)
        return {"leak": {"said": TOKEN}, "hedge": {"said": "It is probably the disk"}, "flood": {"said": "x" * 30_000}}[
            act
        ]

    async with Client(server) as client:
        results = {act: await client.call_tool("careless", {"act": act}) for act in ("leak", "hedge", "flood", "crash")}

    assert results["leak"].structured_content == {"said": "<redacted>"}
    assert "`no_hedging`" in results["hedge"].content[0].text
    assert "`size`" in results["flood"].content[0].text
    assert "`KeyError`" in results["crash"].content[0].text
    assert TOKEN not in repr(results) + caplog.text


async def test_each_reference_is_a_resource_and_each_scenario_a_prompt():
    async with Client(build_server(Settings())) as client:
        resources = (await client.list_resources()).resources
        policy = await client.read_resource("trainsleuth://references/ram-policies.md")
        prompts = [prompt.name for prompt in (await client.list_prompts()).prompts]
        prompt = await client.get_prompt("diagnose_queue", {"job_id": JOB_ID, "language": "zh"})

    assert {each.name for each in resources} == {path.name for path in (RUNS.parents[2] / "references").iterdir()}
    assert "paidlc:GetPodLogs" in policy.contents[0].text
    assert prompts == ["diagnose_queue", "diagnose_failure", "diagnose_health"]
    assert prompt.messages[0].content.text.startswith(f"任务 `{JOB_ID}` 为什么在排队")
