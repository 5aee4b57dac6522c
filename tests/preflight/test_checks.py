"""Each rule, with a change to a sound job that breaks it and no other check."""

import pytest

from tests.support.preflight import RUN_SCRIPT, node, reference_rows, task
from trainsleuth.diagnosis.preflight.checklist import KUBERNETES_CHECKS, RLARK_CHECKS

GPUS = "nvidia.com~gpu"
TOKEN = "hf_" + "a1B2" * 9
LAUNCHER = "cd /workspace/RLinf\nbash examples/embodiment/run_embodiment.sh ppo"
CLAIM = {"name": "data", "persistentVolumeClaim": {"claimName": "out"}}
NO_ROBOT_CHECK = {"nodes": None, "config": None}


def script(*lines):
    return {"first/runScript": "\n".join(lines)}


def overriding(text):
    return script(f"{RUN_SCRIPT} {text}")


def mounted(path):
    return {"second/main/volumeMounts/+": {"name": "data", "mountPath": path}}


def variable(name, value):
    return {"second/main/env/+": {"name": name, "value": value}}


def in_cluster(name, *nodes):
    return {f"nodes/{index}/metadata/namespace": name for index in nodes}


# The check, the rule, the change, and part of the line that the finding points at.
FAILURES = [
    ("job-name", "job_name", {"job/metadata/name": "PPO_1"}, "PPO_1"),
    ("job-name", "name_too_long", {"job/metadata/name": "a" * 46}, "aaa"),
    ("job-name", "name_starts_with_digit", {"job/metadata/name": "1-ppo"}, "1-ppo"),
    ("task-roles", "stopped", {"job/spec/stopped": True}, "stopped"),
    ("task-roles", "task_repeated", {"second/name": "Actor"}, "name: Actor"),
    ("task-roles", "task_name", {"second/name": "roll_out"}, "roll_out"),
    ("task-roles", "role_missing", {"second/role": ...}, "name: rollout"),
    ("task-roles", "not_runnable", {"second/agentType": "Docker"}, "Docker"),
    ("task-roles", "not_runnable", {"second/workload/kind": "CloneSet"}, "CloneSet"),
    ("task-roles", "no_ordinals", {"second/workload/kind": "Deployment"}, "Deployment"),
    ("task-roles", "field_type", {"first/workload/replicas": "1"}, "replicas"),
    ("task-roles", "value_unquoted", variable("NCCL_IB_DISABLE", 1), "value: 1"),
    ("task-image", "no_main", {"second/main/name": "trainer"}, "containers"),
    ("task-image", "image_invalid", {"second/main/image": "rlinf :v1"}, "rlinf :v1"),
    ("task-image", "image_invalid", {"second/main/image": ...}, "name: main"),
    ("node-match", "selector_unmatched", {"second/nodeSelector/pool": "other"}, "pool: other"),
    ("node-match", "selector_unmatched", {"second/nodeSelector/pool": "other,rollout"}, "pool: other"),
    ("node-match", "selector_empty", {"second/nodeSelector": {}, "nodes": None}, "nodeSelector"),
    ("gpu-request", "too_little_free", {f"nodes/2/status/used/{GPUS}": "1"}, "nvidia.com/gpu"),
    ("gpu-request", "tasks_compete", {"first/nodeSelector": {"kubernetes.io/hostname": "n1"}}, "nvidia.com/gpu"),
    ("mounts-complete", "mount_target", mounted(""), "name: data"),
    ("mounts-complete", "mount_target", mounted("/mnt/data"), "name: data"),
    ("mounts-complete", "volume_missing", {"first/pod/volumes/0/name": "other"}, "name: data"),
    ("mounts-complete", "host_source", {"first/pod/volumes/0/hostPath": {}}, "hostPath"),
    ("run-script", "no_run_script", script(" "), "runScript"),
    ("run-script", "prepare_ends", {"second/prepareScript": "pip list\nexit 0"}, "exit 0"),
    ("run-script", "script_crlf", {"second/prepareScript": "cd /\r\nls"}, "prepareScript"),
    ("config-valid", "group_missing", {"config/defaults": ["model/absent@actor.model"]}, "model/absent"),
    ("config-valid", "defaults_entry", {"config/defaults": {"model": "a"}}, "defaults"),
    ("config-valid", "defaults_cycle", {"config/defaults": ["ppo"]}, "- ppo"),
    ("config-valid", "override_key", overriding("actor.micro_batch=4"), "micro_batch=4"),
    (
        "config-valid",
        "override_key",
        {"config/rollout/model": "${actor.model}", **overriding("rollout.model.model_path=/a")},
        "=/a",
    ),
    ("config-valid", "override_exists", overriding("+actor.micro_batch_size=4"), "+actor"),
    ("config-valid", "override_syntax", overriding("actor.model.model_path=/a=b"), "/a=b"),
    ("config-valid", "override_sweep", overriding("actor.micro_batch_size=2,4"), "2,4"),
    ("config-valid", "override_group", overriding("env/libero=a"), "env/libero"),
    ("config-valid", "interpolation_key", {"config/seed": "${actor.sed}"}, "actor.sed"),
    ("config-valid", "interpolation_cycle", {"config/seed": "${seed}"}, "seed"),
    ("config-valid", "interpolation_syntax", {"config/seed": "${seed"}, "seed"),
    ("config-valid", "indivisible", {"config/actor/global_batch_size": 48}, "global_batch_size: 48"),
    ("config-valid", "indivisible", overriding("actor.global_batch_size=48"), "global_batch_size=48"),
    ("config-valid", "indivisible", {"config/env/train/total_num_envs": 72}, "total_num_envs: 72"),
    ("config-valid", "indivisible", {"config/rollout/pipeline_stage_num": 4}, "total_num_envs"),
    ("config-valid", "indivisible", {"config/actor/model/num_action_chunks": 7}, "max_steps_per"),
    ("config-valid", "group_of_one", {"config/algorithm/group_size": 1}, "group_size: 1"),
    ("config-valid", "no_value_head", {"config/algorithm/loss_type": "actor_critic"}, "actor_critic"),
    ("placement", "num_nodes", {"config/cluster/num_nodes": 4}, "num_nodes: 4"),
    ("placement", "num_nodes_invalid", {"config/cluster/num_nodes": "3"}, "num_nodes"),
    ("placement", "config_key_missing", {"places": ...}, "cluster"),
    ("placement", "config_key_unknown", {"groups/0/env_config": []}, "env_config"),
    ("placement", "config_list", {"groups/0/env_configs": {"node_ranks": 0}}, "env_configs"),
    ("placement", "rank_list", {"groups/1/node_ranks": [1, 2]}, "node_ranks"),
    ("placement", "rank_syntax", {"places/actor/placement": "0-7:all"}, "0-7:all"),
    ("placement", "rank_range", {"groups/1/node_ranks": "1-3"}, "1-3"),
    ("placement", "rank_order", {"places/actor/placement": "4-7,0-3"}, "4-7,0-3"),
    ("placement", "rank_division", {"places/actor/placement": "0-7:0-2"}, "0-7:0-2"),
    ("placement", "group_label", {"groups/+": {"label": "node", "node_ranks": 0}}, "label: node"),
    ("placement", "group_unknown", {"places/actor/node_group": "Train"}, "Train"),
    ("placement", "groups_mixed", {"places/actor": {"node_group": "sample,train", "placement": "12-19"}}, "12-19"),
    ("placement", "env_overlap", {"groups/1/env_configs": [{"node_ranks": "1-2"}, {"node_ranks": 2}]}, "ranks: 2"),
    (
        "placement",
        "env_repeated",
        {"groups/1/env_configs": [{"node_ranks": rank, "env_vars": [{"A": rank}]} for rank in (1, 2)]},
        "A: 2",
    ),
    ("placement", "component_repeated", {"places/env": "0-15"}, "env: 0-15"),
    ("placement", "component_missing", {"places/rollout,env": ..., "places/rollout": "8-23"}, "component_placement"),
    ("placement", "placement_range", {f"first/main/resources/limits/{GPUS}": "4"}, "placement: 0-7"),
    ("placement", "process_spans", {"places/rollout,env/placement": "4-11:0"}, "4-11:0"),
    ("cpu-memory-shm", "amount_invalid", {"second/main/resources/requests/memory": "64GB"}, "64GB"),
    ("cpu-memory-shm", "request_and_limit", {"second/main/resources/limits/cpu": "4"}, "'16'"),
    ("devices", "too_little_free", {"second/main/resources/limits/rdma~hca": "1"}, "rdma/hca"),
    ("startup-check", "in_background", overriding("&"), "python"),
    ("network", "no_domain", in_cluster("rlark-west", 1, 2), "spec"),
    ("robot-safety", "robot_unapproved", {"config/env/train/env_type": "realworld"}, "realworld"),
    ("robot-safety", "robot_unapproved", {"nodes/2/metadata/labels/rlark.io~node-category": "robot"}, "nodeSelector"),
    (
        "robot-safety",
        "robot_unapproved",
        {"second/main/resources/limits/rlinf.io~device-franka": "1", **NO_ROBOT_CHECK},
        "device-franka",
    ),
    ("node-fit", "too_few_nodes", {"nodes/2/status/phase": "Offline"}, "replicas: 2"),
    ("node-fit", "too_few_nodes", {"nodes/2/spec/unschedulable": True}, "replicas: 2"),
    ("node-fit", "too_few_nodes", in_cluster("rlark-west", 2), "replicas: 2"),
    ("node-fit", "too_few_hosts", {"second/nodeSelector": {"kubernetes.io/hostname": "n1"}, "nodes": None}, "replicas"),
    ("node-fit", "too_little_free", {"nodes/0/status/used/memory": "500Gi"}, "memory: 64Gi"),
    (
        "node-fit",
        "no_node_has_all",
        {"nodes/+": node("n3", "actor"), "nodes/0/status/used/cpu": "60", f"nodes/3/status/used/{GPUS}": "8"},
        "resources",
    ),
    ("persistent-output", "output_not_kept", {"config/runner/logger/log_path": "../results"}, "../results"),
    ("persistent-output", "output_not_kept", {"config/runner/logger/log_path": "/mnt/database"}, "/mnt/database"),
    ("persistent-output", "output_not_kept", {"first/main/volumeMounts/0/readOnly": True}, "log_path"),
    ("persistent-output", "output_not_kept", {"first/pod/volumes/0": {"name": "data", "emptyDir": {}}}, "log_path"),
    ("persistent-output", "output_not_kept", script(LAUNCHER), "run_embodiment.sh"),
    ("persistent-output", "output_not_kept", {**script(LAUNCHER), "config": None}, "run_embodiment.sh"),
    ("persistent-output", "tensorboard_not_kept", {"first/tensorBoardDir": "/tb"}, "/tb"),
    ("mount-shadowing", "hides_system", mounted("/usr/"), "name: data"),
    ("mount-shadowing", "hides_wrapper", mounted("/rlark/scripts"), "name: data"),
    ("single-head", "no_head", {"first/head": False}, "tasks"),
    ("single-head", "several_heads", {"job/spec/tasks/+": task("b", head=True), **NO_ROBOT_CHECK}, "head: true"),
    ("single-head", "head_replicas", {"first/workload/replicas": 2, **NO_ROBOT_CHECK}, "replicas: 2"),
    ("no-secrets", "secret", variable("HF_TOKEN", TOKEN), TOKEN),
    ("no-secrets", "secret", variable("DB_PASSWORD", "swordfish"), "swordfish"),
    (
        "no-secrets",
        "secret",
        script("true", "git clone https://me:s3cret-pw@git.example.com/r", RUN_SCRIPT),
        "git clone",
    ),
    ("no-secrets", "secret", script("A_TOKEN=$A B_PASSWORD=hunter2 C_TOKEN=$C ./login", RUN_SCRIPT), "hunter2"),
    ("no-secrets", "secret", variable("DB_PASSWORD", "MY_OWN_WORDS"), "MY_OWN_WORDS"),
    ("no-secrets", "secret", script(f"export T=${{T:-{TOKEN}}}", RUN_SCRIPT), "export"),
]

WARNINGS = [
    ("task-roles", "role_unknown", {"first/role": "Head"}, "role: Head"),
    ("task-roles", "field_unknown", {"second/preparescript": "true"}, "preparescript"),
    ("task-roles", "no_ordinals", {"first/workload/kind": "Deployment"}, "Deployment"),
    ("task-roles", "no_replicas", {"second/workload/replicas": 0, "config": None}, "replicas: 0"),
    ("mounts-complete", "claim_unmapped", {"first/pod/volumes/0": CLAIM}, "claimName"),
    ("run-script", "run_script_ignored", {"second/runScript": "python a.py"}, "python a.py"),
    ("config-valid", "variable_unset", {"config/seed": "${oc.env:HOME}"}, "HOME"),
    ("config-valid", "group_unread", {"config/defaults": ["a/b"], "config/hydra/searchpath": ["pkg://this"]}, "a/b"),
    (
        "placement",
        "num_nodes",
        {"config/cluster/num_nodes": 2, "groups/1/node_ranks": 1, "places/rollout,env/placement": "0-7"},
        "num_nodes",
    ),
    ("placement", "role_mismatch", {"first/role": "Rollout", "second/role": "Actor"}, "placement"),
    ("placement", "pods_unused", {"places/rollout,env/placement": "0-7"}, "name: rollout"),
    (
        "placement",
        "component_without_gpu",
        {"first/main/resources/limits": {}, "places/actor/placement": "all"},
        "placement: all",
    ),
    (
        "selector-cluster",
        "selector_ambiguous",
        {"nodes/+": node("n3", "rollout"), **in_cluster("b", 3)},
        "nodeSelector",
    ),
    ("cpu-memory-shm", "no_shm", {"second/main/volumeMounts/1": ...}, "name: main"),
    ("cpu-memory-shm", "requests_unset", {"second/main/resources/requests": ...}, "resources"),
    (
        "devices",
        "gpu_models",
        {f"nodes/{n}/metadata/annotations/rlark.io~gpu-model": model for n, model in ((1, "A100"), (2, "H100"))},
        "nodeSelector",
    ),
    ("devices", "all_gpus", {f"first/main/resources/limits/{GPUS}": "4", "places/actor/placement": "all"}, "resources"),
    (
        "storage-class",
        "claim_shared",
        {"second/pod/volumes/0": CLAIM, "second/workload/pvcStorageMap/out": "oss"},
        "out",
    ),
    ("startup-check", "piped", overriding("2>&1 | tee train.log"), "python"),
    (
        "startup-check",
        "launcher_tee",
        {**script(LAUNCHER), "first/main/volumeMounts/0/mountPath": "/workspace/RLinf/logs"},
        "bash",
    ),
    ("network", "interfaces_unset", {**in_cluster("rlark-west", 1, 2), "job/spec/domain": "lab"}, "domain"),
    ("launch-inputs", "placeholder", {"config/actor/model/model_path": "/path/to/model"}, "/path/to"),
    ("image-pinned", "image_unpinned", {"second/main/image": "rlinf:latest"}, "rlinf:latest"),
    ("no-record-links", "record_link", variable("NOTES", "https://wiki.example.com/run/7"), "name: NOTES"),
    ("image-entrypoint", "command_replaced", {"second/main/command": ["sleep", "1"]}, "command"),
    ("working-directory", "no_directory", script(RUN_SCRIPT.partition("\n")[2]), "python"),
    ("head-node", "head_nodes", {"nodes/+": node("n3", "actor")}, "nodeSelector"),
    ("persistent-output", "output_not_kept", overriding("runner.logger.log_path=/out\ncp -r /out /mnt/data"), "=/out"),
    *(
        ("persistent-output", "output_not_kept", script(saver, f"{RUN_SCRIPT} runner.logger.log_path=/out"), "=/out")
        for saver in ("trap 'cp -r /out /mnt/data' EXIT", "while sleep 60; do rsync -a /out /mnt/data; done &")
    ),
    (
        "persistent-output",
        "output_unresolved",
        script("source /mnt/data/run.env", RUN_SCRIPT + " runner.logger.log_path=${OUT:-/tmp}"),
        "${OUT",
    ),
    (
        "persistent-output",
        "output_unresolved",
        {
            "config/runner/logger/log_path": "${oc.env:OUT,/tmp}",
            "first/main/envFrom": [{"configMapRef": {"name": "a"}}],
        },
        "log_path",
    ),
    ("config-valid", "group_unread", {"config/defaults": ["a/b"], **overriding("--config-dir /opt/more")}, "a/b"),
    ("persistent-output", "output_unresolved", overriding("runner.logger.log_path=$OUT/run"), "$OUT"),
    ("persistent-output", "output_unresolved", overriding("runner.logger.log_path=/mnt/$VOLUME/run"), "$VOLUME"),
    ("mount-shadowing", "hides_system", mounted("/opt/conda"), "name: data"),
    (
        "mount-shadowing",
        "hides_directory",
        {"first/main/volumeMounts/+": {"name": "data", "mountPath": "/workspace"}},
        "data",
    ),
    ("single-valued-selectors", "selector_list", {"second/nodeSelector": {"kubernetes.io/hostname": "n1,n2"}}, "n1,n2"),
    ("no-secrets", "secret_named", variable("TLS_SECRET", "team-tls"), "team-tls"),
    ("no-secrets", "secret_named", script("python tag.py --trigger_token sks", RUN_SCRIPT), "sks"),
    ("no-secrets", "config_secret", {"config/runner/logger/api_key": "0123456789abcdef"}, "api_key"),
    ("run-config", "config_differs", script(RUN_SCRIPT + "_old"), "ppo_old"),
    ("run-config", "config_unnamed", script("cd /workspace", "python train.py"), "train.py"),
    ("run-config", "config_in_doubt", script("cd /workspace", "bash train.sh"), "train.sh"),
]

HARMLESS = [
    variable("HF_TOKEN", "$(FROM_SECRET)"),
    variable("OPENAI_API_KEY", "EMPTY"),
    variable("GITHUB_TOKEN", "YOUR_GITHUB_TOKEN"),
    variable("FORWARD_PASS", "1"),
    variable("IMAGE_PULL_SECRET", "regcred2"),
    variable("SSH_PRIVATE_KEY", "~/.ssh/id_rsa"),
    script("# export HF_TOKEN=hf_xxx", 'echo "missing token: HF_TOKEN"', 'echo "token: ${T:0:4}..."', RUN_SCRIPT),
    variable("TOKENIZERS_PARALLELISM", "false"),
    variable("SSH_PRIVATE_KEY", "/etc/keys/id"),
    {"second/main/env/+": {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}},
    {"job/spec/sshPublicKey": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFakeFakeFakeFakeFakeFakeFakeFakeFakeFake123 me"},
    script(
        'export HF_TOKEN="${HF_TOKEN:-}" API_KEY=$(cat /run/key)', "git clone https://me:$pw@a.example.com", RUN_SCRIPT
    ),
    script("set -eo pipefail", RUN_SCRIPT + " | tee log"),
    script(RUN_SCRIPT + " &", "wait"),
    overriding("cluster.num_nodes=$RLARK_TOTAL_NODES +actor.seed=1 ~runner.save_interval ++a.b=[1,2] hydra.run.dir=."),
    overriding("runner.logger.log_path=/mnt/data/$(date +%F)"),
    {"second/prepareScript": "test -d /mnt/data || { echo missing; exit 1; }\nsleep inf &"},
    {"second/prepareScript": "command -v ray ||\n  exit 1\nfunction die {\n  echo $1\n  exit 1\n}"},
    script("cd /mnt/data/RLinf", "source switch_env openvla", "xvfb-run python train.py --config-name=ppo"),
    script(RUN_SCRIPT, "python examples/embodiment/run_eval.py --config-name ppo_eval"),
    {"second/pod/hostIPC": True, "second/main/volumeMounts/1": ...},
    {"first/tensorBoardDir": "/mnt/data/results/tensorboard"},
    {"config/env/train": {"env_type": "realworld", "override_cfg": {"is_dummy": True}}},
    {"config/runner/logger/log_path": "${oc.env:OUT}", "first/main/env/+": {"name": "OUT", "value": "/mnt/data/a"}},
]


def named(cases):
    return [pytest.param(*case, id=f"{case[0]}-{case[1]}") for case in cases]


def test_a_sound_job_has_no_finding_and_is_still_incomplete(files):
    answer = files.check()

    assert (answer["findings"], answer["ready"], answer["outcome"], answer.exit_code) == ([], True, "incomplete", 0)
    assert len({check["id"] for check in answer["checks"]}) == 43
    assert files.check("--strict").exit_code == 1
    assert [(row["task"], row["node_ranks"], row["components"]) for row in answer["placement"]] == [
        ("actor", "0", {"actor": "0-7"}),
        ("rollout", "1-2", {"rollout": "0-15", "env": "0-15"}),
    ]


@pytest.mark.parametrize(("check", "rule", "change", "line"), named(FAILURES))
def test_a_fault_fails_its_own_check_and_no_other(files, check, rule, change, line):
    answer = files.change(change).check()

    assert set(answer.rules("fail")) == {(check, rule)}
    assert (answer.ids("fail"), answer["ready"], answer.exit_code) == ([check], False, 1)
    assert line in files.line_of(answer.finding(rule))
    assert files.report("--lang", "zh").startswith("## 不可提交")


@pytest.mark.parametrize(("check", "rule", "change", "line"), named(WARNINGS))
def test_a_risk_only_warns(files, check, rule, change, line):
    answer = files.change(change).check()

    assert (set(answer.rules("warn")), answer.ids("fail"), answer.exit_code) == ({(check, rule)}, [], 0)
    assert line in files.line_of(answer.finding(rule))
    assert "### 警告" in files.report("--lang", "zh")


@pytest.mark.parametrize("change", HARMLESS)
def test_a_look_alike_raises_nothing(files, change):
    assert files.change(change).check()["findings"] == []


def test_without_its_input_a_check_is_never_passed(files):
    answer = files.change({"config": None, "nodes": None}).check()

    unchecked = {}
    for check_id in answer.ids("not_checked"):
        unchecked.setdefault(" ".join(answer.check(check_id)["lacks"]), []).append(check_id)
    assert {lacks: " ".join(ids) for lacks, ids in unchecked.items()} == {
        "config": "config-valid placement launch-config persistent-output run-config",
        "nodes": "node-match gpu-request selector-cluster devices deployment-record head-node node-fit",
        "registry": "image-pullable image-entrypoint",
        "nodes config": "network",
        "config nodes": "robot-safety",
        "launch_record": "record-drift",
    }


def test_checks_that_rest_on_a_broken_one_are_not_passed(files):
    answer = files.change({"second/nodeSelector/pool": "other", "places/actor/node_group": "x"}).check()

    assert answer.check("gpu-request")["lacks"] == ["matching_nodes"]
    assert answer.check("config-valid")["lacks"] == ["valid_config"]


def test_ranks_follow_the_order_of_the_tasks_and_not_the_head(files):
    files.job["spec"]["tasks"].reverse()
    files.change({"config/cluster/num_nodes": 2, "groups/1/node_ranks": 1, "places/rollout,env/placement": "0-7"})

    answer = files.check()

    assert "the head's node rank, 2," in answer.finding("num_nodes")["consequence"]
    assert [(row["task"], row["node_ranks"]) for row in answer["placement"]] == [("rollout", "0-1"), ("actor", "2")]


def test_checkpoints_need_a_mount_on_every_task_that_runs_the_actor(files):
    files.change({"places/actor": "0-15", "second/main/volumeMounts/0": ...})

    assert files.check().finding("output_not_kept")["tasks"] == ["rollout"]
    assert files.change({"config/runner/save_interval": -1}).check().ids("fail") == []


def test_a_launcher_takes_the_node_count_from_its_variable_and_drops_further_arguments(files):
    answer = files.change(script(f"export NODES=5\n{LAUNCHER} LIBERO actor.seed=1")).check()

    assert "`cluster.num_nodes` is 5" in answer.finding("num_nodes")["problem"]
    assert "actor.seed=1" in answer.finding("override_dropped")["problem"]


def test_a_script_that_edits_the_config_turns_its_faults_into_warnings(files):
    files.change({"config/cluster/num_nodes": 4, **script("sed -i s/4/3/ /workspace/ppo.yaml", RUN_SCRIPT)})

    assert files.check().rules("warn") == [("placement", "num_nodes"), ("run-config", "config_in_doubt")]


def test_an_unquoted_process_rank_is_explained(files):
    files.config = "cluster:\n  num_nodes: 3\n  component_placement:\n    actor: 1:0\n"

    assert "If you wrote `1:0`" in files.check().finding("placement_range")["fix"]


def test_reasoning_derives_its_batch_size(files):
    files.change(
        {
            **script("cd /workspace/RLinf", "python examples/reasoning/main_grpo.py --config-name ppo"),
            "config/runner": {
                "task_type": "reasoning",
                "seq_length": 512,
                "save_interval": 1,
                "output_dir": "/mnt/data",
            },
            "config/data": {"rollout_batch_size": 3, "max_prompt_length": 512},
            "places": {"actor": "0-7", "rollout": "4-23"},
        }
    )

    assert [rule for _, rule in files.check().rules("fail")] == ["indivisible", "sequence_too_short", "partial_overlap"]


ROBOTS = {
    "groups/+": {"label": "arms", "node_ranks": "1-2", "hardware": {"type": "Franka", "configs": []}},
    "groups/2/hardware/configs": [{"node_rank": rank, "robot_ip": f"192.0.2.{rank}"} for rank in (1, 2)],
    "places/rollout,env": ...,
    "places/rollout": "8-23",
    "places/env": {"node_group": "arms", "placement": "0-1"},
}


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        (None, {}),
        (None, {"groups/2/hardware/configs": [], **variable("ROBOT_IP", "192.0.2.1")}),
        ("hardware_type", {"groups/2/hardware/type": "franka"}),
        ("hardware_ignored", {"groups/2/ignore_hardware": True}),
        ("hardware_rank", {"groups/2/hardware/configs/0/node_rank": 0}),
        ("hardware_repeated", {"groups/2/hardware/configs/1": {"node_rank": 1, "robot_ip": "192.0.2.1"}}),
        ("robot_address", {"groups/2/hardware/configs/1/robot_ip": "arm.example.com"}),
        ("placement_range", {"groups/2/hardware/configs/1": ...}),
        ("robot_elsewhere", {"nodes/0/metadata/labels/rlark.io~node-category": "robot"}),
    ],
)
def test_robots_are_resources_of_their_group(files, rule, change):
    answer = files.change(ROBOTS).change(change).check()

    assert list(dict.fromkeys(answer.rules("fail"))) == [("placement", rule)] * bool(rule) + [
        ("robot-safety", "robot_unapproved")
    ]


@pytest.mark.parametrize(("gpus", "rules"), [(2, []), (16, ["too_little_free"]), (8, ["tasks_compete"])])
def test_tasks_with_one_selector_are_each_judged_by_their_own_request(files, gpus, rules):
    sizes = {"a": 6, "b": 6, "c": gpus}
    files.job["spec"]["tasks"][1:] = [task(name, gpus=n, selector={"pool": "rollout"}) for name, n in sizes.items()]
    answer = files.change({"config": None}).check()

    assert answer.rules("fail") == [("gpu-request", rule) for rule in rules]


def test_every_check_that_can_fail_has_a_case_that_breaks_only_it():
    """That of the registry is in test_sources.py."""
    failing = {check for check, _, fails, *_ in reference_rows()[: len(RLARK_CHECKS)] if fails}

    assert {check for check, *_ in FAILURES} == failing - {"image-pullable"}


def test_the_reference_explains_every_check_and_no_other():
    assert [row[0] for row in reference_rows()] == [check.id for check in (*RLARK_CHECKS, *KUBERNETES_CHECKS)]
    assert [bool(row[4]) for row in reference_rows()[: len(RLARK_CHECKS)]] == [
        check.attests is not None for check in RLARK_CHECKS
    ]
