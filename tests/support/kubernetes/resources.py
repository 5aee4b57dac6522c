"""A handle on one object in the cluster."""

import secrets

from tests.support.kubernetes.api import stamp, wait_for
from tests.support.kubernetes.kinds import CUSTOM, path_of, type_of


class Resource:
    # Who reports this object's events, unless a test names another.
    reporter = "controller"

    def __init__(self, kube, kind, body):
        self.kube = kube
        self.kind = kind
        self.name = body["metadata"]["name"]
        self.uid = body["metadata"]["uid"]
        self.namespace = body["metadata"].get("namespace")
        version = body.get("apiVersion", "").rpartition("/")[2]
        self.reference = {**type_of(kind, version), "name": self.name, "uid": self.uid}
        self.path = f"{path_of(kind, self.namespace, version)}/{self.name}"
        # As trainsleuth takes it.
        self.id = f"{self.namespace}/{self.name}"

    def read(self):
        return self.kube.api.send("GET", self.path)

    def status(self):
        return self.read().get("status", {})

    def patch(self, **changes):
        self.kube.api.patch(self.path, changes)

    def set_status(self, **changes):
        """Merges fields into the status; None removes one."""
        self.kube.api.patch(self.path if self.kind in CUSTOM else f"{self.path}/status", {"status": changes})

    def set_conditions(self, *conditions):
        """Replaces the conditions of the same types and keeps the others."""
        if self.kind in CUSTOM:
            types = {each["type"] for each in conditions}
            kept = [each for each in self.status().get("conditions", []) if each["type"] not in types]
            self.set_status(conditions=[*kept, *conditions])
        else:
            whole = [{"reason": None, "message": None, **each} for each in conditions]
            self.kube.api.patch(f"{self.path}/status", {"status": {"conditions": whole}}, "strategic-merge")

    def await_condition(self, kind, status=True, containing=""):
        def found():
            for each in self.status().get("conditions", []):
                if (each["type"], each["status"]) == (kind, str(status)) and containing in each.get("message", ""):
                    return each
            return None

        return wait_for(found, f"{kind}={status} {containing!r} on {self.name}")

    def backdate(self, moment):
        """Sets the creation time of a job, a pod or a custom object."""
        self.kube.cluster.etcd.set_creation_time(self.kind, self.namespace, self.name, moment)

    def delete(self):
        """Removes the object at once. The real garbage collector then removes what it owned."""
        self.kube.api.delete(self.path, gracePeriodSeconds=0)
        wait_for(lambda: not self.kube.api.find(self.path), f"{self.name} to go")

    def event(self, reason, message, kind="Warning", at=None, count=1, reporter=None, field_path=None):
        """Posts an event as a kubelet or an operator does."""
        body = {
            "metadata": {"name": f"{self.name}.{secrets.token_hex(8)}"},
            "involvedObject": {**self.reference, "namespace": self.namespace, "fieldPath": field_path},
            "type": kind,
            "reason": reason,
            "message": message,
            "count": count,
            "firstTimestamp": stamp(at),
            "lastTimestamp": stamp(at),
            "source": {"component": reporter or self.reporter},
            "reportingComponent": reporter or self.reporter,
        }
        self.kube.api.send("POST", path_of("Event", self.namespace or "default"), body)

    def events(self):
        return self.kube.api.list("Event", self.namespace or "default", fieldSelector=f"involvedObject.uid={self.uid}")

    def await_event(self, reason, containing=""):
        def found():
            return [each for each in self.events() if each["reason"] == reason and containing in each["message"]]

        return wait_for(found, f"the event {reason} {containing!r} on {self.name}")[-1]
