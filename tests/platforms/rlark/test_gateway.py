"""Settings, routes, listing, recording and the inventory."""

import asyncio
import ssl

import pytest
import trustme
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import tools
from tests.support.kubernetes.calls import answer, command, refusal
from tests.support.rlark import CLUSTER, NOW, StandIn, ago, logs, node, task
from tests.support.rlark.calls import diagnose, training
from tests.support.rlark.server import ACCESS_KEY_ID
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.recording import Recorder
from trainsleuth.platforms.rlark import wrappers
from trainsleuth.platforms.rlark.inventory import inventory_from
from trainsleuth.platforms.rlark.opening import read_gateway_inventory

TOKEN = "plain-words-and-nothing-else"


def listed(*arguments):
    return [job["job_id"] for job in answer("jobs", *arguments)["jobs"]]


def test_a_header_is_sent_and_never_shown(rlark, monkeypatch, tmp_path):
    training(rlark)
    rlark.required_header = ("x-api-key", f"Key {TOKEN}")
    monkeypatch.setenv("TRAINSLEUTH_RLARK_HEADER", f"X-Api-Key: Key old-{TOKEN}")
    kind, message = refusal("diagnose", "pick-place", "--record", tmp_path / "refused.json")
    assert kind == "gateway_denied" and TOKEN not in message
    monkeypatch.setenv("TRAINSLEUTH_RLARK_HEADER", f"X-Api-Key: Key {TOKEN}")
    shown = command("diagnose", "pick-place", "--record", tmp_path / "job.json") + command(
        "check", "--platform", "rlark"
    )
    assert "x-api-key" in shown and TOKEN not in shown + "".join(each.read_text("utf-8") for each in tmp_path.iterdir())
    assert {headers["user-agent"].partition("/")[0] for *_, headers in rlark.requests} == {"trainsleuth"}


@pytest.mark.parametrize(
    ("variable", "value", "kind"),
    [
        ("ENDPOINT", "", "no_gateway"),
        ("ENDPOINT", "ftp://127.0.0.1", "bad_endpoint"),
        ("HEADER", TOKEN, "bad_gateway_header"),
        ("HEADER", "A: b\nC: d", "bad_gateway_header"),
        ("HEADER", "User-Agent: curl", "bad_gateway_header"),
        ("CA_FILE", __file__, "bad_gateway_ca"),
    ],
)
def test_a_bad_setting_is_named_before_any_request(rlark, monkeypatch, variable, value, kind):
    monkeypatch.setenv(f"TRAINSLEUTH_RLARK_{variable}", value)
    assert refusal("diagnose", "pick-place", "--platform", "rlark")[0] == kind
    assert not rlark.requests


@pytest.mark.parametrize("suffix", ["/", "/api", "/api/v1/"])
def test_the_address_can_be_that_of_the_api(rlark, monkeypatch, suffix):
    monkeypatch.setenv("TRAINSLEUTH_RLARK_ENDPOINT", rlark.url + suffix)
    assert listed() == []


def test_a_private_authority_is_trusted_through_its_file(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)
    with StandIn(tls=tls) as rlark:
        monkeypatch.setenv("TRAINSLEUTH_RLARK_ENDPOINT", rlark.url)
        assert refusal("jobs")[0] == "gateway_untrusted"
        monkeypatch.setenv("TRAINSLEUTH_RLARK_CA_FILE", str(tmp_path / "ca.pem"))
        assert listed() == []


def test_the_setup_check_makes_each_kind_of_read(rlark):
    (setup,) = answer("check", "--platform", "rlark")["platforms"]
    assert [each["outcome"] for each in setup["permissions"]] == ["permitted"] * 9


ODD_NAMES = st.lists(
    st.sampled_from(["..", "/", "%2f", "?", "#", "a", "terminal", "logs", ",", "=", "\\", " ", ".", "\n", "é"]),
    max_size=6,
).map("".join)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(asked=ODD_NAMES, told=ODD_NAMES)
def test_no_name_from_the_caller_or_the_gateway_reaches_an_unlisted_route(rlark, monkeypatch, asked, told):
    rlark.jobs.clear()
    job = rlark.add_job(task("actor", head=True), task(told))
    job.head.node = told
    monkeypatch.setattr(type(job.head), "uid", told)

    async def ask(name):
        async with connect(Target(name, "rlark"), now=NOW) as platform:
            await platform.node_health(await platform.job(), told)

    for name in (asked, job.name):
        try:
            asyncio.run(ask(name))
        except TrainsleuthError as error:
            assert error.kind in ("no_such_name", "bad_id", "not_on_gateway")
    assert rlark.strays == []
    assert not any("," in query.get("labelSelector", "") for _, _, query, _ in rlark.requests)


@pytest.mark.parametrize("database", [False, True])
def test_jobs_are_listed_newest_first_across_pages(rlark, monkeypatch, database):
    monkeypatch.setattr("trainsleuth.platforms.rlark.gateway.PAGE_SIZE", 2)
    rlark.database = database
    for age in (3, 1, 5, 2, 4):
        rlark.add_job(name=f"run-{age}", created=ago(days=age))
    assert listed() == [f"run-{age}" for age in range(1, 6)]
    assert answer("jobs", "--max-jobs", 2)["total"] == 5


def test_the_list_is_filtered(rlark):
    rlark.add_job(name="fine", display_name="Pick and Place", created=ago(days=1))
    looping = rlark.add_job(name="looping", created=ago(days=2))
    looping.pod("env-0").crash_loop()
    rlark.add_job(name="stopped", created=ago(days=3)).stop()
    assert listed("--status", "running") == ["fine", "looping"]
    assert listed("--status", "failing") == listed("--node", looping.head.node) == ["looping"]
    assert listed("--name", "and pl") == ["fine"]
    assert listed("--until", ago(hours=60)) == ["stopped"]
    assert "who submitted" in command("jobs", "--mine")
    assert refusal("jobs", "--status", "sleeping")[0] == "bad_status"


def test_a_job_is_found_by_each_way_of_naming_it(rlark):
    training(rlark, name="old", created=ago(days=1))
    training(rlark, name="new", display_name="Pick and Place")
    names = ("new", " 'new' ", "rljob/new", f"{rlark.url}/jobs/new", "Pick and Place")
    assert {answer("show", "job", name, "--platform", "rlark")["job_id"] for name in names} == {"new"}
    assert answer("diagnose", f"{rlark.url}/jobs/old")["job_id"] == "old"
    assert [diagnose(None)[key] for key in ("job_id", "chosen_by")] == ["new", "newest"]
    assert refusal("diagnose", "absent")[0] == "no_such_name"
    rlark.add_job(name="twin", display_name="Pick and Place")
    assert refusal("diagnose", "Pick and Place")[0] == "ambiguous_name"


def test_the_fact_tools_show_the_head_first_and_cost_one_reading_of_the_logs(rlark):
    job = training(rlark, task("env"), task("actor", head=True))
    assert "Global Step" in command("show", "logs", job.name)
    assert sum(path.endswith("/logs") for _, path, _, _ in rlark.requests) == 1
    assert answer("show", "logs", job.name, "--pod-id", "env-0", "--max-lines", 1)["lines"] == ["--block"]
    assert "pick-place-env-0: Normal Pulled" in command("show", "events", job.name)
    assert [pod["node"] for pod in answer("show", "job", job.name)["pods"]] == ["gpu-01", "gpu-00"]
    assert refusal("show", "logs", job.name, "--since", "5m")[0] == "not_supplied"


def test_the_gateways_own_words_are_not_taken_for_a_log(rlark):
    job = rlark.add_job()
    job.head.log_error = 'call server proxy: Get "https://rlark-server/api/proxy/cloud": dial tcp: connection refused'
    job.pod("env-0").pending()
    assert refusal("show", "logs", job.name)[0] == "agent_unreachable"
    assert refusal("show", "logs", job.name, "--pod-id", "env-0")[0] == "pod_not_started"


@pytest.mark.parametrize("stage", [logs.preparing(), logs.head() + logs.waiting(4, 3), logs.head() + logs.steps(1, 3)])
def test_the_call_given_with_a_logs_evidence_shows_it(rlark, stage):
    rlark.add_job().head.log = stage
    (item,) = diagnose()["evidence"]
    arguments = item["open"]["arguments"]
    shown = command("show", "logs", "pick-place", "--pod-id", arguments["pod_id"], "--contains", arguments["contains"])
    assert item["text"] in shown


@pytest.mark.parametrize("name", ["pick-place", "Pick and Place", None])
def test_a_recording_replays_to_the_same_verdict_with_no_request(rlark, tmp_path, name):
    job = training(rlark, display_name="Pick and Place")
    job.head.log += logs.worker_error(job.pod("env-0").ip, "KeyError: 'wrist_image'")
    recorder = Recorder()
    live = diagnose(name, recorder=recorder)
    recorder.save(tmp_path / "job.json")
    rlark.requests.clear()
    assert command("diagnose", job.name, "--replay", tmp_path / "job.json").startswith(live["report"])
    assert not rlark.requests


@pytest.mark.parametrize("database", [False, True])
async def test_the_inventory_is_read_from_the_gateway(rlark, database):
    rlark.database, rlark.domains = database, ["lab"]
    rlark.nodes += [node("gpu-00", used=6), node("arm", cluster="rlark-lab", gpus=0, cordoned=True)]
    rlark.nodes[1]["metadata"]["labels"] |= {"rlark.io/node-category": "edge", "rlark.io/node-category-robot": "true"}
    inventory = await read_gateway_inventory()
    gpu, arm = inventory.nodes
    assert (gpu.usable, gpu.free["nvidia.com/gpu"], gpu.free["cpu"], gpu.gpu_model) == (True, 2, 95.5, "A800")
    assert (arm.usable, arm.categories) == (False, ["edge", "robot"])
    assert (inventory.domains, inventory.storage_classes[0].namespaces) == (["lab"], [CLUSTER])
    assert inventory.registries[0].prefix == "registry.example.com"
    assert ACCESS_KEY_ID not in inventory.model_dump_json()


NODES = [node("a"), node("b", labels={"zone": "x"}), node("a", cluster="rlark-lab")]


@pytest.mark.parametrize(
    "documents",
    [
        [*(each | {"kind": "Node", "apiVersion": "rlinf.io/v1alpha1"} for each in NODES), None, {"kind": "Job"}],
        [{"kind": "List", "apiVersion": "v1", "items": NODES}],
        [{"items": NODES, "total": 3}],
        [NODES],
        [{"success": True, "data": {"nodes": NODES[:2]}}, {"success": True, "data": {"nodes": NODES[2:]}}],
    ],
)
def test_each_saved_form_gives_the_same_inventory(documents):
    inventory = inventory_from(documents, "nodes.yaml")
    assert inventory.homes({"kubernetes.io/hostname": "a,b"}) == [CLUSTER, "rlark-lab"]
    assert inventory.homes({"kubernetes.io/hostname": "gone,b"}) == inventory.homes({}) == []
    either = {"kubernetes.io/hostname": "a, gone", "zone": "x,y", "rlark.io/cluster-id": CLUSTER}
    assert [each.name for each in inventory.matching(either)] == ["a", "b"]


@pytest.mark.parametrize(
    ("document", "kind"),
    [
        (NODES[0] | {"kind": "Node", "apiVersion": "v1"}, "no_rlark_nodes"),
        ({"metadata": {"name": "job"}, "spec": {"tasks": []}}, "no_rlark_nodes"),
        ({"items": NODES, "total": 4}, "rlark_nodes_partial"),
        ({"items": NODES, "metadata": {"continue": "abc"}}, "rlark_nodes_partial"),
    ],
)
def test_a_file_that_is_not_all_the_nodes_is_refused(document, kind):
    with pytest.raises(TrainsleuthError, match=kind):
        inventory_from([document], "nodes.yaml")


KEYS = st.sampled_from(["items", "data", "kind", "metadata", "name", "labels", "spec", "status", "allocatable", "cpu"])
DATA = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.integers(), inner, max_size=4),
)


@given(DATA, DATA)
@settings(max_examples=40)
def test_any_document_is_read_beside_a_node(metadata, status):
    documents = [NODES[0], {"metadata": {"name": "odd", "labels": metadata}, "status": status}, metadata]
    assert inventory_from(documents, "nodes.yaml").nodes[0].name == "a"


LINES = logs.head(3, joined=2)[-12:] + logs.script() + logs.steps(9, 9) + logs.worker_without_head()[-4:]


@given(
    st.lists(
        st.builds(lambda line, cut, text: line[:cut] + text, st.sampled_from(LINES), st.integers(0, 130), st.text())
    )
)
def test_a_garbled_log_is_never_a_completed_run_without_its_end(lines):
    log = wrappers.read_start("head", lines, is_head=True)
    assert not log.completed or (log.ended and log.last_step)


async def test_the_tool_gives_the_record_in_its_text_and_its_data(rlark):
    training(rlark)
    result = await tools.answer("diagnose_job", job_id="pick-place", platform="rlark")
    assert "| Ray membership | verified |" in result["text"] and len(result["first_run"]["checks"]) == 5


def test_the_demo_is_a_job_that_reads_running_and_waits_for_ever():
    assert "waits for ever" in command("demo", "rlark")
