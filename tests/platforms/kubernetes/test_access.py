import json
import os
import socket
import sys
import tempfile
import threading
from base64 import b64decode, b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
import yaml
from mcp import Client

from tests.support import kubernetes as bed
from tests.support.kubernetes import situations, users
from tests.support.kubernetes.calls import GPU_OOM, ROLE, answer, command, diagnose, gaps, refusal, workloads
from trainsleuth import __version__
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.platforms import gate, transport
from trainsleuth.platforms.kubernetes import api, kinds, kubeconfig, plugin, routes
from trainsleuth.platforms.recording import Recorder

LEAKED = "hf_" + "aB3x" * 9


@pytest.fixture
def job_id(kube):
    return bed.pod(kube).id


def edit(kube, change):
    config = json.loads(kube.kubeconfig.read_text(encoding="utf-8"))
    change(config)
    kube.kubeconfig.write_text(yaml.safe_dump(config), encoding="utf-8")
    return config


def sign_in_with_plugin(kube, source, **fields):
    entry = {"command": sys.executable, "args": ["-c", source], **fields}
    kube.sign_in(users.User("plugin", {"exec": entry}))


@pytest.mark.parametrize("version", [None, "v1", "v1beta1"])
@pytest.mark.parametrize("make_user", [users.admin, users.viewer])
def test_certificates_and_tokens_work_directly_and_through_a_plugin(
    kube, job_id, make_user, version, tmp_path, monkeypatch
):
    user = make_user(kube)
    kube.sign_in(users.through_plugin(kube, user, version) if version else user)
    before = kube.kubeconfig.read_bytes()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert answer("show", "job", job_id)["name"] == "llm"
    left = [path for path in tmp_path.iterdir() if not path.name.startswith("_jinja2-cache")]
    assert (kube.kubeconfig.read_bytes(), left) == (before, [])


def test_files_are_merged_and_relative_paths_start_from_their_own_file(kube, job_id, tmp_path, monkeypatch):
    config = edit(kube, lambda config: None)
    server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    (keys := tmp_path / "keys").mkdir()
    for entry, name in [(server, "certificate-authority"), (user, "client-certificate"), (user, "client-key")]:
        (keys / name).write_bytes(b64decode(entry.pop(f"{name}-data")))
        entry[name] = name
    first = {"current-context": "test", "contexts": config["contexts"]}
    shadowed = [{"name": "test", "context": {"cluster": "absent"}}]
    (tmp_path / "first").write_text(yaml.safe_dump(first), encoding="utf-16")
    (keys / "second").write_text(yaml.safe_dump(config | {"current-context": "x", "contexts": shadowed}), "utf-8")
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", tmp_path / "first", keys / "second"]))
    )
    assert answer("show", "job", "llm")["namespace"] == kube.namespace


def test_a_token_file_and_impersonation(kube, tmp_path):
    job = situations.too_large(kube)
    admin, viewer = kube.user, users.viewer(kube)
    (tmp_path / "token").write_text(viewer.credentials["token"] + "\n", encoding="utf-8")
    for credentials in ({"tokenFile": str(tmp_path / "token")}, admin.credentials | {"as": viewer.name}):
        kube.sign_in(users.User("either", credentials))
        assert ("node", "forbidden") in gaps(diagnose(job))


def test_inside_a_pod_the_service_account_is_used(kube, job_id, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(users.viewer(kube).credentials["token"], encoding="utf-8")
    (tmp_path / "namespace").write_text(kube.namespace, encoding="utf-8")
    (tmp_path / "ca.crt").write_bytes(kube.cluster.authority.cert_pem.bytes())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", kube.cluster.url.rpartition(":")[2])
    kube.kubeconfig.unlink()
    assert answer("show", "job", "llm")["job_id"] == f"{kube.namespace}/pod/llm"


def test_an_unreachable_server_names_the_context(kube, job_id):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kube.sign_in(kube.user, server=f"https://127.0.0.1:{closed.getsockname()[1]}")
        kind, message = refusal("diagnose", job_id)
    assert (kind, "context `test`" in message) == ("cluster_unreachable", True)


def test_the_kubeconfigs_proxy_is_not_gone_around(kube, job_id):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kube.sign_in(kube.user, **{"proxy-url": f"http://user:plain@127.0.0.1:{closed.getsockname()[1]}"})
        kind, message = refusal("diagnose", job_id)
    assert (kind, "plain" in message, kube.requests()) == ("cluster_unreachable", False, [])


def test_a_server_that_never_answers_is_given_up_on(kube, job_id, monkeypatch):
    monkeypatch.setattr(transport, "REQUEST_SECONDS", 0.1)
    monkeypatch.setattr(gate, "ATTEMPTS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        kube.sign_in(kube.user, server=f"http://127.0.0.1:{silent.getsockname()[1]}")
        kind, message = refusal("diagnose", job_id)
    assert (kind, "no complete reply" in message) == ("cluster_unreachable", True)


def test_a_web_server_in_place_of_the_api_is_named_and_is_sent_no_token(kube, job_id):
    seen = []

    class Portal(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["authorization"])
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n<html>Log in</html>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Portal) as portal:
        threading.Thread(target=portal.serve_forever, daemon=True).start()
        kube.sign_in(users.viewer(kube), server=f"http://127.0.0.1:{portal.server_port}")
        kind, _ = refusal("diagnose", job_id)
        portal.shutdown()
    assert (kind, set(seen)) == ("not_an_api_server", {None})


def test_a_certificate_from_another_authority_or_for_another_name_is_refused(kube, job_id):
    other = {"certificate-authority-data": b64encode(trustme.CA().cert_pem.bytes()).decode()}
    for fields in (other, {"tls-server-name": "other.invalid"}):
        kube.sign_in(kube.user, **fields)
        assert refusal("diagnose", job_id)[0] == "cluster_untrusted"
    assert kube.requests() == []
    kube.sign_in(kube.user, **{"certificate-authority-data": None, "insecure-skip-tls-verify": True})
    assert answer("show", "job", job_id)["name"] == "llm"


def test_expired_wrong_and_absent_credentials_are_told_from_a_denial(kube, job_id):
    for user in (users.admin(kube, expired=True), users.User("x", {"token": "wrong"}), users.User("x", {})):
        kube.sign_in(user)
        assert refusal("diagnose", job_id)[0] == "credentials_rejected"


@pytest.mark.parametrize(
    ("source", "fields", "kind"),
    [
        ("import subprocess, sys, time; subprocess.Popen(['sleep', '60']); time.sleep(60)", {}, "plugin_timeout"),
        (f"import sys; print('{LEAKED} plain'); sys.exit('plain')", {}, "plugin_failed"),
        ("print('plain')", {}, "plugin_output"),
        ("input()", {}, "plugin_failed"),
        ("while True: print('plain' * 1000)", {}, "plugin_output"),
        ("", {"command": "no-such-plugin"}, "plugin_missing"),
        ("", {"interactiveMode": "Always"}, "plugin_interactive"),
    ],
)
def test_a_plugin_that_misbehaves_is_named_and_its_output_is_not_shown(kube, monkeypatch, source, fields, kind):
    monkeypatch.setattr(plugin, "PLUGIN_SECONDS", 0.5 if kind == "plugin_timeout" else 20)
    sign_in_with_plugin(kube, source, **fields)
    found, message = refusal("diagnose", f"{kube.namespace}/llm")
    assert (found, "plain" in message) == (kind, False)


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda config: config.pop("current-context"), "no_current_context"),
        (lambda config: config.update({"current-context": "prod"}), "context_not_found"),
        (lambda config: config.update(users=None), "context_incomplete"),
        (lambda config: config.update(clusters="plain"), "kubeconfig_invalid"),
        (lambda config: config["users"][0].update(user={"token": "plain\ntext"}), "kubeconfig_value"),
        (lambda config: config["users"][0]["user"].pop("client-key-data"), "kubeconfig_value"),
        (lambda config: config["users"][0].update(user={"tokenFile": "absent"}), "credential_file"),
        (lambda config: config["users"][0].update(user={"auth-provider": {"name": "gcp"}}), "provider_unsupported"),
        (lambda config: config["clusters"][0]["cluster"].update(server=""), "kubeconfig_value"),
    ],
)
def test_a_fault_in_the_kubeconfig_is_named_without_its_contents(kube, change, kind):
    edit(kube, change)
    found, message = refusal("diagnose", f"{kube.namespace}/llm")
    assert (found, "plain" in message) == (kind, False)


def test_a_wrong_context_lists_the_right_ones(kube, job_id):
    assert refusal("diagnose", job_id, "--context", "prod")[1].endswith("Choose one of `test`.")


def test_without_a_kubeconfig_the_message_says_so(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert (refusal("diagnose", "team/llm")[0], refusal("jobs")[0]) == ("no_kubeconfig", "platform_needed")


def exercise(kube):
    """Every operation, on jobs that between them reach every resource."""
    bed.volcano_queue(kube)
    bed.local_queue(kube, bed.cluster_queue(kube))
    bed.nodes(kube, 2)
    failed = bed.ray_job(kube, "failed", workers=1)
    head = failed.run()[0]
    failed.submitter.pods()[0].log(GPU_OOM).exit(1)
    bed.workload(bed.train_job(kube, "queued", suspend=True)).lack_quota(8)
    bed.volcano_job(kube, "held", held="queue resource quota insufficient")
    bed.mpi_job(kube, "unplaced").pods()
    bed.pod(kube, "lab-0", labels={"notebook-name": "lab"})
    situations.resource_quota(kube, {"count/pods": "0"})
    bed.pytorch_job(kube, "refused")
    verdicts = [diagnose(f"{kube.namespace}/{name}") for name in (head.name, "queued", "held", "unplaced", "refused")]
    for what in ("job", "events", "logs", "sanity", "quota"):
        command("show", what, failed.id)
    command("jobs", "--mine")
    assert [gap.source for gap in workloads().gaps] == ["utilisation"]
    return verdicts, answer("check", "--platform", "kubernetes")["platforms"][0]


def test_the_shipped_role_is_enough_and_the_audit_log_shows_only_reads(kube):
    kube.create("Secret", "wandb", stringData={"key": LEAKED})
    kube.sign_in(users.role_holder(kube, ROLE))
    verdicts, setup = exercise(kube)
    assert [each["cause"] for each in verdicts] == [
        *("runtime.gpu_oom", "resource.quota", "resource.quota", "resource.capacity", "resource.quota")
    ]
    assert [gaps(each) for each in verdicts] == [set()] * 5
    assert {each["outcome"] for each in setup["permissions"]} == {"permitted"}
    requests = kube.requests()
    assert {(each.verb, each.user_agent) for each in requests} == {
        (verb, f"trainsleuth/{__version__}") for verb in ("get", "list")
    }
    rules = yaml.safe_load(ROLE.read_text(encoding="utf-8"))["rules"]
    granted = {(verb, name) for rule in rules for verb in rule["verbs"] for name in rule["resources"]}
    assert {(each.verb, each.resource) for each in requests if each.resource} == granted
    assert 403 not in {each.status for each in requests}


def test_the_role_and_the_routes_name_the_same_resources():
    rules = yaml.safe_load(ROLE.read_text(encoding="utf-8"))["rules"]
    granted = {(group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}
    assert granted == {("", "pods/log"), *((each.group, each.plural) for each in kinds.RESOURCES)}
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list"}
    assert not any("watch" in route.parameters or "follow" in route.parameters for route in routes.ROUTES)


def test_check_tells_a_viewer_what_a_diagnosis_goes_without(kube):
    kube.sign_in(users.viewer(kube))
    result = answer("check")
    outcomes = {each["action"]: each["outcome"] for each in result["platforms"][1]["permissions"]}
    assert (result["ready"], outcomes["get pods/log"], outcomes["list nodes"]) == (True, "permitted", "denied")
    assert ["trainsleuth-reader.yaml" in step for step in result["next_steps"]] == [True]
    assert kube.user.credentials["token"] not in command("check") + command("check", "--lang", "zh")


def test_a_recording_holds_no_secret_and_replays_without_the_cluster(kube, tmp_path):
    bed.nodes(kube, 2)
    container = {"env": [{"name": "NOTE", "value": "plain-env"}], "command": ["python", "plain-argument"]}
    job = bed.pytorch_job(kube, container=container)
    job.patch(metadata={"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "plain-annotation"}})
    key = "-----BEGIN PRIVATE KEY-----\n" + "plainKEY" * 8 + "\n-----END PRIVATE KEY-----"
    user = kube.sign_in(users.role_holder(kube, ROLE))
    job.run()[1].log(f"using {LEAKED}\n{key}\n{user.credentials['token']}\n{GPU_OOM}").exit(1)
    job.mark("Failed")
    live = command("diagnose", job.id, "--record", tmp_path / "job.json")
    recorded = (tmp_path / "job.json").read_text(encoding="utf-8")
    for secret in ("plain", LEAKED, user.credentials["token"], "127.0.0.1"):
        assert secret not in recorded
    kube.kubeconfig.unlink()
    for words in ([], ["llm"], [f"{kube.namespace}/pytorchjob/llm"]):
        assert command("diagnose", *words, "--replay", tmp_path / "job.json") in live
    assert (
        len(
            answer("show", "logs", "--pod-id", "worker-0", "--max-lines", 2, "--replay", tmp_path / "job.json")["lines"]
        )
        == 2
    )
    assert refusal("diagnose", "other/llm", "--replay", tmp_path / "job.json")[0] == "job_not_recorded"


def traffic(recorder):
    """Without the replies about a node's events: the node controller adds one in its own time."""
    return sorted(
        repr(each.request if "involvedObject.kind=Node" in each.request.query.get("fieldSelector", "") else each)
        for each in recorder.exchanges
    )


def test_a_crowded_namespace_costs_nothing_more(kube):
    bed.nodes(kube, 2)
    job = bed.pytorch_job(kube)
    job.run()[1].log(GPU_OOM).exit(1)
    job.mark("Failed")
    alone, crowded = Recorder(), Recorder()
    diagnose(job, recorder=alone)
    bed.crowd(kube, 600, events=True)
    diagnose(job, recorder=crowded)
    assert traffic(crowded) == traffic(alone)


def test_a_listing_is_read_a_page_at_a_time(kube, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    job = bed.pytorch_job(kube, pods=5)
    assert len(answer("show", "job", job.id)["pods"]) == 5
    assert sum("continue" in each.query for each in kube.requests() if each.resource == "pods") == 2


def test_a_quotas_holders_are_not_worth_a_crowded_namespaces_pods(kube):
    job = situations.quota_exceeded(kube)
    bed.crowd(kube, 600)
    recorder = Recorder()
    verdict = diagnose(job, recorder=recorder)
    assert (verdict["cause"], gaps(verdict)) == ("resource.quota", {("holders", "too_many_objects")})
    assert sum(len(each.reply.body.get("items", [])) for each in recorder.exchanges if "pods" in each.request.path) == 1


async def test_the_mcp_tools_take_a_context_and_a_namespace(kube):
    job = situations.too_large(kube)
    async with Client(build_server(Settings())) as client:
        listed = await client.call_tool("list_jobs", {"context": "test", "namespace": kube.namespace})
        [row] = listed.structured_content["jobs"]
        verdict = await client.call_tool("diagnose_job", {"job_id": row["job_id"], "context": "test"})
        wrong = await client.call_tool("get_job", {"job_id": job.id, "context": "prod"})
        setup = await client.call_tool("check_setup", {"namespace": kube.namespace})
    assert (verdict.structured_content["cause"], wrong.is_error) == ("config.placement", True)
    assert [each["platform"] for each in setup.structured_content["platforms"]] == ["kubernetes"]
