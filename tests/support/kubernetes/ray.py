"""Synthetic RayJobs."""

from tests.support.kubernetes.api import condition, merged, stamp
from tests.support.kubernetes.jobs import OperatedJob, create_job
from tests.support.kubernetes.pods import Pod, pod_spec

# jobStatus and jobDeploymentStatus.
_STATES = {
    "Running": ("RUNNING", "Running"),
    "Restarting": ("FAILED", "Retrying"),
    "Suspended": (None, "Suspended"),
    "Succeeded": ("SUCCEEDED", "Complete"),
    "Failed": ("FAILED", "Failed"),
}


class RayJob(OperatedJob):
    """`pods()` are the head and the workers. `run()` adds `.submitter`, the Job whose pod has the driver's log."""

    reporter = "rayjob-controller"
    ray_cluster = None
    submitter = None

    def run(self, at=None):
        pods = super().run(at)
        self.ray_cluster.set_status(state="ready", readyWorkerReplicas=self.size - 1)
        self.ray_cluster.set_conditions(
            condition("HeadPodReady", True, "HeadPodRunningAndReady", at=at),
            condition("RayClusterProvisioned", True, "AllPodRunningAndReadyFirstTime", at=at),
        )
        template = {"spec": pod_spec("ray-job-submitter", gpus=0, container={"command": ["ray", "job", "submit"]})}
        spec = {"backoffLimit": 2, "template": template}
        self.submitter = create_job(self.kube, self.name, spec, labels=_origin(self.name), owner=self)
        self.submitter.run(at)
        return pods

    def _mark(self, state, reason, message, at):
        job_status, deployment_status = _STATES[state]
        failed = job_status == "FAILED"
        self.set_status(
            jobStatus=job_status,
            jobDeploymentStatus=deployment_status,
            reason=reason or ("AppFailed" if failed else None),
            message=message or ("Job entrypoint command failed with exit code 1" if failed else None),
            failed=self.status()["failed"] + failed,
            succeeded=int(state == "Succeeded"),
            endTime=stamp(at) if state in {"Succeeded", "Failed"} else None,
        )


def ray_job(kube, name="llm", *, workers=2, spec=None, labels=None, suspend=False, **options):
    start = {"restartPolicy": "Always", "container": {"command": ["ray", "start", "--block"]}}
    head = {"spec": pod_spec("ray-head", gpus=0, **start)}
    worker = {"spec": pod_spec("ray-worker", **merged(start, options))}
    cluster_spec = {
        "headGroupSpec": {"template": head},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": workers, "template": worker}],
    }
    whole = {"entrypoint": "python train.py", "backoffLimit": 0, "suspend": suspend, "rayClusterSpec": cluster_spec}
    status = {"jobDeploymentStatus": "Initializing", "startTime": stamp(), "failed": 0, "succeeded": 0}
    job = kube.create("RayJob", name, labels=labels, spec=merged(whole, spec), status=status, handle=RayJob)
    cluster = f"{name}-x7k2p"
    job.roles, job.selector = [("head", 1, head), ("gpu", workers, worker)], f"ray.io/cluster={cluster}"
    if suspend:
        return job.mark("Suspended")
    job.set_status(rayClusterName=cluster, jobId=f"{name}-b4n9q")
    provisioning = condition("RayClusterProvisioned", False, "RayClusterPodsProvisioning")
    status = {"desiredWorkerReplicas": workers, "conditions": [provisioning]}
    job.ray_cluster = kube.create(
        "RayCluster", cluster, labels=_origin(name), owner=job, spec=cluster_spec, status=status
    )
    members = [(f"{cluster}-head-5tq8d", "head", "headgroup", head)]
    members += [(f"{cluster}-gpu-worker-w{index:03}z", "worker", "gpu", worker) for index in range(workers)]
    for pod, node_type, group, template in members:
        own = {"cluster": cluster, "node-type": node_type, "group": group, "is-ray-node": "yes"}
        own = {f"ray.io/{key}": value for key, value in {**own, "identifier": f"{cluster}-{node_type}"}.items()}
        kube.create("Pod", pod, labels=own, owner=job.ray_cluster, spec=template["spec"], handle=Pod)
    job.size = len(members)
    return job


def _origin(name):
    return {"ray.io/originated-from-cr-name": name, "ray.io/originated-from-crd": "RayJob"}
