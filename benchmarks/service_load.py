"""Times small diagnoses on the shared service: alone, 50 at once, and while a 12,500-pod job is diagnosed.

Run it with `python -m benchmarks.service_load`. Every request to the platform takes 50 ms.
"""

import asyncio
import os
import time
from statistics import median

from tests.support.pai import JOB_ID
from tests.support.pai.large import culprit, large_job
from tests.support.service import serving

PODS = 12_500
SMALL_JOB = "dlcsmall"


async def timed(service, job_id, rank):
    async with service.client() as client:
        started = time.perf_counter()
        verdict = (await client.call_tool("diagnose_job", {"job_id": job_id})).structured_content
    assert verdict["culprit"]["rank"] == rank, verdict["report"]
    return time.perf_counter() - started


def show(name, seconds):
    print(f"| {name} | {len(seconds)} | {median(seconds):.2f} s | {max(seconds):.2f} s |")


async def main():
    with large_job("crash", PODS, 0.05, small=SMALL_JOB) as environment:
        os.environ.update(environment)
        with serving() as service:

            def small():
                return timed(service, SMALL_JOB, culprit(2, SMALL_JOB)["rank"])

            await small()
            print("| Diagnoses of two pods | Calls | Median | Slowest |\n|---|---|---|---|")
            show("One at a time", [await small() for _ in range(10)])
            show("50 at once", await asyncio.gather(*(small() for _ in range(50))))
            huge, beside = asyncio.create_task(timed(service, JOB_ID, culprit(PODS)["rank"])), []
            while not huge.done():
                beside.append(await small())
            show(f"One at a time, beside a job of {PODS:,} pods, which took {await huge:.0f} s", beside)


if __name__ == "__main__":
    asyncio.run(main())
