"""Runs calvin_bridge.py, from the folder in the first argument, on a stand-in for CALVIN."""

import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np

# A task is done after this many steps, whatever the policy does.
STEPS = {"quick": 2, "close": 6, "slow": 7}
CHAINS = [["quick", "close"] * 2 + ["quick"], ["close", "quick", "slow", "quick", "quick"]]
CHAINS.append(["slow"] + ["quick"] * 4)


class Env:
    def reset(self, robot_obs, scene_obs):
        self.steps = 0

    def get_obs(self):
        sides = {"rgb_static": 40, "rgb_gripper": 24}
        pictures = {name: np.zeros((n, n, 4), np.uint8)[..., :3] for name, n in sides.items()}
        return {"rgb_obs": pictures, "robot_obs": np.ones(15), "scene_obs": np.ones(24)}

    def get_info(self):
        return self.steps

    def step(self, action):
        assert action.shape == (7,) and action[6] in (-1, 1)
        self.steps += 1
        return self.get_obs(), 0, False, self.steps


def done(before, after, tasks):
    return {task for task in tasks if after - before >= STEPS[task]}


calvin = mock.Mock(__file__=__file__)
calvin.get_env.return_value = Env()
calvin.get_sequences.return_value = [({}, chain) for chain in CHAINS]
calvin.get_env_state_for_initial_condition.return_value = (None, None)
calvin.utils.instantiate.return_value = SimpleNamespace(get_task_info_for_set=done)
calvin.OmegaConf.load.return_value = {task: [f"be {task}"] for task in STEPS}
MODULES = """calvin_agent calvin_agent.evaluation.multistep_sequences calvin_agent.evaluation.utils
    calvin_env.envs.play_table_env hydra omegaconf"""
sys.modules |= dict.fromkeys(MODULES.split(), calvin)
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("calvin_bridge", run_name="__main__")
