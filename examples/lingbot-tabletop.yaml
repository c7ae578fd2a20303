# A small LingBot-VLA learns, from random weights, to move the one of two blocks that
# the instruction names. It takes two minutes on one core:
#
#   vlactl simulate --blocks 2 --episodes 2000 --to examples/two-blocks
#   vlactl submit examples/lingbot-tabletop.yaml --watch
model:
  lingbot:
    chunk_size: 2
    n_action_steps: 1
    noise_draws: 4
    num_steps: 4
    # As in wall-x-tabletop.yaml, the colours stay spelt out at different lengths, and
    # the rotary positions turn fast enough to notice.
    fitted_vocab_size: 271
    decoder:
      hidden_size: 64
      intermediate_size: 128
      num_hidden_layers: 2
      num_attention_heads: 4
      num_key_value_heads: 4
      rope_theta: 3
      initializer_range: 0.1
    # A picture is one token of 4x4 patches.
    img_size: 32
    vision:
      depth: 1
      hidden_size: 32
      intermediate_size: 64
      num_heads: 1
      patch_size: 8
      spatial_merge_size: 4
      temporal_patch_size: 1
    expert:
      hidden_size: 64
      intermediate_size: 128

data:
  datasets:
    - path: two-blocks
  image_size: [32, 32]
  loader_threads: 1

train:
  steps: 2500
  batch_size: 32
  optimizer:
    lr: 2e-3
    betas: [0.9, 0.98]
    weight_decay: 0.05
    max_grad_norm: 1
  schedule:
    kind: cosine
    warmup_steps: 100

evaluation:
  suites:
    # In the usual 80 steps, a policy could ignore the instruction and move both blocks.
    - tabletop: {episodes: 200, blocks: 2, max_steps: 30}
