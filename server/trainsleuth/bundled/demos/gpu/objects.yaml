apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-7
      labels: {kubernetes.io/hostname: gpu-7, aliyun.accelerator/nvidia_count: "8"}
    status:
      capacity: {nvidia.com/gpu: "8"}
      allocatable: {nvidia.com/gpu: "8"}
      conditions:
        - {type: Ready, status: "True"}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: llm-worker-2
      namespace: research
      ownerReferences:
        - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: llm}
    spec:
      nodeName: gpu-7
      containers:
        - env: [{name: PET_NNODES, value: "2:4"}]
          resources: {limits: {nvidia.com/gpu: "4"}}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: reward-model-x7k2p
      namespace: rl
      ownerReferences:
        - {apiVersion: batch/v1, kind: Job, name: reward-model}
    spec:
      nodeName: gpu-7
      tolerations: [{operator: Exists}]
      containers:
        - resources: {limits: {nvidia.com/gpu: "2"}}
    status: {phase: Running}
