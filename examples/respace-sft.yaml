# ReSpace's first stage: fine-tunes Qwen2.5-1.5B-Instruct on SSR-3DFRONT, on one GPU.
# DIR has scenes/, splits/ and the catalogue's files:
#
#   vlactl submit examples/respace-sft.yaml --set data.datasets.0.path=DIR
#
# For LoRA: --set train.lora.rank=16 --set train.lora.dropout=0.05
pretrained:
  - path: hf://Qwen/Qwen2.5-1.5B-Instruct

model:
  lm:
    system_prompt: >-
      You furnish rooms. Given a room as JSON and a request, answer with one new object as
      JSON, with the keys desc, pos, rot and size. Keep it inside the room and clear of the rest.
    max_length: 3000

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
  epochs: 150
  batch_size: 32
  micro_batch_size: 4
  precision: bf16
  recompute_every: 1
  seed: 1234
  optimizer: {lr: 5e-5, weight_decay: 0, max_grad_norm: 1}
  schedule: {kind: cosine}

evaluation:
  every_epochs: 1

resources:
  device: cuda
