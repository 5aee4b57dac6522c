"""A real Kubernetes control plane on loopback, a stand-in kubelet, and builders for synthetic jobs.

    def test_a_crash(kube):                      # a fresh namespace, no nodes, KUBECONFIG set
        nodes(kube, 2)
        job = pytorch_job(kube)
        master, worker = job.run()
        worker.log("Killed").exit(137, "OOMKilled")
        job.mark("Failed")
        kube.sign_in(users.viewer(kube))
        ...  # run the product on job.id, then look at kube.requests()

    with Cluster() as cluster, Sandbox(cluster, "research") as kube:   # outside pytest; see kube.kubeconfig
        ...

Real: the API server, RBAC, the scheduler, and the controllers of Jobs, quotas, volumes and taints. Synthetic: all that
a kubelet or an operator would write. `make test` installs the programs.

Sandbox (`kube`)
    .namespace  .kubeconfig  .sign_in(user, **cluster_fields)  .requests()  .kubectl("get", "pods", "-o", "yaml")
    .create(kind, name, spec=...) makes any object of `kinds.KINDS`. Open a second Sandbox for another team's pods.
Cluster (`cluster`, `kube.cluster`)
    .url  .ca_file  .api  .requests_by(user)
    with .without("TrainJob"): a kind is not installed.   with .serving("MPIJob", "v1"): it has other versions.
Users, for `kube.sign_in`
    users.admin(kube, expired=False)  users.viewer(kube, custom_kinds=False)  users.role_holder(kube, manifest)
    users.service_account(kube)  users.through_plugin(kube, user, version="v1")  users.User(name, {"token": ...})
Every object
    .name  .uid  .id  .read()  .status()  .patch(spec=...)  .set_status(...)  .set_conditions(condition(...))
    .backdate(time)  .delete()  .event(reason, message)  .events()  .await_event(reason)  .await_condition(type)
    For anything else, wait_for(probe, what).
Nodes
    node(kube, gpus=8, labels=, taints=["k=v:NoSchedule"], conditions=, cordoned=, allocatable=)  nodes(kube, count)
    .lose()  .stop_kubelet()
Jobs
    batch_job, pytorch_job, jobset, train_job, volcano_job (pods=2); mpi_job, ray_job (workers=2); pod (a bare one)
    They are named "llm" and have 8 GPUs a pod. `spec=` is laid over the job's spec, and other options are `pod_spec`'s:
    gpus=, container={...}, sidecars=[names], init=[names], native_sidecars=[names], restartPolicy=, nodeSelector=, ...
    .pods()  .run()  and, but for a batch Job, .mark("Failed", reason=, message=, **status)
    job_from_logs(kube, run / "input", "Failed") is a PyTorchJob, with nodes, around a recorded run.
Pods (these chain, and most take `container=` and `at=`)
    .run()  .wait("ImagePullBackOff", message)  .exit(137, "OOMKilled")  .start() (after an exit: a restart)
    .crash_loop(code, restarts)  .evict(message)  .reject(message)  .log(text, previous=False)  .lose_log()
    Also .await_node(), .await_unschedulable(words) and .bind(node). crowd(kube, 5000, events=True) adds unrelated pods.
Queues
    Kueue: cluster_queue(kube, gpus=, used=)  local_queue(kube, cluster_queue)  and, for a job built with suspend=True,
    workload(job) with .lack_quota(more)  .exceed_quota(maximum)  .hold(message)  .admit(cluster_queue)  .preempt(by)
    Volcano: volcano_queue(kube, gpus=, allocated=)  volcano_job(kube, held=why)  pod_group(job) for other kinds
    job.pod_group.fit_only(job.pods(), fitting, why)
situations.NAME(kube) returns a job whose evidence the real scheduler and controllers wrote
    quota_exceeded  no_capacity  too_large  fragmented  partly_placed  wrong_selector  untolerated_taint
    unbound_volume  preempted  backoff_limit  deadline_exceeded;  their parts: resource_quota, holder
"""

from tests.support.kubernetes import situations, users
from tests.support.kubernetes.api import RefusedError, condition, stamp, wait_for
from tests.support.kubernetes.cluster import Cluster
from tests.support.kubernetes.jobs import batch_job
from tests.support.kubernetes.jobsets import jobset, train_job
from tests.support.kubernetes.kubeflow import mpi_job, pytorch_job
from tests.support.kubernetes.kueue import cluster_queue, local_queue, workload
from tests.support.kubernetes.machines import GPU, node, nodes
from tests.support.kubernetes.pods import crowd, pod, pod_spec
from tests.support.kubernetes.programs import why_missing
from tests.support.kubernetes.ray import ray_job
from tests.support.kubernetes.runs import job_from_logs
from tests.support.kubernetes.sandbox import Sandbox
from tests.support.kubernetes.volcano import pod_group, volcano_job, volcano_queue

__all__ = [
    "GPU",
    "Cluster",
    "RefusedError",
    "Sandbox",
    "batch_job",
    "cluster_queue",
    "condition",
    "crowd",
    "job_from_logs",
    "jobset",
    "local_queue",
    "mpi_job",
    "node",
    "nodes",
    "pod",
    "pod_group",
    "pod_spec",
    "pytorch_job",
    "ray_job",
    "situations",
    "stamp",
    "train_job",
    "users",
    "volcano_job",
    "volcano_queue",
    "wait_for",
    "why_missing",
    "workload",
]
