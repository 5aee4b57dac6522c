"""Synthetic manifests of each Kubernetes kind."""

import pytest
import yaml

from tests.support import kubernetes
from tests.support.preflight import answer_to, command, pod, put, reference_rows, save
from trainsleuth.diagnosis.preflight.checklist import KUBERNETES_CHECKS
from trainsleuth.platforms.kubernetes.kinds import KINDS

TRAIN = "torchrun --nproc_per_node=8 train.py --output_dir /mnt/data/run"
GPUS = "containers/0/resources/limits/nvidia.com~gpu"
TWO = {"parallelism": 2, "completions": 2}


def running(script, gpus=8):
    spec = pod(gpus)
    spec["containers"][0]["command"] = ["bash", "-c", script]
    return spec


def launcher(script):
    """It has no volume: the workers write."""
    return {"containers": [{"name": "launcher", "image": pod()["containers"][0]["image"], "args": script.split()}]}


def role(spec, replicas=1, **more):
    return {"replicas": replicas, "template": {"spec": spec}, **more}


# Each kind's version and its spec around a pod's. All but the Pod have two such pods.
SPECS = {
    "pytorchjob": (
        "kubeflow.org/v1 PyTorchJob",
        lambda spec: {"pytorchReplicaSpecs": {"Master": role(spec), "Worker": role(spec)}},
    ),
    "mpijob": (
        "kubeflow.org/v2beta1 MPIJob",
        lambda spec: {
            "mpiReplicaSpecs": {
                "Launcher": role(launcher("mpirun -np 16 python train.py --output_dir /mnt/data/run")),
                "Worker": role(spec, 2),
            }
        },
    ),
    "jobset": (
        "jobset.x-k8s.io/v1alpha2 JobSet",
        lambda spec: {"replicatedJobs": [{"name": "node", "template": {"spec": TWO | {"template": {"spec": spec}}}}]},
    ),
    "rayjob": (
        "ray.io/v1 RayJob",
        lambda spec: {
            "entrypoint": "python train.py --output_dir /mnt/data/run",
            "rayClusterSpec": {
                "headGroupSpec": {"template": {"spec": launcher("")}},
                "workerGroupSpecs": [role(spec, 2, groupName="gpu")],
            },
        },
    ),
    "vcjob": ("batch.volcano.sh/v1alpha1 Job", lambda spec: {"tasks": [role(spec, 2, name="worker")]}),
    "job": ("batch/v1 Job", lambda spec: TWO | {"template": {"spec": spec}}),
    "pod": ("v1 Pod", lambda spec: spec),
    "trainjob": (
        "trainer.kubeflow.org/v1alpha1 TrainJob",
        lambda spec: {
            "runtimeRef": {"name": "torch-distributed"},
            "trainer": {"numNodes": 2, "resourcesPerNode": spec["containers"][0]["resources"]}
            | {key: spec["containers"][0][key] for key in ("image", "command", "env")},
        },
    ),
}
WITH_TEMPLATES = [kind for kind in SPECS if kind != "trainjob"]


def manifest(kind, changes=(), script=TRAIN):
    spec, (written, around) = running(script), SPECS[kind]
    for path, value in dict(changes).items():
        put(spec, path, value)
    version, name = written.split()
    return {"apiVersion": version, "kind": name, "metadata": {"name": "llm"}, "spec": around(spec)}


def cluster(nodes=2, quota=32, used=0):
    status = {
        "allocatable": {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    figures = {"hard": {"requests.nvidia.com/gpu": str(quota)}, "used": {"requests.nvidia.com/gpu": str(used)}}
    objects = [
        *({"kind": "Node", "metadata": {"name": f"n{index}"}, "status": status} for index in range(nodes)),
        {"kind": "ResourceQuota", "metadata": {"name": "team", "namespace": "default"}, "status": figures},
        {
            "apiVersion": "scheduling.volcano.sh/v1beta1",
            "kind": "Queue",
            "metadata": {"name": "default"},
            "status": {"state": "Open"},
        },
    ]
    return {"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1"} | each for each in objects]}


@pytest.fixture
def check(tmp_path):
    def run(job, *more, **room):
        arguments = [save(tmp_path / "job.yaml", job), "--nodes", save(tmp_path / "nodes.yaml", cluster(**room)), *more]
        assert command(*arguments, "--lang", "zh").stdout.startswith("## ")
        return answer_to(*arguments)

    return run


def test_every_kind_that_is_diagnosed_is_here():
    assert {kind.words[0] for kind in KINDS} == SPECS.keys()


@pytest.mark.parametrize("kind", WITH_TEMPLATES)
def test_a_sound_manifest_is_ready(check, kind):
    answer = check(manifest(kind), "--strict")

    assert (answer["findings"], answer["outcome"], answer.exit_code) == ([], "ready", 0)


def test_a_train_job_leaves_open_what_its_runtime_holds(check):
    answer = check(manifest("trainjob"), "--strict")

    assert (answer["findings"], answer["outcome"], answer.exit_code) == ([], "incomplete", 1)
    assert answer.check("persistent-output")["lacks"] == ["runtime"]


@pytest.mark.parametrize("kind", SPECS)
def test_each_kind_is_searched_for_secrets_and_fitted_to_the_nodes(check, kind):
    secret = {"name": "DB_PASSWORD", "value": "swordfish"}

    answer = check(manifest(kind, {"containers/0/env": [secret], GPUS: "16"}), quota=64)

    assert answer.ids("fail") == ["no-secrets", "node-fit"]


FAULTS = [
    ("task-image", {"containers/0/image": "Team/LLM :v1"}, {}),
    ("no-secrets", {"containers/0/args": ["--api-key", "0123456789abcdef"]}, {}),
    ("cpu-memory-shm", {"containers/0/resources/requests/memory": "64GB"}, {}),
    ("mounts-complete", {"volumes/0/name": "other"}, {}),
    ("mounts-complete", {"initContainers": [{"name": "a", "image": "a", "volumeMounts": [{"name": "other"}]}]}, {}),
    ("persistent-output", {"containers/0/command": ["swift", "sft", "--output_dir", "/out"]}, {}),
    ("mount-shadowing", {"containers/0/volumeMounts/+": {"name": "data", "mountPath": "/usr"}}, {}),
    ("persistent-output", {"volumes/0": {"name": "data", "emptyDir": {}}}, {}),
    ("process-count", {GPUS: "4"}, {}),
    ("process-count", {"containers/0/command/2": TRAIN.replace("torchrun", "torchrun --nnodes 4")}, {}),
    ("node-fit", {"nodeSelector": {"pool": "h100"}}, {}),
    ("node-fit", {}, {"nodes": 1}),
    ("quota-fit", {}, {"quota": 8}),
]


@pytest.mark.parametrize(("broken", "changes", "room"), FAULTS, ids=[each[0] for each in FAULTS])
def test_a_fault_fails_its_own_check_and_no_other(check, broken, changes, room):
    answer = check(manifest("pytorchjob", changes), **room)

    assert (answer.ids("fail"), answer.exit_code) == ([broken], 1)


def test_every_check_that_can_fail_has_such_a_case():
    assert {each[0] for each in FAULTS} == {row[0] for row in reference_rows()[-len(KUBERNETES_CHECKS) :] if row[2]}


def test_an_mpi_launcher_is_counted_against_all_the_workers(check):
    answer = check(manifest("mpijob", {GPUS: "4"}))

    assert "starts 16 processes, and the pods have 8 GPUs" in answer.finding("processes_in_all")["problem"]


def test_a_quota_that_is_in_use_only_warns(check):
    assert check(manifest("pytorchjob"), used=24).rules("warn") == [("quota-fit", "quota_full")]


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        ("pytorchjob", "torchrun --nnodes ${WORLD_SIZE:-1} --nproc-per-node gpu train.py --save true"),
        ("pytorchjob", "pip install deepspeed accelerate\naccelerate launch --num_processes 16 train.py"),
        ("pytorchjob", f'hf auth login --token "$HF_TOKEN"\n{TRAIN} --pad_token "<pad>" --max_token 4096'),
        ("pod", "torchrun --nnodes 4 --node_rank 0 --nproc_per_node 8 train.py"),
        ("pod", "accelerate launch --num_machines 4 --num_processes 32 train.py"),
    ],
)
def test_a_look_alike_raises_nothing(check, kind, script):
    assert check(manifest(kind, script=script))["findings"] == []


SIDECAR = {"name": "sync", "image": pod()["containers"][0]["image"], "volumeMounts": [{"name": "data"}]}


@pytest.mark.parametrize(
    ("rule", "changes", "script"),
    [
        ("output_not_kept", {"volumes/0": {"name": "data", "emptyDir": {}}, "containers/+": SIDECAR}, TRAIN),
        ("output_not_kept", {}, "torchrun train.py --output_dir /tmp/bench --save_strategy no"),
        ("processes_per_pod", {}, f'if [ -n "$BIG" ]; then\n{TRAIN.replace("=8", "=16")}\nelse\n{TRAIN}\nfi'),
    ],
)
def test_what_the_manifest_does_not_prove_only_warns(check, rule, changes, script):
    answer = check(manifest("job", changes, script))

    assert [(each["status"], each["rule"]) for each in answer["findings"]] == [("warn", rule)]


def test_output_that_only_the_master_keeps_only_warns(check):
    job = manifest("pytorchjob")
    put(job, "spec/pytorchReplicaSpecs/Worker", role(running(TRAIN)))
    put(job, "spec/pytorchReplicaSpecs/Worker/template/spec/containers/0/volumeMounts/0", ...)

    assert [(each["status"], each["tasks"]) for each in check(job)["findings"]] == [("warn", ["worker"])]


def test_volumes_that_an_operator_adds_are_counted(check):
    volcano = manifest("vcjob", {"volumes/0": ..., "containers/0/volumeMounts/0": ...})
    volcano["spec"]["volumes"] = [{"mountPath": "/mnt/data", "volumeClaimName": "results"}]
    job_set = manifest("jobset", {"volumes/0": ...})
    job_set["spec"]["volumeClaimPolicies"] = [{"templates": [{"metadata": {"name": "data"}}]}]

    assert check(volcano)["findings"] == check(job_set)["findings"] == []


@pytest.mark.parametrize("option", ["--config", "--launch-record", "--init-launch-record"])
def test_rlark_s_options_are_refused(tmp_path, option):
    result = command(save(tmp_path / "job.yaml", manifest("job")), option, tmp_path / "other.yaml")

    assert (result.exit_code, "is for RLark Jobs" in result.stderr) == (2, True)


def test_a_live_cluster_is_read_only_when_its_context_is_named(kube, tmp_path):
    kubernetes.nodes(kube, 1)
    kube.sign_in(kubernetes.users.admin(kube))
    path = save(tmp_path / "job.yaml", manifest("pytorchjob", {"containers/0/resources/requests": {}}))

    assert answer_to(path).ids("not_checked") == ["node-fit", "quota-fit"]
    assert kube.requests() == []
    context = yaml.safe_load(kube.kubeconfig.read_text(encoding="utf-8"))["current-context"]
    answer = answer_to(path, "--context", context)
    assert (answer.rules("fail"), answer.check("quota-fit")["status"]) == ([("node-fit", "cluster_too_small")], "pass")


def test_a_job_is_fitted_to_its_kueue_queue(kube, tmp_path):
    queue = kubernetes.local_queue(kube, kubernetes.cluster_queue(kube, gpus=8))
    job = manifest("pytorchjob", {"containers/0/resources/requests": {}})
    job["metadata"] |= {"namespace": kube.namespace, "labels": {"kueue.x-k8s.io/queue-name": queue.name}}
    saved = save(tmp_path / "queues.yaml", kube.kubectl("get", "clusterqueues,localqueues", "-o", "yaml"))

    answer = answer_to(save(tmp_path / "job.yaml", job), "--nodes", saved)

    assert answer.rules("fail") == [("quota-fit", "quota_too_small")]
