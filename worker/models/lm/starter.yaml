# A small model from random weights, which needs no download. To fine-tune a
# pretrained one, remove `decoder` (leave `lm: {}`), lower `lr` to 2e-4, add
# `lora: {}` under `train`, and add:
# pretrained:
#   - path: hf://HuggingFaceTB/SmolLM2-135M-Instruct
model:
  lm:
    decoder:
      hidden_size: 128
      intermediate_size: 256
      num_hidden_layers: 4
      num_attention_heads: 4
      num_key_value_heads: 2
      rope_theta: 10000

train:
  epochs: 10
  batch_size: 8
  optimizer: {lr: 2e-3, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_epochs: 0.2}
