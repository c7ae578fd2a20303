"""Succeeds at the third step if the seed is 0, and otherwise runs out of time at the fifth."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    def __init__(self, render_mode=None):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
        self.render_mode = render_mode
        self.action_space = spaces.Box(-0.01, 0.01, (4,))
        self.observation_space = spaces.Dict(
            joints=spaces.Box(-1, 1, (4,)), wrist=spaces.Box(0, 255, (96, 96, 3), np.uint8)
        )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps_to_success = 3 if seed == 0 else 99
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.steps_to_success -= 1
        info = {"is_success": self.steps_to_success == 0}
        return self.observation_space.sample(), 0.5, False, False, info

    def render(self):
        return np.zeros((96, 96, 3), np.uint8)


gymnasium.register("Toy-v0", Toy, max_episode_steps=5)
