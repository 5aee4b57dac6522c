import json
from datetime import timedelta

import pytest
from click.testing import CliRunner

from tests.support.demos import RUNS
from tests.support.pai import NOW, make_job
from tests.support.tools import answer, error
from trainsleuth.cli.main import trainsleuth
from trainsleuth.diagnosis.joining import ranks_by_gpus
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model.job import Job, Pod, Resources, Role

OOM = "[rank9]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
PEER = "[rank0]: RuntimeError: Connection closed by peer [10.0.0.2]:4000"
XID = "[ 9000.1] NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."


def diagnose(job, *paths):
    result = CliRunner().invoke(trainsleuth, ["diagnose", job.id, "--json", *(f"--logs={path}" for path in paths)])
    return json.loads(result.stdout)


def write(path, *lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def logs_requested(pai):
    return {request.path.split("/")[-2] for request in pai.calls("GetPodLogs")}


def test_a_folder_of_logs_is_joined_to_the_pods_and_none_is_fetched(pai):
    job = pai.add(make_job("Failed", gpus=3))

    verdict = diagnose(job, RUNS / "disk-full/input")

    assert (verdict["cause"], verdict["coverage"]["pods_read"]) == ("system.disk_full", 2)
    assert [verdict["culprit"][key] for key in ("rank", "pod", "node")] == [2, f"{job.id}-master-0", "gpu-node-00"]
    assert logs_requested(pai) == set()


@pytest.mark.parametrize(
    "name", ["worker-0.log", "Worker_0 (1).txt", "dlc1a2b3c4d5e6f7-worker-0.log", "gpu-node-01.log"]
)
def test_one_pod_s_file_replaces_its_log_and_the_others_are_still_fetched(pai, tmp_path, name):
    job = pai.add(make_job("Failed"))
    job.log("master-0", [PEER], NOW - timedelta(hours=1))

    verdict = diagnose(job, write(tmp_path / name, OOM))

    assert (verdict["cause"], verdict["culprit"]["node"]) == ("runtime.gpu_oom", "gpu-node-01")
    assert logs_requested(pai) == {f"{job.id}-master-0"}


def test_a_kernel_log_is_read_beside_the_pod_s_own(pai, tmp_path):
    job = pai.add(make_job("Failed"))
    job.log("master-0", [PEER], NOW - timedelta(hours=1))

    verdict = diagnose(job, write(tmp_path / "gpu-node-01-dmesg.txt", XID))

    assert (verdict["cause"], verdict["culprit"]["node"]) == ("hardware.gpu_lost", "gpu-node-01")
    assert verdict["coverage"]["pods_read"] == 2


def test_worker_1_is_not_found_in_worker_12(pai, tmp_path):
    job = pai.add(make_job("Failed", pods=14))

    assert diagnose(job, write(tmp_path / "worker-12.log", OOM))["culprit"]["pod"] == f"{job.id}-worker-12"


async def test_pasted_events_explain_a_job_that_does_not_start(pai):
    job = pai.add(make_job("EnvPreparing"))
    events = (
        "LAST SEEN  TYPE  REASON  OBJECT  MESSAGE\n"
        f'2m  Warning  Failed  pod/{job.id}-worker-0  Failed to pull image "registry.example.com/a:1": manifest unknown'
    )

    verdict = await answer("diagnose_job", job_id=job.id, text=events)

    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("image.not_found", f"{job.id}-worker-0")
    assert "open" not in verdict["evidence"][0]


def test_a_file_that_cannot_be_read_is_named(pai, tmp_path):
    job = pai.add(make_job("Failed"))

    beside = diagnose(job, write(tmp_path / "worker-0.log", OOM), tmp_path / "absent.log")

    assert [gap["kind"] for gap in beside["coverage"]["gaps"]] == ["no_such_file"]
    assert diagnose(job, tmp_path / "absent.log")["error"]["kind"] == "no_such_file"


async def test_the_server_reads_only_its_own_folders(pai, tmp_path):
    job, path = pai.add(make_job("Failed")), write(tmp_path / "worker-0.log", OOM)

    assert "--log-dir" in await error("diagnose_job", Settings(log_folders=[]), job_id=job.id, logs=[str(path)])


def test_a_pod_that_asks_for_a_billion_gpus_is_given_no_ranks():
    def ranks(gpus):
        role = Role(name="worker", pods=1, per_pod=Resources(gpu=gpus))
        return ranks_by_gpus(Job(platform="any", id="job", roles=[role], pods=[Pod(id="a", node_rank=0)]))

    assert (ranks(8), ranks(10**9)) == ({"a": range(8)}, {})


def test_an_empty_file_does_not_replace_the_platform_s_log(pai, tmp_path):
    job = pai.add(make_job("Failed"))
    job.log("worker-0", [OOM], NOW - timedelta(hours=1))
    write(tmp_path / "master-0.log", PEER)
    (tmp_path / "worker-0.log").touch()

    verdict = diagnose(job, tmp_path)

    assert (verdict["cause"], verdict["culprit"]["rank"]) == ("runtime.gpu_oom", 9)
    assert [gap["kind"] for gap in verdict["coverage"]["gaps"]] == ["empty_file"]
