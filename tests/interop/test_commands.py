"""The jobs of examples/trainers, with the real PyTorch and LeRobot."""

import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import torch
import yaml
from conftest import BUILD, ROOT, submit_example, wait_until
from safetensors.torch import load_file

TRAINERS = ROOT / "examples/trainers"


@pytest.fixture(autouse=True)
def activated(vlactl):
    """After the cluster has started, as a user might."""
    vlactl.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def kill_after_checkpoint(vlactl, job, rank):
    wait_until(lambda: vlactl("status", job)["checkpoint_step"])
    os.kill(vlactl("status", job)["ranks"][rank]["pid"], signal.SIGKILL)


def test_ddp_outlives_a_kill_and_a_pause_with_torchruns_bits(vlactl, tmp_path):
    steps = 3000
    job = submit_example(vlactl, "trainers/ddp.yaml", None, f"command.steps={steps}")
    kill_after_checkpoint(vlactl, job, rank=1)
    wait_until(lambda: vlactl("status", job)["checkpoint_step"] >= 1000)
    vlactl("pause", job)
    assert vlactl("status", job)["checkpoint_step"] >= vlactl("metrics", job)[-1]["step"]
    vlactl("resume", job)
    status = vlactl("wait", job)
    assert (status["attempt"], status["failures"]) == (3, 1)
    history = vlactl("metrics", job)
    assert [row["step"] for row in history] == list(range(10, steps + 1, 10))
    assert history[-1]["loss"] < history[0]["loss"] / 2

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    script = [TRAINERS / "ddp.py", f"--steps={steps}", f"--output={tmp_path}"]
    subprocess.run([*torchrun, *local, *script], check=True, stdout=subprocess.DEVNULL)
    ours = torch.load(vlactl("checkpoints", job)[-1]["path"])["model"]
    theirs = torch.load(tmp_path / f"step-{steps}.pt")["model"]
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.quick
def test_a_script_that_knows_nothing_of_vlactl(vlactl, tmp_path):
    (tmp_path / "plain.py").write_text(
        "import torch, torch.distributed as dist\n"
        "dist.init_process_group('gloo')\n"
        "total = torch.tensor(dist.get_rank() + 1.0)\n"
        "dist.all_reduce(total)\n"
        "print(f'iteration 7 | sum {total.item()}')\n"
        "dist.destroy_process_group()\n"
    )
    patterns = [r"iteration (?P<step>\d+) \| sum (?P<loss>\S+)"]
    command = {"run": ["python", "plain.py"], "patterns": patterns}
    file = tmp_path / "plain.yaml"
    file.write_text(yaml.safe_dump({"command": command, "resources": {"ranks": 2}}))
    job = vlactl("wait", vlactl("submit", file)["id"])["id"]
    assert [(row["step"], row["loss"]) for row in vlactl("metrics", job)] == [(7, 3)]


def test_lerobot_train_reports_its_loss_and_resumes_after_a_kill(vlactl, tiny_data):
    sizes = {"dim_model": 32, "dim_feedforward": 64, "n_heads": 2, "n_encoder_layers": 1}
    sizes |= {"n_vae_encoder_layers": 1, "chunk_size": 4, "n_action_steps": 4}
    flags = [f"--policy.{name}={value}" for name, value in sizes.items()]
    flags += ["--policy.pretrained_backbone_weights=null", "--batch_size=2", "--num_workers=1"]
    run = yaml.safe_load((TRAINERS / "lerobot.yaml").read_text())["command"]["run"]
    settings = [f"command.run.{len(run) + i}={flag}" for i, flag in enumerate(flags)]
    settings += [f"command.run.1=--dataset.root={tiny_data}", "command.steps=75"]
    settings += [f"command.run.{run.index('--save_freq=1000')}=--save_freq=20"]
    job = submit_example(vlactl, "trainers/lerobot.yaml", None, *settings)
    watch = [BUILD / "bin/vlactl", "watch", job]
    with subprocess.Popen(
        watch, env=vlactl.environment, stdout=subprocess.PIPE, text=True
    ) as shown:
        kill_after_checkpoint(vlactl, job, rank=0)
        screen = shown.stdout.read()
    status = vlactl("status", job)
    assert (status["state"], status["attempt"], status["step"]) == ("succeeded", 2, 75)

    history = vlactl("metrics", job)
    assert [row["step"] for row in history] == list(range(10, 71, 10))
    log = [line["text"] for line in vlactl("logs", job)]
    for row in history:
        last = [line for line in log if f"step:{row['step']} " in line][-1]
        assert f"loss:{row['loss']:.3f} " in last
    assert sum("step:10 " in line for line in log) == 1
    assert f"loss {history[-1]['loss']:.4g}" in screen
    page = urllib.request.urlopen(vlactl("up")["http_url"] + "/metrics").read().decode()
    gauge = page.split(f'vla_job_loss{{job_id="{job}"}} ')[1].split()[0]
    assert float(gauge) == history[-1]["loss"]
    checkpoints = vlactl("checkpoints", job)
    assert [checkpoint["step"] for checkpoint in checkpoints] == [20, 40, 60, 75]
    assert load_file(Path(checkpoints[-1]["path"]) / "pretrained_model/model.safetensors")
