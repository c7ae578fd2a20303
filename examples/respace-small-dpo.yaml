# Online DPO lowers the violations that respace-tiny.yaml leaves. Run that first, and then:
#
#   vlactl submit examples/respace-small-dpo.yaml --watch
pretrained:
  - job: respace-tiny

model:
  lm:
    dpo:
      beta: 0.5
      sampling: {temperature: 0.9, top_p: 1, max_new_tokens: 100}
    sampling: {max_new_tokens: 100}

data:
  datasets:
    - rooms: {generate: 5000}

train:
  steps: 150
  batch_size: 16
  optimizer: {lr: 1.5e-4, max_grad_norm: 1}
  schedule: {kind: cosine, warmup_steps: 5}

evaluation:
  at_start: true
  suites:
    - rooms: {splits: [validation, test]}
