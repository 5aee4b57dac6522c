import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from tests.support.pai import make_job
from tests.support.tools import answer, call
from trainsleuth import limits
from trainsleuth.cli.main import trainsleuth

ECC = "[rank9]: RuntimeError: CUDA error: uncorrectable ECC error encountered"
ECC_ELSEWHERE = "[rank1]: RuntimeError: CUDA error: uncorrectable ECC error encountered"
OOM = "[rank9]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"


@pytest.fixture
def ran(pai, monkeypatch):
    # A busy machine must not cut the history short.
    monkeypatch.setattr("trainsleuth.operations.history._SECONDS", limits.DEADLINE_SECONDS)
    pai.now = datetime.now(UTC)

    def add(name, hours_ago, status="Failed", line=None, pod="worker-0", **options):
        created = pai.now - timedelta(hours=hours_ago)
        job = pai.add(make_job(status, job_id=f"dlc{name}", created=created, **options))
        job.log(pod, [line or "step 1"], created + timedelta(hours=1))
        return job

    return add


def diagnose(*arguments):
    return CliRunner().invoke(trainsleuth, ["diagnose", *arguments]).stdout


async def test_only_a_job_s_own_diagnosis_counts_against_the_node(ran):
    ran("today", 2, line=ECC)
    ran("yesterday", 24, line=ECC)
    ran("ownbug", 30, line=OOM)
    ran("neighbour", 40, line=ECC_ELSEWHERE, pod="master-0")
    ran("fine", 50, "Succeeded")
    ran("othernode", 60, line=ECC_ELSEWHERE, pod="master-0", pods=1)
    ran("lastmonth", 24 * 30, line=ECC)
    ran("running", 5, "Running")

    verdict = await answer("diagnose_job", job_id="dlctoday")

    assert verdict["node_history"] == {
        "node": "gpu-node-01",
        "culprit_in": ["dlcyesterday"],
        "present_in": ["dlcownbug", "dlcneighbour", "dlcfine"],
        "succeeded": 1,
        "not_examined": 0,
        "complete": True,
        "days": 7,
    }
    assert "1 blamed it (`dlcyesterday`), 1 succeeded, 2 ended otherwise without blaming it" in verdict["text"]


async def test_a_fault_of_the_program_asks_for_no_history(pai, ran):
    ran("today", 2, line=OOM)

    assert (await answer("diagnose_job", job_id="dlctoday"))["node_history"] is None
    assert "ListJobs" not in {request.action for request in pai.requests}


async def test_the_requests_are_bounded_however_many_and_large_the_other_jobs(pai, ran):
    ran("today", 2, line=ECC)
    for number in range(14):
        ran(f"other{number}", 10 + number, line=ECC, pods=60)

    history = (await call("diagnose_job", job_id="dlctoday")).structured_content["node_history"]

    assert (len(history["culprit_in"]), history["not_examined"], history["complete"]) == (10, 4, False)
    assert len(pai.requests) < limits.HISTORY_JOBS * (limits.HISTORY_READS + 1) + 60


async def test_a_history_that_cannot_be_read_leaves_the_verdict_standing(pai, ran):
    ran("today", 2, line=ECC)
    pai.refuse("ListJobs", 403, "Forbidden.RAM")

    verdict = await answer("diagnose_job", job_id="dlctoday")

    assert (verdict["cause"], verdict["node_history"]) == ("hardware.gpu_memory", None)
    assert [gap["source"] for gap in verdict["coverage"]["gaps"]] == ["node_history"]


def test_recordings_are_compared_the_same_way(pai, ran, tmp_path):
    pai.refuse("ListJobs", 403, "Forbidden.RAM")
    elsewhere = ran("elsewhere", 9, pods=1, pod="master-0")
    for job in (ran("today", 2, line=ECC), ran("before", 24, line=ECC), ran("fine", 50, "Succeeded"), elsewhere):
        diagnose(job.id, "--record", str(tmp_path / job.id))

    replayed = diagnose("dlctoday", "--json", *(f"--replay={path}" for path in tmp_path.iterdir()))

    history = json.loads(replayed)["node_history"]
    assert (history["culprit_in"], history["present_in"]) == (["dlcbefore"], ["dlcfine"])


def test_a_recording_replays_with_the_history_that_it_read(ran, tmp_path):
    ran("today", 2, line=ECC)
    ran("before", 24, line=ECC)

    live = diagnose("dlctoday", "--record", str(tmp_path / "r.json"))

    assert "1 blamed it" in live
    assert diagnose("--replay", str(tmp_path / "r.json")) == live


async def test_the_node_that_ended_an_earlier_attempt_has_its_history_too(pai, ran):
    ran("yesterday", 24, line=ECC)
    job = pai.add(make_job("Failed", job_id="dlctoday", created=pai.now - timedelta(hours=2)))
    job.log("worker-0", [ECC], pai.now - timedelta(minutes=91))
    job.restarted(pai.now - timedelta(minutes=90), "worker-0", "Fault", "exit code 1")
    job.log("worker-0", [OOM], pai.now - timedelta(hours=1))

    verdict = await answer("diagnose_job", job_id="dlctoday")

    assert verdict["cause"] == "runtime.gpu_oom"
    assert verdict["node_history"].items() >= {"node": "gpu-node-01", "culprit_in": ["dlcyesterday"]}.items()
    opener = verdict["earlier_errors"][0]["evidence"]["open"]
    assert (await answer(opener["tool"], **opener["arguments"]))["lines"][0].endswith(ECC)
