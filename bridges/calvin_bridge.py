#!/usr/bin/env python3
"""Scores a served policy on CALVIN's chains of five instructions, and writes result.json.

Use it as a job's command suite, or by hand with --url and --out. Needs
policy_client.py beside it, CALVIN (calvin_env and calvin_agent), msgpack and
websockets, and for videos imageio-ffmpeg.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections import deque
from pathlib import Path
from typing import Any

import calvin_agent
import hydra
import numpy as np
from calvin_agent.evaluation.multistep_sequences import get_sequences
from calvin_agent.evaluation.utils import get_env_state_for_initial_condition
from calvin_env.envs.play_table_env import get_env
from omegaconf import OmegaConf
from policy_client import Policy, open_policy, parse_bridge_options, write_video

CAMERAS = ("static", "gripper")
FPS = 30


def describe(observation: Any) -> dict[str, Any]:
    """Under the names that vlactl gives to CALVIN's data."""
    robot = observation["robot_obs"]
    pictures = observation["rgb_obs"]
    return {
        **{f"observation.images.{name}": pictures[f"rgb_{name}"] for name in CAMERAS},
        "observation.state": np.append(robot[:6], robot[-1]),
        "robot_obs": robot,
        "scene_obs": observation["scene_obs"],
    }


def as_command(action: Any, absolute: bool) -> Any:
    if action.shape != (7,):
        sys.exit(f"the policy's actions have {action.size} elements, and CALVIN takes 7")
    # The simulator takes only these two values for the gripper.
    command = np.append(action[:6].astype(np.float64), 1.0 if action[6] > 0 else -1.0)
    return (command[:3], command[3:6], command[6:]) if absolute else command


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        settings = Path(calvin_agent.__file__).parents[1] / "conf"
        self._judge = hydra.utils.instantiate(
            OmegaConf.load(settings / "callbacks/rollout/tasks/new_playtable_tasks.yaml")
        )
        self._wordings = OmegaConf.load(settings / "annotations/new_playtable_validation.yaml")
        sensors = {"rgb_obs": [f"rgb_{name}" for name in CAMERAS], "depth_obs": []}
        self._env = get_env(options.dataset, obs_space=sensors, show_gui=False)

    def play_chain(self, start: Any, tasks: list[str], film: list[Any] | None) -> int:
        """Returns how many of the tasks were carried out, before the first that was not."""
        robot, scene = get_env_state_for_initial_condition(start)
        self._env.reset(robot_obs=robot, scene_obs=scene)
        with open_policy(self._options.url) as policy:
            for solved, task in enumerate(tasks):
                if not self._play_task(policy, task, film):
                    return solved
        return len(tasks)

    def _play_task(self, policy: Policy, task: str, film: list[Any] | None) -> bool:
        observation = self._env.get_obs()
        before = self._env.get_info()
        pending: deque[Any] = deque()
        for step in range(self._options.ep_len):
            if not pending:
                told = {"prompt": self._wordings[task][0], "reset": step == 0}
                pending.extend(policy.actions({**describe(observation), **told}))
            command = as_command(pending.popleft(), self._options.absolute)
            observation, _, _, after = self._env.step(command)
            if film is not None:
                film.append(observation["rgb_obs"]["rgb_static"].copy())
            if self._judge.get_task_info_for_set(before, after, {task}):
                return True
        return False


def score(chains: list[tuple[list[str], int]]) -> dict[str, Any]:
    lengths = np.array([solved for _, solved in chains])
    tasks: dict[str, dict[str, int]] = {}
    for names, solved in chains:
        for place, name in enumerate(names[: solved + 1]):
            tally = tasks.setdefault(name, {"success": 0, "total": 0})
            tally["success"] += place < solved
            tally["total"] += 1
    rates = {str(length): float(np.mean(lengths >= length)) for length in range(1, 6)}
    return {
        "avg_seq_len": float(lengths.mean()),
        "chain_sr": rates,
        "task_info": tasks,
        "success_rate": rates["1"],
        "episodes": len(chains),
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("dataset", type=Path, help="such as task_ABC_D; only its validation/.hydra is read")
    add("--num-sequences", type=int, default=1000, help="published scores are of these 1000")
    add("--ep-len", type=int, default=360, help="the steps that each instruction gets")
    add("--absolute", action="store_true", help="the policy gives poses, and not their changes")
    options = parse_bridge_options(parser)
    if options.num_sequences < 1 or options.ep_len < 1:
        parser.error("--num-sequences and --ep-len must be at least 1")
    if (options.dataset / "validation").is_dir():
        options.dataset /= "validation"
    if not (options.dataset / ".hydra/merged_config.yaml").is_file():
        parser.error(f"{options.dataset} has no .hydra/merged_config.yaml; give CALVIN's data set")
    return options


def main() -> None:
    options = parse_options()
    # It forks, so it comes before the simulator starts.
    sequences = get_sequences(options.num_sequences)
    benchmark = Benchmark(options)
    chains = []
    for number, (start, tasks) in enumerate(sequences):
        film: list[Any] | None = [] if number < options.videos else None
        solved = benchmark.play_chain(start, list(tasks), film)
        chains.append((list(tasks), solved))
        print(f"{number}: {solved} of {', '.join(tasks)}")
        if film:
            write_video(film, FPS, options.out / f"chain-{number:03}-solved-{solved}.mp4")
    result = json.dumps(score(chains))
    (options.out / "result.json").write_text(result)
    print(result)


if __name__ == "__main__":
    main()
