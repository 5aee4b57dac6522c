"""Short ways for a test to ask about a job."""

from tests.support.kubernetes import calls
from tests.support.rlark import NOW, logs


def diagnose(job="pick-place", **options):
    return calls.diagnose(getattr(job, "name", job), now=NOW, **options)


def first_run(verdict):
    return {check["name"]: check["status"] for check in verdict["first_run"]["checks"]}


def quoted(verdict):
    return "\n".join(item["text"] for item in verdict["evidence"])


def training(rlark, *tasks, last=15, **options):
    job = rlark.add_job(*tasks, **options)
    job.head.log += logs.script(len(job.pods)) + logs.steps(1, last)
    return job
