# Fine-tunes the released pi0 (3.2 B parameters) with LoRA on one GPU:
#
#   vlactl submit examples/pi0-lora.yaml --set data.datasets.0.path=DIR
#
# PaliGemma's tokenizer is gated: accept its licence on the Hub, and set HF_TOKEN.
# For pi0.5, start from hf://lerobot/pi05_base, rename the section `pi0` to `pi05`,
# and list time_mlp_* in place of state_proj.
pretrained:
  - path: hf://lerobot/pi0_base

model:
  pi0:
    tokenizer_path: hf://google/paligemma-3b-pt-224
    decoder: {vocab_size: 257152}
    chunk_size: 50

data:
  datasets:
    - path: my-robot
  validation_fraction: 0.05
  loader_threads: 8

train:
  steps: 30000
  batch_size: 32
  micro_batch_size: 8
  precision: bf16
  recompute_every: 1
  lora:
    rank: 32
    alpha: 32
    # The layers of PaliGemma's decoder and of the expert.
    targets: [language_model.*_proj, gemma_expert.*_proj]
    # These are small, and particular to a robot.
    modules_to_save: [state_proj, action_*]
  optimizer:
    lr: 1e-4
    betas: [0.9, 0.95]
    weight_decay: 0.01
    max_grad_norm: 1
  schedule:
    kind: cosine
    warmup_steps: 1000
    min_lr: 1e-5

resources:
  device: cuda
