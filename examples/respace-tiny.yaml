# A language model of 0.1 M parameters learns to add furniture to generated rooms. It
# needs no download or data, and takes under a minute:
#
#   vlactl submit examples/respace-tiny.yaml --watch
model:
  lm:
    fitted_vocab_size: 400
    decoder:
      hidden_size: 64
      intermediate_size: 128
      num_hidden_layers: 2
      num_attention_heads: 4
      num_key_value_heads: 4
      rope_theta: 1000
      initializer_range: 0.1
      tie_word_embeddings: false
    sampling: {max_new_tokens: 100}

data:
  datasets:
    - rooms: {generate: 1000}

train:
  steps: 700
  batch_size: 4
  optimizer: {lr: 3e-3, betas: [0.9, 0.95], max_grad_norm: 1}
  schedule: {kind: cosine, warmup_steps: 20}

evaluation:
  every_steps: 350
  suites:
    - rooms: {examples: 32, best_of: 4}
