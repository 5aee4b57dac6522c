"""Input past a stated limit is refused, by a process that the kernel ends if it takes too much memory or CPU time."""

import gzip
import json
import subprocess
import sys

import pytest

from tests.support import faults
from tests.support.pai import JOB_ID, make_job
from tests.support.pai.server import environment
from trainsleuth import limits

MEMORY_BYTES = 2**30
CPU_SECONDS = 30
_CAPPED = f"""
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_BYTES},) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS},) * 2)
"""
_COMMAND = _CAPPED + "runpy.run_module('trainsleuth', run_name='__main__')"
_TOOL = f"""{_CAPPED}
import asyncio, json, sys
from tests.support import tools
tool, arguments = json.load(sys.stdin)
print(asyncio.run(tools.error(tool, **arguments)))
"""
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: llm}\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def capped(*arguments, code=_COMMAND, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def refusal(*arguments):
    done = capped(*arguments, "--json")
    assert done.returncode == 2, done.stdout + done.stderr
    return json.loads(done.stdout)["error"]["kind"]


def huge(path, head=""):
    """Four times the memory, as a hole that takes no disk. It begins as text, so it is not passed over as binary."""
    with path.open("wb") as file:
        file.write((head + "# text\n" * 1000).encode())
        file.truncate(4 * MEMORY_BYTES)
    return path


def test_the_cap_is_in_force():
    assert "MemoryError" in capped(code=f"{_CAPPED}bytearray({MEMORY_BYTES})").stderr


@pytest.mark.parametrize(
    ("command", "head", "kind"),
    [
        (["diagnose", "--replay"], "{", "recording_too_big"),
        (["diagnose", "-f"], POD, "document_too_big"),
        (["preflight"], POD, "document_too_big"),
        (["validate"], "", "draft_too_long"),
    ],
)
def test_a_file_that_is_too_large(tmp_path, command, head, kind):
    assert refusal(*command, huge(tmp_path / "input.yaml", head)) == kind


@pytest.mark.parametrize("command", [["diagnose", "-f"], ["preflight"]])
@pytest.mark.parametrize(
    "body", [ALIASES, "a: " + "[" * 500 + "]" * 500, "a: &a [*a]"], ids=["aliases", "depth", "cycle"]
)
def test_yaml_that_expands(tmp_path, command, body):
    (path := tmp_path / "job.yaml").write_text(POD + body, encoding="utf-8")
    assert refusal(*command, path) == "document_expands"


def test_saved_output_that_unpacks_past_the_limit(tmp_path):
    member = gzip.compress(b"# text\n" * 2**21)
    (path := tmp_path / "objects.yaml.gz").write_bytes(gzip.compress(POD.encode()) + member * 300)
    assert refusal("diagnose", "-f", path) == "document_too_big"


def test_a_recording_nested_without_end(tmp_path):
    (path := tmp_path / "job.json").write_text('{"format_version": 1, "note": ' + "[" * 10**6, encoding="utf-8")
    assert refusal("diagnose", "--replay", path) == "recording_not_json"


def test_too_many_log_files(tmp_path):
    for number in range(limits.LOG_FILES + 1):
        (tmp_path / f"{number}.log").write_bytes(b"step 1\n")
    assert refusal("logs", tmp_path) == "too_many_files"


def test_files_of_credentials_that_are_too_large(scratch_home):
    (scratch_home / ".aliyun").mkdir()
    profiles, kubeconfig = huge(scratch_home / ".aliyun/config.json"), huge(scratch_home / "kubeconfig")
    assert refusal("jobs", "--platform", "pai") == "settings_too_big"
    assert refusal("jobs", "--platform", "kubernetes") == "document_too_big"
    config = {
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x"}}],
        "clusters": [{"name": "x", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "x", "user": {"tokenFile": str(profiles)}}],
    }
    kubeconfig.write_text(json.dumps(config), encoding="utf-8")
    assert refusal("jobs", "--platform", "kubernetes") == "settings_too_big"


def test_replies_without_end_from_every_pod_at_once(pai, monkeypatch):
    pai.add(make_job("Failed", pods=200))
    with faults.FaultProxy(f"http://{pai.address}") as proxy:
        for name, value in environment(proxy.address).items():
            monkeypatch.setenv(name, value)
        proxy.inject(faults.oversized, "/logs")
        verdict = json.loads(capped("diagnose", JOB_ID, "--json").stdout)
    assert ("logs", "oversized") in {(gap["source"], gap["kind"]) for gap in verdict["coverage"]["gaps"]}


@pytest.mark.parametrize(
    ("tool", "argument", "words"),
    [
        ("diagnose_logs", "text", f"{limits.PASTED_LOG_CHARS:,}"),
        ("validate_report", "report", f"{limits.DRAFT_CHARS:,}"),
        ("get_pod_logs", "contains", "1,000"),
        ("get_pod_logs", "job_id", "job"),
    ],
)
def test_an_argument_that_is_too_long(pai, pytestconfig, tool, argument, words):
    pai.add(make_job())
    job = {"job_id": JOB_ID} if tool == "get_pod_logs" else {}
    call = json.dumps([tool, job | {argument: "token: a " * 10**6}])
    done = capped(code=_TOOL, input=call, cwd=pytestconfig.rootpath)
    assert words.replace(",", "") in done.stdout.replace(",", ""), done.stdout + done.stderr
