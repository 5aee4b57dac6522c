"""The command and the MCP tool."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from tests.support import tools
from tests.support.gpu import gist, outcome, smi, xid
from tests.support.service import serving
from trainsleuth.cli.main import trainsleuth
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model.scope import Scope

TOOL = "diagnose_gpu_node"


def test_the_command_reads_standard_input_and_refuses_what_makes_no_sense():
    def run(*arguments, stdin=None):
        result = CliRunner().invoke(trainsleuth, ["gpu", *arguments, "--json"], input=stdin)
        answer = json.loads(result.stdout)
        return result.exit_code, answer.get("cause") or answer["error"]["kind"]

    assert run("-", stdin=xid(79)) == (0, "hardware.gpu_lost")
    assert run() == (2, "gpu_nothing_given")
    assert run("--all", "--node", "a") == (2, "gpu_node_and_all")
    assert run("--node", "../secrets") == (2, "gpu_bad_node_name")
    assert run("-", "--timezone", "Mars") == (2, "gpu_bad_timezone")
    assert run("--node", "gpu-7") == (2, "gpu_no_source")
    assert run("-", "--platform", "lsf") == (2, "unknown_platform")
    assert run("-", "--gpus", "0") == (2, "gpu_bad_count")


async def test_the_tool_takes_text_and_reads_only_its_folders(tmp_path):
    (tmp_path / "dmesg").write_text(xid(79), encoding="utf-8")
    verdict = await tools.answer("diagnose_gpu_node", text=xid(79), node="gpu-7")

    assert verdict["isolation"] == "node" and verdict["report"] == verdict["text"]
    assert (await tools.answer("diagnose_gpu_node", Settings(log_folders=[tmp_path]), paths=["dmesg"]))["drain"]
    assert "outside" in await tools.error(
        "diagnose_gpu_node", Settings(log_folders=[]), paths=[str(tmp_path / "dmesg")]
    )


def test_the_demo_confirms_a_bad_card_and_names_the_jobs():
    verdict = json.loads(CliRunner().invoke(trainsleuth, ["demo", "gpu", "--json"]).stdout)

    assert (gist(verdict), outcome(verdict)) == (("hardware.gpu_memory", "hardware", "gpu", True), "confirmed")
    assert [(job["tolerates_cordon"], job["elastic"]) for job in verdict["gpu_node"]["jobs"]] == [
        (True, False),
        (False, True),
    ]


async def test_the_command_and_the_tool_pass_on_every_option_alike():
    options = {"node": "gpu-7", "gpus": 8, "timezone": "+08:00", "job_id": "llm", "platform": "slurm"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    text = smi(cards=range(6))

    printed = (
        await asyncio.to_thread(CliRunner().invoke, trainsleuth, ["gpu", "-", *flags, "--lang=zh"], input=text)
    ).stdout
    result = await tools.call(TOOL, text=text, **options, language="zh")

    assert printed.replace("`stdin`", "`text`").strip() == result.content[0].text.strip()
    assert all(each in printed for each in ("6/8", "llm", "2026-03-09T10:00:00+08:00", "sbatch --exclude=gpu-7"))


@pytest.mark.parametrize("arguments", [{"node": "gpu-7"}, {"all": True}])
async def test_a_server_confined_to_workspaces_reads_no_cluster_but_takes_text(arguments):
    settings = Settings(scope=Scope(workspaces=frozenset({"1"})))

    assert "reads no Kubernetes cluster" in await tools.error(TOOL, settings, **arguments)
    assert (await tools.answer(TOOL, settings, text=xid(79), **arguments))["coverage"]["gaps"] == []


async def test_over_http_files_and_other_identities_are_off(tmp_path, monkeypatch):
    (tmp_path / "dmesg").write_text(xid(79), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    refused = [{"paths": [path]} for path in ("dmesg", str(tmp_path), "-")] + [{"text": xid(79), "context": "other"}]

    with serving() as service:
        async with service.client() as client:
            results = [await client.call_tool(TOOL, arguments) for arguments in refused]
            pasted = await client.call_tool(TOOL, {"text": xid(79)})

    assert all(each.is_error and "Xid" not in each.content[0].text for each in results)
    assert pasted.structured_content["cause"] == "hardware.gpu_lost"


async def test_a_link_out_of_the_allowed_folder_is_not_followed(tmp_path):
    (tmp_path / "open").mkdir()
    (tmp_path / "private.json").write_text(xid(79), encoding="utf-8")
    (tmp_path / "open/link.json").symlink_to(tmp_path / "private.json")
    (tmp_path / "open/smi.txt").write_text(smi(), encoding="utf-8")

    verdict = await tools.answer(TOOL, Settings(log_folders=[tmp_path / "open"]), paths=["."])

    assert (verdict["cause"], verdict["coverage"]["gaps"][0]["kind"]) == ("none", "outside_log_folders")
