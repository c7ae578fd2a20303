# A LingBot-VLA of 0.3 M parameters from random weights, to try the family out. It
# needs no download, and takes any LeRobot data set:
#
#   vlactl submit examples/lingbot-tiny.yaml --set data.datasets.0.path=DIR --watch
model:
  lingbot:
    chunk_size: 8
    img_size: 56
    decoder:
      hidden_size: 64
      intermediate_size: 128
      num_hidden_layers: 2
      num_attention_heads: 4
      num_key_value_heads: 2
      initializer_range: 0.06
    vision:
      depth: 2
      hidden_size: 32
      intermediate_size: 64
      num_heads: 2
    expert:
      hidden_size: 48
      intermediate_size: 96

data:
  datasets:
    - path: tabletop-data
  image_size: [56, 56]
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
