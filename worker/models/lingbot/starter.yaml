# A small model from random weights, which needs no download. To fine-tune the
# released one, remove `img_size`, `decoder`, `vision` and `expert`, lower `lr` to
# 1e-4, and add:
# pretrained:
#   - path: hf://robbyant/lingbot-vla-4b
model:
  lingbot:
    # Actions predicted at once: a second of this data set.
    chunk_size: {second}
    # Every picture is stretched to a square of this side.
    img_size: 112
    decoder:
      hidden_size: 128
      intermediate_size: 256
      num_hidden_layers: 4
      num_attention_heads: 4
      num_key_value_heads: 2
      initializer_range: 0.05
    vision: {depth: 2, hidden_size: 64, intermediate_size: 128, num_heads: 2}
    expert: {hidden_size: 96, intermediate_size: 192}

train:
  epochs: 10
  batch_size: 16
  optimizer: {lr: 1e-3, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_epochs: 0.2}
