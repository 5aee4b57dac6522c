"""The built wheel, away from the checkout, started as a desktop client starts it."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support.pai import KEY_ID, REGION, SECRET, make_job

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """Builds the wheel from the source archive, and installs it beside the dependencies that are already here."""
    folder = tmp_path_factory.mktemp("installed")
    uv, python = Path(sys.executable).with_name("uv"), folder / "venv/bin/python"
    offline = ["--offline", "--no-cache", "--quiet"]
    subprocess.run(
        [uv, "build", ROOT, "--no-build-isolation", "--python", sys.executable, "-o", folder, *offline], check=True
    )
    subprocess.run([uv, "venv", folder / "venv", "--python", sys.executable, *offline], check=True)
    subprocess.run([uv, "pip", "install", "--no-deps", "--python", python, *folder.glob("*.whl"), *offline], check=True)
    # A folder named in a .pth file has its own .pth files ignored, so the checkout stays out of reach.
    (next(folder.glob("venv/lib/*/site-packages")) / "dependencies.pth").write_text(
        sysconfig.get_path("purelib"), encoding="utf-8"
    )
    return folder / "venv/bin/trainsleuth"


def bare(command, *arguments):
    return subprocess.run(
        [command, *arguments], cwd="/", env={}, capture_output=True, encoding="utf-8", check=True
    ).stdout


def test_the_wheel_carries_its_demos_templates_and_skill(command, tmp_path):
    assert bare(command, "demo", "crashed", "--lang", "zh").startswith("## 磁盘或存储配额已满：rank 2")
    bare(command, "skill", "install", tmp_path)
    assert (tmp_path / "trainsleuth/references/ram-policies.md").is_file()


async def test_a_desktop_client_s_server_picks_up_new_credentials_without_a_restart(command, pai, scratch_home):
    job = pai.add(make_job("Stopped"))
    server = json.loads(bare(command, "setup", "claude-desktop"))["mcpServers"]["trainsleuth"]
    endpoints = {name: value for name, value in pai.env().items() if name.endswith(("_ENDPOINT", "_DISABLED"))}
    profile = {
        "name": "default",
        "mode": "AK",
        "region_id": REGION,
        "access_key_id": KEY_ID,
        "access_key_secret": SECRET,
    }
    assert server["command"] == str(command)

    async with Client(StdioServerParameters(**server, cwd="/", env={**endpoints, "PATH": ""})) as client:
        before = await client.call_tool("diagnose_job", {"job_id": job.id})
        (scratch_home / ".aliyun").mkdir()
        configuration = json.dumps({"current": "default", "profiles": [profile]})
        (scratch_home / ".aliyun/config.json").write_text(configuration, encoding="utf-8")
        after = await client.call_tool("diagnose_job", {"job_id": job.id})
        any_file = await client.call_tool("diagnose_logs", {"paths": [str(ROOT / "tests/cases/runs/hang/input")]})
        resources = (await client.list_resources()).resources

    assert before.is_error and "No Alibaba Cloud credentials" in before.content[0].text
    assert after.structured_content["scenario"] == "stopped"
    assert any_file.is_error and "outside the folders" in any_file.content[0].text
    assert len(resources) == len(list(ROOT.glob("references/*.md")))
