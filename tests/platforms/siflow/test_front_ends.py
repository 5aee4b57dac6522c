"""SiFlow through the commands and the tools."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support import tools
from tests.support.siflow import PREEMPTED, TASK_ID, ago, demo, make_task
from tests.support.siflow.calls import run_logs
from trainsleuth.bundled import BUNDLED
from trainsleuth.cli.main import trainsleuth
from trainsleuth.platforms.siflow import routes


def run(*words):
    result = CliRunner().invoke(trainsleuth, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_task_is_diagnosed_with_its_logs_and_again_from_its_recording(siflow, tmp_path):
    siflow.add(make_task("Failed", name="llm", gpus=3))
    logs, recording = run_logs("disk-full"), tmp_path / "task.json"

    live = run("diagnose", "llm", "--logs", logs, "--record", recording)
    siflow.clear()

    assert (live["cause"], live["job_id"], live["chosen_by"]) == ("system.disk_full", TASK_ID, "name")
    assert run("diagnose", TASK_ID, "--logs", logs, "--replay", recording) == live


def test_usage_has_the_holders_and_the_idle_figures(siflow):
    demo.build(siflow)
    siflow.add(make_task("Failed", 8, guarantee=False, statusMsg=PREEMPTED, ended=ago(80)))
    siflow.add(make_task("Succeeded", 9, guarantee=False, ended=ago(20)))

    usage = run("usage", "--platform", "siflow", "--since", "2026-03-01")

    holders = [(each["user"], each["gpus"], each["jobs"]) for each in usage["by_user"]]
    assert holders == [("vision-team", 16, 1), ("speech-team", 8, 1)]
    expected = {
        "submitted": 2,
        "gpu_hours": 32,
        "mean_runtime_seconds": 3600,
        "first_preemption_p50_seconds": 1800,
        "preempted": 1,
        "preemption_rate": 0.5,
    }
    assert {name: usage["idle"][name] for name in expected} == expected


@pytest.mark.parametrize("status", ["Queueing", "Failed"])
async def test_each_piece_of_evidence_opens(siflow, status):
    task = demo.build(siflow) if status == "Queueing" else siflow.add(make_task(status, statusMsg="worker failed"))
    for pod in task.pods[1:]:
        pod.update(status="OOMKilled", statusMsg="container pytorch went over its limit", exitCode=137)

    evidence = (await tools.answer("diagnose_job", job_id=TASK_ID))["evidence"]

    assert evidence
    for item in evidence:
        assert item["text"] in json.dumps(await tools.answer(item["open"]["tool"], **item["open"]["arguments"]))


async def test_the_tools_say_what_the_platform_lacks(siflow):
    siflow.add(make_task())

    for tool in ("get_pod_logs", "get_job_events", "get_pod_events"):
        assert "--logs" in await tools.error(tool, job_id=TASK_ID)
    assert (await tools.answer("sanity_check_results", job_id=TASK_ID))["available"] is False


async def test_the_bundled_demo_is_up_to_date(tmp_path):
    await demo.record_demo(tmp_path)

    assert (tmp_path / "siflow.json").read_bytes() == (BUNDLED / "demos" / "siflow.json").read_bytes()


def test_the_page_lists_exactly_the_routes():
    page = (Path(__file__).parents[3] / "docs" / "siflow.md").read_text(encoding="utf-8")

    assert re.findall(r"(?m)^\| `(/\S+)` \|", page) == [route.path for route in routes.ROUTES]
