# GRPO lowers the violations that respace-tiny.yaml leaves. Run that first, and then:
#
#   vlactl submit examples/respace-small-grpo.yaml --watch
pretrained:
  - job: respace-tiny

model:
  lm:
    grpo:
      num_generations: 8
      beta: 0.02
      sampling: {temperature: 1, top_p: 1, max_new_tokens: 100}
    sampling: {max_new_tokens: 100}

data:
  datasets:
    - rooms: {generate: 5000}

train:
  steps: 100
  batch_size: 4
  optimizer: {lr: 3e-4, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_steps: 5}

evaluation:
  at_start: true
  suites:
    - rooms: {splits: [validation, test]}
