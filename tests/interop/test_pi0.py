"""LeRobot loads what pi0 and pi0.5 export, and computes the same with it."""

import importlib.util
import subprocess
import sys

import pytest
import torch
import yaml
from conftest import BUILD, ROOT, run_example
from lerobot_policy import relative_error
from safetensors.torch import load_file

pytestmark = pytest.mark.quick

spec = importlib.util.spec_from_file_location("pi0_reference", ROOT / "tests/reference/pi0.py")
reference = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(reference)

TOKENIZER = ROOT / "tests/reference/pi0/paligemma"
CAMERAS = ["observation.images.fixed", "observation.images.wrist"]
# Those of examples/pi0-tiny.yaml.
SIZES = reference.Sizes(
    head_width=8,
    width=64,
    mlp_width=128,
    expert_width=48,
    expert_mlp_width=96,
    vision_width=32,
    vision_mlp_width=64,
    patch=14,
)


def train(vlactl, data, folder, kind, *settings):
    job = yaml.safe_load((ROOT / "examples/pi0-tiny.yaml").read_text())
    job["model"] = {kind: job["model"]["pi0"] | {"tokenizer_path": str(TOKENIZER)}}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    short = ["train.steps=20", "evaluation.at_end=false"]
    return run_example(vlactl, folder / "job.yaml", data, *short, *settings)


@pytest.mark.parametrize("lora", [False, True], ids=["whole", "lora"])
@pytest.mark.parametrize("kind", ["pi0", "pi05"])
def test_lerobot_computes_the_same_from_an_export(vlactl, tiny_data, tmp_path, kind, lora):
    job = train(vlactl, tiny_data, tmp_path, kind, *["train.lora.rank=4"] * lora)
    vlactl("export", job, "--to", tmp_path / "policy")
    checkpoint, out = vlactl("checkpoints", job)[-1]["path"], tmp_path / "probe.safetensors"
    command = [BUILD / "bin/vla-probe", "--gradients", checkpoint, out, "0", "17", "40"]
    subprocess.run(command, check=True)
    ours = load_file(out)

    with reference.tiny_sizes(SIZES):
        policy, before, after = reference.load(tmp_path / "policy")
    raw = {name: ours[name][:, 0].permute(0, 3, 1, 2) / 255 for name in CAMERAS}
    raw |= {"observation.state": ours["observation.state"][:, 0], "action": ours["action"]}
    batch = before(raw | {"task": ["put the red block on the pad"] * 3})
    noise = ours["batch/noise"][:, 0]
    loss = reference.loss_of(policy, batch, noise, ours["batch/times"][:, 0])
    actions = after(policy.predict_action_chunk(batch, noise=noise))
    errors = {
        "loss": relative_error(ours["loss"], loss),
        "actions": relative_error(ours["prediction"], actions),
        "gradients": max(
            relative_error(ours[f"gradient/{name}"], gradient)
            for name, gradient in reference.gradients_of(policy, loss).items()
            # A bias of the keys shifts all scores alike, so its gradient is rounding.
            if gradient.any() and not name.endswith("k_proj.bias")
        ),
    }
    print(errors)
    assert max(errors.values()) < 1e-4


def test_an_adapter_on_its_base_is_the_model_that_trained_it(vlactl, tiny_data, tmp_path):
    base = train(vlactl, tiny_data, tmp_path, "pi0")
    lora = ["train.lora.rank=4", f"pretrained.0.job={base}"]
    tuned = train(vlactl, tiny_data, tmp_path, "pi0", *lora)
    vlactl("export", tuned, "--to", tmp_path / "adapter", "--adapter")
    still = [f"pretrained.1.path={tmp_path / 'adapter'}", "train.optimizer.lr=1e-30"]
    again = train(vlactl, tiny_data, tmp_path, "pi0", *lora, *still, "train.seed=1")
    adapters = [
        load_file(vlactl("checkpoints", job)[-1]["path"] + "/model.safetensors")
        for job in (tuned, again)
    ]
    assert all(".lora_" in name for name in adapters[0])
    torch.testing.assert_close(*adapters, rtol=0, atol=1e-20)


def test_the_lora_recipe_leaves_room_on_a_24_gb_gpu(vlactl, tiny_data):
    data = f"data.datasets.0.path={tiny_data}"
    plan = vlactl("plan", ROOT / "examples/pi0-lora.yaml", "--set", data)
    assert plan["frozen_parameters"] > 3.2e9
    assert plan["memory"][plan["sharding"]]["state_bytes"] < 15e9
