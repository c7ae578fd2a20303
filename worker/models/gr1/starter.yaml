# A small model from random weights, which needs no download. For the released
# one, take the model of examples/gr1.yaml.
model:
  gr1:
    # Observations that it looks at, and actions that it predicts from each.
    seq_len: 5
    chunk_size: 5
    # It also predicts the pictures this many frames ahead.
    skip_frame: 3
    embed_dim: 96
    n_layer: 4
    n_head: 4
    decoder_heads: 4
    # Every picture is stretched to a square of this side.
    rgb_shape: 96
    vision: {depth: 2, hidden_size: 64, num_heads: 2, image_size: 96}
    resampler_depth: 1
    resampler_dim_head: 16
    resampler_num_latents: 4
    text: {depth: 1, hidden_size: 32, num_heads: 2, projection_dim: 32}
    frozen_visual: false
    frozen_text: false

train:
  epochs: 10
  batch_size: 16
  optimizer: {lr: 1e-3}
  schedule: {kind: cosine, warmup_epochs: 0.2}
