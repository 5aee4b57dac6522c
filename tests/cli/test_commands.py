import json
import os
import pty
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.demos import RUNS
from tests.support.pai import JOB_ID, SECRET, make_job
from trainsleuth.bundled import BUNDLED

CRASH = RUNS / "disk-full" / "input"


def test_the_demos_give_their_verdicts_with_no_account(run):
    verdicts = json.loads(run("demo", "--json").stdout)

    found = {name: (verdict["cause"], (verdict["culprit"] or {}).get("rank")) for name, verdict in verdicts.items()}
    assert found.items() >= {
        "queued": ("resource.quota", None),
        "crashed": ("system.disk_full", 2),
        "hung": ("runtime.collective_mismatch", 3),
        "preempted": ("resource.preempted", None),
        "healthy": ("none", None),
        "kubernetes": ("resource.capacity", None),
        "stacks": ("runtime.collective_mismatch", 2),
        "gpu": ("hardware.gpu_memory", None),
    }.items()  # fmt: skip
    gaps = [gap for verdict in verdicts.values() for gap in verdict["coverage"]["gaps"]]
    assert [gap for gap in gaps if gap["kind"] != "not_supplied"] == []


def test_the_verdict_has_the_fixed_keys(run):
    verdict = json.loads(run("logs", CRASH, "--json").stdout)

    assert (verdict["schema_version"], verdict["scenario"], verdict["basis"]) == (1, "failure", "direct")
    assert verdict["culprit"].items() >= {"rank": 2, "pod": "llm-master-0", "node": None}.items()
    assert verdict["evidence"][0] == {
        "source": "llm-master-0.log",
        "line": 17,
        "text": "[rank2]: OSError: [Errno 28] No space left on device",
    }
    assert verdict["coverage"].items() >= {"pods": 2, "pods_read": 2}.items()
    assert all(isinstance(step, str) for step in verdict["next_steps"])


def test_standard_input_is_read_and_the_language_comes_from_the_environment(run, monkeypatch):
    monkeypatch.setenv("TRAINSLEUTH_LANGUAGE", "zh")

    result = run("logs", "-", stdin=(CRASH / "llm-master-0.log").read_bytes())

    assert result.stdout.startswith("## 磁盘或存储配额已满：rank 2\n")


def test_a_recording_replays_the_same_report_with_no_credentials(run, pai, tmp_path, monkeypatch):
    job = pai.add(make_job("Failed", ReasonMessage=f"login with password={SECRET}"))
    live = run("diagnose", job.id, "--record", tmp_path / "job.json")
    for name in pai.env():
        monkeypatch.delenv(name)

    replayed = run("diagnose", "--replay", tmp_path / "job.json")

    assert (replayed.exit_code, replayed.stdout) == (0, live.stdout)
    assert SECRET not in (tmp_path / "job.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (["job"], "pod_counts"),
        (["events"], "events"),
        (["events", "--pod-id", "worker-0"], "events"),
        (["logs"], "lines"),
        (["sanity"], "checks"),
        (["quota"], "queue"),
    ],
)
def test_show_gives_what_the_fact_tools_give(run, pai, arguments, key):
    job = pai.add(make_job("Failed"))

    assert key in json.loads(run("show", *arguments, job.id, "--json").stdout)


def test_jobs_and_check_answer(run, pai):
    pai.add(make_job())

    assert f"| {JOB_ID} | llm-pretrain | Running | 16 |" in run("jobs").stdout
    assert "| `paidlc:GetJob` | ✅ permitted |" in run("check").stdout


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["diagnose", JOB_ID], "no_credentials"),
        (["logs", "absent.log"], "no_such_file"),
        (["demo", "x"], "unknown_demo"),
    ],
)
def test_a_command_that_cannot_run_exits_with_2_and_one_message(run, arguments, kind):
    result = run(*arguments, "--json")

    assert (result.exit_code, json.loads(result.stdout)["error"]["kind"]) == (2, kind)
    assert result.stderr == json.loads(result.stdout)["error"]["message"] + "\n"


def test_validate_exits_with_1_on_a_broken_rule(run, tmp_path):
    (tmp_path / "draft.md").write_text("It printed `it might fail`.\r\n", encoding="utf-16")
    (tmp_path / "train.log").write_text("it might fail\n", encoding="utf-8")

    assert run("validate", tmp_path / "draft.md").exit_code == 1
    assert run("validate", tmp_path / "draft.md", "--evidence", tmp_path / "train.log").exit_code == 0


@pytest.mark.parametrize("name", ["queued", "crashed", "hung", "preempted", "healthy"])
@pytest.mark.parametrize("language", ["en", "zh"])
def test_our_own_reports_pass_as_drafts(run, name, language):
    report = run("demo", name, "--lang", language).stdout

    assert run("validate", stdin=report).stdout.startswith("The report is valid.")


@pytest.mark.parametrize(
    ("client", "server_in"),
    [
        ("claude-desktop", lambda text: json.loads(text)["mcpServers"]["trainsleuth"]),
        ("cursor", lambda text: json.loads(text)["mcpServers"]["trainsleuth"]),
        ("vscode", lambda text: json.loads(text)["servers"]["trainsleuth"]),
        ("codex", lambda text: tomllib.loads(text)["mcp_servers"]["trainsleuth"]),
        ("claude-code", lambda text: {"command": (words := shlex.split(text))[7], "args": words[8:]}),
    ],
)
def test_setup_prints_an_absolute_command_and_no_secret(run, pai, client, server_in):
    result = run("setup", client, "--region", "cn-beijing")

    server = server_in(result.stdout)
    assert Path(server["command"]).is_absolute()
    assert server["args"] == ["serve", "--region", "cn-beijing"]
    assert SECRET not in result.output


def test_logs_imports_neither_mcp_nor_an_http_client():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "trainsleuth", "logs", CRASH],
        capture_output=True,
        text=True,
        check=True,
    ).stderr

    assert {line.rpartition("|")[2].strip() for line in imports.splitlines()} & {
        "mcp",
        "httpx",
        "rich",
        "yaml",
    } == set()


def test_a_terminal_gets_formatting_and_progress_in_place_of_markdown():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "trainsleuth", "diagnose", "--replay", BUNDLED / "demos" / "crashed.json"]
    with (
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}),
        os.fdopen(ours, "rb") as screen,
    ):
        os.close(theirs)
        shown = b""
        while b"overview" not in shown:
            shown += screen.read1()

    assert b"Reading" in shown and b"\x1b[1mCause:" in shown
    assert b"**" not in shown


@pytest.mark.parametrize(("platform", "cause"), [("pai", "system.disk_full"), ("kubernetes", "resource.capacity")])
def test_a_recording_of_format_1_still_replays(run, platform, cause):
    """These files stand for what users have saved: never regenerate them."""
    recording = RUNS.parent / "recordings" / f"format-1-{platform}.json"

    verdict = json.loads(run("diagnose", "--replay", recording, "--json").stdout)

    assert (verdict["cause"], verdict["coverage"]["gaps"]) == (cause, [])
