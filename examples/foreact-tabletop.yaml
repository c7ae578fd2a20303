# A small ForeAct learns to draw the block that the sentence names on the simulator's pad.
# Run foreact-autoencoder.yaml first, and then:
#
#   vlactl submit examples/foreact-tabletop.yaml --set data.datasets.0.path=tabletop-data --watch
pretrained:
  - job: foreact-autoencoder

model:
  foreact:
    views:
      - {name: fixed, size: [64, 64]}
    # The text encoder has no pretrained weights, so it learns too.
    modules_to_unfreeze: [mllm_backbone]
    text_encoder:
      hidden_size: 32
      intermediate_size: 64
      num_hidden_layers: 1
      num_attention_heads: 2
      num_key_value_heads: 1
      head_dim: 16
    transformer:
      num_layers: 4
      num_attention_heads: 3
      attention_head_dim: 32
      num_cross_attention_heads: 3
      mlp_ratio: 2
    caption_dropout: 0
    image_dropout: 0
    joint_dropout: 0
    noise_draws: 2
    training_shift: 3
    sampling: {steps: 4, guidance_scale: 1, image_guidance_scale: 1}

data:
  datasets:
    - path: tabletop-data
  validation_fraction: 0.05

train:
  steps: 7000
  batch_size: 8
  optimizer: {lr: 2e-3, betas: [0.9, 0.95], max_grad_norm: 0.5}
  schedule: {kind: cosine, warmup_steps: 100}

evaluation:
  suites:
    - validation: {samples: 128}
