"""Jobs in trouble, where the real scheduler and controllers write the evidence.

Each makes its own nodes, so use one to a sandbox. It returns the job, named "llm", once the evidence is there.
`build` is a job builder whose pods the default scheduler places, and that takes `pods`.
"""

from tests.support.kubernetes.api import wait_for
from tests.support.kubernetes.jobs import batch_job
from tests.support.kubernetes.machines import GPU, node, nodes
from tests.support.kubernetes.pods import pod


def resource_quota(kube, hard, name="gpu"):
    """A ResourceQuota, once it is enforced."""
    quota = kube.create("ResourceQuota", name, spec={"hard": hard})
    wait_for(lambda: quota.status().get("used"), "the quota to be counted")
    return quota


def holder(kube, on, gpus=8):
    """A running pod of another job that takes GPUs of the node `on`."""
    job = batch_job(kube, f"holder-{on.name}", pods=1, gpus=gpus, nodeSelector={"kubernetes.io/hostname": on.name})
    return job.run()[0]


def quota_exceeded(kube, build=batch_job, limit=12, used=8):
    """The job wants one pod of 8 GPUs where `used` of a quota of `limit` are taken, so it has events and no pod."""
    first, _ = nodes(kube, 2)
    resource_quota(kube, {f"requests.{GPU}": str(limit)})
    if used:
        holder(kube, first, used)
    job = build(kube, pods=1)
    job.size = 0
    wait_for(lambda: "exceeded quota" in str(kube.api.list("Event", kube.namespace)), "the quota to refuse a pod")
    return job


def no_capacity(kube, build=batch_job):
    """Two pods of 8 GPUs. Of three nodes one is full, one tainted and one cordoned."""
    holder(kube, node(kube))
    node(kube, taints=["dedicated=inference:NoSchedule"])
    node(kube, cordoned=True)
    return _refused(build(kube), f"0/3 nodes are available: 1 Insufficient {GPU}")


def too_large(kube, build=batch_job):
    """One pod of 16 GPUs, and two empty nodes of 8."""
    nodes(kube, 2)
    return _refused(build(kube, pods=1, gpus=16), f"2 Insufficient {GPU}")


def fragmented(kube, build=batch_job):
    """One pod of 8 GPUs. 12 are free, 4 on each of three nodes."""
    for each in nodes(kube, 3):
        holder(kube, each, 4)
    return _refused(build(kube, pods=1), f"3 Insufficient {GPU}")


def partly_placed(kube, build=batch_job):
    """Three pods of 8 GPUs and two nodes: two pods run, and the third waits."""
    nodes(kube, 2)
    job = build(kube, pods=3)

    def placed():
        found = [each for each in job.pods() if each.read()["spec"].get("nodeName")]
        return found if len(found) == 2 else None

    running = {each.run().name for each in wait_for(placed, "two pods to be scheduled")}
    [waiting] = [each for each in job.pods() if each.name not in running]
    waiting.await_unschedulable(f"2 Insufficient {GPU}")
    return job


def wrong_selector(kube, build=batch_job):
    """The pods select gpu-type=h100, and both nodes have gpu-type=a100."""
    nodes(kube, 2, labels={"gpu-type": "a100"})
    return _refused(build(kube, nodeSelector={"gpu-type": "h100"}), "2 node(s) didn't match Pod's node affinity")


def untolerated_taint(kube, build=batch_job):
    """Both nodes are tainted dedicated=inference:NoSchedule."""
    nodes(kube, 2, taints=["dedicated=inference:NoSchedule"])
    return _refused(build(kube), "2 node(s) had untolerated taint")


def unbound_volume(kube, build=batch_job):
    """The pods mount the claim "datasets", whose storage class "nas" does not exist."""
    nodes(kube, 2)
    spec = {"storageClassName": "nas", "accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Ti"}}}
    kube.create("PersistentVolumeClaim", "datasets", spec=spec).await_event("ProvisioningFailed")
    job = build(kube, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "datasets"}}])
    return _refused(job, "unbound immediate PersistentVolumeClaims")


def preempted(kube, build=batch_job):
    """The pod "urgent" takes the node of the job's only pod, which is left terminating: `delete()` finishes that."""
    node(kube)
    job = build(kube, pods=1)
    [victim] = job.run()
    priority = kube.create("PriorityClass", "urgent", value=1000)
    # The admission plugin learns of the class from a cache.
    trial = {"metadata": {"name": "trial"}, "spec": {**victim.read()["spec"], "priorityClassName": priority.name}}
    del trial["spec"]["priority"]
    collection = victim.path.rpartition("/")[0]
    wait_for(lambda: kube.api.http.post(collection, json=trial, params={"dryRun": "All"}).is_success, "the priority")
    pod(kube, "urgent", priorityClassName=priority.name)
    victim.await_condition("DisruptionTarget")
    victim.await_event("Preempted")
    return job


def backoff_limit(kube, log="RuntimeError: the training script failed", code=1):
    """A Job with no retries. Pod 1 fails with `log`, and the controller deletes pod 0, whose log goes with it."""
    nodes(kube, 2)
    job = batch_job(kube)
    job.run()[1].log(log).exit(code)
    return _failed(job, "BackoffLimitExceeded")


def deadline_exceeded(kube):
    """A Job that ran past `activeDeadlineSeconds`. The controller has deleted its pods."""
    nodes(kube, 2)
    # When its status write conflicts, the controller starts over and counts the pods that it has just deleted as
    # failed. With no retries to spare, it would then give BackoffLimitExceeded as the reason.
    job = batch_job(kube, spec={"backoffLimit": 6})
    job.run()
    job.patch(spec={"activeDeadlineSeconds": 1})
    return _failed(job, "DeadlineExceeded")


def _refused(job, words):
    for each in job.pods():
        each.await_unschedulable(words)
    return job


def _failed(job, reason):
    """Ends the pods that the controller deletes, as their kubelet would; only then does it call the Job failed."""
    assert job.await_condition("FailureTarget")["reason"] == reason
    for each in job.pods(0):
        if each.status()["phase"] == "Running":
            wait_for(lambda each=each: "deletionTimestamp" in each.read()["metadata"], f"{each.name} to be deleted")
            each.exit(143).delete()
    job.await_condition("Failed")
    job.await_event(reason)
    job.size = 0
    return job
