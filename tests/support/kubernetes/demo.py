"""The job behind the demo named `kubernetes`."""

from tests.support.kubernetes.calls import ago
from tests.support.kubernetes.jobs import batch_job
from tests.support.kubernetes.kubeflow import pytorch_job
from tests.support.kubernetes.machines import GPU, node, nodes

NOTE = (
    "Recorded from a real Kubernetes control plane: the API server, the scheduler and its messages, and the Job "
    "controller. The nodes are synthetic objects with no machines behind them, the PyTorchJob's pods and all container "
    "statuses were written by a stand-in for the operator and the kubelet, and the job's creation was backdated."
)


def build(kube):
    """Two pods of 8 GPUs. One runs. 10 GPUs are free for the other, but no node has 8 of them."""
    _, *shared = nodes(kube, 4)
    node(kube, "inference-0", taints=["dedicated=inference:NoSchedule"])
    for each, name, gpus in zip(shared, ("asr-finetune", "vit-sweep", "nightly-eval"), (6, 6, 2), strict=True):
        batch_job(kube, name, pods=1, gpus=gpus, nodeSelector={"kubernetes.io/hostname": each.name}).run()
    job = pytorch_job(kube, "llm-pretrain")
    master, worker = job.pods()
    master.run()
    worker.await_unschedulable(f"4 Insufficient {GPU}")
    for each in (job, master, worker):
        each.backdate(ago(minutes=47))
    return job
