"""A loopback stand-in for SiFlow, and builders for the synthetic tasks it serves.

def test_a_wait(siflow):
    task = siflow.add(make_task("Queueing", owner="ana", guarantee=False))
    siflow.quotas.append(make_quota(used=60))
    ...  # run the product on task.id, then look at siflow.requests
"""

from tests.support.siflow.server import CLUSTER, KEY_ID, REGION, SECRET, StandIn
from tests.support.siflow.tasks import (
    GPU,
    NOW,
    POOL,
    PREEMPTED,
    TASK_ID,
    FakeTask,
    ago,
    make_policy,
    make_quota,
    make_task,
    task_id,
)

__all__ = [
    "CLUSTER",
    "GPU",
    "KEY_ID",
    "NOW",
    "POOL",
    "PREEMPTED",
    "REGION",
    "SECRET",
    "TASK_ID",
    "FakeTask",
    "StandIn",
    "ago",
    "make_policy",
    "make_quota",
    "make_task",
    "task_id",
]
