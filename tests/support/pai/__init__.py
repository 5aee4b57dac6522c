"""A loopback stand-in for PAI-DLC and PaiStudio, and builders for the synthetic jobs it serves.

def test_a_crash(pai):
    job = pai.add(job_from_logs(folder, "Failed"))
    pai.refuse("GetPodLogs", 403, "Forbidden.RAM", pod="worker-0")
    ...  # run the product on job.id, then look at pai.requests
"""

from tests.support.pai.jobs import JOB_ID, NOW, FakeJob, job_from_logs, make_job
from tests.support.pai.quotas import QUOTA_ID, FakeQuota, make_diagnosis, make_quota
from tests.support.pai.server import KEY_ID, REGION, SECRET, Answer, StandIn

__all__ = [
    "JOB_ID",
    "KEY_ID",
    "NOW",
    "QUOTA_ID",
    "REGION",
    "SECRET",
    "Answer",
    "FakeJob",
    "FakeQuota",
    "StandIn",
    "job_from_logs",
    "make_diagnosis",
    "make_job",
    "make_quota",
]
