"""The live path, against a real control plane and a real Prometheus."""

import asyncio

import pytest

from tests.support import faults, prometheus, tools
from tests.support import kubernetes as bed
from tests.support.gpu import (
    EVERY_GAUGE,
    card_labels,
    commands,
    dcgm_series,
    gaps,
    gist,
    layers,
    live,
    outcome,
    uuid,
    xid,
)
from tests.support.kubernetes import calls, condition, users
from trainsleuth.errors import TrainsleuthError
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model.scope import Scope

ECC = """Traceback (most recent call last):
  File "/workspace/train.py", line 88, in <module>
    loss.backward()
RuntimeError: CUDA error: uncorrectable ECC error encountered"""
START_ERROR = "failed to create containerd task: nvidia-container-cli: mount error: file creation failed"


def test_a_node_s_plan_names_the_jobs_that_must_be_told(kube, monitor):
    node = bed.node(kube, "gpu-0", labels={"aliyun.accelerator/nvidia_count": "8"})
    node.event("NodeHasNvidiaXidError", "NVRM: Xid (PCI:0000:5d:00): 48, pid=4121, name=python")
    elastic = bed.pytorch_job(kube, "elastic", pods=2, master=False, gpus=1, spec={"elasticPolicy": {"minReplicas": 1}})
    elastic.run()
    bed.batch_job(kube, "assigned", pods=1, gpus=1, nodeName="gpu-0").run()
    bed.pod(kube, "tolerant", gpus=1, tolerations=[{"operator": "Exists"}]).run()
    variables = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": uuid(3)}, {"name": "PASSWORD", "value": "hunter2"}]
    bed.pod(kube, "direct", gpus=0, container={"env": variables}).run()
    bed.volcano_job(kube, "gang", gpus=1, spec={"minAvailable": 1}).run()
    bed.pod(kube, "waiting", gpus=8, nodeSelector={"kubernetes.io/hostname": "gpu-0"})
    bed.pod(kube, "no-gpus", gpus=0).run()
    monitor(dcgm_series("gpu-0", XID_ERRORS=48, ECC_DBE_VOL_TOTAL=1) + dcgm_series("gpu-1", XID_ERRORS=79))
    kube.sign_in(users.role_holder(kube, calls.ROLE))

    verdict = live(node="gpu-0")

    assert (gist(verdict), outcome(verdict)) == (("hardware.gpu_memory", "hardware", "gpu", True), "confirmed")
    told = {
        job["job_id"].partition("/")[2]: (
            job["tolerates_cordon"],
            job["pinned_to"],
            job["elastic"],
            job["must_checkpoint"],
        )
        for job in verdict["gpu_node"]["jobs"]
    }
    assert told == {
        "pytorchjob/elastic": (False, None, True, True),
        "vcjob/gang": (False, None, True, True),
        "job/assigned": (False, "node", False, True),
        "pod/tolerant": (True, None, False, True),
        "pod/direct": (False, "card", False, True),
        "pod/waiting": (False, "node", False, False),
    }
    assert gaps(verdict) == set() and "hunter2" not in str(verdict)
    assert {each.verb for each in kube.requests()} <= {"get", "list"}


def test_the_device_plugin_s_log_and_a_refused_pod_show_the_container_layer(kube):
    bed.node(kube, "gpu-0")
    plugin = bed.pod(kube, "nvidia-device-plugin-daemonset-x2b7k", gpus=0).run()
    plugin.log("I0309 09:00:00.000000 1 server.go:154] Registered device plugin for 'nvidia.com/gpu' with Kubelet")
    assert layers(live(node="gpu-0"))["container"] == "no_fault"

    bed.pod(kube, "llm", gpus=1).exit(128, "StartError", START_ERROR, at=calls.ago(minutes=5))
    verdict = live(node="gpu-0")
    assert gist(verdict) == ("system.gpu_container", "container", "node", False)
    assert layers(verdict)["hardware"] == "not_checked" and ("Prometheus", "no_prometheus") in gaps(verdict)

    bed.pod(kube, "next", gpus=1).run()
    assert outcome(live(node="gpu-0")) == "false_alarm"


def test_a_failed_pod_s_log_is_a_second_witness_beside_a_file(kube, tmp_path):
    bed.node(kube, "gpu-0")
    bed.pod(kube).run().log(ECC).exit(1)
    (tmp_path / "dmesg").write_text(xid(48), encoding="utf-8")

    assert live(tmp_path, node="gpu-0")["gpu_node"]["confirmation"]["witnesses"] == ["kernel_log", "application"]


def test_a_repaired_node_can_be_returned(kube, monitor):
    node = bed.node(kube, "gpu-0", cordoned=True)
    node.event("NodeHasNvidiaXidError", "NvidiaXID79Error", at=calls.ago(minutes=40))
    boot = prometheus.series(
        "node_boot_time_seconds", {"instance": "127.0.0.1:9100"}, calls.ago(minutes=9).timestamp(), calls.ago(), 2
    )
    monitor([*dcgm_series("gpu-0", **EVERY_GAUGE), boot])

    verdict = live(node="gpu-0")

    assert (outcome(verdict), verdict["gpu_node"]["lift"]["met"]) == ("false_alarm", True)
    assert commands(verdict, "lift") == ["kubectl uncordon gpu-0"]


def test_the_inspection_puts_the_worst_first_and_asks_the_same_of_more_nodes(kube, monitor):
    bed.node(kube, "cpu-0", gpus=0)
    bed.node(kube, "gpu-0")
    alert = {"alertname": "GpuXid", "alertstate": "firing", "err_code": "74", **card_labels(1, "gpu-6")}
    series = [
        *dcgm_series("gpu-0", CLOCKS_EVENT_REASONS=4),
        *dcgm_series("gpu-1", XID_ERRORS=31),
        *dcgm_series("gpu-2", CLOCKS_EVENT_REASONS=0x48, GPU_TEMP=93),
        *dcgm_series("gpu-3", cards=range(7)),
        *dcgm_series("elsewhere", XID_ERRORS=79),
        prometheus.series("ALERTS", alert, 1, calls.ago(), 2),
    ]
    with faults.FaultProxy(monitor(series)) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", proxy.url)
        assert live(every_node=True)["cause"] == "none"
        asked = len(kube.requests()), len(proxy.requests)
        for name in ("gpu-1", "gpu-2", "gpu-3", "gpu-5", "gpu-6"):
            bed.node(kube, name)
        bed.node(kube, "gpu-4", cordoned=True, conditions=[condition("NvidiaXID79Error")])
        verdict = live(every_node=True)
        assert (len(kube.requests()), len(proxy.requests)) == (2 * asked[0], 2 * asked[1]) == (4, 6)

    inspection = verdict["inspection"]
    assert [(row["node"], row["cause"]) for row in inspection["nodes"]] == [
        ("gpu-3", "hardware.gpu_lost"),
        ("gpu-6", "hardware.nvlink"),
        ("gpu-4", "hardware.gpu_lost"),
        ("gpu-2", "hardware.gpu_throttled"),
        ("gpu-1", "runtime.cuda_error"),
    ]
    assert (inspection["total"], inspection["hardware_not_checked"]) == (7, 1) and "`elsewhere`" in verdict["report"]


def test_prometheus_alone_is_enough(monitor):
    monitor(dcgm_series("gpu-0", ROW_REMAP_FAILURE=1) + dcgm_series("gpu-1"))

    assert live(node="gpu-0")["isolation"] == "gpu"
    assert live(every_node=True)["inspection"]["total"] == 2


def test_a_confined_server_names_no_job_outside_its_namespaces(kube, monitor):
    bed.node(kube, "gpu-0")
    monitor(dcgm_series("gpu-0", XID_ERRORS=79, labels={"exported_pod": "their-job", "exported_namespace": "theirs"}))
    bed.pod(kube, "ours", gpus=1).run()
    with bed.Sandbox(kube.cluster) as other:
        bed.pod(other, "their-job", gpus=1).run()
        bed.pod(other, "their-failure", gpus=1).run().log(ECC).exit(1, "StartError", START_ERROR)
        settings = Settings(scope=Scope(namespaces=frozenset({kube.namespace})))
        verdict = asyncio.run(tools.answer("diagnose_gpu_node", settings, node="gpu-0"))

    assert "their-" not in str(verdict) and other.namespace not in str(verdict) and "theirs" not in str(verdict)
    assert ([job["job_id"] for job in verdict["gpu_node"]["jobs"]], verdict["gpu_node"]["job_count"]) == (
        [f"{kube.namespace}/pod/ours"],
        2,
    )
    with pytest.raises(TrainsleuthError, match="gpu_no_cluster_here"):
        live(node="gpu-0", scope=Scope(workspaces=frozenset({"1"})))


def test_a_tenant_who_cannot_read_nodes_still_gets_a_ticket_from_files(kube):
    bed.node(kube, "gpu-0")
    with pytest.raises(TrainsleuthError, match="gpu_no_such_node"):
        live(node="gpu-9")
    kube.sign_in(users.viewer(kube))

    with pytest.raises(TrainsleuthError, match="forbidden"):
        live(node="gpu-0")
    verdict = live(text=xid(79), node="gpu-0")
    assert gaps(verdict) == {("node", "forbidden")} and verdict["gpu_node"]["ticket"]["node"] == "gpu-0"


def test_a_job_s_verdict_examines_the_culprit_s_node(kube):
    nodes = {each.name: each for each in bed.nodes(kube, 2)}
    job = bed.pytorch_job(kube)
    master, worker = job.run()
    name = worker.read()["spec"]["nodeName"]
    nodes[name].event("GpuXid", "NVRM: Xid (PCI:0000:5d:00): 48, pid=4121, name=python")
    worker.log(ECC).exit(1)
    master.log(calls.PEER_LOST).exit(1)

    verdict = calls.diagnose(job.mark("Failed"))

    assert (gist(verdict), outcome(verdict)) == (("hardware.gpu_memory", "hardware", "gpu", True), "confirmed")
    ticket = verdict["gpu_node"]["ticket"]
    assert (ticket["node"], ticket["pod"], ticket["card"], ticket["zone_known"]) == (
        name,
        worker.name,
        "GPU 0000:5d:00",
        True,
    )
    assert "NotIn" in verdict["report"] and "kubectl drain" not in verdict["report"]


def test_a_contained_error_on_the_culprit_s_node_explains_the_program_s_and_isolates_nothing(kube):
    node = bed.node(kube, "gpu-0")
    job = bed.pytorch_job(kube, pods=1)
    [pod] = job.run()
    node.event("GpuXid", "NVRM: Xid (PCI:0000:5d:00): 94, pid=4121, Contained: SM (0x1). RST: No, D-RST: No")
    pod.log(ECC).exit(1)

    verdict = calls.diagnose(job.mark("Failed"))

    assert gist(verdict) == ("hardware.gpu_memory", "hardware", "none", False)
    assert verdict["gpu_node"]["ticket"]["fault"].startswith("Xid 94")
