"""What dcgm-exporter's readings add to a job's verdict, against a real control plane and a real Prometheus."""

import json
from datetime import datetime, timedelta

import pytest

from tests.support import faults
from tests.support import kubernetes as bed
from tests.support.gpu import card_labels, dcgm_series, gist, outcome, uuid
from tests.support.kubernetes import calls
from tests.support.prometheus import series

ECC = "CUDA error: uncorrectable ECC error encountered"
WITHOUT_READINGS = (("hardware.gpu_memory", "hardware", "node", True), "unconfirmed")


def failed_with(kube, error, minutes_ago=0):
    bed.node(kube, "gpu-0")
    job, end = bed.pytorch_job(kube, pods=1), calls.ago(minutes=minutes_ago)
    [pod] = job.run(calls.ago(hours=2))
    pod.log(f'Traceback (most recent call last):\n  File "train.py", line 8, in <module>\nRuntimeError: {error}')
    pod.exit(1, at=end)
    return job.mark("Failed", at=end)


def test_readings_name_the_card_and_confirm_the_fault_and_a_replay_agrees(kube, monitor, monkeypatch, tmp_path):
    job = failed_with(kube, ECC)
    monitor(dcgm_series("gpu-0", XID_ERRORS=48, ECC_DBE_VOL_TOTAL=1) + dcgm_series("gpu-1", XID_ERRORS=79))

    verdict = calls.diagnose(job)

    assert (gist(verdict), outcome(verdict)) == (("hardware.gpu_memory", "hardware", "gpu", True), "confirmed")
    assert uuid(3) in verdict["gpu_node"]["ticket"]["card"]
    calls.command("diagnose", job.id, "--record", tmp_path / "job.json")
    monkeypatch.delenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT")
    assert calls.answer("diagnose", "--replay", tmp_path / "job.json")["gpu_node"] == verdict["gpu_node"]


def test_readings_are_those_of_the_failure_and_not_of_the_present(kube, monitor):
    job, now = failed_with(kube, ECC, minutes_ago=60), calls.ago()
    errors = {2: lambda ago: int(50 <= ago <= 60), 5: lambda ago: int(ago < 10)}
    monitor([series("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", card_labels(at, "gpu-0"), errors[at], now) for at in errors])

    ticket = calls.diagnose(job)["gpu_node"]["ticket"]

    assert uuid(2) in ticket["card"]
    assert datetime.fromisoformat(ticket["time"]) <= now - timedelta(minutes=60)


def test_another_fault_among_the_readings_is_noted_and_takes_no_blame(kube, monitor):
    job = failed_with(kube, ECC)
    monitor(dcgm_series("gpu-0", XID_ERRORS=79))

    verdict = calls.diagnose(job)

    assert (gist(verdict), outcome(verdict)) == WITHOUT_READINGS
    assert "show another fault, `hardware.gpu_lost`" in verdict["report"]


def test_an_old_xid_is_not_blamed_for_the_program_s_own_error(kube, monitor, monkeypatch):
    job = failed_with(kube, "CUDA error: device-side assert triggered")

    with faults.FaultProxy(monitor(dcgm_series("gpu-0", XID_ERRORS=79))) as proxy:
        monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", proxy.url)
        verdict = calls.diagnose(job)

    assert (gist(verdict), proxy.requests) == (("runtime.cuda_error", "application", "none", False), [])


@pytest.mark.parametrize(("is_up", "kind"), [(True, "gpu_no_metrics"), (False, "prometheus_denied")])
def test_readings_that_cannot_be_had_are_a_gap_and_change_nothing(kube, monitor, monkeypatch, is_up, kind):
    job = failed_with(kube, ECC)

    with faults.FaultProxy(monitor(dcgm_series("gpu-1"))) as proxy:
        monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", proxy.url)
        proxy.inject(faults.status(403, {}), lambda _: not is_up)
        verdict = calls.diagnose(job)

    assert (gist(verdict), outcome(verdict)) == WITHOUT_READINGS
    assert ("gpu_readings", kind) in calls.gaps(verdict)


def test_a_recording_without_the_readings_has_no_gap(kube, monitor, tmp_path):
    job, path = failed_with(kube, ECC), tmp_path / "job.json"
    monitor(dcgm_series("gpu-0", XID_ERRORS=48))
    calls.command("diagnose", job.id, "--record", path)
    recording = json.loads(path.read_text(encoding="utf-8"))
    recording["exchanges"] = [each for each in recording["exchanges"] if "DCGM" not in json.dumps(each)]
    path.write_text(json.dumps(recording), encoding="utf-8")

    verdict = calls.answer("diagnose", "--replay", path)

    assert ((gist(verdict), outcome(verdict)), calls.gaps(verdict)) == (WITHOUT_READINGS, set())
