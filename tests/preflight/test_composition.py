"""The real Hydra is the oracle."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.preflight import save
from tests.support.preflight.hydra_oracle import composed_by_hydra
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import UNKNOWN, Located
from trainsleuth.platforms.manifests.composition import compose
from trainsleuth.platforms.manifests.sources import SourceText, read_file

GROUPS = {
    "base.yaml": "a: {x: 1, y: [1, 2], z: base}\nonly_base: true",
    "model/small.yaml": "size: 1\nlr: 3e-4\nwhen: 2026-01-01",
    "model/large.yaml": "defaults:\n  - small\n  - optim: adam\nsize: 2",
    "model/optim/adam.yaml": "name: adam",
    "model/optim/sgd.yaml": "name: sgd",
    "model/shared.yaml": "defaults:\n  - /env/sim@_here_\n  - /env: sim\n  - optim@_global_.opt: sgd",
    "env/sim.yaml": "steps: 10",
    "env/real.yaml": "\n# @package robot.env\nsteps: 5",
    "env/noted.yaml": "# A note.\n# @package robot.env\nsteps: 5",
    "preset/fast.yaml": "# @package _global_\ndefaults:\n  - override /model: large\nspeed: 9",
}
CASES = [
    ("defaults: [base]\na: {x: 2, y: [3], z: '???'}", []),
    ("defaults: [_self_, base]\na: {x: 2, w: 1}", []),
    ("defaults: [base.yaml, model/small@actor.model, model/large@rollout]", []),
    ("defaults: [model: large]", ["model/optim=sgd"]),
    ("defaults: [model: shared]", []),
    ("defaults: [model: small, env: real]", ["model=large", "model.size=7"]),
    ("defaults: [env@train: real, env@eval: sim]", ["env@eval=real"]),
    ("defaults: [env@train: sim]", ["env=real"]),
    ("defaults: [model: small, preset: fast]", []),
    ("defaults: [model: small, preset: fast]", ["model=small"]),
    ("defaults: [model: small, _self_]\nspeed: 1", ["+preset=fast"]),
    ("defaults: [model: small, env: sim]", ["~env"]),
    ("defaults: [model: null, optional env: absent]", []),
    ("defaults: [model: null]", ["model=small"]),
    ("defaults: [model: [small, large]]", []),
    ("defaults: [model: absent]", []),
    ("defaults: [model: small]", ["model=absent"]),
    ("defaults: [base, override hydra/job_logging: stdout]\nhydra: {run: {dir: .}}", ["hydra.output_subdir=null"]),
    ("defaults: [base]", ["a.x=null", "a.y=[4,{b:c}]", "+a.n.m='1'", "++a.z=1e3", "~only_base"]),
    ("defaults: [base]", ["a.y.1=5", "a={x:3}", "+b={c:[true]}"]),
    ("defaults: [base]", ["a.absent=1"]),
    ("defaults: [base]", ["+a.x=1"]),
    ("defaults: [base]", ["~a.absent"]),
    ("defaults: [base]", ["a.x=1,2"]),
    ("defaults: [base]", ["a.z=a b", "a.x=${a.y[0]}"]),
    ("defaults: [base]\nb: ${a}", ["b.x=9"]),
    ("defaults: [base, env: noted]\nb: ${a}", ["+b.w=9"]),
    ("a: {b: 1, c: '${.b}', d: ['${..b}']}\ne: ${a.d}\nf: x${a.b}y${e.0}\ng: \\${a}\nk: b\nh: ${a.${k}}", []),
    ("a: 6\nb: ${subtract:${multiply:${a}, 2},${int_div:7,2}}\nc: ${not:${a}}", []),
    ("a: ${oc.env:GIVEN}\nb: ${oc.env:NO,5}\nc: ${oc.env:NO,null}\nd: ${oc.decode:${a}}\ne: ${oc.select:x,7}", []),
    ("a: ${b}\nb: ${a}", []),
    ("a: {b: '${a}'}", []),
    ("a: ${absent}", []),
    ("a: '???'\nb: ${a}", []),
    ("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: 1:30\nd: 010\ne: yes\nf: 1_000\ng: ~", []),
]


def composed(path, overrides=(), env=None, allowed=None):
    given = [Located(text, "job.yaml", 1) for text in overrides]
    return compose(read_file(path, path.name), given, env or {}, allowed)


@pytest.mark.parametrize(("primary", "overrides"), CASES)
def test_a_config_composes_as_in_hydra_or_fails_as_it_does(tmp_path, primary, overrides):
    for name, text in GROUPS.items():
        save(tmp_path / name, text)
    path, env = save(tmp_path / "main.yaml", primary), {"GIVEN": "[1, 2]"}

    config = composed(path, overrides, env)

    is_refused = any(finding.status == "fail" for finding in config.findings)
    assert (None if is_refused else config.tree.plain) == composed_by_hydra(path, overrides, env)


def test_a_value_keeps_the_file_and_line_that_set_it_last(tmp_path):
    save(tmp_path / "model/small.yaml", "size: 1\nlr: 2\nwidth: 3")
    path = save(tmp_path / "main.yaml", "defaults: [model: small]\nmodel:\n  size: 5")

    model = composed(path, ["model.width=4"]).tree["model"]

    assert [(at.file, at.line) for at in model.entries.values()] == [
        ("main.yaml", 3),
        ("model/small.yaml", 2),
        ("job.yaml", 1),
    ]


def test_the_search_path_of_the_container_is_found_in_the_checkout(tmp_path):
    save(tmp_path / "clone/examples/embodiment/config/env/sim.yaml", "steps: 10")
    text = "defaults: [env/sim@env]\nhydra:\n  searchpath: ['file://${oc.env:EMBODIED_PATH}/config/']"
    path = save(tmp_path / "clone/evaluations/sim/main.yaml", text)

    assert composed(path, env={"EMBODIED_PATH": "/workspace/RLinf/examples/embodiment"}).tree["env.steps"].value == 10
    lacking = composed(save(path.with_name("other.yaml"), text.replace("env/sim", "absent/sim")))
    assert lacking.findings[0].rule == "group_missing"
    unset = composed(path)
    assert (unset.tree["env.steps"].value, [each.rule for each in unset.findings]) == (10, ["variable_unset"])


def test_a_file_is_missing_only_where_the_folder_has_all_the_groups(tmp_path):
    save(tmp_path / "config/env/mine.yaml", "steps: 10")
    search = "hydra: {searchpath: ['file:///workspace/RLinf/examples/embodiment/config']}"

    def found(defaults):
        config = composed(save(tmp_path / "config/main.yaml", f"defaults: [{defaults}]\n{search}"))
        return [(each.status, each.rule) for each in config.findings]

    assert found("env/mine, env/libero, model/pi0") == [("warn", "group_unread")]
    assert found("env/mien") == [("fail", "group_missing")]


def test_nothing_of_ours_is_read_imported_or_constructed(tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    save(tmp_path / "planted/__init__.py", f"open({str(marker)!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OURS", "private")
    text = f"""
        hydra: {{searchpath: ['pkg://planted']}}
        a: ${{oc.env:OURS}}
        b: {{_target_: planted.main}}
        c: !!python/object/apply:os.mkdir ['{marker}']
    """
    before = dict(os.environ)

    config = composed(save(tmp_path / "main.yaml", text))

    assert config.tree["a"].value == UNKNOWN
    assert (marker.exists(), "planted" in sys.modules, dict(os.environ)) == (False, False, before)


@pytest.mark.parametrize(
    "way", ["defaults: [../outside/x@x]", "defaults: [link/x@x]", "defaults: [x@x]\nhydra: {searchpath: ['OUT']}"]
)
def test_a_group_outside_the_allowed_folders_is_not_read(tmp_path, way):
    outside = save(tmp_path / "outside/x.yaml", "private: 1").parent
    path = save(tmp_path / "allowed/main.yaml", way.replace("OUT", str(outside)))
    (path.parent / "link").symlink_to(outside)

    assert composed(path).tree["x.private"].value == 1
    confined = composed(path, allowed=[path.parent])
    assert (confined.tree.plain, [each.rule for each in confined.findings]) == ({}, ["group_unread"])


@pytest.mark.parametrize("step", ["'${kN}${kN}${kN}'", "['${kN}', '${kN}', '${kN}']"])
def test_interpolations_that_multiply_are_refused_with_a_line(tmp_path, step):
    lines = ["k0: abcdefgh", *(f"k{n + 1}: {step.replace('N', str(n))}" for n in range(40))]

    with pytest.raises(TrainsleuthError) as raised:
        composed(save(tmp_path / "main.yaml", "\n".join(lines)))

    assert raised.value.kind == "config_expands" and raised.value.details["line"] > 5


def test_defaults_that_multiply_are_refused(tmp_path):
    for level in range(15):
        save(tmp_path / f"c{level}.yaml", f"defaults: [c{level + 1}@a, c{level + 1}@b]")
    save(tmp_path / "c15.yaml", "x: 1")

    with pytest.raises(TrainsleuthError, match="config_expands"):
        composed(Path(tmp_path / "c0.yaml"))


PIECES = [
    "${",
    "}",
    "a",
    "b",
    ".",
    ":",
    ",",
    "[",
    "]",
    "0",
    "'",
    "oc.env:",
    "oc.decode:",
    "int_div:",
    "=",
    "+",
    "~",
    "@",
]
EXPRESSIONS = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@settings(max_examples=150)
@given(EXPRESSIONS, EXPRESSIONS)
def test_no_interpolation_or_override_breaks_the_composer(value, override):
    source = SourceText("main.yaml", f'a: {{b: [1]}}\nb: "{value}"')

    config = compose(source, [Located(override, "job.yaml", 1)], {"a": "0"}, [])

    assert all(finding.line in (1, 2) for finding in config.findings)
