# ReSpace's second stage: GRPO from the best checkpoint of respace-sft.yaml, on one GPU.
#
#   vlactl submit examples/respace-grpo.yaml --set data.datasets.0.path=DIR
pretrained:
  - job: respace-sft@best

model:
  lm:
    grpo:
      num_generations: 6
      beta: 0
      neutral_rewards: true
      sampling: {temperature: 0.7, top_p: 1, max_new_tokens: 128}

data:
  datasets:
    - path: SSR-3DFRONT
      rooms:
        room_type: all
        augment: true
        text_model: hf://google/siglip-so400m-patch14-384
        # With 3D-FUTURE's meshes, violations are voxels, as upstream's are, and not boxes.
        # meshes: 3D-FUTURE-assets

train:
  epochs: 100
  # Prompts, each with its six answers.
  batch_size: 16
  micro_batch_size: 1
  precision: bf16
  recompute_every: 1
  seed: 1234
  optimizer: {lr: 5e-5, weight_decay: 0, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_steps: 5}

evaluation:
  every_steps: 5

resources:
  device: cuda
