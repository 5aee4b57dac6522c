"""The command and the tool, against the platforms' stand-ins."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from tests.support import kubernetes as bed
from tests.support import usage_demo
from tests.support.pai import QUOTA_ID, Answer, make_job
from tests.support.prometheus import gpu_series, running
from tests.support.siflow import PREEMPTED, make_task
from tests.support.tools import answer, error
from trainsleuth.cli.main import trainsleuth


def run(*arguments):
    return CliRunner().invoke(trainsleuth, [str(each) for each in arguments], catch_exceptions=False)


def ago(hours):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(hours=hours)


@pytest.fixture
def workspace(pai, monkeypatch):
    """The demo's jobs, as of now."""
    monkeypatch.setattr(usage_demo, "NOW", ago(0))
    usage_demo.build(pai)
    return pai


def test_the_demo_shows_every_part_and_has_no_gap():
    data = json.loads(run("demo", "usage", "--json").stdout)
    assert (data["partial"], data["gaps"]) == (False, [])
    assert [task["name"] for task in data["low_utilisation"]["tasks"]] == ["video-encoder", "debug-sleep"]
    assert [reading["holds"] for reading in data["idle_details"]["readings"]] == [True] * 3
    assert [user["user"] for user in data["idle_details"]["users"] if user["outlier"]] == ["sweep-bot"]


def test_the_command_and_the_tool_agree_on_pai(workspace):
    printed, returned = json.loads(run("usage", "--json").stdout), asyncio.run(answer("resource_usage"))
    assert printed["by_user"] == [
        {"user": "nlp-team", "gpus": 36, "jobs": 2},
        {"user": "vision-team", "gpus": 17, "jobs": 2},
        {"user": "speech-team", "gpus": 10, "jobs": 2},
    ]
    assert (printed["by_user"], printed["idle"]) == (returned["by_user"], returned["idle"])
    assert len(printed["tasks"]) == len(returned["tasks"]) + returned["omitted"]["tasks"] == 53


async def test_a_queued_job_by_name_is_shown_its_holders(workspace):
    waiting = (await answer("resource_usage", job_id="llm-sft"))["waiting"]
    assert (waiting["job_id"], waiting["pool"]) == (usage_demo.QUEUED_JOB, "training")
    assert (waiting["held"], waiting["gpus_under_threshold"]) == ({"gpus": 56, "jobs": 3}, 16)


def test_filters_reach_the_analysis(workspace):
    data = json.loads(run("usage", "--pool", "SHARED", "--workload-type", "service", "--since", "1d", "--json").stdout)
    assert [task["name"] for task in data["tasks"]] == ["chat-preview"]


async def test_refused_metrics_leave_the_totals_and_are_not_zero(workspace):
    workspace.refuse("GetJobMetrics", 403, "Forbidden.RAM")
    result = await answer("resource_usage")
    assert (result["held"]["gpus"], result["low_utilisation"]["jobs"]) == (63, None)
    assert "GetJobMetrics" in result["text"]


async def test_a_listing_that_breaks_off_is_partial(pai):
    pai.now = ago(0)
    for number in range(150):
        pai.add(make_job("Succeeded", job_id=f"dlc{number:013}", quota=QUOTA_ID, created=ago(5)))
    pai.inject("ListJobs", lambda request: None if request.query.get("PageNumber") == "1" else Answer(500))
    result = await answer("resource_usage")
    assert (result["partial"], result["listed"], result["platform_total"]) == (True, 100, 150)
    assert "100 of 150 tasks were read" in result["text"]


async def test_idle_figures_come_from_siflow_s_records(siflow):
    start = ago(20)

    def times(hours):
        end = start + timedelta(hours=hours)
        return {"created": ago(30), "started": start, "ended": end, "pods": 1, "guarantee": False}

    siflow.add(make_task("Failed", 1, statusMsg=PREEMPTED, **times(1)))
    siflow.add(make_task("Succeeded", 2, **times(3)))
    siflow.add(make_task("Running", 3, owner="bo", pods=2, created=ago(900), started=ago(899)))
    result = await answer("resource_usage")
    assert result["by_user"] == [{"user": "bo", "gpus": 16, "jobs": 1}]
    assert list(result["idle"].values()) == [2, 32, 7200, 3600, 1, 0.5]
    assert result["low_utilisation"]["jobs"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"since": "last week"}, "`last week`"),
        ({"since": "1d", "until": "2d"}, "The period is empty"),
        ({"since": "2999-01-01"}, "The period is empty"),
        ({"threshold": 0}, "not a percentage"),
        ({"workload_type": "batch"}, "notebook"),
    ],
)
async def test_a_bad_argument_is_refused_before_any_request(pai, arguments, words):
    assert words in await error("resource_usage", **arguments)
    assert pai.requests == []


def test_a_recording_replays_to_the_same_answer(workspace, tmp_path):
    live = run("usage", "--json", "--record", tmp_path / "r.json").stdout
    assert run("usage", "--json", "--replay", tmp_path / "r.json").stdout == live


def test_the_dashboard_is_written_beside_the_report(tmp_path):
    result = run("usage", "--demo", "--lang", "zh", "--html", tmp_path / "u.html")
    assert result.stdout.startswith("## 6 个任务占用 63 张 GPU")
    assert "<title>任务大盘</title>" in (tmp_path / "u.html").read_text(encoding="utf-8")
    unwritable = run("usage", "--demo", "--html", tmp_path / "missing" / "u.html")
    assert (unwritable.exit_code, "No such file" in unwritable.stderr) == (2, True)


async def test_a_pod_that_prometheus_shows_idle_is_ranked_and_in_the_way(kube, monkeypatch):
    bed.nodes(kube, 2)
    pods = bed.pytorch_job(kube, "asleep", labels={"user": "li"}).run(ago(6))
    waiting = bed.pytorch_job(kube, "next", create_pods=False)
    now = ago(0)

    def percent(minutes):
        return 90 if minutes > 185 else 0

    series = [each for pod in pods for each in gpu_series(kube.namespace, pod.name, percent, now, minutes=360)]
    with running(series) as url:
        monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", url)
        result = await answer("resource_usage", job_id=waiting.id)
    (low,) = result["low_utilisation"]["tasks"]
    assert (low["name"], low["gpu_hours_wasted"]) == ("asleep", pytest.approx(16 * 3, abs=0.5))
    assert result["waiting"]["by_user"] == [{"user": "li", "gpus": 16, "jobs": 1}]
