"""Where each kind lives in the API, and schemaless definitions for those that operators add."""

from typing import NamedTuple


class Kind(NamedTuple):
    group: str
    # The first is the one that builders write.
    versions: tuple
    plural: str
    namespaced: bool = True


BUILT_IN = {
    "ClusterRole": Kind("rbac.authorization.k8s.io", ("v1",), "clusterroles", False),
    "ClusterRoleBinding": Kind("rbac.authorization.k8s.io", ("v1",), "clusterrolebindings", False),
    "ConfigMap": Kind("", ("v1",), "configmaps"),
    "CustomResourceDefinition": Kind("apiextensions.k8s.io", ("v1",), "customresourcedefinitions", False),
    "Deployment": Kind("apps", ("v1",), "deployments"),
    "Event": Kind("", ("v1",), "events"),
    "Job": Kind("batch", ("v1",), "jobs"),
    "LimitRange": Kind("", ("v1",), "limitranges"),
    "Namespace": Kind("", ("v1",), "namespaces", False),
    "Node": Kind("", ("v1",), "nodes", False),
    "PersistentVolumeClaim": Kind("", ("v1",), "persistentvolumeclaims"),
    "Pod": Kind("", ("v1",), "pods"),
    "PriorityClass": Kind("scheduling.k8s.io", ("v1",), "priorityclasses", False),
    "ResourceQuota": Kind("", ("v1",), "resourcequotas"),
    "RoleBinding": Kind("rbac.authorization.k8s.io", ("v1",), "rolebindings"),
    "Secret": Kind("", ("v1",), "secrets"),
    "ServiceAccount": Kind("", ("v1",), "serviceaccounts"),
    "StatefulSet": Kind("apps", ("v1",), "statefulsets"),
    "StorageClass": Kind("storage.k8s.io", ("v1",), "storageclasses", False),
    "SubjectAccessReview": Kind("authorization.k8s.io", ("v1",), "subjectaccessreviews", False),
}
CUSTOM = {
    "PyTorchJob": Kind("kubeflow.org", ("v1",), "pytorchjobs"),
    "MPIJob": Kind("kubeflow.org", ("v2beta1",), "mpijobs"),
    "Notebook": Kind("kubeflow.org", ("v1",), "notebooks"),
    "TrainJob": Kind("trainer.kubeflow.org", ("v1alpha1",), "trainjobs"),
    "JobSet": Kind("jobset.x-k8s.io", ("v1alpha2",), "jobsets"),
    "RayJob": Kind("ray.io", ("v1",), "rayjobs"),
    "RayCluster": Kind("ray.io", ("v1",), "rayclusters"),
    "VolcanoJob": Kind("batch.volcano.sh", ("v1alpha1",), "jobs"),
    "PodGroup": Kind("scheduling.volcano.sh", ("v1beta1",), "podgroups"),
    "Queue": Kind("scheduling.volcano.sh", ("v1beta1",), "queues", False),
    "Workload": Kind("kueue.x-k8s.io", ("v1beta2", "v1beta1"), "workloads"),
    "LocalQueue": Kind("kueue.x-k8s.io", ("v1beta2", "v1beta1"), "localqueues"),
    "ClusterQueue": Kind("kueue.x-k8s.io", ("v1beta2", "v1beta1"), "clusterqueues", False),
    "ResourceFlavor": Kind("kueue.x-k8s.io", ("v1beta2", "v1beta1"), "resourceflavors", False),
}
KINDS = BUILT_IN | CUSTOM


def type_of(kind, version=None):
    """The `apiVersion` and `kind` of an object. Volcano's own name for a VolcanoJob is Job."""
    group, versions, *_ = KINDS[kind]
    return {"apiVersion": f"{group}/{version or versions[0]}".lstrip("/"), "kind": kind.removeprefix("Volcano")}


def path_of(kind, namespace=None, version=None):
    """The path of a collection; without a namespace, across all of them."""
    entry = KINDS[kind]
    scope = f"/namespaces/{namespace}" if namespace and entry.namespaced else ""
    return f"/{'apis' if entry.group else 'api'}/{type_of(kind, version)['apiVersion']}{scope}/{entry.plural}"


def definition(kind, served):
    """A CustomResourceDefinition. It has no status subresource, so one write sets both spec and status."""
    group, versions, plural, namespaced = CUSTOM[kind]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        **type_of("CustomResourceDefinition"),
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"plural": plural, "kind": type_of(kind)["kind"]},
            "versions": [
                {"name": version, "served": version in served, "storage": version == versions[0], "schema": schema}
                for version in dict.fromkeys((*versions, *served))
            ],
        },
    }
