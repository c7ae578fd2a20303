# GR-1 at its released size, with its two encoders frozen at random weights.
model:
  gr1:
    text: {vocab_size: 49408}
    binary_gripper: true
    binary_gripper_state: false

data:
  datasets:
    - path: ../../../../shared/data/cr5-v21
  image_size: [224, 224]

train:
  steps: 4
  batch_size: 2
  optimizer: {lr: 1e-5, max_grad_norm: 1}
