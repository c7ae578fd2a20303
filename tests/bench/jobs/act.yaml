# LeRobot's default ACT and optimizer, on pictures as they are stored.
model:
  act: {}

data:
  datasets:
    - path: ../../../../shared/data/cr5-v21

train:
  steps: 6
  batch_size: 8
  optimizer: {lr: 1e-5, weight_decay: 1e-4, max_grad_norm: 10}
