# Upstream's recipe: fine-tunes Wall-OSS (4.2 B parameters) on Mobile ALOHA, on eight
# GPUs. Each needs 67 GB for weights, gradients and optimizer state, before activations.
#
# To start from plain Qwen2.5-VL, with a fresh action expert:
#   --set pretrained.0.path=hf://Qwen/Qwen2.5-VL-3B-Instruct
# For FAST tokens:
#   --set pretrained.0.path=hf://x-square-robot/wall-oss-fast --set model.wall_x.mode=fast
#   --set model.wall_x.action_tokenizer_path=hf://physical-intelligence/fast
pretrained:
  - path: hf://x-square-robot/wall-oss-flow

model:
  wall_x:
    action_horizon: 32
    resolution: 256
    max_length: 768
    cameras:
      - {name: observation.images.cam_high, view: front view}
      - {name: observation.images.cam_left_wrist, view: left wrist view}
      - {name: observation.images.cam_right_wrist, view: right wrist view}

data:
  datasets:
    # Its 14 joints take the layout's first places, as they do upstream. A robot with
    # action_groups and state_groups goes to the places of their names.
    - path: hf://lerobot/aloha_mobile_cabinet
  validation_fraction: 0.05
  action_layout:
    - {name: follow_left_ee_cartesian_pos, width: 3}
    - {name: follow_left_ee_rotation, width: 3}
    - {name: follow_left_gripper, width: 1}
    - {name: follow_right_ee_cartesian_pos, width: 3}
    - {name: follow_right_ee_rotation, width: 3}
    - {name: follow_right_gripper, width: 1}
    - {name: head_actions, width: 2}
    - {name: height, width: 1}
    - {name: car_pose, width: 3}
  state_layout:
    - {name: follow_left_ee_cartesian_pos, width: 3}
    - {name: follow_left_ee_rotation, width: 3}
    - {name: follow_left_gripper, width: 1}
    - {name: follow_right_ee_cartesian_pos, width: 3}
    - {name: follow_right_ee_rotation, width: 3}
    - {name: follow_right_gripper, width: 1}
    - {name: head_actions, width: 2}
    - {name: height, width: 1}
    - {name: car_pose, width: 3}
  loader_threads: 4

train:
  epochs: 100
  # 8 samples a pass, 32 passes an update, 8 GPUs.
  batch_size: 2048
  micro_batch_size: 8
  precision: bf16
  seed: 42
  optimizer:
    lr: 9e-5
    weight_decay: 0.1
    max_grad_norm: 1
  schedule:
    kind: cosine
    warmup_steps: 100
    # So far off that the rate hardly falls.
    decay_steps: 64_000_000
    min_lr: 5e-5

checkpoint:
  every_epochs: 10

evaluation:
  every_epochs: 1

resources:
  ranks: 8
  device: cuda
