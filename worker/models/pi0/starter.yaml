# A small model from random weights, which needs no download. To fine-tune the
# released one, remove `image_resolution` and the sizes after it, lower `lr` to
# 2.5e-5, and add `tokenizer_path: hf://google/paligemma-3b-pt-224` and:
# pretrained:
#   - path: hf://lerobot/pi0_base
model:
  pi0:
    # Actions predicted at once: a second of this data set.
    chunk_size: {second}
    # Every picture is fitted into a square of this side.
    image_resolution: 84
    decoder:
      hidden_size: 128
      intermediate_size: 256
      num_hidden_layers: 4
      num_attention_heads: 4
      head_dim: 32
    vision: {hidden_size: 64, intermediate_size: 128, num_hidden_layers: 2, num_attention_heads: 2}
    expert: {hidden_size: 96, intermediate_size: 192}

train:
  epochs: 10
  batch_size: 16
  optimizer: {lr: 1e-3, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_epochs: 0.2}
