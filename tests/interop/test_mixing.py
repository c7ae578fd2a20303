"""One policy for several real robots, served and exported for each."""

import numpy as np
import pytest
import torch
from conftest import real_data, run_example
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot_policy import load, relative_error
from openpi_client.websocket_client_policy import WebsocketClientPolicy

LAYOUT = "[{name: arm, width: 7}, {name: hand, width: 2}]"


@pytest.fixture(scope="module")
def job(vlactl):
    cr5 = (
        f"path: {real_data('cr5-v21')}, episodes: [0-2], "
        "action_groups: [{name: arm, dimensions: [0, 1, 2, 3, 4, 5]}, "
        "{name: hand, dimensions: [6]}], "
        "state_groups: [{name: arm, dimensions: [0, 1, 2, 3, 4, 5]}]"
    )
    fractal = (
        f"path: {real_data('fractal-v30')}, relative_actions: [arm], "
        "action_groups: [{name: hand, dimensions: [6]}, "
        "{name: arm, dimensions: [5, 4, 3, 2, 1, 0]}], "
        "state_groups: [{name: hand, dimensions: [6, 7]}, "
        "{name: arm, dimensions: [5, 4, 3, 2, 1, 0]}]"
    )
    robots = {"cr5": cr5, "fractal": fractal, "narrow": f"{cr5}, relative_actions: [arm]"}
    datasets = ", ".join(f"{{name: {name}, {keys}}}" for name, keys in robots.items())
    return run_example(
        vlactl,
        "act-small.yaml",
        "unused",
        f"data.datasets=[{datasets}]",
        f"data.action_layout={LAYOUT}",
        f"data.state_layout={LAYOUT}",
        "data.validation_fraction=0",
        "model.act.backbone_width=8",
        "train.steps=4",
    )


@pytest.mark.parametrize("robot", ["cr5", "fractal"])
def test_the_export_for_a_robot_acts_as_the_mixture_does(vlactl, job, tmp_path, robot):
    vlactl("export", job, "--dataset", robot, "--to", tmp_path / "policy")
    policy, before, after = load(tmp_path / "policy")
    [camera] = policy.config.image_features
    random = np.random.default_rng(0)
    sensed = {
        camera: random.integers(256, size=(96, 128, 3), dtype=np.uint8),
        "observation.state": random.random(policy.config.robot_state_feature.shape, np.float32),
    }
    observation = before(prepare_observation_for_inference(dict(sensed), torch.device("cpu")))
    expected = after(policy.predict_action_chunk(observation))[0]
    assert expected.shape == (16, 7)
    for source in ([job, "--dataset", robot], [tmp_path / "policy"]):
        with vlactl.serve(*source) as server:
            actions = WebsocketClientPolicy("127.0.0.1", server["port"]).infer(sensed)["actions"]
        assert relative_error(torch.tensor(actions), expected) < 1e-5


def test_relative_actions_that_lerobot_cannot_run_are_not_exported(vlactl, job, tmp_path):
    with pytest.raises(AssertionError, match="a state as wide as the action"):
        vlactl("export", job, "--dataset", "narrow", "--to", tmp_path / "policy")
