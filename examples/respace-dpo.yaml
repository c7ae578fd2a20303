# In place of GRPO: online DPO from the best checkpoint of respace-sft.yaml, on one GPU.
#
#   vlactl submit examples/respace-dpo.yaml --set data.datasets.0.path=DIR
pretrained:
  - job: respace-sft@best

model:
  lm:
    dpo:
      beta: 0.1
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
  epochs: 50
  # Prompts, each with its two answers.
  batch_size: 32
  micro_batch_size: 4
  precision: bf16
  recompute_every: 1
  seed: 1234
  optimizer: {lr: 1e-7, weight_decay: 0, max_grad_norm: 1}
  schedule: {kind: cosine}

evaluation:
  every_steps: 10

resources:
  device: cuda
