"""The synthetic jobs behind `trainsleuth demo`. Their logs are real, from `tests/cases/runs`."""

from datetime import timedelta
from pathlib import Path

from tests.support.pai import NOW, QUOTA_ID, job_from_logs, make_diagnosis, make_job, make_quota

RUNS = Path(__file__).parents[1] / "cases" / "runs"
NOTE = "Synthetic: the API replies come from a stand-in. The log lines are real output of torchrun jobs on CPUs."


def add_run(pai, case, status="Failed", **options):
    """Adds a job with a recorded run's logs, and sets the clock to just after them."""
    job = pai.add(job_from_logs(RUNS / case / "input", status, **options))
    pai.now = job.last_line_at + timedelta(seconds=40)
    return job


def queued(pai):
    pai.now = NOW
    job = pai.add(make_job("Queuing", job_id="dlcdemoqueued001", quota=QUOTA_ID, created=NOW - timedelta(minutes=135)))
    quota = pai.add(make_quota(used=(8, 8, 8, 4), holders={"vision-team": 16, "speech-team": 8, "eval-bot": 4}))
    quota.enqueue("dlcdemoahead0001", 8)
    busy = {"OutOfGPU": ["gpu-node-00", "gpu-node-01", "gpu-node-02"], "NotEnoughGPU": ["gpu-node-03"]}
    quota.enqueue(job.id, 16, make_diagnosis("SelfQuotaLimit", unschedulable=busy))
    return job


def crashed(pai):
    return add_run(pai, "disk-full", job_id="dlcdemocrashed01", gpus=3)


def hung(pai):
    return add_run(pai, "hang", job_id="dlcdemohung00001", gpus=2)


def preempted(pai):
    reason = "Pod was preempted by a workload with higher priority"
    job = add_run(pai, "sigterm-all-launchers", job_id="dlcdemopreempt01", gpus=2, quota=QUOTA_ID, ReasonMessage=reason)
    job.pod("worker-0")["SubStatus"] = "Evicted"
    job.event(job.last_line_at, reason)
    return job


def healthy(pai):
    job = add_run(pai, "healthy", "Running", job_id="dlcdemohealthy01", gpus=3)
    master = job.logs[job.pod("master-0")["PodUid"]]
    del master[-6:]
    job.sanity_round(master[0][0] - timedelta(minutes=1))
    return job


DEMOS = {build.__name__: build for build in (queued, crashed, hung, preempted, healthy)}
