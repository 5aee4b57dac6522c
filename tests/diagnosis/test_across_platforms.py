"""Attempts, GPU figures and supplied dumps on the platforms other than PAI."""

from tests.support import kubernetes as bed
from tests.support import prometheus
from tests.support.demos import RUNS
from tests.support.kubernetes.calls import GPU_OOM, PEER_LOST, ago, answer, diagnose, train
from tests.support.rlark import calls as rlark_calls
from tests.support.siflow import make_task
from tests.support.siflow.calls import verdict_on

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
HALF_WRITTEN = "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory"
DUMPS = RUNS.with_name("hangs") / "blocked-loader/input"


def crash(error):
    return GPU_OOM.rpartition("\n")[0] + f"\n{error}"


def attempts(verdict):
    return [(each["number"], each["cause"], each["node"]) for each in verdict["attempts"]]


def test_the_failed_pods_of_a_kubernetes_job_are_its_attempts(kube):
    node = bed.node(kube)
    job, seen = bed.batch_job(kube, pods=1, spec={"backoffLimit": 2}), []
    for minutes, error in (9, ECC), (6, HALF_WRITTEN), (3, HALF_WRITTEN):
        [pod] = [each for each in job.pods(len(seen) + 1) if each.name not in seen]
        seen.append(pod.name)
        pod.run(ago(minutes=minutes + 1)).log(crash(error)).exit(1, at=ago(minutes=minutes))
    job.await_condition("Failed")

    verdict = diagnose(job)

    causes = ["hardware.gpu_memory", "runtime.corrupt_data", "runtime.corrupt_data"]
    assert attempts(verdict) == [(number, cause, node.name) for number, cause in enumerate(causes, 1)]
    assert "The first cause differs from the last" in verdict["report"]
    assert "The last 2 attempts died the same way" in verdict["report"]


def test_previous_containers_are_an_attempt(kube):
    bed.nodes(kube, 2)
    job = bed.pytorch_job(kube, restartPolicy="OnFailure")
    master, worker = job.run(ago(minutes=50))
    for pod, first, last in (worker, crash(ECC), PEER_LOST), (master, PEER_LOST, crash(HALF_WRITTEN)):
        pod.log(first, at=ago(minutes=30)).exit(1, at=ago(minutes=30)).start(at=ago(minutes=29)).log(last).exit(1)

    assert attempts(diagnose(job.mark("Failed"))) == [
        (1, "hardware.gpu_memory", worker.await_node()),
        (2, "runtime.corrupt_data", master.await_node()),
    ]


def silent_job(kube, pods):
    bed.nodes(kube, pods, gpus=2)
    job = bed.pytorch_job(kube, pods=pods, gpus=2)
    running = job.run(ago(hours=2))
    train(running[0], ago(minutes=40))
    return job, running


def test_a_hang_on_kubernetes_asks_prometheus_for_the_pod_that_differs(kube, monkeypatch):
    job, pods = silent_job(kube, 3)
    series = [
        each
        for pod, since_the_hang in zip(pods, (100, 100, 50), strict=True)
        for each in prometheus.gpu_series(
            kube.namespace, pod.name, lambda minutes, now=since_the_hang: now if minutes < 40 else 85, ago()
        )
    ]
    without = diagnose(job)
    with prometheus.running(series) as url:
        monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", url)
        verdict = diagnose(job)

    assert (without["culprit"], "py-spy dump" in without["report"]) == (None, True)
    assert (verdict["culprit"]["pod"], verdict["culprit"]["node"]) == (pods[2].name, pods[2].await_node())
    assert "50% in use, against 100% on the other 2" in verdict["report"]


def test_dumps_beside_a_kubernetes_job_are_joined_by_rank_or_by_name(kube):
    job, (_, worker) = silent_job(kube, 2)

    for kind in ("py-spy", "py-spy-json", "faulthandler", "flight", "py-spy-tree"):
        culprit = answer("diagnose", job.id, "--logs", DUMPS / kind)["culprit"]

        assert (culprit["pod"], culprit["node"]) == (worker.name, worker.await_node()), kind
        assert culprit["rank"] == (None if kind == "py-spy-tree" else 2)


async def test_dumps_beside_a_siflow_task_name_its_pod_and_node(siflow):
    task = siflow.add(make_task("Running"))

    verdict = await verdict_on(logs=DUMPS / "py-spy-tree", now=siflow.now)

    assert (verdict.culprit.pod, verdict.culprit.node) == (task.pod("worker-0")["name"], task.pod("worker-0")["node"])


def test_an_rlark_job_that_failed_has_its_attempt(rlark):
    job = rlark_calls.training(rlark)
    job.head.log += crash(ECC).splitlines()

    assert [cause for _, cause, _ in attempts(rlark_calls.diagnose(job, scenario="failure"))] == ["hardware.gpu_memory"]
