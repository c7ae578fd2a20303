# A small model from random weights, which needs no download. To fine-tune the
# released one, remove `resolution`, `decoder` and `vision`, lower `lr` to 5e-5,
# and add:
# pretrained:
#   - path: hf://x-square-robot/wall-oss-flow
model:
  wall_x:
    # Or fast, in which the language model spells the actions as tokens.
    mode: flow
    # Actions predicted at once: a second of this data set.
    action_horizon: {second}
    # The long side at which the model sees a picture.
    resolution: 112
    decoder:
      hidden_size: 128
      intermediate_size: 256
      num_hidden_layers: 4
      num_attention_heads: 4
      num_key_value_heads: 2
      initializer_range: 0.05
    vision: {depth: 2, hidden_size: 64, intermediate_size: 128, num_heads: 2}

train:
  epochs: 10
  batch_size: 16
  optimizer: {lr: 1e-3, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_epochs: 0.2}
