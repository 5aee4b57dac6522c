"""Measures `trainsleuth usage` on a large SiFlow tenant, against the stand-in on loopback.

Usage: python -m benchmarks.siflow_usage [--sizes 2000 20000] [--latency 0.05]

The command runs in a process of its own, so its CPU time, start-up included, leaves out the stand-in's.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

from tests.support.siflow import PREEMPTED, StandIn, make_quota, make_task

STATUSES = ("Succeeded", "Failed", "Running", "Succeeded", "Stopped", "Queueing", "Succeeded")


def fill(siflow: StandIn, size: int) -> None:
    start = datetime.now(UTC) - timedelta(days=6)
    for number in range(size):
        status, is_idle = STATUSES[number % len(STATUSES)], number % 3 == 0
        task = make_task(
            status,
            number,
            name=f"run-{number}",
            created=start + timedelta(days=5) * number / size,
            owner=f"user-{number % 200}",
            guarantee=not is_idle,
            statusMsg=PREEMPTED if is_idle and status == "Failed" else "",
        )
        siflow.add(task)
    siflow.quotas.append(make_quota())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--latency", type=float, default=0.05)
    options = parser.parse_args()
    print("| Tasks | Idle tasks counted | Requests | Seconds | CPU seconds |\n|---|---|---|---|---|")
    for size in options.sizes:
        with StandIn() as siflow:
            siflow.latency = options.latency
            fill(siflow, size)
            command = [sys.executable, "-m", "trainsleuth", "usage", "--platform", "siflow", "--json"]
            before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            output = subprocess.run(command, env=os.environ | siflow.env(), stdout=subprocess.PIPE, check=True).stdout
            seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        idle = json.loads(output)["idle"]["submitted"]
        print(f"| {size} | {idle} | {len(siflow.requests)} | {seconds:.2f} | {cpu:.2f} |")


if __name__ == "__main__":
    main()
