"""Synthetic pods, and the statuses, events and logs that a kubelet would give them."""

import hashlib
import re
from collections import Counter
from datetime import UTC, datetime
from uuid import uuid4

from tests.support.kubernetes.api import condition, merged, stamp, wait_for
from tests.support.kubernetes.kinds import path_of, type_of
from tests.support.kubernetes.machines import GPU
from tests.support.kubernetes.resources import Resource

IMAGE = "vision/train:1.4"

_VANISHED = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


def pod_spec(name="main", *, gpus=8, container=None, sidecars=(), init=(), native_sidecars=(), **fields):
    """`container` is laid over the training container, `name`. `fields` go into the spec: `nodeSelector={...}`.

    The other containers are given by name. Sidecars stand first, where an injector such as Istio's can put them.
    """
    amounts = {"cpu": "8", "memory": "64Gi"} | ({GPU: str(gpus)} if gpus else {})
    main = {
        "name": name,
        "image": IMAGE,
        "command": ["torchrun", "train.py"],
        "resources": {"requests": amounts, "limits": amounts},
    }
    spec = {"restartPolicy": "Never", "containers": [*map(_helper, sidecars), merged(main, container)]}
    if init or native_sidecars:
        lasting = [{**_helper(each), "restartPolicy": "Always"} for each in native_sidecars]
        spec["initContainers"] = [*lasting, *map(_helper, init)]
    return spec | fields


def total_requests(roles):
    """What the training containers of (name, count, template) roles ask for together."""
    totals, units = Counter(), {}
    for _, count, template in roles:
        for resource, amount in template["spec"]["containers"][-1]["resources"]["requests"].items():
            number, unit = re.fullmatch(r"(\d+)(\D*)", amount).groups()
            assert units.setdefault(resource, unit) == unit, f"give {resource} in one unit"
            totals[resource] += count * int(number)
    return {resource: f"{total}{units[resource]}" for resource, total in totals.items()}


def pod(kube, name="llm", *, labels=None, annotations=None, owner=None, **options):
    """A bare pod; `options` are `pod_spec`'s. The real scheduler places it unless `nodeName` is among them."""
    spec = pod_spec(**options)
    return kube.create("Pod", name, labels=labels, annotations=annotations, owner=owner, spec=spec, handle=Pod)


def crowd(kube, count, events=False):
    """Fills the namespace with pods of other PyTorchJobs, each with an event if asked. No scheduler looks at them."""
    model = pod(kube, "model", gpus=0, schedulerName="nobody")
    model.event("Pulling", f'Pulling image "{IMAGE}"', "Normal")
    pod_body, [event_body] = model.read(), model.events()
    model.delete()
    kube.api.delete(f"{path_of('Event', kube.namespace)}/{event_body['metadata']['name']}")
    pods, notes = [], []
    for index in range(count):
        job = f"other-{index // 8}"
        identity = {"name": f"{job}-worker-{index % 8}", "uid": str(uuid4())}
        labels = {"training.kubeflow.org/job-name": job}
        pods.append(merged(pod_body, {"metadata": {**identity, "labels": labels, "resourceVersion": None}}))
        own = {"name": f"{identity['name']}.1", "uid": str(uuid4()), "resourceVersion": None}
        notes.append(merged(event_body, {**type_of("Event"), "metadata": own, "involvedObject": identity}))
    # Through the API server, thousands of pods take many times as long.
    kube.cluster.etcd.store("Pod", pods)
    if events:
        kube.cluster.etcd.store("Event", notes)


class Pod(Resource):
    """Methods act on the training container unless given another, and first wait for the pod to have a node."""

    reporter = "kubelet"

    def __init__(self, kube, kind, body):
        super().__init__(kube, kind, body)
        self._spec = body["spec"]
        self.labels = body["metadata"].get("labels", {})
        self.main = self._spec["containers"][-1]["name"]
        self._init = {each["name"]: each for each in self._spec.get("initContainers", [])}

    def await_node(self):
        return wait_for(lambda: self.read()["spec"].get("nodeName"), f"{self.name} to be scheduled")

    def await_unschedulable(self, containing=""):
        """The real scheduler's message, once both the condition and the event carry it."""
        self.await_event("FailedScheduling", containing)
        return self.await_condition("PodScheduled", False, containing)["message"]

    def bind(self, node):
        """Places the pod, as a scheduler other than the default one would."""
        self.kube.api.send(
            "POST", f"{self.path}/binding", {"metadata": {"name": self.name}, "target": {"name": node.name}}
        )

    def run(self, at=None):
        """Init containers have finished and all others run."""
        statuses = self._statuses()
        for name, status in statuses.items():
            self._start(status, at)
            if self._runs_once(name):
                self._end(status, 0, at)
        self._report(statuses, at)
        return self

    def wait(self, reason, message=None, container=None, at=None):
        """The container cannot start: ImagePullBackOff, CreateContainerConfigError, ContainerCreating and so on."""
        statuses, status = self._reach(container, at)
        status["state"] = {"waiting": {"reason": reason, "message": message}}
        self._report(statuses, at)
        return self

    def start(self, container=None, at=None):
        """One container runs. If it had ended, this is a restart, and its log so far becomes the previous one."""
        statuses, status = self._reach(container, at)
        self._start(status, at)
        self._report(statuses, at)
        return self

    def exit(self, code, reason=None, message=None, container=None, at=None):
        """The container ends, as in `exit(137, "OOMKilled")`. The phase follows from the restart policy."""
        statuses, status = self._reach(container, at)
        self._start(status, at)
        self._end(status, code, at, reason, message)
        self._report(statuses, at)
        return self

    def crash_loop(self, code=1, restarts=3, reason=None, container=None, at=None):
        """The container has ended once more after `restarts` restarts, and the kubelet is backing off."""
        statuses, status = self._reach(container, at)
        self._start(status, at)
        status.update(restartCount=restarts, containerID=self._container_id(status["name"], restarts))
        self._end(status, code, at, reason)
        subject = f"{self.name}_{self.namespace}({self.uid})"
        message = f"back-off 5m0s restarting failed container={status['name']} pod={subject}"
        status.update(lastState=status["state"], state={"waiting": {"reason": "CrashLoopBackOff", "message": message}})
        self._report(statuses, at)
        message = f"Back-off restarting failed container {status['name']} in pod {subject}"
        field_path = f"spec.{'initContainers' if status['name'] in self._init else 'containers'}{{{status['name']}}}"
        self.event("BackOff", message, at=at, count=restarts + 1, field_path=field_path)
        return self

    def evict(self, message="The node was low on resource: memory. ", reason="Evicted", at=None):
        """The kubelet ends the pod and removes its containers. For a node shutdown the reason is Terminated."""
        statuses = self._statuses()
        for status in statuses.values():
            if "terminated" not in status["state"]:
                status.update(state={"terminated": _VANISHED}, containerID=None)
        self.set_conditions(condition("DisruptionTarget", True, "TerminationByKubelet", message, at))
        self._report(statuses, at, phase="Failed", reason=reason, message=message)
        self.event(reason, message, at=at)
        return self

    def reject(self, message, reason="UnexpectedAdmissionError", at=None):
        """The kubelet refuses to admit the pod, so it never has containers."""
        self.await_node()
        self.set_status(phase="Failed", reason=reason, message=f"Pod was rejected: {message}", startTime=stamp(at))
        self.event(reason, message, at=at)
        return self

    def log(self, text, container=None, previous=False, at=None):
        """Adds the lines of `text`, str or bytes, all written at one time."""
        data = text.encode() if isinstance(text, str) else text
        time = at or datetime.now(UTC)
        return self.log_timed([(time, line) for line in data.removesuffix(b"\n").split(b"\n")], container, previous)

    def log_timed(self, lines, container=None, previous=False):
        """Adds (time, bytes) pairs."""
        log = self.kube.cluster.kubelet.logs.setdefault(self._log_id(container, previous), [])
        log.extend((time.astimezone(UTC), line) for time, line in lines)
        return self

    def lose_log(self, container=None, previous=False):
        """The runtime has removed the container, and its log with it."""
        self.kube.cluster.kubelet.logs[self._log_id(container, previous)] = None
        return self

    def _log_id(self, container, previous):
        status = self._statuses()[container or self.main]
        if previous:
            return status["lastState"]["terminated"]["containerID"]
        return self._container_id(status["name"], status["restartCount"])

    def _container_id(self, name, attempt):
        return "containerd://" + hashlib.sha256(f"{self.uid}/{name}/{attempt}".encode()).hexdigest()

    def _runs_once(self, name):
        return name in self._init and "restartPolicy" not in self._init[name]

    def _statuses(self):
        """By container name, in starting order."""
        self.await_node()
        now = self.status()
        known = {each["name"]: each for each in now.get("initContainerStatuses", []) + now.get("containerStatuses", [])}
        waiting = {"waiting": {"reason": "PodInitializing" if self._init else "ContainerCreating"}}
        fresh = {"imageID": "", "restartCount": 0, "state": waiting, "lastState": {}}
        return {
            each["name"]: known.get(each["name"], {"name": each["name"], "image": each["image"], **fresh})
            for each in [*self._init.values(), *self._spec["containers"]]
        }

    def _reach(self, container, at):
        """All statuses, with the containers before `container` brought up, and that container's own."""
        statuses = self._statuses()
        target = statuses[container or self.main]
        for name, status in statuses.items():
            if status is target:
                break
            if "containerID" not in status:
                self._start(status, at)
                if self._runs_once(name):
                    self._end(status, 0, at)
        return statuses, target

    def _start(self, status, at):
        ended = status["state"].get("terminated")
        if "running" in status["state"] or (ended and ended["exitCode"] == 0):
            return
        if ended:
            status["lastState"] = status["state"]
        status["restartCount"] += bool(status["lastState"])
        status["containerID"] = self._container_id(status["name"], status["restartCount"])
        status["state"] = {"running": {"startedAt": stamp(at)}}

    def _end(self, status, code, at, reason=None, message=None):
        if "running" in status["state"]:
            ending = {"exitCode": code, "reason": reason or ("Error" if code else "Completed"), "message": message}
            times = {**status["state"]["running"], "finishedAt": stamp(at)}
            status["state"] = {"terminated": {**ending, **times, "containerID": status["containerID"]}}

    def _phase(self, statuses):
        def code(status):
            return status["state"].get("terminated", {}).get("exitCode")

        policy = self._spec["restartPolicy"]
        if policy == "Never" and any(code(statuses[name]) for name in self._init if self._runs_once(name)):
            return "Failed"
        regular = [status for name, status in statuses.items() if name not in self._init]
        if any("waiting" in status["state"] and not status["lastState"] for status in regular):
            return "Pending"
        codes = {code(status) for status in regular}
        if None in codes or policy == "Always":
            return "Running"
        if codes == {0}:
            return "Succeeded"
        return "Failed" if policy == "Never" else "Running"

    def _report(self, statuses, at, phase=None, **fields):
        phase = phase or self._phase(statuses)
        over = phase in {"Failed", "Succeeded"}
        for name, status in statuses.items():
            if over:
                # Only native sidecars still run by now, and the kubelet stops them.
                self._end(status, 143, at)
            status["started"] = "running" in status["state"]
            finished = self._runs_once(name) and status["state"].get("terminated", {}).get("exitCode") == 0
            status["ready"] = finished or (status["started"] and not self._runs_once(name))
        regular = [status for name, status in statuses.items() if name not in self._init]
        unready = " ".join(status["name"] for status in regular if not status["ready"])
        readiness = (True, None, None)
        if over:
            readiness = (False, "PodFailed" if phase == "Failed" else "PodCompleted", None)
        elif unready:
            readiness = (False, "ContainersNotReady", f"containers with unready status: [{unready}]")
        incomplete = " ".join(name for name in self._init if self._runs_once(name) and not statuses[name]["ready"])
        initialised = (True, None, None)
        if incomplete:
            initialised = (False, "ContainersNotInitialized", f"containers with incomplete status: [{incomplete}]")
        before = self.status()
        rows = {"PodScheduled": (True, None, None), "Initialized": initialised}
        rows |= {"ContainersReady": readiness, "Ready": readiness}
        # A condition that stays as it is keeps its transition time.
        standing = {(each["type"], each["status"], each.get("reason")) for each in before.get("conditions", [])}
        changed = [
            condition(kind, *row, at) for kind, row in rows.items() if (kind, str(row[0]), row[1]) not in standing
        ]
        if changed:
            self.set_conditions(*changed)
        self.set_status(
            phase=phase,
            startTime=before.get("startTime") or stamp(at),
            containerStatuses=regular,
            initContainerStatuses=[statuses[name] for name in self._init],
            **fields,
        )


def _helper(name):
    return {"name": name, "image": f"tools/{name}:1.0", "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}}
