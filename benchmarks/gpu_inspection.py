"""Measures `trainsleuth gpu --all` against a real control plane and a real Prometheus on loopback.

Usage: python -m benchmarks.gpu_inspection [--sizes 100 1000] [--runs 3]

The synthetic nodes have 8 GPUs, 60 labels, 24 conditions and 30 images each, and one in 25 has a fault. A time is the
median of the runs of the whole command, with the interpreter's start. `make test` installs the control plane.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support import faults, prometheus
from tests.support import kubernetes as bed
from tests.support.gpu import dcgm_series
from tests.support.kubernetes.api import merged

FAULTS = ({"XID_ERRORS": 79}, {"ROW_REMAP_FAILURE": 1}, {"CLOCKS_EVENT_REASONS": 0x48}, {"XID_ERRORS": 119})
METRICS = dict.fromkeys(("ROW_REMAP_FAILURE", "UNCORRECTABLE_REMAPPED_ROWS", "PCIE_REPLAY_COUNTER"), 0)
METRICS["CLOCKS_EVENT_REASONS"] = 4


def add_nodes(kube, names):
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.F{number}": "true" for number in range(58)}
    conditions = [bed.condition(f"NvidiaXID{code}Error", False, "NoError", "none was logged") for code in range(20)]
    body = bed.node(kube, labels=labels, conditions=conditions).read() if not kube.made("Node") else None
    body = body or kube.made("Node")[0].read()
    images = [
        {"names": [f"registry.example.com/team/image-{n}@sha256:{'ab' * 32}"], "sizeBytes": 10**9} for n in range(30)
    ]
    for name in names:
        own = {"name": name, "uid": None, "resourceVersion": None, "labels": {"kubernetes.io/hostname": name}}
        kube.api.send("POST", "/api/v1/nodes", merged(body, {"metadata": own, "status": {"images": images}}))


def run_once():
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    command = [Path(sys.executable).with_name("trainsleuth"), "gpu", "--all", "--json"]
    started, before = time.perf_counter(), used()
    verdict = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return time.perf_counter() - started, used() - before, verdict["inspection"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| Nodes | Faults planted | Found | API requests | Prometheus queries | Seconds | CPU seconds | Load |")
    print("|---|---|---|---|---|---|---|---|")
    with bed.Cluster() as cluster, bed.Sandbox(cluster) as kube:
        os.environ["KUBECONFIG"] = str(kube.kubeconfig)
        present = 1
        for size in sorted(options.sizes):
            add_nodes(kube, [f"gpu-{number}" for number in range(present, size)])
            present = size
            planted = {number: FAULTS[number // 25 % len(FAULTS)] for number in range(0, size, 25)}
            series = [each for n in range(size) for each in dcgm_series(f"gpu-{n}", **METRICS | planted.get(n, {}))]
            with prometheus.running(series) as url, faults.FaultProxy(url) as proxy:
                os.environ["TRAINSLEUTH_PROMETHEUS_ENDPOINT"] = proxy.url
                before = len(kube.requests())
                runs = [run_once() for _ in range(options.runs)]
            requests = [count // options.runs for count in (len(kube.requests()) - before, len(proxy.requests))]
            seconds = [f"{statistics.median(run[part] for run in runs):.2f}" for part in (0, 1)]
            inspection = runs[-1][2]
            assert (inspection["total"], inspection["faulty"]) == (size, len(planted))
            row = [
                inspection["total"],
                len(planted),
                inspection["faulty"],
                *requests,
                *seconds,
                f"{os.getloadavg()[0]:.1f}",
            ]
            print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
