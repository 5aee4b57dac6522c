"""Synthetic JobSets and TrainJobs. Their child Jobs are real, so the real controller makes the pods."""

from tests.support.kubernetes.api import condition, merged, wait_for
from tests.support.kubernetes.jobs import OperatedJob, create_job, job_spec
from tests.support.kubernetes.pods import pod_spec

_PREFIX = "jobset.sigs.k8s.io/"


class JobSet(OperatedJob):
    reporter = "jobset"
    children = ()

    def restart(self):
        """Replaces the child Jobs and their pods, as the controller does after a failure within the budget."""
        old = self.pods(0)
        for each in (*self.children, *old):
            each.delete()
        restarts = self.status()["restarts"] + 1
        self.set_status(restarts=restarts, restartsCountTowardsMax=restarts)
        self.create_children()
        return self

    def create_children(self):
        body = self.read()
        slots = [(each, index) for each in body["spec"]["replicatedJobs"] for index in range(each["replicas"])]
        self.children = []
        for global_index, (replicated, index) in enumerate(slots):
            own = {
                "jobset-name": self.name,
                "replicatedjob-name": replicated["name"],
                "replicatedjob-replicas": replicated["replicas"],
                "global-replicas": len(slots),
                "job-index": index,
                "job-global-index": global_index,
                "restart-attempt": body["status"]["restarts"],
            }
            marks = {_PREFIX + key: str(value) for key, value in own.items()}
            metadata = {"labels": marks, "annotations": marks}
            spec = merged(
                replicated["template"]["spec"], {"suspend": body["spec"]["suspend"], "template": {"metadata": metadata}}
            )
            name = f"{self.name}-{replicated['name']}-{index}"
            self.children.append(create_job(self.kube, name, spec, owner=self, **metadata))
        self.size = sum(child.size for child in self.children)

    def _mark(self, state, reason, message, at):
        tallies = {}
        for child in self.children:
            body = child.read()
            name, status = body["metadata"]["labels"][f"{_PREFIX}replicatedjob-name"], body["status"]
            tally = tallies.setdefault(name, dict.fromkeys(("ready", "active", "succeeded", "failed", "suspended"), 0))
            if state == "Failed" and status.get("failed"):
                tally["failed"] += 1
            elif state in {"Succeeded", "Suspended"}:
                tally[state.lower()] += 1
            else:
                tally["active"] += 1
                tally["ready"] += state == "Running"
        self.set_status(replicatedJobsStatus=[{"name": name, **tally} for name, tally in tallies.items()])
        if state != "Running":
            kind, usual_reason, usual_message = self._wording(state)
            self.set_conditions(condition(kind, True, reason or usual_reason, message or usual_message, at))
            self.set_status(terminalState=kind if kind in {"Completed", "Failed"} else None)

    def _wording(self, state):
        first = next((child for child in self.children if child.status().get("failed")), self.children[0])
        ending = f" (first failed job: {first.name})"
        failed = ("FailedJobs", f"jobset failed due to one or more job failures{ending}")
        if "failurePolicy" in self.read()["spec"]:
            failed = ("ReachedMaxRestarts", f"jobset failed due to reaching max number of restarts{ending}")
        return {
            "Failed": ("Failed", *failed),
            "Succeeded": ("Completed", "AllJobsCompleted", "jobset completed successfully"),
            "Suspended": ("Suspended", "SuspendedJobs", "jobset is suspended"),
            "Restarting": ("RestartingJobSet", "RestartJobSetFailurePolicyAction", f"restarting jobset{ending}"),
        }[state]

    def mark(self, state, *arguments, **status):
        if state == "Failed" and "Failed" in self._phases():
            wait_for(lambda: any(child.status().get("failed") for child in self.children), "a Job to count its failure")
        return super().mark(state, *arguments, **status)


class TrainJob(OperatedJob):
    reporter = "trainjob-controller"
    jobset = None

    def _mark(self, state, reason, message, at):
        status = self.jobset.mark(state, reason, message, at).status()
        names = {"Completed": "Complete", "Failed": "Failed", "Suspended": "Suspended"}
        copied = [
            {**each, "type": names[each["type"]]} for each in status.get("conditions", []) if each["type"] in names
        ]
        self.set_status(conditions=copied or None, jobsStatus=status["replicatedJobsStatus"])


def jobset(kube, name="llm", *, pods=2, replicas=1, spec=None, labels=None, suspend=False, **options):
    """One replicated job, "workers": `replicas` Jobs of `pods` pods each."""
    roles = [("workers", replicas, pods, pod_spec(**options))]
    job = _create_jobset(kube, name, roles, merged({"suspend": suspend}, spec), labels=labels)
    return job.mark("Suspended") if suspend else job


def train_job(kube, name="llm", *, pods=2, initializers=(), spec=None, labels=None, suspend=False, **options):
    """Its JobSet is `.jobset`. `initializers` names further Jobs: dataset-initializer, model-initializer."""
    node = pod_spec("node", **options)
    trainer = {"numNodes": pods, "resourcesPerNode": node["containers"][-1]["resources"]}
    runtime = {"apiGroup": "trainer.kubeflow.org", "kind": "ClusterTrainingRuntime", "name": "torch-distributed"}
    whole = merged({"runtimeRef": runtime, "trainer": trainer, "suspend": suspend}, spec)
    job = kube.create("TrainJob", name, labels=labels, spec=whole, handle=TrainJob)
    roles = [*((each, 1, 1, pod_spec(each, gpus=0)) for each in initializers), ("node", 1, pods, node)]
    job.jobset = _create_jobset(kube, name, roles, {"suspend": suspend}, owner=job)
    job.roles, job.selector, job.size = job.jobset.roles, job.jobset.selector, job.jobset.size
    return job.mark("Suspended") if suspend else job


def _create_jobset(kube, name, roles, spec, **metadata):
    replicated = [
        {"name": role, "replicas": replicas, "template": {"spec": job_spec({"spec": pod}, pods)}}
        for role, replicas, pods, pod in roles
    ]
    whole = {"replicatedJobs": replicated, **spec}
    job = kube.create("JobSet", name, spec=whole, status={"restarts": 0}, handle=JobSet, **metadata)
    job.roles = [(role, replicas * pods, {"spec": pod}) for role, replicas, pods, pod in roles]
    job.selector = f"{_PREFIX}jobset-name={name}"
    job.create_children()
    return job
