# The model of examples/act-small.yaml on one rank, as the engine alone can run it.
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
    - path: ../../../../shared/data/cr5-v21
  image_size: [96, 128]

train:
  steps: 60
  batch_size: 8
