"""Runs every `trainsleuth` command of the docs' shell blocks, on stand-ins that hold the jobs and files it names."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support import kubernetes as bed
from tests.support.demos import RUNS, add_run
from tests.support.registry import running_registry
from tests.support.siflow import make_task
from trainsleuth.cli.main import trainsleuth

ROOT = Path(__file__).parents[1]
DEMOS = ROOT / "server/trainsleuth/bundled/demos"
LOGS = RUNS / "disk-full" / "input"
JOB = "dlc1a2b3c4d5e6f7"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("references/*.md"), *ROOT.glob("skills/*/*.md")]
COMMANDS = sorted(
    {
        shlex.join(shlex.split(command, comments=True))
        for page in PAGES
        for block in re.findall(r"(?s)```sh\n(.*?)```", page.read_text(encoding="utf-8"))
        for command in re.findall(r"(?m)(?:^|\| )trainsleuth (.*)", block)
    }
)


def run(*words):
    # What `dmesg` and `kubectl logs` would pipe in.
    piped = (DEMOS / "gpu/kernel.log" if words[0] == "gpu" else LOGS / "llm-master-0.log").read_bytes()
    return CliRunner().invoke(trainsleuth, words, piped, catch_exceptions=False)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = {"logs": LOGS, "saved": LOGS, "task-logs": LOGS, "dumps": DEMOS / "stacks", "evidence": DEMOS / "gpu"}
    folders |= dict.fromkeys((".", "examples/embodiment/config"), DEMOS / "preflight/config")
    for name, source in folders.items():
        shutil.copytree(source, name, dirs_exist_ok=True)
    for name, source in {
        **dict.fromkeys(("worker-0.log", "train.log"), LOGS / "llm-master-0.log"),
        "worker-1.log": LOGS / "llm-worker-0.log",
        "dmesg.txt": DEMOS / "gpu/kernel.log",
        "job.yaml": DEMOS / "preflight/job.yaml",
        **dict.fromkeys(("nodes.json", "nodes.yaml"), DEMOS / "preflight/nodes.yaml"),
        **dict.fromkeys(("my_ppo.yaml", "examples/embodiment/config/my_ppo.yaml"), "ppo_pick_place.yaml"),
    }.items():
        shutil.copy(source, name)


@pytest.fixture
def on_pai(pai):
    add_run(pai, "disk-full", job_id=JOB, gpus=3, DisplayName="llm-pretrain")
    add_run(pai, "hang", job_id="dlcyesterday0001", DisplayName="earlier")
    for name, job in {"job": JOB, "today": JOB, "yesterday": "dlcyesterday0001"}.items():
        run("diagnose", job, "--record", f"{name}.json")


@pytest.fixture
def on_siflow(siflow):
    siflow.add(make_task("Failed", name="llm", uuid="0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d"))


@pytest.fixture
def on_rlark(rlark):
    rlark.add_job()


@pytest.fixture(scope="module")
def research(cluster):
    with bed.Sandbox(cluster, "research") as kube:
        bed.node(kube, "gpu-7")
        bed.pytorch_job(kube, "llm-pretrain", gpus=4).run()
        saved = kube.kubectl("get", "pytorchjobs,pods,events", "-o", "yaml")
        manifest = kube.kubectl("get", "pytorchjob", "llm-pretrain", "-o", "yaml")
        bed.pytorch_job(kube, "llm")
        kube.kubectl("config", "rename-context", kube.kubectl("config", "current-context").strip(), "research")
        yield kube, saved, manifest


@pytest.fixture
def on_kubernetes(research, monkeypatch):
    kube, saved, manifest = research
    monkeypatch.setenv("KUBECONFIG", str(kube.kubeconfig))
    Path("job").mkdir()
    Path("job/objects.yaml").write_text(saved, encoding="utf-8")
    Path("pytorchjob.yaml").write_text(manifest, encoding="utf-8")


@pytest.fixture
def with_registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as registry:
        job, image = Path("job.yaml"), registry.push("rl/rlinf", "0.3")
        job.write_text(re.sub(r"(?<=image: ).*", image.name, job.read_text(encoding="utf-8")), encoding="utf-8")
        yield


SURROUNDINGS = {
    r"--registry": "with_registry",
    r"siflow|--cluster": "on_siflow",
    r"rlark": "on_rlark",
    r"research|^gpu .*--(node|all)| job/|kubernetes": "on_kubernetes",
    r"": "on_pai",
}


@pytest.mark.parametrize("command", [command for command in COMMANDS if not command.startswith("serve")])
def test_a_command_in_the_docs_gives_an_answer(command, files, request):
    request.getfixturevalue(next(name for pattern, name in SURROUNDINGS.items() if re.search(pattern, command)))
    words = [JOB if word == "JOB" else word for word in shlex.split(command)]
    if "--launch-record" in words:
        run(*(word.replace("--launch-record", "--init-launch-record") for word in words))

    result = run(*words)

    # The jobs that are checked before submission have faults.
    assert result.exit_code == (1 if words[0] == "preflight" and "## Blocked" in result.output else 0), result.output
    assert result.output.strip()


@pytest.mark.parametrize("command", [command for command in COMMANDS if command.startswith("serve")])
def test_a_server_in_the_docs_is_set_up_as_written(command, files, on_pai, monkeypatch):
    """It is not started, since one listens beyond the loopback."""
    started = []
    monkeypatch.setenv("TRAINSLEUTH_HTTP_TOKEN", "a" * 64)
    monkeypatch.setattr("trainsleuth.mcp_server.http.serve_http", lambda settings, listener: started.append(settings))
    monkeypatch.setattr("trainsleuth.mcp_server.guarded.GuardedServer.run", lambda server: started.append(server))

    result = run(*shlex.split(command))

    assert (result.exit_code, len(started)) == (0, 1), result.output
