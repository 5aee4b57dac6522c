# Synthetic: a Job that the console's form accepts, with four faults that show only once it runs.
apiVersion: rlinf.io/v1alpha1
kind: Job
metadata:
  name: ppo-pick-place
spec:
  tasks:
    - name: actor
      head: true
      role: Actor
      agentType: Kubernetes
      nodeSelector:
        kubernetes.io/hostname: gpu-01
      runScript: |
        cd /workspace/RLinf
        export EMBODIED_PATH=$PWD/examples/embodiment
        python examples/embodiment/train_embodied_agent.py \
          --config-name ppo_pick_place \
          actor.micro_batch_size=48
      kubernetes:
        workload:
          kind: StatefulSet
          replicas: 1
          template:
            spec:
              containers:
                - &main
                  name: main
                  image: registry.example.com/rl/rlinf:0.3
                  resources:
                    requests: {cpu: "32", memory: 256Gi}
                    limits: {nvidia.com/gpu: "8"}
                  volumeMounts:
                    - {name: data, mountPath: /mnt/data}
                    - {name: shm, mountPath: /dev/shm}
              volumes: &volumes
                - {name: data, nfs: {server: files.example.com, path: /rl}}
                - {name: shm, emptyDir: {medium: Memory}}
    - name: rollout
      role: Rollout
      agentType: Kubernetes
      nodeSelector:
        pool: rollout
      prepareScript: |
        export WANDB_API_KEY=synthetic-not-a-real-key
      kubernetes:
        workload:
          kind: StatefulSet
          replicas: 2
          template:
            spec:
              containers: [*main]
              volumes: *volumes
