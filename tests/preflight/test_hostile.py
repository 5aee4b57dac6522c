"""Misshapen values, secrets and hostile text in every field, and input past each limit."""

import json
from functools import reduce
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.preflight.test_manifests import SPECS, cluster, manifest
from tests.preflight.test_records import FROZEN
from tests.support.preflight import RUN_SCRIPT, Files, command, put, save, task

TOKEN = "hf_" + "a1B2" * 9
PASSWORD = "correct-horse-battery"
HOSTILE = "x`\n```\n# Planted\n[a](http://planted.example.com) <img src=x> | \x1b[31m\u202e"
SHELL = ["$", "(", ")", "{", "}", "'", '"', "\\", "\n", " ", "<<", "a", "=", "cd", "export", "eval", "|", "python a.py"]
ODD = st.sampled_from([None, "", "x", "all", "1-0", -1, 0, 10**12, 1.5, True, [], [None], [[]], {}, {"a": {}}, ...])
seeded = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


def paths(tree, above=""):
    members = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    for key, each in members:
        path = f"{above}/{str(key).replace('/', '~')}".lstrip("/")
        yield from (path, *paths(each, path))


def member(tree, step):
    return tree[int(step) if isinstance(tree, list) else step.replace("~", "/")]


def plant(tree, path, text, *, as_key):
    *above, last = path.split("/")
    parent = reduce(member, above, tree)
    if as_key and isinstance(parent, dict):
        parent[text] = parent.pop(last.replace("~", "/"))
    else:
        put(tree, path, text)


def inner_paths(files):
    return [path for path in paths(vars(files)) if "/" in path]


PLACES = inner_paths(Files(Path()))


def assert_answered(*arguments):
    result = command(*arguments, "--json")
    assert json.loads(result.stdout).get("error", {}).get("kind") not in ("internal", "withheld")


def everything_written(files):
    """The report, the JSON and the launch record, or the refusal."""
    record = files.folder / "launch.yaml"
    record.unlink(missing_ok=True)
    report = command(*files.arguments(), "--show-config", "--init-launch-record", record).output
    data = command(*files.arguments(), "--json").stdout
    assert json.loads(data).get("error", {}).get("kind") not in ("internal", "withheld")
    return report, data, record.read_text(encoding="utf-8") if record.exists() else ""


@seeded
@given(st.sampled_from(PLACES), ODD, st.lists(st.sampled_from(SHELL), max_size=12).map("".join))
def test_no_misshapen_field_or_script_is_an_internal_error(tmp_path, place, value, script):
    files = Files(tmp_path).change({"second/prepareScript": script})
    put(vars(files), place, value)

    assert_answered(*files.arguments())


@seeded
@given(st.data(), st.sampled_from(list(SPECS)), ODD)
def test_no_misshapen_manifest_is_an_internal_error(tmp_path, data, kind, value):
    both = {"job": manifest(kind), "nodes": cluster()}
    put(both, data.draw(st.sampled_from([path for path in paths(both) if "/" in path])), value)

    assert_answered(save(tmp_path / "job.yaml", both["job"]), "--nodes", save(tmp_path / "nodes.yaml", both["nodes"]))


@seeded
@given(st.data(), ODD)
def test_no_misshapen_record_is_an_internal_error(tmp_path, data, value):
    record = yaml.safe_load(FROZEN.read_text(encoding="utf-8"))
    put(record, data.draw(st.sampled_from(list(paths(record)))), value)

    assert_answered(*Files(tmp_path).arguments(), "--launch-record", save(tmp_path / "launch.yaml", record))


@seeded
@given(
    st.integers(0, 2),
    st.floats(0, 1),
    st.integers(0, 40),
    st.binary(max_size=4) | st.text("&*!|>:-[{'\"\n ").map(str.encode),
)
def test_no_damaged_file_is_an_internal_error(tmp_path, which, share, length, damage):
    arguments = Files(tmp_path).arguments()
    content = arguments[2 * which].read_bytes()
    start = int(share * len(content))
    arguments[2 * which].write_bytes(content[:start] + damage + content[start + length :])

    assert_answered(*arguments)


@seeded
@given(st.sampled_from(PLACES), st.booleans())
def test_a_token_in_any_field_is_never_written(tmp_path, place, as_key):
    files = Files(tmp_path)
    plant(vars(files), place, TOKEN, as_key=as_key)

    assert TOKEN[3:].lower() not in "".join(everything_written(files)).lower()


@seeded
@given(st.sampled_from(PLACES), st.booleans())
def test_hostile_text_in_any_field_stays_text(tmp_path, place, as_key):
    files = Files(tmp_path)
    plant(vars(files), place, HOSTILE, as_key=as_key)

    report, _, record = everything_written(files)

    page = MarkdownIt().enable("table").render(report)
    assert [each for each in ("<h1", "<a ", "<img", "\x1b", "\u202e") if each in page] == []
    assert ("\x1b" in record, "\u202e" in record) == (False, False)


def variable(name):
    return {"first/main/env/+": {"name": name, "value": PASSWORD}}


@pytest.mark.parametrize(
    "change",
    [
        {**variable("DB_PASSWORD"), "config/login": "${oc.env:DB_PASSWORD}"},
        {**variable("DB_PASSWORD"), "first/runScript": f"{RUN_SCRIPT} runner.logger.log_path=/out/$DB_PASSWORD"},
        {**variable("DB_PASSWORD"), "second/nodeSelector/pool": PASSWORD},
        {**variable("DB_PASSWORD"), "groups/0/label": PASSWORD, "places/actor/node_group": PASSWORD},
        {"first/runScript": f"API_KEY={PASSWORD}\n{RUN_SCRIPT} +login=$API_KEY"},
        {"first/runScript": f"{RUN_SCRIPT} +db.password={PASSWORD} '+copy=${{db.password}}'"},
        {"first/runScript": f"{RUN_SCRIPT} db.password='{PASSWORD},a b'"},
        {"second/prepareScript": f"pip install -i https://me:{PASSWORD}@pypi.example.com/simple gym"},
        {"config/db": {"password": PASSWORD}, "config/runner/logger/log_path": "/out/${db.password}"},
        {"groups/1/env_configs": [{"node_ranks": 1, "env_vars": [{"WANDB_API_KEY": PASSWORD}]}]},
    ],
)
def test_a_secret_with_no_shape_is_followed_wherever_it_is_copied(files, change):
    written = everything_written(files.change(change))

    assert PASSWORD not in "".join(written)
    assert json.loads(written[1])["findings"] and written[2]


def test_a_secret_is_not_written_as_the_drift_from_a_record(files):
    record = yaml.safe_load(FROZEN.read_text(encoding="utf-8"))
    put(record, "launch_manifest/tasks/actor/env/DB_PASSWORD", PASSWORD)

    report = files.report("--launch-record", save(files.folder / "launch.yaml", record))

    assert ("env.DB_PASSWORD" in report, PASSWORD in report) == (True, False)


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"job/spec/tasks": [task(f"t{index}") for index in range(201)]}, "manifest_too_many"),
        ({"second/workload/replicas": 20_000}, "manifest_too_many"),
        ({"job/padding": "x" * 2**20}, "manifest_too_big"),
        ({"config/padding": "x" * 2**20}, "manifest_too_big"),
        ({"config/deep": reduce(lambda inner, _: [inner], range(100), 1)}, "document_expands"),
    ],
    ids=["tasks", "pods", "job", "config", "depth"],
)
def test_input_past_a_limit_is_refused(files, change, kind):
    result = command(*files.change(change).arguments(), "--json")

    assert (result.exit_code, json.loads(result.stdout)["error"]["kind"]) == (2, kind)


def test_too_large_a_file_of_nodes_is_refused(files):
    arguments = files.arguments()
    arguments[-1].write_bytes(b"#" * (32 * 2**20 + 1))

    assert "32 MiB" in command(*arguments).stderr


@pytest.mark.parametrize(
    "script",
    ["true\n" * 2001 + RUN_SCRIPT, RUN_SCRIPT + "".join(f" +k{index}=1" for index in range(301))],
    ids=["commands", "overrides"],
)
def test_a_script_that_is_too_long_to_follow_fails_nothing_and_says_so(files, script):
    answer = files.change(
        {"first/runScript": f"{script} actor.global_batch_size=64", "config/actor/global_batch_size": 48}
    ).check()

    assert (answer.ids("fail"), answer.finding("config_in_doubt")["check"]) == ([], "run-config")
