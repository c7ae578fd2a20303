# A pi0 of 0.1 M parameters from random weights, to try the family out. It needs no
# download, and takes any LeRobot data set:
#
#   vlactl submit examples/pi0-tiny.yaml --set data.datasets.0.path=DIR --watch
#
# For pi0.5, rename the section `pi0` to `pi05`.
model:
  pi0:
    chunk_size: 8
    image_resolution: 56
    decoder:
      hidden_size: 64
      intermediate_size: 128
      num_hidden_layers: 2
      num_attention_heads: 8
      head_dim: 8
    vision:
      hidden_size: 32
      intermediate_size: 64
      num_hidden_layers: 2
      num_attention_heads: 2
    expert:
      hidden_size: 48
      intermediate_size: 96

data:
  datasets:
    - path: tabletop-data
  validation_fraction: 0.05

train:
  steps: 150
  batch_size: 8
  optimizer:
    lr: 2e-3
    max_grad_norm: 1
  schedule:
    kind: cosine
    warmup_steps: 10

evaluation:
  suites:
    - validation: {samples: 32}
