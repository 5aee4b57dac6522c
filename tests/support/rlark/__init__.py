"""A loopback stand-in for the RLark gateway, with synthetic jobs.

job = rlark.add_job(task("actor", head=True), task("env", replicas=2))  # with nodes, Tasks and running pods
job.head.log = logs.head() + logs.script() + logs.steps(1, 5)
job.pod("env-0").crash_loop()
"""

from tests.support.rlark.objects import CLUSTER, IMAGE, NOW, ago, node, task
from tests.support.rlark.server import StandIn

__all__ = ["CLUSTER", "IMAGE", "NOW", "StandIn", "ago", "node", "task"]
