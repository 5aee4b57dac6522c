"""A synthetic job that passes every check, in parts that a test can break one at a time."""

import json
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from click.testing import CliRunner

from trainsleuth.cli.main import trainsleuth

IMAGE = "registry.example.com/rl/rlinf@sha256:" + "ab" * 32
RUN_SCRIPT = "cd /workspace/RLinf\npython examples/embodiment/train_embodied_agent.py --config-name ppo"


def pod(gpus=8, name="main"):
    resources = {"requests": {"cpu": "16", "memory": "64Gi"}, "limits": {"nvidia.com/gpu": str(gpus)} if gpus else {}}
    mounts = [{"name": "data", "mountPath": "/mnt/data"}, {"name": "shm", "mountPath": "/dev/shm"}]
    return {
        "containers": [{"name": name, "image": IMAGE, "env": [], "resources": resources, "volumeMounts": mounts}],
        "volumes": [
            {"name": "data", "hostPath": {"path": "/shared"}},
            {"name": "shm", "emptyDir": {"medium": "Memory"}},
        ],
    }


def task(name, *, head=False, gpus=8, replicas=1, role="Actor", selector=None):
    return {
        "name": name,
        "head": head,
        "role": role,
        "agentType": "Kubernetes",
        "nodeSelector": selector or {"pool": name},
        **({"runScript": RUN_SCRIPT} if head else {}),
        "kubernetes": {"workload": {"kind": "StatefulSet", "replicas": replicas, "template": {"spec": pod(gpus)}}},
    }


def job_with(*tasks):
    return {
        "apiVersion": "rlinf.io/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "ppo-1"},
        "spec": {"tasks": list(tasks)},
    }


def node(name, pool):
    labels = {"kubernetes.io/hostname": name, "rlark.io/cluster-id": "rlark-east", "pool": pool}
    return {
        "apiVersion": "rlinf.io/v1alpha1",
        "kind": "Node",
        "metadata": {"name": name, "namespace": "rlark-east", "labels": labels},
        "spec": {"agentType": "Kubernetes"},
        "status": {
            "phase": "Online",
            "nodeInfo": {"architecture": "amd64"},
            "allocatable": {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8"},
            "used": {},
        },
    }


def config():
    return {
        "cluster": {
            "num_nodes": 3,
            "node_groups": [{"label": "train", "node_ranks": 0}, {"label": "sample", "node_ranks": "1-2"}],
            "component_placement": {
                "actor": {"node_group": "train", "placement": "0-7"},
                "rollout,env": {"node_group": "sample", "placement": "0-15"},
            },
        },
        "runner": {"task_type": "embodied", "save_interval": 10, "logger": {"log_path": "/mnt/data/results"}},
        "algorithm": {"adv_type": "grpo", "loss_type": "actor", "group_size": 4},
        "env": {
            "train": {"total_num_envs": 128, "group_size": "${algorithm.group_size}", "max_steps_per_rollout_epoch": 80}
        },
        "rollout": {"pipeline_stage_num": 1},
        "actor": {
            "training_backend": "fsdp",
            "micro_batch_size": 4,
            "global_batch_size": 256,
            "model": {"num_action_chunks": 8, "model_path": "/mnt/data/model"},
        },
    }


class BlockDumper(yaml.SafeDumper):
    def represent_str(self, data):
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


BlockDumper.add_representer(str, BlockDumper.represent_str)


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = value if isinstance(value, str) else yaml.dump(value, Dumper=BlockDumper, sort_keys=False)
    path.write_text(text, encoding="utf-8")
    return path


def reference_rows():
    """The cells of each check's row in the reference."""
    page = (Path(__file__).parents[3] / "references/preflight-checks.md").read_text(encoding="utf-8")
    return [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in page.splitlines() if row.startswith("| `")]


def signed(draft):
    """A launch record with its blanks filled in and every statement attested."""
    record = deepcopy(draft)
    for section in ("code", "versions", "expected_logs"):
        record["launch_manifest"][section] = dict.fromkeys(record["launch_manifest"][section], "none")
    for entry in record["attestations"].values():
        entry["attested_by"] = "tester"
    return record


def command(*arguments, stdin=None):
    return CliRunner().invoke(trainsleuth, ["preflight", *map(str, arguments)], stdin, catch_exceptions=False)


class Answer(dict):
    def ids(self, status):
        return [check["id"] for check in self["checks"] if check["status"] == status]

    def rules(self, status):
        return [(finding["check"], finding["rule"]) for finding in self["findings"] if finding["status"] == status]

    def check(self, check_id):
        return next(check for check in self["checks"] if check["id"] == check_id)

    def finding(self, rule):
        return next(finding for finding in self["findings"] if finding["rule"] == rule)


def answer_to(*arguments):
    result = command(*arguments, "--json")
    assert result.exit_code in (0, 1), result.output
    answer = Answer(json.loads(result.stdout))
    answer.exit_code = result.exit_code
    return answer


def put(tree, path, value):
    """Sets a value by a path with slashes, where `~` stands for a slash in a key. `...` deletes, and `+` appends."""
    *above, last = [int(step) if step.isdecimal() else step.replace("~", "/") for step in path.split("/")]
    for step in above:
        tree = tree[step] if isinstance(tree, list) else tree.setdefault(step, {})
    if value is ...:
        del tree[last]
    elif last == "+":
        tree.append(value)
    else:
        tree[last] = value


_SHORT = {
    "first": "job/spec/tasks/0",
    "second": "job/spec/tasks/1",
    "workload": "kubernetes/workload",
    "pod": "kubernetes/workload/template/spec",
    "main": "kubernetes/workload/template/spec/containers/0",
    "groups": "config/cluster/node_groups",
    "places": "config/cluster/component_placement",
}


@dataclass
class Files:
    folder: Path
    job: dict = field(
        default_factory=lambda: job_with(task("actor", head=True), task("rollout", replicas=2, role="Rollout"))
    )
    config: dict = field(default_factory=config)
    nodes: list = field(default_factory=lambda: [node("n0", "actor"), node("n1", "rollout"), node("n2", "rollout")])

    def change(self, changes):
        for path, value in changes.items():
            put(vars(self), "/".join(_SHORT.get(step, step) for step in path.split("/")), deepcopy(value))
        return self

    def arguments(self):
        given = [save(self.folder / "job.yaml", self.job)]
        given += ["--config", save(self.folder / "config/ppo.yaml", self.config)] if self.config else []
        return given + (["--nodes", save(self.folder / "nodes.yaml", {"items": self.nodes})] if self.nodes else [])

    def check(self, *more):
        return answer_to(*self.arguments(), *more)

    def report(self, *more):
        return command(*self.arguments(), *more).stdout

    def line_of(self, finding):
        path = next(self.folder.rglob(finding["file"]))
        return path.read_text(encoding="utf-8").splitlines()[finding["line"] - 1].strip()
