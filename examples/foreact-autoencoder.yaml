# A small autoencoder for the simulator's pictures, for foreact-tabletop.yaml to start from.
#
#   vlactl simulate --to tabletop-data --episodes 1000 --blocks 2
#   vlactl submit examples/foreact-autoencoder.yaml --set data.datasets.0.path=tabletop-data --watch
model:
  foreact:
    objective: autoencoder
    views:
      - {name: fixed, size: [64, 64]}
    # 4x4 latents of 16 channels.
    vae:
      latent_channels: 16
      encoder_block_out_channels: [8, 16, 32, 64, 64]
      decoder_block_out_channels: [16, 16, 32, 64, 64]
      encoder_layers_per_block: [1, 1, 1, 1, 1]
      residual_stages: 5
      scaling_factor: 1

data:
  datasets:
    - path: tabletop-data
  validation_fraction: 0.05

train:
  steps: 3000
  batch_size: 3
  optimizer: {lr: 1.5e-3, betas: [0.9, 0.95], max_grad_norm: 0.5}
  schedule: {kind: cosine, warmup_steps: 50}

evaluation:
  suites:
    - validation: {samples: 64}
