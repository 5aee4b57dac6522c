"""Launch records: drafted, signed and read back."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.preflight import RUN_SCRIPT, command, put, save, signed, task

# Drafted by the version that introduced format 1, for the job of `Files`, and signed. Never regenerate it.
FROZEN = Path(__file__).with_name("launch-record-1.yaml")
ROBOT = {"nodes/2/metadata/labels/rlark.io~node-category": "robot"}
LACKS_REGISTRY = ["image-pullable", "image-entrypoint"]


def drafted(files, *more):
    path = files.folder / "draft.yaml"
    files.report("--init-launch-record", path, *more)
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def checked(files, record):
    return files.check("--launch-record", save(files.folder / "launch.yaml", record))


def reopened(answer):
    return {check["id"] for check in answer["checks"] if check["attestation"] == "open"}


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_draft_has_what_can_be_derived_and_attests_nothing(files, language):
    record = drafted(files, "--lang", language)

    rollout = record["launch_manifest"]["tasks"]["rollout"]
    assert (rollout["node_ranks"], rollout["processes"]) == ("1-2", {"rollout": "0-15", "env": "0-15"})
    assert (rollout["digest"], record["launch_manifest"]["outputs"]) == ("sha256:" + "ab" * 32, ["/mnt/data/results"])
    assert list(record["deployment_record"]["tasks"]["rollout"]["nodes"]) == ["rlark-east/n1", "rlark-east/n2"]
    answer = files.check("--launch-record", files.folder / "draft.yaml")
    assert (answer["findings"], answer["attestations"]["attested"]) == ([], 0)
    assert reopened(answer) == record["attestations"].keys()


def test_a_draft_never_replaces_a_file(files):
    path = save(files.folder / "launch.yaml", "signed")

    result = command(*files.arguments(), "--init-launch-record", path)

    assert (result.exit_code, "never overwritten" in result.stderr) == (2, True)
    assert path.read_text(encoding="utf-8") == "signed"


def test_a_record_of_format_1_still_counts(files):
    answer = files.check("--launch-record", FROZEN)

    assert (answer["findings"], answer["attestations"]) == ([], {"needed": 23, "attested": 23})
    assert (answer.ids("needs_attestation"), answer.ids("not_checked")) == ([], LACKS_REGISTRY)


def test_values_that_yaml_could_change_come_back_the_same(files):
    values = ["1e3", "010", "1:30", "yes", "", "null", " a", "a\n\n b ", "2026-01-01", "训练", "# x", "a\tb", "x" * 300]
    env = [{"name": f"V{index}", "value": value} for index, value in enumerate(values)]
    files.change({"second/main/env": env, "config/more": [*values, 3e-4, 1e20, None, {}, {"1": True}, 2**70]})
    files.job = json.dumps(files.job)
    drafted(files)

    assert files.check("--launch-record", files.folder / "draft.yaml")["findings"] == []


@pytest.mark.parametrize(
    ("change", "field", "lapses", "stays"),
    [
        ({"second/main/image": "rlinf@sha256:" + "cd" * 32}, "image", "image-tools", "host-paths"),
        ({"second/pod/volumes/0/hostPath/path": "/other"}, "mounts./mnt/data", "host-paths", "image-tools"),
        ({"second/main/resources/requests/cpu": "8"}, "resources.cpu", "node-fit", "image-tools"),
        ({"second/main/env/+": {"name": "A", "value": "b"}}, "env.A", "no-secrets", "host-paths"),
        ({"first/runScript": f"ulimit -n 9999\n{RUN_SCRIPT}"}, "run_script", "startup-check", "host-paths"),
        ({"second/nodeSelector/rlark.io~cluster-id": "rlark-east"}, "selector.rlark.io/cluster-id", "network", None),
        ({"config/actor/micro_batch_size": 8}, "config.actor.micro_batch_size", "launch-config", "host-paths"),
        ({"job/metadata/name": "ppo-2"}, "metadata.name", "host-paths", "no-trial-run"),
        ({"job/spec/tasks/+": task("more", gpus=0, selector={"pool": "actor"})}, "tasks", "image-tools", None),
        ({"second/pod/hostIPC": True}, "spec", "records-linked", "image-tools"),
    ],
)
def test_drift_is_shown_and_reopens_what_rested_on_it(files, change, field, lapses, stays):
    record = signed(drafted(files))

    answer = checked(files.change(change), record)

    assert answer.finding("drift")["problem"].startswith(f"`{field}` is ")
    assert (lapses in reopened(answer), stays in reopened(answer)) == (True, False)


def test_a_record_still_counts_when_the_nodes_fill_up_or_are_not_given(files):
    record = signed(drafted(files))

    assert reopened(checked(files.change({"nodes/0/status/used/cpu": "8"}), record)) == set()
    assert reopened(checked(files.change({"nodes": None}), record)) == set()


def test_a_robot_job_fails_until_it_is_attested_and_again_after_any_change(files):
    draft = drafted(files.change(ROBOT))

    assert checked(files, draft).ids("fail") == ["robot-safety"]
    assert checked(files, signed(draft)).check("robot-safety")["status"] == "pass"
    changed = checked(files.change({"config/actor/micro_batch_size": 8}), signed(draft))
    assert "has changed since" in changed.finding("robot_unapproved")["problem"]


@pytest.mark.parametrize("name", [True, False, "TODO", " ", "<your name>", "待定", [], 1])
def test_an_approval_needs_a_name(files, name):
    record = signed(drafted(files.change(ROBOT)))
    record["attestations"]["robot-safety"]["attested_by"] = name

    assert checked(files, record).ids("fail") == ["robot-safety"]


@pytest.mark.parametrize(
    ("path", "value", "rule"),
    [
        ("launch_manifest/deployment_record", "another", "records_unlinked"),
        ("launch_manifest/code/ref", None, "record_blank"),
        ("attestations/network/attested_by", True, "attestation_unnamed"),
        ("attestations/network", "done", "attestation_unnamed"),
    ],
)
def test_a_record_that_is_filled_in_badly_warns(files, path, value, rule):
    record = signed(drafted(files))
    put(record, path, value)

    assert [found for _, found in checked(files, record).rules("warn")] == [rule]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format", 2, "format `2` (line 1), which this version does not read"),
        ("format", 1.1, "format `1.1`"),
        ("format", ..., "`format` is missing"),
        ("launch_manifest/tasks", ..., "`launch_manifest.tasks` is missing"),
    ],
)
def test_a_later_format_or_another_file_is_refused(files, path, value, message):
    record = drafted(files)
    put(record, path, value)

    result = command(*files.arguments(), "--launch-record", save(files.folder / "launch.yaml", record))

    assert (result.exit_code, message in result.stderr) == (2, True)
