# Synthetic.
# Launch manifest and deployment record. Fill in each null under code, versions and expected_logs.
# To attest a statement, put your own name in its attested_by. The rest is compared with the Job.
format: 1
job:
  name: ppo-1
  file: job.yaml
  spec: sha256:60b964608b622029a5e78b220ec016ff6a4e652fbb0b90983096fc4b0b49fc75
launch_manifest:
  id: ppo-1-launch
  deployment_record: ppo-1-deployment
  code:
    ref: none
    patches: none
  versions:
    dataset: none
    model: none
    checkpoint: none
  expected_logs:
    start: none
    running: none
    failure: none
  outputs:
  - /mnt/data/results
  interfaces: []
  tasks:
    actor:
      role: Actor
      head: true
      replicas: 1
      node_ranks: '0'
      image: registry.example.com/rl/rlinf@sha256:abababababababababababababababababababababababababababababababab
      digest: sha256:abababababababababababababababababababababababababababababababab
      resources:
        nvidia.com/gpu: '8'
        cpu: '16'
        memory: '64Gi'
      env: {}
      prepare_script: ''
      run_script: |-
        cd /workspace/RLinf
        python examples/embodiment/train_embodied_agent.py --config-name ppo
      mounts:
        /mnt/data: host /shared
        /dev/shm: memory
      processes:
        actor: '0-7'
    rollout:
      role: Rollout
      head: false
      replicas: 2
      node_ranks: '1-2'
      image: registry.example.com/rl/rlinf@sha256:abababababababababababababababababababababababababababababababab
      digest: sha256:abababababababababababababababababababababababababababababababab
      resources:
        nvidia.com/gpu: '8'
        cpu: '16'
        memory: '64Gi'
      env: {}
      prepare_script: ''
      run_script: ''
      mounts:
        /mnt/data: host /shared
        /dev/shm: memory
      processes:
        rollout: '0-15'
        env: '0-15'
  config:
    files:
    - ppo.yaml
    overrides: []
    fingerprint: sha256:bf52635ec58983752c283d56b81a20c8106dcee7e161512314b08ab82cb74d88
deployment_record:
  id: ppo-1-deployment
  launch_manifest: ppo-1-launch
  domain: ''
  tasks:
    actor:
      selector:
        pool: actor
      clusters:
      - rlark-east
      nodes:
        rlark-east/n0:
          nvidia.com/gpu: '8'
          cpu: '64'
          memory: '512Gi'
    rollout:
      selector:
        pool: rollout
      clusters:
      - rlark-east
      nodes:
        rlark-east/n1:
          nvidia.com/gpu: '8'
          cpu: '64'
          memory: '512Gi'
        rlark-east/n2:
          nvidia.com/gpu: '8'
          cpu: '64'
          memory: '512Gi'
attestations:
  rlinf-version:
    statement: The RLinf version, fork and patches are compatible with the images and the config.
    attested_by: tester
    note: null
  config-valid:
    statement: The final config passed this RLinf version's own validation, by a route that starts no cluster.
    attested_by: tester
    note: null
  image-pullable:
    statement: Each target cluster reaches the registry and has credentials for it.
    attested_by: tester
    note: null
  image-tools:
    statement: After the prepare script, bash, ray, python and the entry point are found in each image.
    attested_by: tester
    note: null
  cpu-memory-shm:
    statement: The CPU, memory and /dev/shm settings are enough, and the job is not sent from a dialog that drops them.
    attested_by: tester
    note: null
  devices:
    statement: The device model, driver and topology suit the job on every node that it can land on.
    attested_by: tester
    note: null
  host-paths:
    statement: Each hostPath has the right content and permissions on every matching node, and its clean-up is agreed.
    attested_by: tester
    note: null
  startup-check:
    statement: The run script checks the Ray workers and its dependencies, and fails clearly without them.
    attested_by: tester
    note: null
  network:
    statement: The routes, ports and interfaces between the pods are confirmed for Ray, NCCL and Gloo.
    attested_by: tester
    note: null
  no-trial-run:
    statement: The config was not tried out by running the training entry point on production nodes.
    attested_by: tester
    note: null
  launch-inputs:
    statement: The code, data, model, checkpoint and output versions and the expected log signs in this record are right.
    attested_by: tester
    note: null
  launch-config:
    statement: The config, overrides, processes, devices and ranks in this record are the intended ones.
    attested_by: tester
    note: null
  deployment-record:
    statement: An administrator confirms the clusters, selectors, nodes, free resources, storage classes and domain.
    attested_by: tester
    note: null
  records-linked:
    statement: The team's run log holds these records with the Job's name and YAML, and no input is unclear.
    attested_by: tester
    note: null
  image-entrypoint:
    statement: No image needs its ENTRYPOINT, which RLark replaces.
    attested_by: tester
    note: null
  image-compatibility:
    statement: Ray, Python, CUDA, the drivers and the protocols agree across all tasks.
    attested_by: tester
    note: null
  working-directory:
    statement: The prepare scripts can run again after a restart.
    attested_by: tester
    note: null
  no-manual-installs:
    statement: Nothing that the job needs was installed only through WebTerminal.
    attested_by: tester
    note: null
  node-fit:
    statement: The nodes can reach the images, the storage and the services that the job needs.
    attested_by: tester
    note: null
  mount-shadowing:
    statement: No mount hides code or config that the image holds and the job needs.
    attested_by: tester
    note: null
  no-secrets:
    statement: The Job holds no secret that a scan would miss, and every default in it is understood.
    attested_by: tester
    note: null
  first-run-verification:
    statement: I will verify pod placement, Ray members, the final config, the first training signal and the output after
      the start.
    attested_by: tester
    note: null
  first-run-record:
    statement: The Job's YAML is saved, and I will keep the first-run record with it.
    attested_by: tester
    note: null
final_config:
  cluster:
    num_nodes: 3
    node_groups:
    - {label: train, node_ranks: 0}
    - label: sample
      node_ranks: '1-2'
    component_placement:
      actor:
        node_group: train
        placement: '0-7'
      rollout,env:
        node_group: sample
        placement: '0-15'
  runner:
    task_type: embodied
    save_interval: 10
    logger: {log_path: /mnt/data/results}
  algorithm: {adv_type: grpo, loss_type: actor, group_size: 4}
  env:
    train: {total_num_envs: 128, group_size: 4, max_steps_per_rollout_epoch: 80}
  rollout: {pipeline_stage_num: 1}
  actor:
    training_backend: fsdp
    micro_batch_size: 4
    global_batch_size: 256
    model: {num_action_chunks: 8, model_path: /mnt/data/model}
