"""When the API server or Prometheus fails, the verdict says what it could not read and clears nothing."""

from types import SimpleNamespace

import pytest

from tests.support import faults
from tests.support import kubernetes as bed
from tests.support.gpu import EVERY_GAUGE, dcgm_series, gaps, layers, live
from tests.support.kubernetes import calls, condition, users
from trainsleuth.errors import TrainsleuthError

FAULTS = {
    "refused": faults.status(403, {}),
    "unavailable": faults.unavailable,
    "login page": faults.login_page,
    "stalled": faults.stall,
}
each_fault = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)


@pytest.fixture
def proxies(kube, monitor, monkeypatch):
    """Before a cordoned node that is well."""
    node = bed.node(kube, "gpu-0", cordoned=True)
    with (
        faults.FaultProxy(monitor(dcgm_series("gpu-0", **EVERY_GAUGE))) as metrics,
        faults.FaultProxy(kube.cluster.url, authority=kube.cluster.authority) as api,
    ):
        monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", metrics.url)
        kube.sign_in(users.role_holder(kube, calls.ROLE), server=api.url)
        yield SimpleNamespace(metrics=metrics, api=api, node=node)


def both_views():
    return live(node="gpu-0", deadline_seconds=3), live(every_node=True, deadline_seconds=3)


def assert_clears_nothing(node, cluster, source):
    for verdict in (node, cluster):
        assert {name for name, _ in gaps(verdict)} == {source}
        assert verdict["summary"].startswith("No fault in what was read")
    assert node["gpu_node"]["lift"]["met"] is None


def test_passing_faults_change_nothing(proxies):
    proxies.api.flaky(0.3, seed=1)
    proxies.metrics.inject(faults.unavailable, times=1)

    verdict = live(node="gpu-0")

    assert (gaps(verdict), verdict["gpu_node"]["lift"]["met"]) == (set(), True)


@each_fault
def test_without_prometheus_the_hardware_is_not_checked(proxies, fault):
    proxies.metrics.inject(fault)

    node, cluster = both_views()

    assert_clears_nothing(node, cluster, "Prometheus")
    assert (layers(node)["hardware"], cluster["inspection"]["hardware_not_checked"]) == ("not_checked", 1)


@each_fault
def test_without_the_api_server_prometheus_is_still_read(proxies, fault):
    proxies.api.inject(fault)

    node, cluster = both_views()

    assert_clears_nothing(node, cluster, "node")
    assert (layers(node)["hardware"], node["gpu_node"]["jobs"]) == ("no_fault", None)


def test_a_partial_answer_is_no_missing_card(proxies):
    def halved(answer, _):
        answer["data"]["result"] = [each for each in answer["data"]["result"] if each["metric"].get("gpu") != "3"]
        return answer | {"warnings": ["one store did not reply"]}

    proxies.metrics.inject(faults.edited(halved))

    assert_clears_nothing(*both_views(), "Prometheus")


def test_pods_that_cannot_be_listed_leave_the_fault_and_a_checkpoint_for_every_job(proxies):
    proxies.node.set_conditions(condition("NvidiaXID119Error"))
    proxies.api.inject(faults.stall, "/pods")

    verdict = live(node="gpu-0", deadline_seconds=3)

    assert (verdict["cause"], gaps(verdict)) == ("system.gpu_driver", {("pods", "deadline")})
    assert "Have every job that runs on the node save a checkpoint" in verdict["report"]


def test_with_neither_there_is_no_verdict(proxies):
    proxies.api.inject(faults.status(403, {}))
    proxies.metrics.inject(faults.status(403, {}))

    with pytest.raises(TrainsleuthError, match="403"):
        live(node="gpu-0")
