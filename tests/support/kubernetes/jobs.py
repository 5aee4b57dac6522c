"""What all kinds of job share, and the batch Job, whose pods and status the real controller makes."""

from tests.support.kubernetes.api import merged, wait_for
from tests.support.kubernetes.pods import Pod, pod_spec
from tests.support.kubernetes.resources import Resource


class Job(Resource):
    # The label selector of its pods, and how many it has when all are there.
    selector = None
    size = 0

    def pods(self, count=None):
        """Its pods in order of name, once there are `count` of them: by default all. 0 does not wait."""
        wanted = self.size if count is None else count

        def listed():
            found = self.kube.api.list("Pod", self.namespace, labelSelector=self.selector)
            return len(found) >= wanted and {"items": found}

        found = wait_for(listed, f"{wanted} pods of {self.name}")["items"]
        return [Pod(self.kube, "Pod", body) for body in found]

    def run(self, at=None):
        """Starts every pod, and returns them."""
        return [each.run(at) for each in self.pods()]

    def pod_sets(self):
        """(name, count, pod template) for each role, as a queueing system sees the job."""
        spec = self.read()["spec"]
        return [("main", spec["parallelism"], spec["template"])]


class OperatedJob(Job):
    """A custom kind. No operator runs, so its status changes only when a test calls `mark`."""

    roles = ()

    def run(self, at=None):
        pods = super().run(at)
        self.mark("Running", at=at)
        return pods

    def mark(self, state, reason=None, message=None, at=None, **status):
        """Writes the status that the operator gives a job that is Running, Restarting, Suspended, Succeeded or Failed.

        Counts come from the pods as they are now. `status` is laid over the result.
        """
        self._mark(state, reason, message, at)
        self.set_status(**status)
        return self

    def pod_sets(self):
        return self.roles

    def _mark(self, state, reason, message, at):
        raise NotImplementedError

    def _phases(self, label=None, value=None):
        return [each.status()["phase"] for each in self.pods(0) if each.labels.get(label) == value]


def job_spec(template, pods, **fields):
    indexed = {"completionMode": "Indexed", "completions": pods, "parallelism": pods}
    return {**indexed, "backoffLimit": 0, "template": template, **fields}


def create_job(kube, name, spec, **metadata):
    job = kube.create("Job", name, spec=spec, handle=Job, **metadata)
    job.selector = f"batch.kubernetes.io/controller-uid={job.uid}"
    job.size = 0 if spec.get("suspend") else spec.get("parallelism", 1)
    return job


def batch_job(kube, name="llm", *, pods=2, spec=None, labels=None, suspend=False, **options):
    """An Indexed Job with no retries."""
    whole = merged(job_spec({"spec": pod_spec(**options)}, pods, suspend=suspend), spec)
    return create_job(kube, name, whole, labels=labels)
