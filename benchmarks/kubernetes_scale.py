"""Measures what a diagnosis costs in a crowded namespace, against a real control plane on loopback.

Usage: python -m benchmarks.kubernetes_scale [--sizes 0 500 5000] [--runs 5]

Each size is a number of other jobs' pods, each with one event. Bytes are those of the replies' bodies, and a time is
the median of the runs, without the interpreter's start. `make test` installs the control plane.
"""

import argparse
import asyncio
import os
import statistics
import time
from unittest.mock import patch

from tests.support import kubernetes as bed
from tests.support.kubernetes import situations
from tests.support.kubernetes.calls import GPU_OOM, PEER_LOST
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.transport import Transport


def failed(kube):
    bed.nodes(kube, 8)
    job = bed.pytorch_job(kube, pods=8)
    for rank, pod in enumerate(job.run()):
        pod.log(GPU_OOM if rank == 5 else PEER_LOST).exit(1)
    return job.mark("Failed")


JOBS = {"failed, 8 pods": failed, "unschedulable": situations.fragmented, "over its quota": situations.quota_exceeded}


async def measure(job_id: str) -> tuple[str, int, int, float]:
    sizes, get = [], Transport.get

    async def counted(*arguments):
        response = await get(*arguments)
        sizes.append(len(response.content))
        return response

    started = time.perf_counter()
    with patch.object(Transport, "get", counted):
        async with connect(Target(job_id)) as platform:
            verdict = await diagnose_job(platform, matcher=bundled_matcher())
    return verdict.cause, len(sizes), sum(sizes), time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 500, 5000])
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print("| Job | Other pods | Cause | Requests | kB | Seconds | kB of all pods and events | Load |")
    print("|---|---|---|---|---|---|---|---|")
    with bed.Cluster() as cluster:
        for name, build in JOBS.items():
            for size in options.sizes:
                with bed.Sandbox(cluster) as kube:
                    os.environ["KUBECONFIG"] = str(kube.kubeconfig)
                    job = build(kube)
                    if size:
                        bed.crowd(kube, size, events=True)
                    paths = (f"/api/v1/namespaces/{kube.namespace}/{kind}" for kind in ("pods", "events"))
                    whole = sum(len(kube.api.http.get(path, timeout=120).content) for path in paths)
                    runs = [asyncio.run(measure(job.id)) for _ in range(options.runs)]
                cause, requests, size_read, _ = runs[-1]
                seconds, load = statistics.median(run[3] for run in runs), os.getloadavg()[0]
                figures = f"{requests} | {size_read / 1000:.0f} | {seconds:.2f} | {whole / 1000:.0f} | {load:.1f}"
                print(f"| {name} | {size} | `{cause}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
