"""Synthetic Volcano jobs, pod groups and queues. No Volcano scheduler runs, so its verdicts are written here."""

from itertools import cycle

from tests.support.kubernetes.api import condition, merged, stamp
from tests.support.kubernetes.jobs import OperatedJob
from tests.support.kubernetes.machines import GPU
from tests.support.kubernetes.pods import Pod, pod_spec, total_requests
from tests.support.kubernetes.resources import Resource


class PodGroup(Resource):
    reporter = "volcano"

    def hold(self, why="queue resource quota insufficient"):
        """The queue has not let the group in. Its condition speaks of the gang all the same; only an event says why."""
        size = self.read()["spec"]["minMember"]
        self.event("Unschedulable", why, "Normal")
        self._refuse("Pending", f"{size}/0 tasks in gang unschedulable: pod group is not ready, {size} minAvailable")

    def fit_only(self, pods, fitting, why):
        """The first `fitting` of `pods` have room. `why` is as in `0/2 nodes are unavailable: 2 Insufficient cpu.`"""
        for each, node in zip(pods[:fitting], cycle(self.kube.made("Node"))):
            message = f"Pod {each.id} can possibly be assigned to {node.name}, once minAvailable is satisfied"
            each.set_conditions(condition("PodScheduled", False, "Schedulable", message))
        for each in pods[fitting:]:
            each.set_conditions(condition("PodScheduled", False, "Unschedulable", why))
            each.event("FailedScheduling", why, reporter="volcano")
        size, left = len(pods), len(pods) - fitting
        counts = f"{fitting} Schedulable, " * bool(fitting) + f"{left} Unschedulable"
        self._refuse(
            "Inqueue",
            f"{left}/{size} tasks in gang unschedulable: pod group is not ready, {size} Pending, {size} minAvailable; "
            f"Pending: {counts}. Origin reason is {pods[fitting].name}: {why}",
        )

    def _refuse(self, phase, message):
        self.set_status(phase=phase, conditions=[condition("Unschedulable", True, "NotEnoughResources", message)])
        self.event("Unschedulable", message)


class VolcanoJob(OperatedJob):
    reporter = "vc-controller-manager"
    pod_group = None

    def run(self, at=None):
        """Binds the pods to the sandbox's nodes in turn, then starts them."""
        for each, node in zip(self.pods(), cycle(self.kube.made("Node"))):
            each.bind(node)
        scheduled = condition("Scheduled", True, "tasks in gang are ready to be scheduled", at=at)
        self.pod_group.set_status(phase="Running", running=self.size, conditions=[scheduled])
        return super().run(at)

    def _mark(self, state, reason, message, at):
        phase = {"Succeeded": "Completed", "Suspended": "Aborted"}.get(state, state)
        phases, before = self._phases(), self.status()
        self.set_status(
            state={"phase": phase, "reason": reason, "message": message, "lastTransitionTime": stamp(at)},
            conditions=[*before.get("conditions", []), {"status": phase, "lastTransitionTime": stamp(at)}],
            retryCount=before.get("retryCount", 0) + (state == "Restarting") or None,
            **{each.lower(): phases.count(each) or None for each in ("Pending", "Running", "Succeeded", "Failed")},
        )


def volcano_queue(kube, name="research", *, gpus=16, allocated=0, spec=None, **status):
    """A queue that can hold `gpus` GPUs, of which `allocated` are in use."""
    whole = merged({"weight": 1, "reclaimable": True, "capability": {GPU: str(gpus)}}, spec)
    return kube.create(
        "Queue", name, spec=whole, status={"state": "Open", "allocated": {GPU: str(allocated)}, **status}
    )


def pod_group(job, queue="research", name=None):
    """A group for a job of any kind, whose pods name it in the annotation `scheduling.k8s.io/group-name`."""
    roles = job.pod_sets()
    spec = {"queue": queue, "minMember": sum(count for _, count, _ in roles), "minResources": total_requests(roles)}
    status = {"phase": "Inqueue"}
    group = job.kube.create("PodGroup", name or job.name, owner=job, spec=spec, status=status, handle=PodGroup)
    for each in job.pods():
        each.patch(metadata={"annotations": {"scheduling.k8s.io/group-name": group.name}})
    return group


def volcano_job(kube, name="llm", *, pods=2, queue="research", held=None, spec=None, labels=None, **options):
    """Tasks master and worker, and `.pod_group`. With `held`, the queue's reason for keeping it out, it has no pods."""
    template = {"spec": pod_spec(schedulerName="volcano", **options)}
    roles = [(role, count, template) for role, count in [("master", 1), ("worker", pods - 1)] if count]
    tasks = [{"name": role, "replicas": count, "template": template} for role, count, _ in roles]
    whole = {"schedulerName": "volcano", "queue": queue, "minAvailable": pods, "maxRetry": 3, "tasks": tasks}
    status = {"minAvailable": pods, "state": {"phase": "Pending", "lastTransitionTime": stamp()}}
    job = kube.create("VolcanoJob", name, labels=labels, spec=merged(whole, spec), status=status, handle=VolcanoJob)
    job.roles, job.selector = roles, f"volcano.sh/job-name={name}"
    job.pod_group = pod_group(job, queue, f"{name}-{job.uid}")
    if held:
        job.pod_group.hold(held)
        message = job.pod_group.status()["conditions"][0]["message"]
        job.event("PodGroupPending", f"PodGroup {kube.namespace}:{name} unschedulable, reason: {message}")
        return job
    for role, index in ((role, index) for role, count, _ in roles for index in range(count)):
        own = {"job-name": name, "task-spec": role, "task-index": str(index), "queue-name": queue}
        own = {f"volcano.sh/{key}": value for key, value in own.items()}
        kube.create(
            "Pod",
            f"{name}-{role}-{index}",
            labels={**own, "volcano.sh/job-namespace": kube.namespace},
            annotations={**own, "scheduling.k8s.io/group-name": job.pod_group.name},
            owner=job,
            spec=template["spec"],
            handle=Pod,
        )
    job.size = pods
    return job
