"""Files as people bring them."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.preflight import answer_to, command, save
from tests.support.preflight.hydra_oracle import composed_by_hydra
from trainsleuth.diagnosis.preflight.shell import Shell
from trainsleuth.model.located import UNKNOWN, Located

UPSTREAM = Path(__file__).parents[3] / "shared/cases/rlark"
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"
PREVIEW = """apiVersion: rlinf.io/v1alpha1
kind: Job
metadata:
  name: ppo-1
spec:
  tasks:
    - name: actor
      head: true
      agentType: Kubernetes
      role: Actor
      nodeSelector:
        kubernetes.io/hostname: n0
      runScript: "cd /workspace/RLinf
echo \\"开始\\"
python train.py --config-name ppo runner.logger.log_path=out"
      kubernetes:
        workload:
          kind: StatefulSet
          replicas: 1
          template:
            spec:
              containers:
                - name: main
                  image: "rlinf:0.3"
                  env:
                    - name: STEPS
                      value: 100
                    - name: RLARK_TASK_ROLE
                      value: Actor
              volumes:
[]
"""

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "legacy comment": lambda text: (text + "# 训练任务\n").encode("gbk"),
    "no last newline": lambda text: text.rstrip().encode(),
}


def refusal(path, *more):
    result = command(path, *more)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_from_windows_and_editors_give_the_same_answer(files, form):
    files.change({"config/actor/global_batch_size": 48, "first/tensorBoardDir": "/tb"})
    expected, arguments = files.check(), files.arguments()
    for path in arguments[::2]:
        path.write_bytes(SAVED_AS[form](path.read_text(encoding="utf-8")))

    assert answer_to(*arguments) == expected


@pytest.mark.parametrize(
    "form",
    [
        lambda job: json.dumps(job | {"note": "🚀"}, indent="\t"),
        lambda job: json.dumps({"metadata": job["metadata"], "spec": job["spec"]}),
        lambda job: json.dumps({"items": [job]}),
        lambda job: yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(CONFIG_MAP), job]}),
        lambda job: f"---\n{CONFIG_MAP}---\n{yaml.safe_dump(job)}---\n",
        lambda job: f"```yaml\n{yaml.safe_dump(job)}```\n",
    ],
)
def test_the_job_is_found_in_json_a_list_or_several_documents(files, form):
    files.change({"first/tensorBoardDir": "/tb"})
    files.job = form(files.job)

    answer = files.check()

    assert answer.rules("fail") == [("persistent-output", "tensorboard_not_kept")]
    assert "/tb" in files.line_of(answer["findings"][0])


def test_standard_input_is_read(files):
    assert command("-", stdin=json.dumps(files.job)).stdout.startswith("## Incomplete: `ppo-1`")


def test_one_of_several_jobs_is_chosen_by_name(files, tmp_path):
    other = files.job | {"metadata": {"name": "other"}}
    path = save(tmp_path / "jobs.yaml", f"{json.dumps(files.job)}\n---\n{json.dumps(other)}")

    assert "ppo-1 (jobs.yaml:1), other (jobs.yaml:3)" in refusal(path)
    assert answer_to(path, "--name", "other")["job"] == "other"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PREVIEW, "at line 31, where the preview in RLark's console"),
        ("kind: Job\nspec:\n  a: 1\n b: 2\n", "at line 4"),
        ("kind: Job\nspec:\n\ttasks: []\n", "That line has a tab"),
        ('kind: Job\nname: "open\nspec: {}\nmore: 1\n', "at line 2"),
        ('{"kind": "Job",\n "spec": }}', "at line 2"),
        ("kind:\xa0Job\nspec: {}\n", "at line 1, which has a no-break space"),
        ("kind: Job\nname\uff1aa\nspec: {}\n", "at line 2, which has a no-break space, or a full-width"),
        ("kind: Job\nspec: {}\nspec: {}\n", "`spec` at line 3, and already at line 2"),
        ("kind: Job\nmetadata:\n  name: {{ .Values.name }}\n", "at line 3, as an unfilled template"),
        ("kind: Job\nspec: \x00\n", "at line 2"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "line 15"),
        ("a: &a [*a]", "line 1"),
        ("[" * 5000, "line 1"),
        ("", "holds no job"),
        (CONFIG_MAP, "it has `ConfigMap`"),
        ("apiVersion: batch/v1\nkind: Job\nspec:\n  templates: {}\n", "no pod template that can be read, under line 3"),
        ("#" * 2**20 + "\n\n", "over 1 MiB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_file_that_cannot_be_checked_gets_a_message_with_its_line(tmp_path, text, message):
    path = save(tmp_path / "job.yaml", text)

    assert message in refusal(path)
    assert "。" in refusal(path, "--lang", "zh")


def test_the_console_s_preview_is_checked_as_the_console_submits_it(tmp_path):
    answer = answer_to(save(tmp_path / "job.yaml", PREVIEW.replace("              volumes:\n[]\n", "")))

    assert {("run-script", "script_folded"), ("task-roles", "value_unquoted")} < set(answer.rules("warn"))
    lost = answer.finding("output_not_kept")
    assert (lost["line"], "`/workspace/RLinf/out`" in lost["problem"]) == (15, True)


def test_a_job_given_as_the_config_is_refused(files):
    path = files.arguments()[0]

    assert "not an RLinf config" in refusal(path, "--config", path)


def test_a_job_with_no_task_fails(files):
    assert files.change({"job/spec/tasks": []}).check().ids("fail") == ["task-roles", "single-head"]


@pytest.mark.parametrize(
    ("script", "directory", "words"),
    [
        ("cd /a && cd b\nrun x", "/a/b", ["run", "x"]),
        ("(cd /a; ls)\nrun", "/start", ["run"]),
        ("if true; then cd /a; A=1; fi\nrun $A", UNKNOWN, ["run", UNKNOWN]),
        ("cd /a || exit 1\nA='1 2'\nrun $A \"$A\" '$A' \\$A", "/a", ["run", "1", "2", "1 2", "$A", "$A"]),
        (
            "A=x; A+=y\nrun ${A} ${B:-$A} ${GIVEN:-no} $(date +'%H (x)') # no",
            "/start",
            ["run", "xy", "xy", "yes", UNKNOWN],
        ),
        ("cat <<'END' > f\ncd /it's\nEND\nrun a \\\n  b >log 2>&1 </dev/null", "/start", ["run", "a", "b"]),
        ("cat <<-END\n\n\tcd /a\n\tEND\nrun", "/start", ["run"]),
        ('C="run $PWD"\nbash -c "cd /a; $C"', "/a", ["run", "/start"]),
    ],
)
def test_a_script_is_followed_without_being_run(script, directory, words):
    shell = Shell({"GIVEN": "yes"}, "/start")

    shell.run(Located(script, "job.yaml", 1))

    assert (shell.commands[-1].directory, shell.commands[-1].words, shell.followed) == (directory, words, True)


needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="the upstream samples are not here")


@needs_upstream
@pytest.mark.parametrize(
    ("name", "workers", "failures"),
    [
        ("libero_10_grpo_openvlaoft", 0, []),
        ("maniskill_ppo_openvlaoft", 0, []),
        ("isaaclab_franka_stack_cube_ppo_gr00t", 0, []),
        ("qwen2.5-1.5b-grpo-megatron-pipeline", 7, []),
        ("realworld_peginsertion_rlpd_cnn_async_2arms", 2, ["robot_unapproved"]),
        ("realworld_dual_franka_dagger_openpi", 2, ["hardware_rank", "robot_unapproved"]),
    ],
)
def test_upstream_configs_compose_as_in_hydra_and_raise_no_false_failure(files, name, workers, failures):
    path = next(UPSTREAM.rglob(f"{name}.yaml")).resolve()
    script = f"cd /mnt/data/RLinf\nexport EMBODIED_PATH=$PWD/examples/embodiment\npython main.py --config-name {name}"
    files.change({"first/runScript": script, "second/workload/replicas": workers, "config": None, "nodes": None})

    answer = files.check("--config", path)

    assert [rule for _, rule in answer.rules("fail")] == failures
    assert answer["final_config"] == composed_by_hydra(path, [], {"EMBODIED_PATH": str(path.parents[1])})


@needs_upstream
def test_upstream_samples_fail_for_their_known_reasons():
    nodes = UPSTREAM / "samples/rlinf.io_v1alpha1_node.yaml"
    job = answer_to(UPSTREAM / "samples/rlinf.io_v1alpha1_job.yaml", "--nodes", nodes)
    ping = answer_to(UPSTREAM / "samples/cross-cluster-ping.yaml")

    both = {"no_main", "no_run_script"}
    assert {rule for _, rule in ping.rules("fail")} == both
    only_job = {"no_ordinals", "not_runnable", "selector_unmatched", "too_few_hosts"}
    assert {rule for _, rule in job.rules("fail")} == both | only_job
