# A small Wall-X learns, from random weights, to move the one of two blocks that the
# instruction names. It takes two minutes on one core:
#
#   vlactl simulate --blocks 2 --episodes 2000 --to examples/two-blocks
#   vlactl submit examples/wall-x-tabletop.yaml --watch
#
# For FAST tokens in place of flow matching, add:
#
#   --set model.wall_x.mode=fast --set model.wall_x.action_vocab_size=256
#   --set model.wall_x.action_scale=3 --set model.wall_x.noise_draws=null
#   --set model.wall_x.num_inference_timesteps=null --set train.steps=7000
model:
  wall_x:
    action_horizon: 2
    n_action_steps: 1
    noise_draws: 4
    num_inference_timesteps: 4
    # So few pieces that the colours stay spelt out, at different lengths, and rotary
    # positions that turn fast enough to notice. One token among 27 is too faint a
    # signal for a model that knows no language.
    fitted_vocab_size: 271
    decoder:
      hidden_size: 64
      intermediate_size: 128
      num_hidden_layers: 2
      num_attention_heads: 4
      num_key_value_heads: 4
      rope_theta: 3
      initializer_range: 0.1
    # A picture is one token of 4x4 patches. The tower has no absolute positions, so
    # the layer that merges patches is the quickest to learn where things are.
    resolution: -1
    min_pixels: 1024
    vision:
      depth: 1
      hidden_size: 32
      intermediate_size: 64
      num_heads: 1
      patch_size: 8
      spatial_merge_size: 4
      temporal_patch_size: 1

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
