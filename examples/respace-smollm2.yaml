# Fine-tunes SmolLM2-135M-Instruct with LoRA on generated rooms, in minutes on a CPU.
#
#   vlactl submit examples/respace-smollm2.yaml --watch
pretrained:
  - path: hf://HuggingFaceTB/SmolLM2-135M-Instruct

model:
  lm:
    system_prompt: ""
    max_length: 480
    sampling: {max_new_tokens: 100}

data:
  datasets:
    - rooms: {generate: 1000}

train:
  steps: 40
  batch_size: 2
  lora: {rank: 16, targets: [all-linear]}
  optimizer: {lr: 1.5e-3, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_steps: 4}

evaluation:
  suites:
    - rooms: {examples: 40, splits: [validation]}
