"""Synthetic PyTorchJobs and MPIJobs."""

from tests.support.kubernetes.api import RefusedError, condition, merged, stamp
from tests.support.kubernetes.jobs import OperatedJob, create_job
from tests.support.kubernetes.pods import Pod, pod_spec

_PREFIX = "training.kubeflow.org/"


class KubeflowJob(OperatedJob):
    @property
    def reporter(self):
        return f"{self.kind.lower()}-controller"

    def _mark(self, state, reason, message, at):
        counts = {}
        for role, *_ in self.roles:
            label = "job-role" if self.reference["apiVersion"].endswith("v2beta1") else "replica-type"
            phases = self._phases(_PREFIX + label, role)
            tally = {"active": "Running", "succeeded": "Succeeded", "failed": "Failed"}
            counts[role.title()] = {key: phases.count(phase) or None for key, phase in tally.items()}
        role = next((role for role, tally in counts.items() if tally["failed"]), "Worker")
        failures = f"because {counts.get(role, {}).get('failed') or 1} {role} replica(s) failed."
        endings = {
            "Succeeded": "is successfully completed.",
            "Failed": f"is failed {failures}",
            "Restarting": f"is restarting {failures}",
        }
        message = message or f"{self.kind} {self.name} {endings.get(state, f'is {state.lower()}.')}"
        reason = reason or f"{self.kind}{state}"
        before = self.status()
        # Running and Restarting replace each other; any other state leaves Running in place, as False.
        replaced = {"Running", "Restarting"} if state in {"Running", "Restarting"} else {state}
        kept = [
            {**each, "status": "False"} if each["type"] in {"Running", "Suspended"} else each
            for each in before.get("conditions", [])
            if each["type"] not in replaced
        ]
        self.set_status(
            conditions=[*kept, {**condition(state, True, reason, message, at), "lastUpdateTime": stamp(at)}],
            replicaStatuses=counts,
            startTime=None if state == "Suspended" else before.get("startTime") or stamp(at),
            completionTime=stamp(at) if state in {"Succeeded", "Failed"} else None,
        )


def pytorch_job(
    kube, name="llm", *, pods=2, master=True, spec=None, labels=None, suspend=False, create_pods=True, **options
):
    """Pods NAME-master-0, NAME-worker-0 and so on, which do not restart unless `restartPolicy` says so.

    A pod that the API server forbids, over a quota for one, becomes a FailedCreatePod event with the server's words.
    """
    template = {"spec": pod_spec("pytorch", **options)}
    roles = [(role, count, template) for role, count in [("master", int(master)), ("worker", pods - master)] if count]
    whole = merged({"runPolicy": {"suspend": suspend}, "pytorchReplicaSpecs": _replica_specs(roles)}, spec)
    job = _create(kube, "PyTorchJob", name, roles, spec=whole, labels=labels)
    if suspend or not create_pods:
        return job.mark("Suspended") if suspend else job
    for rank, (role, index) in enumerate((role, index) for role, count, _ in roles for index in range(count)):
        own = {"replica-type": role, "replica-index": str(index), "operator-name": "pytorchjob-controller"}
        env = {"PET_NNODES": pods}
        if master:
            env |= {"MASTER_ADDR": f"{name}-master-0", "MASTER_PORT": 23456, "WORLD_SIZE": pods}
            env |= {"RANK": rank, "PET_NODE_RANK": rank}
        if rank == 0:
            own["job-role"] = "master"
        _add_pod(job, f"{name}-{role}-{index}", own, _with_env(template["spec"], env))
    return job


def mpi_job(kube, name="llm", *, workers=2, version="v2beta1", spec=None, labels=None, suspend=False, **options):
    """A launcher, which is the first of its pods, and workers. Version v1 needs `cluster.serving("MPIJob", "v1")`."""
    launcher = pod_spec("launcher", gpus=0, container={"command": ["mpirun", "python", "train.py"]})
    worker = pod_spec("worker", **merged({"container": {"command": ["/usr/sbin/sshd", "-De"]}}, options))
    roles = [("launcher", 1, {"spec": launcher}), ("worker", workers, {"spec": worker})]
    whole = {"slotsPerWorker": 8, "runPolicy": {"suspend": suspend}, "mpiReplicaSpecs": _replica_specs(roles)}
    job = _create(kube, "MPIJob", name, roles, spec=merged(whole, spec), labels=labels, version=version)
    if suspend:
        return job.mark("Suspended")

    def own(role):
        if version == "v1":
            return {"operator-name": "mpijob-controller", "replica-type": role}
        return {"operator-name": "mpi-operator", "job-role": role}

    for index in range(workers):
        _add_pod(job, f"{name}-worker-{index}", {**own("worker"), "replica-index": str(index)}, worker)
    if version == "v1":
        _add_pod(job, f"{name}-launcher", {**own("launcher"), "job-role": "master"}, launcher)
    else:
        template = {"metadata": {"labels": _labels(job, own("launcher"))}, "spec": launcher}
        retries = job.read()["spec"]["runPolicy"].get("backoffLimit")
        job.launcher = create_job(
            kube, f"{name}-launcher", {"backoffLimit": retries, "template": template}, labels={"app": name}, owner=job
        )
        job.size += 1
    return job


def _create(kube, kind, name, roles, **fields):
    created = condition("Created", True, f"{kind}Created", f"{kind} {name} is created.")
    job = kube.create(kind, name, status={"conditions": [created], "replicaStatuses": {}}, handle=KubeflowJob, **fields)
    job.roles, job.selector = roles, f"{_PREFIX}job-name={name}"
    return job


def _replica_specs(roles):
    return {
        role.title(): {"replicas": count, "restartPolicy": template["spec"]["restartPolicy"], "template": template}
        for role, count, template in roles
    }


def _labels(job, own):
    return {_PREFIX + key: value for key, value in {"job-name": job.name, **own}.items()}


def _add_pod(job, name, own_labels, spec):
    # ExitCode is the operator's policy, not the kubelet's.
    spec = {**spec, "restartPolicy": spec["restartPolicy"].replace("ExitCode", "Never")}
    try:
        job.kube.create("Pod", name, labels=_labels(job, own_labels), owner=job, spec=spec, handle=Pod)
    except RefusedError as error:
        if "is forbidden" not in str(error):
            raise
        job.event("FailedCreatePod", f"Error creating: {error}")
    else:
        job.event("SuccessfulCreatePod", f"Created pod: {name}", "Normal")
        job.size += 1


def _with_env(spec, env):
    *others, main = spec["containers"]
    added = [{"name": name, "value": str(value)} for name, value in env.items()]
    return {**spec, "containers": [*others, {**main, "env": [*main.get("env", []), *added]}]}
