"""The synthetic workspace behind `trainsleuth demo usage`."""

import os
import random
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from tests.support.pai import NOW, StandIn, make_job, make_quota
from trainsleuth.operations.usage import UsageRequest, resource_usage
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.recording import Recorder

NOTE = "Synthetic: the API replies come from a stand-in."
QUOTAS = {"training": "quotatraining", "shared": "quotashared"}
QUEUED_JOB = "dlcdemousage0001"


def _ago(hours):
    return NOW - timedelta(seconds=round(3600 * hours))


def build(pai):
    def add(name, user, pool, hours, pods, gpus, status="Running", **options):
        job_id = f"dlcdemousage{len(pai.jobs) + 1:04}"
        size = {"pods": pods, "gpus": gpus, "quota": QUOTAS[pool]}
        job = make_job(status, job_id=job_id, created=_ago(hours), DisplayName=name, **size, **options)
        job.listed["ResourceQuotaName"] = pool
        return pai.add(job).owned_by(user)

    pai.now, sampled = NOW, _ago(2 / 60)
    add("llm-sft", "nlp-team", "training", 2.5, 2, 8, "Queuing")
    add("llm-pretrain", "nlp-team", "training", 24 * 19, 4, 8).utilisation(None, sampled, 94, cpu=31)
    stalled = add("video-encoder", "vision-team", "training", 30, 2, 8).utilisation(None, _ago(14), 88, hours=15)
    stalled.utilisation(None, sampled, 4, cpu=97, hours=14)
    add("asr-finetune", "speech-team", "training", 9, 1, 8).utilisation(None, sampled, 71, cpu=44)
    add("debug-sleep", "speech-team", "shared", 52, 1, 2).utilisation(None, sampled, 0, cpu=1, hours=51.9)
    quotas = {name: pai.add(make_quota(quota_id=quota_id)) for name, quota_id in QUOTAS.items()}
    for name, quota in quotas.items():
        quota.wire["QuotaName"] = name
    quotas["shared"].hold("dsw-demo-1", 1, "vision-team", _ago(24 * 11), WorkloadName="data-explorer")
    quotas["shared"].hold("eas-demo-1", 4, "nlp-team", _ago(24 * 40), kind="eas", WorkloadName="chat-preview")
    chance = random.Random(3)
    # A sweep begins in the second half of the week, and idle GPUs are taken back sooner.
    for count, first, last, usual_hours, risk in ((16, 166, 90, 7, 0.25), (30, 82, 8, 1.6, 0.55)):
        for number in range(count):
            sweeps = usual_hours < 2 and number % 6 > 0
            user = "sweep-bot" if sweeps else chance.choice(["nlp-team", "vision-team", "speech-team", "eval-team"])
            submitted = chance.uniform(last, first)
            ran = min(submitted - 1, usual_hours * chance.lognormvariate(0, 0.6))
            preempted = chance.random() < risk
            name, status = f"{'lr-sweep' if sweeps else 'ablation'}-{number}", "Failed" if preempted else "Succeeded"
            job = add(name, user, "shared", submitted, 1, 4, status, finished=_ago(submitted - ran)).on_idle_resources()
            if preempted:
                job.preempted()


async def record_demo(folder: Path):
    with StandIn() as pai, patch.dict(os.environ, pai.env()):
        build(pai)
        recorder = Recorder()
        async with connect(Target(platform="pai"), recorder=recorder, now=NOW) as platform:
            await resource_usage(platform, UsageRequest())
        recorder.save(folder / "usage.json", NOTE)
