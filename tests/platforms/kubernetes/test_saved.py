import gzip
import json
import subprocess
import sys

import pytest
import yaml

from tests.support import kubernetes as bed
from tests.support.kubernetes import situations
from tests.support.kubernetes.calls import GPU_OOM, PEER_LOST, RUNS, answer, command, diagnose, gaps, refusal
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.platforms.kubernetes import documents

EVERYTHING = "pytorchjobs,jobs.batch,pods,events,resourcequotas,nodes"
LEAKED = "hf_" + "aB3x" * 9


@pytest.fixture(scope="module")
def dump(cluster):
    """What kubectl prints for a job whose worker was killed for memory."""
    with bed.Sandbox(cluster) as kube:
        bed.nodes(kube, 2)
        job = bed.pytorch_job(kube, container={"env": [{"name": "NOTE", "value": "plain-env"}]})
        master, worker = job.run()
        worker.exit(137, "OOMKilled", f"token {LEAKED}")
        master.exit(1)
        job.mark("Failed")
        return kube.kubectl("get", EVERYTHING, "-o", "yaml")


def items(dump):
    return yaml.load(dump, yaml.CSafeLoader)["items"]


def as_json(value):
    return json.dumps(value, indent=4, default=str)


def is_the_kill(verdict):
    shown = json.dumps(verdict)
    found = (verdict["cause"], verdict["culprit"]["pod"], verdict["job_name"])
    return found == ("runtime.host_oom", "llm-worker-0", "llm") and LEAKED not in shown and "plain-env" not in shown


FORMS = {
    "list": lambda dump: dump.encode(),
    "powershell": lambda dump: dump.replace("\n", "\r\n").encode("utf-16"),
    "notepad": lambda dump: ("# saved by hand\r\n" + dump.replace("\n", "\r\n")).encode("utf-8-sig"),
    "chat": lambda dump: f"```yaml\n{dump}```\n".encode(),
    "documents": lambda dump: yaml.safe_dump_all(items(dump), explicit_start=True).encode(),
    "appended": lambda dump: "".join(map(yaml.safe_dump, items(dump))).encode(),
    "json": lambda dump: as_json({"apiVersion": "v1", "items": items(dump), "kind": "List"}).encode(),
    "appended json": lambda dump: "\n".join(map(as_json, items(dump))).encode(),
    "json array": lambda dump: as_json(items(dump)).encode(),
    "pods alone": lambda dump: yaml.safe_dump_all(each for each in items(dump) if each["kind"] == "Pod").encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("words", [("diagnose", "-f"), ("logs",)], ids=["diagnose", "logs"])
def test_every_form_of_output_gives_the_same_answer(dump, tmp_path, form, words):
    (tmp_path / "saved").write_bytes(FORMS[form](dump))
    assert is_the_kill(answer(*words, tmp_path / "saved"))


def test_a_folder_a_gzip_file_standard_input_and_pasted_text(dump, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    for number, item in enumerate(items(dump)):
        (folder / f"{number}.yaml").write_text(yaml.safe_dump(item), encoding="utf-8")
    (tmp_path / "all.yaml.gz").write_bytes(gzip.compress(dump.encode()))
    assert is_the_kill(answer("logs", folder))
    assert is_the_kill(answer("diagnose", "llm", "-f", tmp_path / "all.yaml.gz", "-f", folder))
    for words in (["diagnose", "-f", "-"], ["logs", "-"]):
        piped = subprocess.run(
            [sys.executable, "-m", "trainsleuth", *words, "--json"],
            input=dump.encode(),
            capture_output=True,
            check=True,
        )
        assert is_the_kill(json.loads(piped.stdout))
    assert diagnose_logs(text=dump, matcher=bundled_matcher()).cause == "runtime.host_oom"


def test_the_servers_folders_confine_saved_output_too(dump, tmp_path):
    (allowed := tmp_path / "allowed").mkdir()
    (tmp_path / "saved.yaml").write_text(dump, encoding="utf-8")
    (allowed / "link.yaml").symlink_to(tmp_path / "saved.yaml")
    for path in ("../saved.yaml", "link.yaml", "."):
        with pytest.raises(TrainsleuthError, match=r"outside_log_folders|empty_folder"):
            diagnose_logs([path], matcher=bundled_matcher(), allowed=[allowed])


def test_logs_beside_the_output_are_joined_to_their_pods(kube, tmp_path):
    job = bed.job_from_logs(kube, RUNS / "disk-full" / "input")
    (tmp_path / "job.yaml").write_text(kube.kubectl("get", EVERYTHING, "-o", "yaml"), encoding="utf-8")
    without = answer("logs", tmp_path)
    assert (without["cause"], ("logs", "log_not_saved") in gaps(without)) == ("unknown", True)
    live = diagnose(job)
    for pod in job.pods():
        (tmp_path / f"{pod.name}.log").write_text(kube.kubectl("logs", pod.name), encoding="utf-8")
    (merged := tmp_path / ".merged").write_text(
        kube.kubectl("logs", "-l", job.selector, "--prefix", "--tail=-1", "--max-log-requests=1"), encoding="utf-8"
    )
    for paths in ([tmp_path], [tmp_path / "job.yaml", merged]):
        verdict = answer("logs", *paths)
        assert (verdict["cause"], verdict["culprit"]) == ("system.disk_full", live["culprit"])
        assert verdict["coverage"]["pods_read"] == 2


def test_of_two_logs_of_a_pod_that_of_the_failed_run_is_read(kube, tmp_path):
    bed.nodes(kube, 2)
    master, worker = bed.pytorch_job(kube, restartPolicy="OnFailure").run()
    master.crash_loop()
    worker.exit(1).start()
    (tmp_path / "job.json").write_text(kube.kubectl("get", "pytorchjobs,pods", "-o", "json"), encoding="utf-8")
    for name, text in {"master-0": PEER_LOST, "worker-0.previous": GPU_OOM, "worker-0": "KeyError: 'x'"}.items():
        (tmp_path / f"{name}.log").write_text(text, encoding="utf-8")
    verdict = answer("diagnose", "-f", tmp_path)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.gpu_oom", worker.name)


@pytest.mark.parametrize("situation", [situations.quota_exceeded, situations.untolerated_taint, situations.fragmented])
def test_the_one_job_in_trouble_is_chosen_and_gets_the_live_cause(kube, tmp_path, situation):
    live = diagnose(situation(kube))
    (tmp_path / "all.yaml").write_text(kube.kubectl("get", EVERYTHING, "-o", "yaml"), encoding="utf-8")
    saved = answer("diagnose", "-f", tmp_path / "all.yaml")
    assert (saved["job_id"], saved["cause"]) == (live["job_id"], live["cause"])
    assert (saved["queue"]["checks"], saved["queue"]["holders"]) == (live["queue"]["checks"], [])
    assert "Read from saved output" in command("diagnose", "-f", tmp_path / "all.yaml")


def test_several_jobs_in_trouble_are_listed(kube, tmp_path):
    bed.pod(kube, "first")
    bed.pod(kube, "second")
    (path := tmp_path / "pods.yaml").write_text(kube.kubectl("get", "pods", "-o", "yaml"), encoding="utf-8")
    kind, message = refusal("diagnose", "-f", path)
    assert (kind, f"{kube.namespace}/pod/second" in message) == ("several_jobs_saved", True)
    assert answer("diagnose", "second", "-f", path)["job_name"] == "second"
    assert refusal("diagnose", "third", "-f", path)[0] == "no_such_job"


MANIFEST = "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: llm\nspec: {}\n"
BOMB = "apiVersion: v1\na0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 80))


def test_a_manifest_among_logs_is_passed_over(tmp_path):
    (tmp_path / "job.yaml").write_text(MANIFEST, encoding="utf-8")
    (tmp_path / "train.log").write_text(GPU_OOM, encoding="utf-8")
    verdict = answer("logs", tmp_path)
    assert (verdict["cause"], verdict["job_id"], verdict["coverage"]["gaps"]) == ("runtime.gpu_oom", None, [])


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (MANIFEST, "no_job_saved"),
        ("NAME READY STATUS\nllm 0/1 Error\n", "no_job_saved"),
        (BOMB, "document_expands"),
        ("apiVersion: v1\nitems: &a [*a]\n", "document_expands"),
        ("apiVersion: v1\nitems:\n" + "- " * 100_000, "document_expands"),
        ('{"items": ' + "[" * 100_000, "document_invalid"),
        ("apiVersion: v1\nitems: !!python/object/apply:os.getcwd []\n", "document_invalid"),
        (f'apiVersion: v1\nkind: "{LEAKED}\n', "document_invalid"),
        ("apiVersion: v1\n" + "#" * 400_000, "document_too_big"),
    ],
    ids=["manifest", "table", "aliases", "cycle", "deep", "deep json", "tag", "cut short", "oversized"],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, monkeypatch, text, kind):
    monkeypatch.setattr(documents, "DOCUMENT_BYTES", 300_000)
    (tmp_path / "saved.yaml").write_text(text, encoding="utf-8")
    found, message = refusal("diagnose", "-f", tmp_path / "saved.yaml")
    assert (found, LEAKED in message) == (kind, False)


def test_fields_of_the_wrong_type_count_as_unset(tmp_path):
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "llm", "labels": 3},
        "spec": [],
        "status": {"phase": {}},
    }
    (tmp_path / "pod.json").write_text(json.dumps([pod, 3, {"items": [None]}]), encoding="utf-8")
    assert answer("diagnose", "-f", tmp_path / "pod.json")["cause"] == "unknown"


def test_plain_logs_load_neither_yaml_nor_the_platform(tmp_path):
    (tmp_path / "train.log").write_text(GPU_OOM, encoding="utf-8")
    words = [sys.executable, "-X", "importtime", "-m", "trainsleuth", "logs", tmp_path]
    imported = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert (" yaml" in imported, "platforms.kubernetes" in imported) == (False, False)


def test_a_pod_without_a_name_is_refused_for_that(tmp_path):
    (tmp_path / "pod.yaml").write_text("apiVersion: v1\nkind: Pod\nmetadata: {}\nstatus: {phase: Failed}\n", "utf-8")
    kind, message = refusal("diagnose", "-f", tmp_path / "pod.yaml")
    assert (kind, "A Pod in the saved output has no `metadata.name`" in message) == ("saved_without_name", True)
