# Two ranks of a plain DDP script, which reports JSON lines. With a Python that has PyTorch:
#   vlactl submit examples/trainers/ddp.yaml --watch
command:
  run: [python, ddp.py, "--steps={steps}", "--output={job_dir}", "--resume={checkpoint}"]
  steps: 2000
resources:
  ranks: 2
