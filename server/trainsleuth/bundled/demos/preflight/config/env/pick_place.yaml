env_type: maniskill
group_size: ${algorithm.group_size}
max_steps_per_rollout_epoch: 80
