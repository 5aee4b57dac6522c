"""The job behind the demo named `rlark`."""

import os
from pathlib import Path
from unittest.mock import patch

from tests.support.rlark import NOW, StandIn, ago, logs
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.recording import Recorder

NOTE = "Synthetic: the replies come from a stand-in for the RLark gateway, and the logs were written for it."


async def record_demo(folder: Path):
    """Everything reads Running, and RLinf waits for a fourth node that the job does not have."""
    recorder = Recorder()
    with StandIn() as rlark, patch.dict(os.environ, rlark.env()):
        job = rlark.add_job(created=ago(minutes=12))
        job.head.log += logs.config(4, "/workspace/RLinf/logs/20260901-09:49:02-ppo") + logs.waiting(4, 3)
        async with connect(Target(job.name, "rlark"), now=NOW, recorder=recorder) as platform:
            await diagnose_job(platform, matcher=bundled_matcher())
    recorder.save(folder / "rlark.json", NOTE)
