# GR-Chunk's recipe for CALVIN, on eight GPUs. The data is CALVIN's own folder, such as
# task_ABC_D, whose validation/ is held out:
#
#   vlactl submit examples/gr1.yaml --set data.datasets.0.path=DIR
#
# For upstream's LMDB, which has no split, add:
#   --set data.validation_fraction=0.1
# The published scores come from fine-tuning ByteDance's weights:
#   --set pretrained.0.path=snapshot_ABC.pt
# For AR-VRM's second encoder:
#   --set model.gr1.dino.path=hf://facebook/dinov2-base
model:
  gr1:
    # Or MAE's mae_pretrain_vit_base.pth.
    mae_ckpt: hf://facebook/vit-mae-base
    # Or OpenAI's ViT-B-32.pt, with this as tokenizer_path.
    clip_backbone: hf://openai/clip-vit-base-patch32
    seq_len: 10
    chunk_size: 10
    test_chunk_size: 1
    skip_frame: 3
    arm_loss_ratio: 100

data:
  datasets:
    - path: task_ABC_D
      # For poses in place of their changes:
      # columns: [{name: action, from: [actions]}]
  # 10 pixels of the static camera, and 4 of the gripper's.
  augmentation: {shift_fraction: 0.05}
  loader_threads: 7

train:
  epochs: 20
  batch_size: 456
  micro_batch_size: 19
  precision: bf16
  optimizer:
    lr: 9e-4
    weight_decay: 1e-4
    max_grad_norm: 0
  schedule:
    kind: cosine
    warmup_epochs: 1

# To score it as CALVIN does, with the Python that has CALVIN:
# evaluation:
#   suites:
#     - name: calvin
#       command:
#         run: [python, ../bridges/calvin_bridge.py, task_ABC_D, --videos=3]
#         timeout_seconds: 200000

resources:
  ranks: 8
  device: cuda
