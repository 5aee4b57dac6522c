"""Times the diagnosis of a crashed RLark job by its number of pods, against a stand-in for the gateway in this process.

Usage: python -m benchmarks.rlark_scale
"""

import asyncio
import os
import time

from tests.support.rlark import NOW, StandIn, logs, task
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect


async def measure(pods):
    with StandIn() as rlark:
        os.environ.update(rlark.env())
        job = rlark.add_job(task("actor", head=True), task("env", replicas=pods - 1))
        culprit = job.pods[pods // 2]
        error = logs.worker_error(culprit.ip, "KeyError: 'wrist_image'")
        job.head.crash_loop(job.head.log + logs.script(pods) + logs.steps(1, 200) + error)
        start = time.perf_counter()
        async with connect(Target(job.name, "rlark"), now=NOW) as platform:
            verdict = await diagnose_job(platform, matcher=bundled_matcher())
        seconds = time.perf_counter() - start
        print(f"| {pods} | {len(rlark.requests)} | {seconds:.2f} | {verdict.culprit.pod == culprit.name} |")


if __name__ == "__main__":
    bundled_matcher()
    print("| pods | requests | seconds | culprit found |\n|---|---|---|---|")
    for size in (12, 125, 1250):
        asyncio.run(measure(size))
