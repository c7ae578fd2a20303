# Fine-tunes all of SmolLM2-135M. The data is one batch, so every step has the same tokens.
pretrained:
  - path: hf://HuggingFaceTB/SmolLM2-135M-Instruct

model:
  lm: {}

data:
  datasets:
    - path: sft.jsonl

train:
  steps: 4
  batch_size: 4
  optimizer: {lr: 1e-5, max_grad_norm: 1}
