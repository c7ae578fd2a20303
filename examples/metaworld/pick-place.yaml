# ACT learns Meta-World's pick-place from its state, and is scored in Meta-World
# through the Gymnasium bridge. From the checkout's root:
#
#   ./dev python examples/metaworld/record.py examples/metaworld/data
#   vlactl submit examples/metaworld/pick-place.yaml --watch
model:
  act:
    chunk_size: 8
    n_action_steps: 2
    dim_model: 128
    n_heads: 4
    dim_feedforward: 512
    n_encoder_layers: 2
    use_vae: false
    dropout: 0

data:
  datasets:
    - path: data
  validation_fraction: 0.05

train:
  steps: 2000
  batch_size: 128
  optimizer:
    lr: 1e-3
  schedule:
    kind: cosine
    warmup_steps: 50

evaluation:
  suites:
    - name: metaworld
      command:
        # `dev python` has Meta-World. The seed gives layouts that record.py does not.
        run:
          - ../../dev
          - python
          - ../../bridges/gymnasium_bridge.py
          - metaworld:Meta-World/MT1
          - '--kwargs={"env_name": "pick-place-v3", "seed": 1000}'
          - --episodes=50
        timeout_seconds: 900

resources:
  ranks: 2
