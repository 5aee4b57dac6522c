"""Short ways for a test to call the platform."""

from pathlib import Path

from tests.support.siflow import NOW, TASK_ID
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.operations.supplied import read_supplied
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect

RUNS = Path(__file__).parents[2] / "cases" / "runs"


def run_logs(case):
    """The logs of a recorded torchrun job, whose pods are named `llm-master-0`, `llm-worker-0` and so on."""
    return RUNS / case / "input"


def opened(job_id=TASK_ID, *, now=NOW, recorder=None, replay=(), **target):
    return connect(Target(job_id, "siflow", **target), now=now, recorder=recorder, replay=replay)


async def read_job(job_id=TASK_ID, **options):
    async with opened(job_id, **options) as platform:
        return await platform.job()


async def verdict_on(job_id=TASK_ID, *, logs=None, text=None, scenario=None, **options):
    supplied = read_supplied([str(logs)] if logs else [], text, bundled_matcher())
    async with opened(job_id, **options) as platform:
        return await diagnose_job(platform, matcher=bundled_matcher(), supplied=supplied, scenario=scenario)
