# A small model from random weights, which needs no download: its autoencoder and
# its text encoder learn beside it. examples/foreact.yaml fine-tunes the released one.
model:
  foreact:
    # Each view takes the camera of its name, or else the next. Sizes divide by 32.
    views:
      - {name: primary, size: [{height}, {width}]}
    modules_to_unfreeze: [vae, mllm_backbone]
    vae:
      latent_channels: 16
      encoder_block_out_channels: [8, 16, 32, 64, 64]
      encoder_layers_per_block: [1, 1, 1, 1, 1]
      residual_stages: 5
      scaling_factor: 1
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
      num_cross_attention_heads: 3

train:
  epochs: 20
  batch_size: 8
  optimizer: {lr: 2e-3, betas: [0.9, 0.95], max_grad_norm: 0.5}
  schedule: {kind: cosine, warmup_epochs: 0.2}
