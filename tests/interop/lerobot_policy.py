"""Runs an exported folder in LeRobot."""

from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors


def load(folder):
    policy = ACTPolicy.from_pretrained(folder, strict=True)
    # As LeRobot's robot tools do it.
    overrides = {
        "device_processor": {"device": "cpu"},
        "rename_observations_processor": {"rename_map": {}},
    }
    processors = make_pre_post_processors(
        policy.config, pretrained_path=str(folder), preprocessor_overrides=overrides
    )
    return policy, *processors


def relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()
