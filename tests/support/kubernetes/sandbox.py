"""One test's share of the cluster."""

import itertools

from tests.support.kubernetes.api import wait_for
from tests.support.kubernetes.kinds import path_of, type_of
from tests.support.kubernetes.resources import Resource
from tests.support.kubernetes.users import admin, write_kubeconfig

_SERIAL = itertools.count(1)


class Sandbox:
    """A fresh namespace for the length of a `with` block. All that is made through it goes when the block ends,
    nodes and other cluster-wide objects included.
    """

    def __init__(self, cluster, namespace=None, kubeconfig=None):
        self.cluster = cluster
        self.api = cluster.api
        self.namespace = namespace or self.unique("team")
        self.kubeconfig = kubeconfig or cluster.folder / self.unique("kubeconfig")
        self._made = []

    def __enter__(self):
        self.api.send("POST", path_of("Namespace"), {"metadata": {"name": self.namespace}})
        wait_for(lambda: self.api.list("ServiceAccount", self.namespace), "the default service account")
        self.sign_in(admin(self))
        return self

    def __exit__(self, *error):
        # From here on the namespace takes no new pods. Its controller is slow, so what other tests can see goes now.
        self.api.delete(f"{path_of('Namespace')}/{self.namespace}")
        for path in {each.path.rpartition("/")[0] for each in self._made if each.namespace and each.kind != "Pod"}:
            self.api.delete(path)
        wait_for(self._pods_are_gone, f"the pods of {self.namespace} to go")
        self.cluster.etcd.clear("Event", self.namespace)
        for each in self._made:
            if not each.namespace:
                self.api.delete(each.path)
                self.api.delete(path_of("Event", "default"), fieldSelector=f"involvedObject.name={each.name}")

    def unique(self, prefix):
        return f"{prefix}-{next(_SERIAL)}"

    def sign_in(self, user, **cluster_fields):
        """Rewrites this sandbox's kubeconfig for `user`."""
        self.user = user
        write_kubeconfig(self.kubeconfig, self.cluster, user, self.namespace, **cluster_fields)
        return user

    def requests(self):
        """The audit log's record of the user who is signed in."""
        return self.cluster.requests_by(self.user)

    def kubectl(self, *arguments):
        """The real kubectl, in this namespace, as the user who is signed in."""
        return self.cluster.kubectl(*arguments, kubeconfig=self.kubeconfig)

    def create(self, kind, name, *, labels=None, annotations=None, owner=None, version=None, handle=Resource, **fields):
        """Creates any object of a kind in `KINDS`; `fields` are its top-level fields, such as `spec`."""
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        if owner:
            metadata["ownerReferences"] = [{**owner.reference, "controller": True, "blockOwnerDeletion": True}]
        body = {**type_of(kind, version), "metadata": metadata, **fields}
        resource = handle(self, kind, self.api.send("POST", path_of(kind, self.namespace, version), body))
        self._made.append(resource)
        return resource

    def made(self, kind):
        return [each for each in self._made if each.kind == kind]

    def _pods_are_gone(self):
        self.cluster.etcd.clear("Pod", self.namespace)
        return not self.api.list("Pod", self.namespace, limit=1)
