"""What is asked of others: a real registry on loopback, and a stand-in for RLark's gateway."""

import pytest
import yaml

from tests.support import tools
from tests.support.faults import FaultProxy
from tests.support.preflight import Answer, save, signed
from tests.support.registry import running_registry
from trainsleuth.mcp_server.settings import Settings

CLAIM = {"name": "data", "persistentVolumeClaim": {"claimName": "out"}}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


def using(files, image):
    return files.change({"first/main/image": image, "second/main/image": image})


def signed_record(files):
    files.report("--registry", "--init-launch-record", files.folder / "draft.yaml")
    draft = yaml.safe_load((files.folder / "draft.yaml").read_text(encoding="utf-8"))
    return save(files.folder / "launch.yaml", signed(draft))


def test_with_every_input_and_attestation_a_job_is_ready(files, registry):
    image = registry.push("rl/ready", "v1")
    record = signed_record(using(files, f"{image.name}@{image.digest}"))

    answer = files.check("--registry", "--launch-record", record, "--strict")

    assert (len(answer.ids("pass")), answer["outcome"], answer.exit_code) == (43, "ready", 0)
    assert files.report("--registry", "--launch-record", record).startswith("## Ready: `ppo-1`")


def test_a_tag_that_has_moved_is_drift(files, registry):
    record = signed_record(using(files, registry.push("rl/moving", "v1").name))
    moved = registry.push("rl/moving", "v1", env=["NEW=1"])

    answer = files.check("--registry", "--launch-record", record)

    assert moved.digest in answer.finding("drift")["problem"]
    assert moved.digest in answer.finding("image_unpinned")["fix"]
    assert answer.check("image-tools")["status"] == "needs_attestation"


def test_a_missing_tag_fails_only_its_own_check(files, registry):
    answer = using(files, registry.push("rl/rlinf", "v1").name.replace(":v1", ":v2")).check("--registry")

    assert (answer.rules("fail"), answer.exit_code) == ([("image-pullable", "image_missing")], 1)


@pytest.mark.parametrize(("built", "failures"), [(["arm64"], ["image-pullable"]), (["arm64", "amd64"], [])])
def test_an_image_has_to_be_built_for_the_nodes(files, registry, built, failures):
    image = registry.push("rl/built", "v1", architectures=built)

    assert using(files, image.name).check("--registry").ids("fail") == failures


def test_the_image_gives_its_entry_point_and_working_directory(files, registry):
    image = registry.push("rl/entry", "v1", entrypoint=["/opt/init.sh"], workdir="/app")
    files.change({"first/runScript": "python train.py --config-name ppo runner.logger.log_path=out"})

    answer = using(files, image.name).check("--registry")

    assert "`/opt/init.sh`" in answer.finding("entrypoint")["problem"]
    assert "`/app/out`" in answer.finding("output_not_kept")["problem"]


async def test_over_mcp_only_a_listed_registry_is_contacted(files, registry):
    registry.push("rl/listed", "v1")
    with FaultProxy(f"http://{registry.host}") as proxy:
        host = proxy.url.removeprefix("http://")
        job = yaml.safe_dump(using(files, f"{host}/rl/listed:absent").job)

        for listed in ([], [registry.host]):
            answer = Answer(await tools.answer("preflight_check", Settings(registries=listed), job=job, registry=True))
            assert (answer.check("image-pullable")["lacks"], proxy.requests) == (["registry"], [])
        await tools.answer("preflight_check", Settings(registries=[host]), job=job)
        assert proxy.requests == []
        answer = Answer(await tools.answer("preflight_check", Settings(registries=[host]), job=job, registry=True))

    assert answer.ids("fail") == ["image-pullable"]


@pytest.fixture
def gateway(rlark, files):
    rlark.nodes += files.nodes
    files.nodes = None
    return rlark


def test_nodes_come_from_the_gateway_unless_a_file_gives_them(files, gateway):
    assert (files.check()["findings"], files.check().check("node-match")["status"]) == ([], "pass")
    files.nodes, gateway.nodes[2]["status"]["used"] = None, {"nvidia.com/gpu": "1"}
    assert files.check().ids("fail") == ["gpu-request"]

    gateway.requests.clear()
    files.change({"nodes": gateway.nodes[:2]})
    assert (files.check().ids("fail"), gateway.requests) == (["node-fit"], [])


@pytest.mark.parametrize(("name", "rule"), [("nas", "class_unlisted"), ("oss", "class_elsewhere")])
def test_the_gateway_gives_the_storage_classes(files, gateway, name, rule):
    files.change({"first/pod/volumes/0": CLAIM, "first/workload/pvcStorageMap/out": name})

    assert files.check().rules("warn") == [("storage-class", rule)]


def test_the_gateway_gives_the_domains(files, gateway):
    gateway.domains = ["lab"]

    assert files.change({"job/spec/domain": "lab"}).check()["findings"] == []
    assert files.change({"job/spec/domain": "labs"}).check().rules("fail") == [("network", "domain_unknown")]


def test_a_gateway_that_refuses_leaves_the_nodes_unchecked(files, gateway):
    gateway.required_header = ("x-api-key", "other")

    answer = files.check()

    assert (answer.check("node-match")["status"], answer.exit_code) == ("not_checked", 0)
    assert "Not read: " in files.report()
