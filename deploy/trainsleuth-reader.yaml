# All that trainsleuth reads. It has no write verb, no watch, and no Secrets or ConfigMaps.
# A ClusterRoleBinding gives a full diagnosis; a RoleBinding gives that of one namespace, without nodes and queues.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainsleuth-reader
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events, resourcequotas]
    verbs: [list]
  - apiGroups: [batch, batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, mpijobs]
    verbs: [get, list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list]
  - apiGroups: [ray.io]
    resources: [rayjobs, rayclusters]
    verbs: [get, list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues, clusterqueues]
    verbs: [get, list]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [get, list]
