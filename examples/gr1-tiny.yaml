# A GR-1 of 0.2 M parameters from random weights, to try the family out. It needs no
# download, and takes CALVIN's data or any LeRobot data set:
#
#   vlactl submit examples/gr1-tiny.yaml --set data.datasets.0.path=DIR --watch
model:
  gr1:
    seq_len: 4
    chunk_size: 4
    skip_frame: 2
    embed_dim: 48
    n_layer: 2
    n_head: 4
    n_positions: 128
    decoder_depth: 1
    decoder_heads: 2
    rgb_shape: 32
    patch_size: 8
    vision: {depth: 1, hidden_size: 32, num_heads: 2, image_size: 32}
    resampler_depth: 1
    resampler_dim_head: 16
    resampler_heads: 2
    resampler_num_latents: 2
    text: {depth: 1, hidden_size: 16, num_heads: 2, projection_dim: 16}
    frozen_visual: false
    frozen_text: false

data:
  datasets:
    - path: tabletop-data
  image_size: [32, 32]
  validation_fraction: 0.05
  augmentation: {shift_fraction: 0.05}

train:
  steps: 150
  batch_size: 8
  optimizer:
    lr: 2e-3
  schedule:
    kind: cosine
    warmup_steps: 10

evaluation:
  suites:
    - validation: {samples: 32}
