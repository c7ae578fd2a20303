# The demo's job: ACT learns the built-in tabletop task from its two cameras, in
# a few minutes on two cores. To run it by hand:
#
#   vlactl simulate --to examples/tabletop-data
#   vlactl submit examples/tabletop.yaml --watch
model:
  act:
    chunk_size: 4
    n_action_steps: 1
    backbone_width: 16
    dim_model: 64
    n_heads: 4
    dim_feedforward: 256
    n_encoder_layers: 1
    use_vae: false
    dropout: 0

data:
  datasets:
    - path: tabletop-data
      action_groups:
        - {name: arm, dimensions: [0, 1, 2]}
        - {name: gripper, dimensions: [3]}
  image_size: [64, 64]
  validation_fraction: 0.04

train:
  steps: 1500
  batch_size: 32
  optimizer:
    lr: 1e-3
  schedule:
    kind: cosine
    warmup_steps: 30

evaluation:
  every_steps: 250
  suites:
    - tabletop: {episodes: 50}
  best: {suite: tabletop, metric: success_rate, direction: max}

resources:
  ranks: 2
