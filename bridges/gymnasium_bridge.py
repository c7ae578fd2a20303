#!/usr/bin/env python3
"""Runs a served policy in a Gymnasium environment, and writes result.json.

Use it as a job's command suite, or by hand with --url and --out.
Needs policy_client.py beside it, gymnasium, msgpack and websockets, and for videos
imageio-ffmpeg.
"""

import argparse
import json
import sys
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from policy_client import open_policy, parse_bridge_options, write_video

SUCCESS_KEYS = ("is_success", "success")


def name_parts(observation: Any, inputs: list[str]) -> dict[str, Any]:
    if isinstance(observation, Mapping):
        return dict(observation)
    if isinstance(observation, tuple):
        return {str(index): part for index, part in enumerate(observation)}
    return {inputs[0] if len(inputs) == 1 else "observation": observation}


def fit_action(action: Any, space: Any) -> Any:
    if action.size != np.prod(space.shape, dtype=int):
        sys.exit(f"the policy's actions have {action.size} elements, and do not fit {space}")
    if isinstance(space, gymnasium.spaces.Discrete):
        return int(np.clip(np.rint(action.item()), space.start, space.start + space.n - 1))
    action = action.reshape(space.shape)
    if not np.issubdtype(space.dtype, np.floating):
        action = np.rint(action)
    if isinstance(space, gymnasium.spaces.Box):
        action = np.clip(action, space.low, space.high)
    return action.astype(space.dtype)


@dataclass
class Episode:
    reward: float = 0.0
    length: int = 0
    # None if the environment does not say.
    success: bool | None = None


def play(env: Any, seed: int, frames: list[Any] | None, options: argparse.Namespace) -> Episode:
    episode = Episode()
    observation, _ = env.reset(seed=seed)
    pending: deque[Any] = deque()
    with open_policy(options.url) as policy:
        while episode.length < options.max_steps:
            if frames is not None:
                frames.append(env.render())
            if not pending:
                parts = name_parts(observation, [i for i in policy.inputs if i != options.camera])
                if options.camera:
                    parts[options.camera] = env.render()
                pending.extend(policy.actions(parts))
            action = fit_action(pending.popleft(), env.action_space)
            observation, reward, terminated, truncated, info = env.step(action)
            episode.reward += float(reward)
            episode.length += 1
            if verdicts := [info[key] for key in SUCCESS_KEYS if key in info]:
                episode.success = bool(verdicts[0])
            if terminated or truncated or episode.success:
                break
    return episode


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("env", help="an id for gymnasium.make, such as gym_pusht:gym_pusht/PushT-v0")
    add("--kwargs", type=json.loads, default={}, metavar="JSON", help="for gymnasium.make")
    add("--episodes", type=int, default=50)
    add("--seed", type=int, default=100_000, help="of the first episode")
    add("--max-steps", type=int, default=10_000, help="if the environment does not end sooner")
    add("--camera", metavar="FEATURE", help="send env.render() as this input")
    options = parse_bridge_options(parser)
    if options.episodes < 1 or options.max_steps < 1:
        parser.error("--episodes and --max-steps must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    rendering = {"render_mode": "rgb_array"} if options.videos or options.camera else {}
    episodes = []
    with gymnasium.make(options.env, **(rendering | options.kwargs)) as env:
        for number in range(options.episodes):
            frames: list[Any] | None = [] if number < options.videos else None
            episodes.append(play(env, options.seed + number, frames, options))
            print(f"{number}: {episodes[-1]}")
            if frames:
                fps = env.metadata.get("render_fps", 30)
                write_video(frames, fps, options.out / f"episode-{number:03}.mp4")

    result = {
        "episodes": len(episodes),
        "reward": float(np.mean([episode.reward for episode in episodes])),
        "episode_length": float(np.mean([episode.length for episode in episodes])),
    }
    if any(episode.success is not None for episode in episodes):
        result["success_rate"] = float(np.mean([bool(episode.success) for episode in episodes]))
    (options.out / "result.json").write_text(json.dumps(result))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
