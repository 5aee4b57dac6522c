import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes.calls import ago, diagnose

PULL = 'Failed to pull image "vision/train:1.4": failed to resolve reference "registry.example/vision/train:1.4": '


@pytest.fixture
def job(kube):
    bed.nodes(kube, 2)
    return bed.pytorch_job(kube, init=["fetch-data"], sidecars=["istio-proxy"])


@pytest.mark.parametrize(
    ("reason", "message", "event", "cause"),
    [
        (
            "ImagePullBackOff",
            "Back-off pulling image",
            PULL + "registry.example/vision/train:1.4: not found",
            "image.not_found",
        ),
        ("ErrImagePull", PULL + "pull access denied, insufficient_scope", None, "image.unauthorized"),
        ("CreateContainerConfigError", 'secret "wandb" not found', None, "config.mount"),
        (
            "ContainerCreating",
            None,
            'MountVolume.SetUp failed for volume "c" : configmap "c" not found',
            "config.mount",
        ),
        ("ImagePullBackOff", "Back-off pulling image", None, "unknown"),
    ],
)
def test_the_pod_that_cannot_start_is_named_with_its_reason(job, reason, message, event, cause):
    master, worker = job.pods()
    master.run()
    worker.wait(reason, message)
    if event:
        worker.event("Failed", event, at=ago(seconds=-2))
    verdict = diagnose(job)
    assert (verdict["scenario"], verdict["cause"], verdict["culprit"]["pod"]) == ("starting", cause, worker.name)
    assert (event or message) in verdict["evidence"][0]["text"]


def test_a_pull_in_progress_is_no_fault(job):
    for pod in job.pods():
        pod.wait("ContainerCreating").event("Pulling", 'Pulling image "vision/train:1.4"', "Normal", ago(seconds=-2))
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["waiting"]["step"]) == ("none", "Pulling")


def test_a_failing_init_container_is_diagnosed_by_its_own_log(job):
    master, worker = job.pods()
    master.run()
    worker.log("FileNotFoundError: [Errno 2] No such file or directory: '/data/c4'", "fetch-data")
    worker.exit(1, container="fetch-data")
    verdict = diagnose(job)
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("config.missing_path", worker.name)
    assert "init container fetch-data" in verdict["report"]


def test_an_entry_command_that_does_not_exist(job):
    for pod in job.pods():
        message = 'unable to start container process: exec: "torchrun": executable file not found in $PATH: unknown'
        pod.exit(128, "StartError", message)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]) == ("runtime.command", None)


def test_a_pod_that_the_kubelet_refuses_its_gpus(job):
    master, worker = job.pods()
    master.run()
    worker.reject("Allocate failed due to no healthy devices present; cannot allocate unhealthy devices nvidia.com/gpu")
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["node"]) == ("system.gpu_container", worker.await_node())
    assert verdict["coverage"]["gaps"] == []


def test_a_peer_that_never_started_explains_the_masters_timeout(job):
    master, worker = job.pods()
    master.run().log("torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 joined.")
    master.exit(1)
    worker.wait("ErrImagePull", PULL + "registry.example/vision/train:1.4: not found")
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("image.not_found", worker.name)


def test_a_failed_initializer_of_a_train_job_is_read(kube):
    bed.nodes(kube, 2)
    job = bed.train_job(kube, initializers=["dataset-initializer"])
    initializer = job.pods()[0]
    initializer.run().log("OSError: [Errno 28] No space left on device").exit(1)
    verdict = diagnose(job.mark("Failed"))
    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("system.disk_full", initializer.name)
