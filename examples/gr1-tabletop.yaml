# A small GR-1 learns the simulator's task from random weights, and is scored on single
# instructions and on chains of five. It takes five minutes on one core:
#
#   vlactl simulate --episodes 1000 --to examples/one-block
#   vlactl submit examples/gr1-tabletop.yaml --watch
model:
  gr1:
    seq_len: 2
    chunk_size: 1
    skip_frame: 1
    arm_loss_ratio: 5
    without_norm_pixel_loss: true
    embed_dim: 64
    n_layer: 2
    n_head: 4
    n_positions: 64
    dropout: 0
    decoder_depth: 1
    decoder_heads: 2
    rgb_shape: 32
    patch_size: 16
    vision: {depth: 1, hidden_size: 32, num_heads: 2, image_size: 32}
    resampler_depth: 1
    resampler_dim_head: 16
    resampler_heads: 2
    resampler_num_latents: 1
    text: {depth: 1, hidden_size: 16, num_heads: 2, projection_dim: 16}
    frozen_visual: false
    frozen_text: false

data:
  datasets:
    - path: one-block
  image_size: [32, 32]
  validation_fraction: 0.02
  loader_threads: 1

train:
  steps: 4000
  batch_size: 48
  optimizer:
    lr: 2e-3
    betas: [0.9, 0.98]
    weight_decay: 0.05
    max_grad_norm: 1
  schedule:
    kind: cosine
    warmup_steps: 300

evaluation:
  suites:
    - tabletop: {episodes: 100}
    - chains: {num_sequences: 100}
