# ForeAct with the released depths and a quarter of each width. That keeps the frozen
# parts' share of the arithmetic, and fits a small machine's memory.
model:
  foreact:
    views:
      - {name: top, size: [256, 320]}
    text_encoder: {vocab_size: 1024, hidden_size: 576, intermediate_size: 2304, head_dim: 64}
    vae:
      encoder_block_out_channels: [32, 64, 128, 128, 256, 256]
      decoder_layers_per_block: [3, 3, 3, 3, 3, 3]
    transformer: {num_attention_heads: 18, num_cross_attention_heads: 6}

data:
  datasets:
    - path: ../../../../shared/data/cr5-v21

train:
  steps: 4
  batch_size: 4
  optimizer: {lr: 1e-5, max_grad_norm: 1}
