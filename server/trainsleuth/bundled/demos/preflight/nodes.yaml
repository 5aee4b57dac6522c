# Synthetic: RLark Nodes, as the gateway lists them.
items:
  - apiVersion: rlinf.io/v1alpha1
    kind: Node
    metadata:
      name: gpu-01
      namespace: rlark-east
      labels: {kubernetes.io/hostname: gpu-01, rlark.io/cluster-id: rlark-east, pool: train}
    spec: {agentType: Kubernetes}
    status:
      phase: Online
      nodeInfo: {architecture: amd64}
      allocatable: {cpu: "128", memory: 1000Gi, nvidia.com/gpu: "8"}
      used: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "0"}
  - apiVersion: rlinf.io/v1alpha1
    kind: Node
    metadata:
      name: gpu-02
      namespace: rlark-east
      labels: {kubernetes.io/hostname: gpu-02, rlark.io/cluster-id: rlark-east, pool: rollout}
    spec: {agentType: Kubernetes}
    status:
      phase: Online
      nodeInfo: {architecture: amd64}
      allocatable: {cpu: "128", memory: 1000Gi, nvidia.com/gpu: "8"}
      used: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "0"}
  - apiVersion: rlinf.io/v1alpha1
    kind: Node
    metadata:
      name: gpu-03
      namespace: rlark-east
      labels: {kubernetes.io/hostname: gpu-03, rlark.io/cluster-id: rlark-east, pool: rollout}
    spec: {agentType: Kubernetes}
    status:
      phase: Online
      nodeInfo: {architecture: amd64}
      allocatable: {cpu: "128", memory: 1000Gi, nvidia.com/gpu: "8"}
      used: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "6"}
