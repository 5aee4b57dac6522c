"""Synthetic workloads, for the usage analysis and its dashboard."""

import random
from datetime import UTC, datetime, timedelta
from itertools import count

from trainsleuth.diagnosis.usage.summary import summarise
from trainsleuth.model.usage import UsageQuery, Workload, Workloads
from trainsleuth.model.usage_result import Filters

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
_numbers = count(1)


def ago(hours):
    return NOW - timedelta(hours=hours)


def running(gpus=8, hours=5, percent=None, history=(), **fields):
    """It queued for an hour. `history` is hourly GPU means, the last of them now."""
    defaults = {"id": f"job-{next(_numbers):05}", "user": "ana", "pool": "main", "phase": "running", "pods": 1}
    defaults |= {"created_at": ago(hours + 1), "started_at": ago(hours), "status": "Running"}
    if percent is not None:
        defaults |= {"gpu_utilisation": percent, "measured_at": NOW, "measured_seconds": min(3300, hours * 3600)}
        defaults["gpu_history"] = [(ago(len(history) - 1 - n).timestamp(), each) for n, each in enumerate(history)]
    return Workload(gpus=gpus, **defaults | fields)


def queued(gpus=8, **fields):
    return running(gpus, 0, **{"phase": "queued", "status": "Queuing", "started_at": None} | fields)


def spot(submitted=24, ran=2, preempted=False, gpus=8, **fields):
    """It was submitted that many hours ago, queued for an hour, and ended after `ran` hours."""
    end = ago(submitted - 1 - ran)
    ended = {"phase": "failed" if preempted else "succeeded", "status": "Failed" if preempted else "Succeeded"}
    ended |= {"finished_at": end, "preemptible": True, "preempted": preempted}
    return running(gpus, submitted - 1, **ended | {"first_preempted_at": end if preempted else None} | fields)


def summary(items, days=7, until=NOW, waiting=None, threshold=20, listing=(), **filters):
    query = UsageQuery(since=ago(24 * days), waiting=waiting, threshold=threshold)
    listed = Workloads(platform="pai", items=items, **dict(listing))
    return summarise(listed, query, Filters(**filters), until, NOW, views=True)


def crowd(size, users=12, seed=1):
    """A tenth run, a few wait, and the rest are idle tasks that have ended."""
    chance = random.Random(seed)

    def one(number):
        shared = {"user": f"user-{chance.randrange(users)}", "pool": f"pool-{number % 3}", "name": f"run-{number}"}
        shared |= {"gpus": chance.choice([1, 2, 8, 32]), "region": "cn-hangzhou", "instance_type": "A100"}
        if number % 10 == 0:
            return running(percent=chance.choice([None, 3, 12, 55, 90]), hours=chance.uniform(1, 400), **shared)
        if number % 25 == 1:
            return queued(**shared)
        return spot(chance.uniform(12, 167), chance.uniform(0.1, 10), chance.random() < 0.4, **shared)

    return [one(number) for number in range(size)]
