"""`preflight_check`, as a client calls it."""

import asyncio
import json

import pytest
import yaml

from tests.support import tools
from tests.support.preflight import Answer, save, signed, task
from tests.support.service import serving
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model.scope import Scope

PATHS = {"job": "job.yaml", "config": "config/ppo.yaml", "nodes": "nodes.yaml"}


def texts(files):
    return {name: yaml.safe_dump(getattr(files, name)) for name in PATHS}


async def checked(settings=None, **arguments):
    return Answer(await tools.answer("preflight_check", settings, **arguments))


async def test_paths_and_texts_give_the_command_s_answer(files):
    files.change({"config/actor/global_batch_size": 48})
    report, printed = await asyncio.to_thread(files.report), await asyncio.to_thread(files.check)

    by_path = await checked(Settings(log_folders=[files.folder]), **PATHS)

    assert by_path["text"].strip() == report.strip()
    assert (await checked(**texts(files)))["checks"] == by_path["checks"] == printed["checks"]


async def test_a_config_given_as_text_leaves_its_groups_unchecked(files):
    answer = await checked(**texts(files.change({"config/defaults": ["model/small@actor.model"]})))

    assert (answer["ready"], answer.check("config-valid")["lacks"]) == (True, ["config_groups"])


async def test_a_draft_is_returned_and_counts_once_it_is_signed(files):
    answer = await checked(**texts(files), init_launch_record=True)
    record = signed(yaml.safe_load("\n".join(answer["launch_record"])))

    again = await checked(**texts(files), launch_record=yaml.safe_dump(record))

    assert (again["findings"], again["attestations"]) == ([], {"needed": 23, "attested": 23})


async def test_a_draft_displaces_no_failure(files):
    files.change({"job/metadata/name": "A", "second/role": ..., "first/tensorBoardDir": "/tb", "places/actor": "0-99"})

    answer = await checked(**texts(files), init_launch_record=True)

    assert [check for check, _ in answer.rules("fail")] == ["job-name", "task-roles", "placement", "persistent-output"]


@pytest.mark.parametrize("name", [*PATHS, "launch_record"])
async def test_a_file_outside_the_folders_is_not_read(files, name):
    files.arguments()
    inside = files.folder / "config"
    (inside / "link.yaml").symlink_to(files.folder / "job.yaml")

    for path in ("../job.yaml", "link.yaml", str(files.folder / "job.yaml")):
        message = await tools.error("preflight_check", Settings(log_folders=[inside]), **texts(files) | {name: path})
        assert "--log-dir" in message


@pytest.mark.parametrize(
    "override", ["+outside/x@x=private", "--config-dir OUT +x@x=private", "hydra.searchpath=[OUT] +x@x=private"]
)
async def test_a_script_cannot_lead_the_config_outside_the_folders(files, override):
    outside = save(files.folder / "outside/x/private.yaml", "kept: out-of-reach").parents[1]
    files.job["spec"]["tasks"][0]["runScript"] += " " + override.replace("OUT", str(outside))
    files.change({"config/hydra/searchpath": [f"file://{files.folder}"]}).arguments()
    arguments = {"job": yaml.safe_dump(files.job), "config": "ppo.yaml", "show_config": True}

    confined = await checked(Settings(log_folders=[files.folder / "config"]), **arguments)

    assert "out-of-reach" in json.dumps(
        await checked(Settings(log_folders=[files.folder / "config", files.folder]), **arguments)
    )
    assert "out-of-reach" not in json.dumps(confined)


async def test_over_http_no_file_and_no_variable_of_the_server_is_read(files, monkeypatch):
    files.change({"config/seed": "${oc.env:OURS}", "config/hydra/searchpath": [str(files.folder)]})
    files.change({"config/defaults": ["private@x"]}).arguments()
    files.job["spec"]["tasks"][0]["runScript"] += " +other=$OURS"
    save(files.folder / "private.yaml", "kept: out-of-reach")
    monkeypatch.setenv("OURS", "out-of-reach")
    monkeypatch.chdir(files.folder)

    with serving() as service:
        async with service.client() as client:
            by_path = await client.call_tool("preflight_check", PATHS)
            by_text = await client.call_tool("preflight_check", texts(files) | {"show_config": True})

    assert (by_path.is_error, by_text.is_error) == (True, False)
    assert by_text.structured_content["final_config"]["seed"] == "__unknown__"
    assert "out-of-reach" not in by_text.model_dump_json()


async def test_a_confined_server_does_not_read_the_gateway_or_another_context(files, rlark):
    settings, job = Settings(scope=Scope(frozenset(["1"]), frozenset(["ours"])), is_shared=True), texts(files)["job"]

    assert ((await checked(settings, job=job)).check("node-match")["lacks"], rlark.requests) == (["nodes"], [])
    assert "its own identity" in await tools.error("preflight_check", settings, job=job, context="admin")


@pytest.mark.parametrize("show_config", [False, True])
async def test_a_large_job_with_many_faults_fits_in_a_result(files, show_config):
    files.job["spec"]["tasks"] += [task(f"Task_{index}", gpus=index) for index in range(198)]
    files.change({"config/more": {f"key{index}": "value " * 10 for index in range(500)}})

    answer = await checked(**texts(files), show_config=show_config)

    assert (len(answer["checks"]), answer["ready"]) == (43, False)
    assert answer["finding_count"] > len(answer["findings"]) > 0
    assert answer["findings"][0]["status"] == "fail"
