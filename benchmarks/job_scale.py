"""Measures the diagnosis of a large PAI-DLC job, against a stand-in on loopback that delays every reply.

Usage: python -m benchmarks.job_scale [--pods 125 1250 12500] [--stories crash hang] [--latency 0.05]

Pods have 8 ranks and logs that fill the first request. Each row is one `trainsleuth diagnose` process, from its start
to its exit. The floor is the least time that the pods' logs take at that latency with every lane in use.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time

from tests.support.pai import JOB_ID
from tests.support.pai.large import CAUSES, culprit, large_job
from trainsleuth.platforms.lanes import LANES


def measure(story: str, pods: int, latency: float) -> str:
    command = [sys.executable, "-m", "trainsleuth", "diagnose", JOB_ID, "--json", "--deadline", "600"]
    with large_job(story, pods, latency) as variables:
        started = time.perf_counter()
        with subprocess.Popen(command, env=os.environ | variables | {"no_proxy": "*"}, stdout=subprocess.PIPE) as run:
            output = run.stdout.read()
            usage = os.wait4(run.pid, 0)[2]
        seconds = time.perf_counter() - started
    verdict = json.loads(output)
    is_right = verdict["cause"] == CAUSES[story] and culprit(pods).items() <= (verdict["culprit"] or {}).items()
    # The job itself is read first.
    floor = (1 + math.ceil(pods / LANES)) * latency
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cells = [
        story,
        pods,
        "right" if is_right else f"WRONG: {verdict['cause']}",
        verdict["coverage"]["pods_read"],
        f"{seconds:.2f}",
        f"{floor:.2f}",
        f"{usage.ru_utime + usage.ru_stime:.2f}",
        f"{megabytes:.0f}",
        f"{os.getloadavg()[0]:.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, nargs="+", default=[125, 1250, 12500])
    parser.add_argument("--stories", nargs="+", choices=list(CAUSES), default=list(CAUSES))
    parser.add_argument("--latency", type=float, default=0.05)
    options = parser.parse_args()
    print("| Failure | Pods | Answer | Pods read | Seconds | Floor | CPU seconds | Peak MB | Load |")
    print("|---|---|---|---|---|---|---|---|---|")
    for story in options.stories:
        for pods in options.pods:
            print(measure(story, pods, options.latency), flush=True)


if __name__ == "__main__":
    main()
