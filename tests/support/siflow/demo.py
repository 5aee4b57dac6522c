"""The synthetic task behind `trainsleuth demo siflow`."""

import os
from pathlib import Path
from unittest.mock import patch

from tests.support.siflow import StandIn, ago, make_policy, make_quota, make_task
from tests.support.siflow.calls import verdict_on
from trainsleuth.platforms.recording import Recorder

NOTE = "Synthetic: the API replies come from a stand-in."


def build(siflow):
    """It has its quota, and the nodes with room are on a blocklist."""
    queue = {"rankInPool": 2, "aheadInPool": {"high": 1}, "aheadInUser": {}}
    message = "quota check failed due to node blacklist: gpu-node-06,gpu-node-07"
    task = siflow.add(make_task("Queueing", pods=4, created=ago(95), statusMsg=message, queueInfo=queue))
    siflow.add(make_task("Queueing", 2, name="eval-nightly", owner="eval-bot", pods=1, priority="high"))
    siflow.add(make_task("Running", 3, name="vlm-pretrain", owner="vision-team", pods=2, created=ago(900)))
    siflow.add(make_task("Running", 4, name="asr-finetune", owner="speech-team", pods=1, created=ago(300)))
    siflow.quotas.append(make_quota(64, used=24))
    siflow.policies += [
        make_policy(41, "gpu-node-06", reason="slow in last week's run"),
        make_policy(17, "gpu-node-07", scope="tenant", user="", reason="Xid 79, awaiting repair"),
    ]
    return task


async def record_demo(folder: Path):
    recorder = Recorder()
    with StandIn() as siflow, patch.dict(os.environ, siflow.env()):
        await verdict_on(build(siflow).id, recorder=recorder)
    recorder.save(folder / "siflow.json", NOTE)
