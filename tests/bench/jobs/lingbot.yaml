# A LingBot-VLA of about 100 M parameters, all of them trained.
model:
  lingbot:
    vocab_size: 1024
    decoder:
      hidden_size: 768
      intermediate_size: 2048
      num_hidden_layers: 10
      num_attention_heads: 12
      num_key_value_heads: 2
    expert: {hidden_size: 384, intermediate_size: 1024}
    vision: {depth: 8, hidden_size: 384, intermediate_size: 1024, num_heads: 6}

data:
  datasets:
    - path: ../../../../shared/data/cr5-v21
  image_size: [224, 224]

train:
  steps: 4
  batch_size: 8
  optimizer: {lr: 1e-5, max_grad_norm: 1}
