# A small ACT that trains in about a minute on two cores. Point it at any
# LeRobot data set:
#
#   vlactl submit examples/act-small.yaml --set data.datasets.0.path=DIR --watch
model:
  act:
    chunk_size: 16
    dim_model: 128
    n_heads: 4
    dim_feedforward: 512
    n_encoder_layers: 2
    n_vae_encoder_layers: 1

data:
  datasets:
    - path: my-dataset
  image_size: [96, 128]
  validation_fraction: 0.1

train:
  steps: 200
  batch_size: 8
  micro_batch_size: 4
  seed: 1
  optimizer:
    lr: 3e-4
  schedule:
    kind: cosine
    warmup_steps: 10
    min_lr: 3e-5

checkpoint:
  every_steps: 20

resources:
  ranks: 2
