# Upstream's recipe: fine-tunes the released ForeAct (1.6 B trained parameters) on eight
# GPUs. DIR is a LeRobot data set whose episodes are subtasks, or a folder of them:
#
#   vlactl submit examples/foreact.yaml --set data.datasets.0.path=DIR
#
# To start from Sana and Gemma, remove `pretrained` and `tokenizer_path`, and set:
#   mllm_id: hf://google/gemma-2-2b-it
#   diffusion_model_id: hf://Efficient-Large-Model/Sana_1600M_512px_diffusers/transformer
#   vae_id: hf://Efficient-Large-Model/Sana_1600M_512px_diffusers/vae
pretrained:
  - path: hf://mit-han-lab/foreact-pretrained

model:
  foreact:
    # It is gated: accept its licence, and set HF_TOKEN.
    tokenizer_path: hf://google/gemma-2-2b-it
    views:
      # Its camera is the first, unless it has a key such as observation.images.head_left_rgb.
      - {name: primary, size: [480, 640]}
      # Further views go after the pretrained one:
      # - {name: wrist_left, key: observation.images.wrist_left_rgb, size: [256, 320]}

data:
  datasets:
    - path: realworld
  validation_fraction: 0.02
  loader_threads: 8

train:
  epochs: 5
  batch_size: 32
  micro_batch_size: 4
  precision: bf16
  sharding: optimizer
  seed: 42
  optimizer:
    lr: 1e-5
    betas: [0.9, 0.95]
    weight_decay: 0.1
    max_grad_norm: 0.5

evaluation:
  suites:
    - validation: {samples: 64}

resources:
  ranks: 8
  device: cuda
