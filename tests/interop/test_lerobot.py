"""LeRobot reads the same samples, and runs what `vlactl export` writes."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import BUILD, ROOT, real_data, run_example
from lerobot.async_inference.helpers import resize_robot_observation_image
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot_policy import load, relative_error
from safetensors.torch import load_file

CAMERA = "observation.images.cam_high"
CHUNK = 16


def train(vlactl, data, *settings):
    return run_example(vlactl, "act-small.yaml", data, "data.validation_fraction=0", *settings)


def probe(vlactl, job, samples, folder):
    checkpoint = vlactl("checkpoints", job)[-1]["path"]
    out = folder / "probe.safetensors"
    subprocess.run([BUILD / "bin/vla-probe", checkpoint, out, *map(str, samples)], check=True)
    return load_file(out)


def open_in_lerobot(data, monkeypatch, folder):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", folder / "cache")
    offsets = {"action": [i / 30 for i in range(CHUNK)]}
    return LeRobotDataset("local/set", root=data, delta_timestamps=offsets)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("g1-v21", "derived-g1-v30"),
        ("derived-g1-v30", "derived-g1-v30"),
        ("derived-g1-images-v30", "derived-g1-images-v30"),
    ],
)
def test_samples_equal_lerobots(vlactl, tmp_path, monkeypatch, ours, theirs):
    dataset = open_in_lerobot(real_data(theirs), monkeypatch, tmp_path)
    ends = dataset.meta.episodes["dataset_to_index"]
    samples = [0, 101, *(end - back for end in ends for back in (1, 7, 200))]
    job = train(
        vlactl,
        real_data(ours),
        "train.steps=1",
        "data.image_size=null",
        "train.batch_size=1",
        "train.micro_batch_size=1",
    )
    read = probe(vlactl, job, samples, tmp_path)
    for i, sample in enumerate(samples):
        expected = dataset[sample]
        assert torch.equal(read["action"][i], expected["action"])
        assert torch.equal(read["action_is_pad"][i], expected["action_is_pad"])
        assert torch.equal(read["observation.state"][i, 0], expected["observation.state"])
        pixels = (expected[CAMERA] * 255).round().byte().permute(1, 2, 0)
        assert torch.equal(read[CAMERA][i, 0], pixels)


@pytest.mark.parametrize("mode", ["mean_std", "min_max", "quantiles", "identity"])
def test_export_acts_alike_at_the_robots_camera_size(vlactl, tmp_path, monkeypatch, mode):
    data = real_data("derived-g1-v30")
    job = train(
        vlactl,
        data,
        "train.steps=4",
        "model.act.n_action_steps=3",
        f"data.normalization={{state: {mode}, action: {mode}}}",
    )
    assert vlactl("export", job, "--to", tmp_path / "policy")["warnings"] == []
    policy, before, after = load(tmp_path / "policy")
    assert policy.config.n_action_steps == 3

    sample = open_in_lerobot(data, monkeypatch, tmp_path)[500]
    picture = (sample[CAMERA] * 255).round().byte().permute(1, 2, 0)
    assert picture.shape == (480, 640, 3)
    # The asynchronous server resizes to the declared shape, which must be a no-op.
    declared = policy.config.image_features[CAMERA].shape
    assert torch.equal(resize_robot_observation_image(picture, declared), picture.permute(2, 0, 1))

    def act():
        robot = {CAMERA: picture.numpy(), "observation.state": sample["observation.state"].numpy()}
        observation = prepare_observation_for_inference(robot, torch.device("cpu"))
        return after(policy.select_action(before(observation)))[0]

    actions = torch.stack([act() for _ in range(3)])
    expected = probe(vlactl, job, [500], tmp_path)["prediction"][0, :3]
    # We round the resized picture to bytes, and LeRobot does not.
    assert relative_error(actions, expected) < 1e-3


@pytest.mark.parametrize("mode", ["mean_std", "min_max", "quantiles"])
def test_constant_dimensions_stay_tame_in_lerobot(vlactl, tmp_path, mode):
    job = train(
        vlactl,
        real_data("gr1-picknplace-v20"),
        "train.steps=2",
        f"data.normalization={{state: {mode}, action: {mode}}}",
    )
    vlactl("export", job, "--to", tmp_path / "policy")
    policy, before, after = load(tmp_path / "policy")
    read = probe(vlactl, job, range(0, 2096, 100), tmp_path)
    robot = {
        "observation.images.ego_view": np.zeros((256, 256, 3), np.uint8),
        "observation.state": read["observation.state"][0, 0].numpy() + 0.01,
    }
    observation = before(prepare_observation_for_inference(robot, torch.device("cpu")))
    action = after(policy.select_action(observation))[0]
    recorded = read["action"].flatten(0, 1)
    constant = recorded.std(0) == 0
    assert constant.sum() == 25
    assert observation["observation.state"].abs().max() < 1000
    assert torch.allclose(action[constant], recorded[0, constant], atol=1e-6)


def test_lerobot_refuses_state_alone_as_export_says(vlactl, tmp_path):
    job = train(vlactl, real_data("rebot-v30"), "train.steps=2")
    [warning] = vlactl("export", job, "--to", tmp_path / "policy")["warnings"]
    assert "observation.state alone" in warning
    with pytest.raises(ValueError, match="at least one image"):
        ACTPolicy.from_pretrained(tmp_path / "policy")


def test_every_gradient_entry_matches(tmp_path):
    script = ROOT / "tests/reference/act.py"
    subprocess.run([sys.executable, script, "--whole", tmp_path], check=True)
    subprocess.run(
        [BUILD / "bin/engine_tests", "--gtest_filter=*ActReferenceTest*"],
        env=os.environ | {"VLA_TEST_REFERENCES": str(tmp_path)},
        check=True,
    )
