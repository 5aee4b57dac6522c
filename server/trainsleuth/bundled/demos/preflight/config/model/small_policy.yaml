model_path: /mnt/data/models/small-policy
num_action_chunks: 8
add_value_head: true
