# Synthetic: the parts of an RLinf config that the checks read.
defaults:
  - env/pick_place@env.train
  - model/small_policy@actor.model

hydra:
  searchpath:
    - file://${oc.env:EMBODIED_PATH}/config/

cluster:
  num_nodes: 3
  node_groups:
    - {label: train, node_ranks: 0}
    - {label: sample, node_ranks: 1-2}
  component_placement:
    actor: {node_group: train, placement: 0-7}
    rollout,env: {node_group: sample, placement: 0-15}

runner:
  task_type: embodied
  save_interval: 50
  logger:
    log_path: ../results
    experiment_name: pick-place

algorithm:
  adv_type: gae
  loss_type: actor_critic
  group_size: 1

env:
  train:
    total_num_envs: 128

rollout:
  pipeline_stage_num: 1
  model:
    model_path: ${actor.model.model_path}

actor:
  training_backend: fsdp
  micro_batch_size: 32
  global_batch_size: 1024
