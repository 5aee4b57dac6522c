"""Synthetic RLark objects, and the states that its controllers derive from them."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tests.support.rlark import logs

NOW = datetime(2026, 9, 1, 10, 0, tzinfo=UTC)
CLUSTER = "rlark-cloud"
IMAGE = "registry.example.com/team/rlinf:0.2"
GPU = "nvidia.com/gpu"


def ago(**length):
    return f"{NOW - timedelta(**length):%Y-%m-%dT%H:%M:%SZ}"


def node(name, *, cluster=CLUSTER, gpus=8, used=0, phase="Online", cordoned=False, labels=None):
    labels = {"kubernetes.io/hostname": name, "rlark.io/cluster-id": cluster} | (labels or {})
    return {
        "metadata": {
            "name": name,
            "namespace": cluster,
            "labels": labels,
            "annotations": {"rlark.io/gpu-model": "A800"},
        },
        "spec": {"agentType": "Kubernetes", "unschedulable": cordoned},
        "status": {
            "phase": "Offline" if cordoned else phase,
            "allocatable": {"cpu": "96", "memory": "1000Gi", GPU: str(gpus)},
            "used": {"cpu": "500m", GPU: str(used)},
            "nodeInfo": {"architecture": "amd64"},
        },
    }


def task(name, *, head=False, replicas=1, gpus=8, kind="StatefulSet", container="main", cluster=CLUSTER, **fields):
    main = {
        "name": container,
        "image": IMAGE,
        "env": [{"name": "RLARK_TASK_ROLE", "value": name}],
        "resources": {"limits": {GPU: str(gpus)}},
        "volumeMounts": [{"name": "results", "mountPath": "/mnt/results"}],
    }
    spec = {"containers": [main], "volumes": [{"name": "results", "persistentVolumeClaim": {"claimName": "results"}}]}
    return {
        "name": name,
        "head": head,
        "role": "Actor" if head else "Env",
        "agentType": "Kubernetes",
        "nodeSelector": {"rlark.io/cluster-id": cluster, "pool": name},
        "runScript": "bash examples/embodiment/run_embodiment.sh maniskill_ppo_openvlaoft" if head else "",
        "kubernetes": {"workload": {"kind": kind, "replicas": replicas, "template": {"spec": spec}}},
    } | fields


@dataclass
class Pod:
    name: str
    task: str
    cluster: str
    node: str
    ip: str
    created: str
    phase: str = "Running"
    message: str = ""
    ready: bool = True
    log: list = field(default_factory=list)
    # What the gateway puts in place of the log.
    log_error: str | None = None
    events: list = field(default_factory=list)

    @property
    def uid(self):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, self.name + self.created))

    def event(self, reason, message, *, kind="Warning", time=None, count=1):
        self.events.append(
            {"type": kind, "reason": reason, "message": message, "lastTime": time or ago(minutes=1), "count": count}
        )

    def started(self, time, count=1):
        message = f'Container image "{IMAGE}" already present on machine'
        self.events = [event for event in self.events if event["message"] != message]
        self.event("Pulled", message, kind="Normal", time=time, count=count)

    def crash_loop(self, log=None, *, starts=5):
        self.ready, self.log = False, self.log if log is None else log
        self.started(ago(minutes=3), starts)
        message = f"Back-off restarting failed container main in pod {self.name}_rlark-system({self.uid})"
        self.event("BackOff", message, count=4 * starts)

    def pending(self, reason=None, message="", **event):
        self.phase, self.ready, self.events = "Pending", False, []
        if reason:
            self.event(reason, message, **event)

    def unschedulable(self, message):
        self.pending("FailedScheduling", message)
        self.node = self.ip = ""

    def wire(self):
        return {
            "metadata": {
                "name": self.uid,
                "namespace": self.cluster,
                "creationTimestamp": self.created,
                "labels": {"rlark.io/task-name": self.task, "rlark.io/local-pod-name": self.name},
            },
            "spec": {"taskName": self.task, "podName": self.name, "podNamespace": "rlark-system"},
            "status": {"phase": self.phase, "message": self.message, "node": self.node, "ip": self.ip},
        }


class Job:
    """Every task that can run has its pods, each on a node of its own, with Ray formed and nothing run yet."""

    def __init__(self, name, entries, nodes, *, created, domain="", display_name=None):
        self.name, self.entries, self.created, self.domain = name, entries, created, domain
        self.annotations = {"rlark.io/display-name": display_name} if display_name else {}
        self.stopped = False
        # In place of the phase that the tasks give.
        self.phase = None
        self.pods, self.namespaces, self.task_status = [], {}, {}
        total = sum(_workload(entry)["replicas"] for entry in entries)
        for entry in entries:
            cluster = entry["nodeSelector"].get("rlark.io/cluster-id")
            self.namespaces[entry["name"]] = cluster or "default"
            runs = entry["agentType"] == "Kubernetes" and _workload(entry)["kind"] in ("StatefulSet", "Deployment")
            for ordinal in range(_workload(entry)["replicas"] if cluster and runs else 0):
                self._add_pod(entry, ordinal, cluster, nodes, total)

    def _add_pod(self, entry, ordinal, cluster, nodes, total):
        host, owner = f"gpu-{len(nodes):02}", f"{self.name}-{entry['name']}"
        suffix = ordinal if _workload(entry)["kind"] == "StatefulSet" else f"5d8f7c9b6-x{ordinal}k2p"
        pod = Pod(
            f"{owner}-{suffix}", owner, cluster, host, f"10.0.{len(nodes) // 200}.{len(nodes) % 200 + 10}", self.created
        )
        nodes.append(node(host, cluster=cluster, used=8, labels={"pool": entry["name"]}))
        pod.log = logs.head(total, rank=len(self.pods)) if entry["head"] else logs.worker(len(self.pods))
        pod.started(self.created)
        if _workload(entry)["template"]["spec"]["containers"][0]["name"] != "main":
            pod.log_error = (
                f'server proxy returned HTTP 400: {{"message":"container main is not valid for pod {pod.name}"}}'
            )
        self.pods.append(pod)

    def pod(self, name):
        return next(pod for pod in self.pods if pod.name.startswith(f"{self.name}-{name}"))

    @property
    def head(self):
        return self.pod(next(entry["name"] for entry in self.entries if entry["head"]))

    def stop(self):
        self.stopped, self.phase, self.pods = True, "Stopped", []

    def _status(self, entry):
        pods = [pod for pod in self.pods if pod.task == f"{self.name}-{entry['name']}"]
        short = _workload(entry)["replicas"] - sum(pod.ready for pod in pods)
        if short and pods and _workload(entry)["kind"] == "Deployment":
            status = {"phase": "Failed", "message": f"deployment replicas unavailable {short}"}
        else:
            status = {"phase": "" if not pods else "Pending" if short else "Running"}
        return status | self.task_status.get(entry["name"], {})

    def wire(self):
        tasks = [{"name": entry["name"]} | self._status(entry) for entry in self.entries]
        phases = {each["phase"] for each in tasks}
        return {
            "metadata": {"name": self.name, "creationTimestamp": self.created, "annotations": self.annotations},
            "spec": {"domain": self.domain, "stopped": self.stopped, "tasks": self.entries},
            "status": {
                "phase": self.phase or ("Running" if "Running" in phases and "Failed" not in phases else "Pending"),
                "tasks": tasks,
                "startTime": self.created,
            },
        }

    def task_wires(self):
        return [
            {
                "metadata": {
                    "name": f"{self.name}-{entry['name']}",
                    "namespace": self.namespaces[entry["name"]],
                    "labels": {"rlinf.io/job": self.name},
                },
                "spec": entry,
                "status": self._status(entry),
            }
            for entry in self.entries
        ]


def _workload(entry):
    return entry["kubernetes"]["workload"]
