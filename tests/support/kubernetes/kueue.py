"""Synthetic Kueue queues and workloads, with the fields of v1beta2. No Kueue runs, so its verdicts are written here."""

from tests.support.kubernetes.api import condition, merged
from tests.support.kubernetes.machines import GPU
from tests.support.kubernetes.pods import total_requests
from tests.support.kubernetes.resources import Resource

FLAVOR = "a100"


class Workload(Resource):
    reporter = "kueue-admission"
    job = None

    def hold(self, message, reason="Pending"):
        self.set_conditions(condition("QuotaReserved", False, reason, message))
        self.event(reason, message)
        return self

    def lack_quota(self, more):
        """It fits once `more` GPUs are given back."""
        return self._no_flavor(f"insufficient unused quota for {GPU} in flavor {FLAVOR}, {more} more needed")

    def exceed_quota(self, maximum):
        """It asks for more GPUs than the queue can ever give."""
        roles = self.job.pod_sets()
        before, last = (total_requests(part).get(GPU, 0) for part in (roles[:-1], roles[-1:]))
        return self._no_flavor(
            f"insufficient quota for {GPU} in flavor {FLAVOR}, previously considered podsets requests ({before}) "
            f"+ current podset request ({last}) > maximum capacity ({maximum})"
        )

    def admit(self, cluster_queue):
        assignments = []
        for role in self.job.pod_sets():
            usage = total_requests([role])
            flavors = dict.fromkeys(usage, FLAVOR)
            assignments.append({"name": role[0], "count": role[1], "flavors": flavors, "resourceUsage": usage})
        self.set_status(admission={"clusterQueue": cluster_queue.name, "podSetAssignments": assignments})
        self.set_conditions(
            condition("QuotaReserved", True, "QuotaReserved", f"Quota reserved in ClusterQueue {cluster_queue.name}"),
            condition("Admitted", True, "Admitted", "The workload is admitted"),
        )
        return self

    def preempt(self, by):
        """Another workload of the same ClusterQueue, with a higher priority, takes its quota."""
        message = (
            f"Preempted to accommodate a workload (UID: {by.uid}, JobUID: {by.job.uid}) "
            "due to prioritization in the ClusterQueue"
        )
        self.set_status(admission=None)
        self.set_conditions(
            condition("QuotaReserved", False, "Pending", message),
            condition("Admitted", False, "NoReservation", "The workload has no reservation"),
            condition("Evicted", True, "Preempted", message),
            condition("Preempted", True, "InClusterQueue", message),
            condition("Requeued", True, "Preempted", message),
        )
        self.event("Preempted", message, "Normal")
        self.job.event("Stopped", message, "Normal", reporter="kueue-job-controller")
        return self

    def _no_flavor(self, why):
        return self.hold(f"couldn't assign flavors to pod set {self.job.pod_sets()[-1][0]}: {why}")


def cluster_queue(kube, name="gpus", *, gpus=16, used=0, spec=None, **status):
    """A quota of `gpus` GPUs in the flavor a100, `used` of them taken, and ample CPU and memory."""
    if not kube.made("ResourceFlavor"):
        kube.create("ResourceFlavor", FLAVOR, spec={})
    quotas = {"cpu": "1000", "memory": "10000Gi", GPU: str(gpus)}
    flavor = {"name": FLAVOR, "resources": [{"name": key, "nominalQuota": value} for key, value in quotas.items()]}
    whole = {
        "namespaceSelector": {},
        "queueingStrategy": "BestEffortFIFO",
        "resourceGroups": [{"coveredResources": list(quotas), "flavors": [flavor]}],
    }
    totals = [{"name": key, "total": str(used if key == GPU else 0), "borrowed": "0"} for key in quotas]
    usage = [{"name": FLAVOR, "resources": totals}]
    usual = {**_active("Can admit new workloads"), "flavorsUsage": usage, "flavorsReservation": usage}
    return kube.create("ClusterQueue", name, spec=merged(whole, spec), status=usual | status)


def local_queue(kube, cluster_queue, name="training", **status):
    usual = _active("Can submit new workloads to localQueue")
    return kube.create("LocalQueue", name, spec={"clusterQueue": cluster_queue.name}, status=usual | status)


def workload(job, queue="training", priority=0):
    """Puts a job of any kind into a LocalQueue. Build the job with `suspend=True` if it is to wait there."""
    job.patch(metadata={"labels": {"kueue.x-k8s.io/queue-name": queue}})
    pod_sets = [{"name": name, "count": count, "template": template} for name, count, template in job.pod_sets()]
    made = job.kube.create(
        "Workload",
        f"{job.kind.lower()}-{job.name}-{job.uid[:5]}",
        labels={"kueue.x-k8s.io/job-uid": job.uid},
        owner=job,
        spec={"active": True, "queueName": queue, "priority": priority, "podSets": pod_sets},
        handle=Workload,
    )
    made.job = job
    job.event("CreatedWorkload", f"Created Workload: {made.id}", "Normal", reporter="kueue-job-controller")
    return made


def _active(message):
    counts = dict.fromkeys(("pendingWorkloads", "reservingWorkloads", "admittedWorkloads"), 0)
    return {"conditions": [condition("Active", True, "Ready", message)], **counts}
