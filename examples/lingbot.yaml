# Upstream's RoboTwin recipe: fine-tunes LingBot-VLA (4.2 B parameters) on eight GPUs.
# The data is RoboTwin 2.0's, converted to LeRobot's format:
#
#   vlactl submit examples/lingbot.yaml --set data.datasets.0.path=DIR
#
# To start from plain Qwen2.5-VL, with a fresh action expert:
#   --set pretrained.0.path=hf://Qwen/Qwen2.5-VL-3B-Instruct
# For depth distillation, add the teacher's features to the data, and:
#   --set pretrained.0.path=hf://robbyant/lingbot-vla-4b-depth
#   --set model.lingbot.align_params.depth_loss_weight=0.004
pretrained:
  - path: hf://robbyant/lingbot-vla-4b

model:
  lingbot:
    tokenizer_path: hf://Qwen/Qwen2.5-VL-3B-Instruct
    tokenizer_max_length: 24
    loss_type: l1_fm
    chunk_size: 50
    max_state_dim: 75
    max_action_dim: 75
    img_size: 224
    # To scale as upstream does, name its assets/norm_stats/robotwin_50.json:
    # norm_stats_file: robotwin_50.json

data:
  datasets:
    - path: robotwin
      cameras:
        - name: observation.images.cam_high
        - name: observation.images.cam_left_wrist
        - name: observation.images.cam_right_wrist
  image_size: [224, 224]
  loader_threads: 8

train:
  # About 20,000 steps on upstream's five tasks.
  epochs: 69
  batch_size: 256
  micro_batch_size: 32
  precision: fp32
  sharding: full
  recompute_every: 1
  seed: 42
  optimizer:
    lr: 1e-4
    betas: [0.9, 0.95]
    weight_decay: 0
    max_grad_norm: 1

resources:
  ranks: 8
  device: cuda
