# An unmodified lerobot-train. With an environment that has lerobot[training]:
#   vlactl submit examples/trainers/lerobot.yaml --set command.run.1=--dataset.root=DIR --watch
# where DIR is the full path of a data set in LeRobot's v3.0 format.
command:
  run:
    - lerobot-train
    - --dataset.root=/data/my-robot
    - --dataset.repo_id=local/data
    - --policy.type=act
    - --policy.device={device}
    - --policy.push_to_hub=false
    - --steps={steps}
    - --log_freq=10
    - --save_freq=1000
    # It refuses to start in a folder that exists.
    - --output_dir={job_dir}/attempt-{attempt}
  resume:
    - lerobot-train
    - --resume=true
    - --config_path={checkpoint}/pretrained_model/train_config.json
    - --steps={steps}
    - --output_dir={job_dir}/attempt-{attempt}
  steps: 100000
  patterns:
    - 'step:\S+ .* epch:(?P<epoch>\S+) loss:(?P<loss>\S+) grdn:(?P<grad_norm>\S+) lr:(?P<lr>\S+)'
    - 'step (?P<step>\d+): eval_loss=(?P<eval_loss>\S+)'
    # It says so before it writes.
    - 'Checkpoint policy after step (?P<saving>\d+)'
  # Its --log_freq. The log itself rounds step 1400 to "1K".
  log_every_steps: 10
  checkpoint_path: "{job_dir}/attempt-{attempt}/checkpoints/{step:06}"
