# A ForeAct of 0.2 M parameters from random weights, to try the family out. It needs no
# download, and takes any LeRobot data set with a camera:
#
#   vlactl submit examples/foreact-tiny.yaml --set data.datasets.0.path=DIR --watch
model:
  foreact:
    views:
      - {name: primary, size: [32, 32]}
    source_interval_seconds: 0.2
    # They have no pretrained weights, so they learn too.
    modules_to_unfreeze: [vae, mllm_backbone]
    vae:
      latent_channels: 8
      encoder_block_out_channels: [8, 16, 32, 32]
      encoder_layers_per_block: [1, 1, 1, 1]
      residual_stages: 4
      scaling_factor: 1
    text_encoder:
      hidden_size: 16
      intermediate_size: 32
      num_hidden_layers: 1
      num_attention_heads: 1
      num_key_value_heads: 1
      head_dim: 16
    transformer:
      num_layers: 2
      num_attention_heads: 3
      attention_head_dim: 16
      num_cross_attention_heads: 3
    sampling: {steps: 4, guidance_scale: 1, image_guidance_scale: 1}

data:
  datasets:
    - path: tabletop-data
  validation_fraction: 0.05

train:
  steps: 200
  batch_size: 8
  optimizer: {lr: 3e-3, betas: [0.9, 0.95], max_grad_norm: 0.5}
  schedule: {kind: cosine, warmup_steps: 10}

evaluation:
  suites:
    - validation: {samples: 32}
