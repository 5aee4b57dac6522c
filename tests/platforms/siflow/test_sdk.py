"""Logs through the vendor's SDK, of which these tests have a fake."""

import os

import pytest

from tests.support import tools
from tests.support.logs import OOM, crash, steps, traceback
from tests.support.siflow import SECRET, TASK_ID, make_task
from tests.support.siflow.calls import opened, run_logs, verdict_on
from trainsleuth.platforms.recording import Recorder

TOKEN = "hf_" + "a1B2" * 9


@pytest.fixture
def task(siflow):
    return siflow.add(make_task("Failed"))


async def test_the_log_is_fetched_once_and_replayed_without_the_sdk(task, siflow_sdk, diagnose):
    siflow_sdk.install([*steps(1, 30), "\n".join(crash(9, OOM))])

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["culprit"]["rank"]) == ("runtime.gpu_oom", 9)
    assert [call[:4] for call in siflow_sdk.calls] == [[TASK_ID, "cn-shanghai/hercules", "2000", "desc"]]


async def test_the_evidence_can_be_opened(task, siflow_sdk, diagnose):
    siflow_sdk.install([*crash(9, OOM), *["shutting down"] * 500])
    evidence = (await diagnose(task))["evidence"][0]

    result = await tools.answer(evidence["open"]["tool"], **evidence["open"]["arguments"])

    assert evidence["text"] in result["lines"]


async def test_a_line_s_position_names_no_culprit(task, siflow_sdk, diagnose):
    siflow_sdk.install([*steps(1, 30), *traceback(OOM)])

    verdict = await diagnose(task)

    assert (verdict["cause"], verdict["culprit"]) == ("runtime.gpu_oom", None)


@pytest.mark.parametrize("case", ["sigkill", "segfault", "hang", "node-killed", "spawn-memory-error"])
async def test_logs_that_are_merged_never_blame_another_rank_than_separate_ones(siflow, siflow_sdk, case):
    files = sorted(run_logs(case).glob("*.log"))
    siflow.add(make_task("Failed", name="llm", pods=len(files)))
    siflow_sdk.install(line for file in files for line in file.read_text(encoding="utf-8").splitlines())

    merged, separate = await verdict_on(), await verdict_on(logs=run_logs(case))

    if merged.culprit:
        assert merged.culprit.rank in (None, separate.culprit and separate.culprit.rank)
        assert merged.culprit.pod in (None, separate.culprit and separate.culprit.pod)


async def test_secrets_in_the_log_reach_no_recording(task, siflow_sdk, tmp_path):
    siflow_sdk.install([f"login {TOKEN}", f"using {SECRET} \ud800", *traceback(OOM)])
    recorder = Recorder()

    await verdict_on(recorder=recorder)
    recorder.save(tmp_path / "recording.json")

    text = (tmp_path / "recording.json").read_text(encoding="utf-8")
    assert "out of memory" in text
    assert TOKEN not in text
    assert SECRET not in text


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"after": "del Tasks.query_logs"}, "too_old", "SDK too old"),
        ({"after": "import a_missing_pin"}, "missing", "a_missing_pin"),
        ({"before": "raise ValueError(os.environ['SIFLOW_ACCESS_KEY_SECRET'])"}, "failed", "ValueError"),
        ({"before": "os._exit(3)"}, "failed", "exit code 3"),
        ({"lines": ["x" * 9000] * 2000}, "oversized", "16 MiB"),
    ],
)
async def test_a_failure_of_the_sdk_is_a_gap(task, siflow_sdk, diagnose, change, kind, words):
    siflow_sdk.install(**change)

    verdict = await diagnose(task)

    assert f"siflow_sdk_{kind}" in {gap["kind"] for gap in verdict["coverage"]["gaps"]}
    assert words in verdict["report"]
    assert SECRET not in str(verdict)
    assert (verdict["cause"], len(verdict["recovery"]["logs_needed"])) == ("unknown", 2)


async def test_an_sdk_that_hangs_is_ended(task, siflow_sdk, diagnose, monkeypatch):
    monkeypatch.setattr("trainsleuth.platforms.siflow.sdk.SDK_SECONDS", 2.0)
    siflow_sdk.install(before="time.sleep(60)")

    verdict = await diagnose(task)

    assert "siflow_sdk_timeout" in {gap["kind"] for gap in verdict["coverage"]["gaps"]}
    for call in siflow_sdk.calls:
        with pytest.raises(ProcessLookupError):
            os.kill(int(call[-1]), 0)


async def test_a_missing_interpreter_is_found_by_the_check(task, monkeypatch, tmp_path):
    monkeypatch.setenv("TRAINSLEUTH_SIFLOW_PYTHON", str(tmp_path / "python"))

    async with opened(None) as platform:
        last = (await platform.check_setup()).permissions[-1]

    assert (last.outcome, last.detail.key) == ("failed", "error.siflow_sdk_no_interpreter")


async def test_nothing_in_the_working_folder_is_imported(task, siflow_sdk, tmp_path, monkeypatch):
    for name in ("siflow.py", "json.py"):
        (tmp_path / name).write_text("raise SystemExit(9)", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    siflow_sdk.install(traceback(OOM))

    assert (await verdict_on()).cause == "runtime.gpu_oom"


async def test_a_running_task_s_merged_log_is_rated(siflow, siflow_sdk, diagnose):
    siflow_sdk.install(steps(1, 30))

    verdict = await diagnose(siflow.add(make_task("Running")))

    assert (verdict["progress"]["last_step"], verdict["health"]["dimensions"][0]["rating"]) == (30, "good")
