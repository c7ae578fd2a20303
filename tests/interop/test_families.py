"""What holds for every family with real processes and real data."""

import os
import signal
from pathlib import Path

import pytest
from conftest import ROOT, real_data, run_example, submit_example, wait_until

EXAMPLES = ["act-small.yaml", *(path.name for path in (ROOT / "examples").glob("*-tiny.yaml"))]


@pytest.mark.parametrize(("sharding", "recompute"), [("none", 0), ("optimizer", 2), ("full", 1)])
@pytest.mark.parametrize("example", EXAMPLES)
def test_a_kill_leaves_the_bits_unchanged(vlactl, tiny_data, example, sharding, recompute):
    settings = ["train.steps=24", "checkpoint.every_steps=4", "resources.ranks=2"]
    settings += [f"train.sharding={sharding}", f"train.recompute_every={recompute}"]
    settings += ["train.batch_size=3", "train.micro_batch_size=1", "evaluation.at_end=false"]
    data = None if example.startswith("respace") else tiny_data
    job = submit_example(vlactl, example, data, *settings)
    status = wait_until(lambda: (now := vlactl("status", job))["checkpoint_step"] and now)
    os.kill(status["ranks"][1]["pid"], signal.SIGKILL)
    assert vlactl("wait", job)["attempt"] == 2
    unbroken = run_example(vlactl, example, data, *settings)
    ends = [Path(vlactl("checkpoints", each)[-1]["path"]) for each in (job, unbroken)]
    names = [path.name for path in ends[1].glob("*.safetensors")]
    assert len(names) >= 2
    for name in names:
        assert (ends[0] / name).read_bytes() == (ends[1] / name).read_bytes()


@pytest.mark.parametrize("family", ["act", "foreact", "gr1", "lingbot", "pi0", "pi05", "wall_x"])
@pytest.mark.parametrize(
    "name", ["gr1-picknplace-v20", "rebot-v30", "robomind-franka-v30", "tiny-images-v21"]
)
def test_init_fits_odd_data_sets(vlactl, tmp_path, family, name):
    if (family, name) == ("foreact", "rebot-v30"):
        assert "needs a camera" in vlactl.refusal("init", real_data(name), "--model", family)
        return
    file = vlactl("init", real_data(name), "--model", family, "--to", tmp_path / "job.yaml")["path"]
    short = ["train.epochs=null", "train.steps=1", "train.batch_size=2", "evaluation.at_end=false"]
    job = vlactl("submit", file, *(part for setting in short for part in ("--set", setting)))
    assert vlactl("wait", job["id"])["step"] == 1
