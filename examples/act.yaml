# ACT at LeRobot's default size and settings, for one GPU. The vision backbone
# starts from random weights, where LeRobot's starts from ImageNet's.
model:
  act: {}

data:
  datasets:
    - path: my-dataset

train:
  steps: 100_000
  batch_size: 8
  optimizer:
    lr: 1e-5
    weight_decay: 1e-4
    max_grad_norm: 10
    groups:
      - match: model.backbone.*
        lr: 1e-5

checkpoint:
  every_steps: 5000
