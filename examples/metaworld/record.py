"""Records Meta-World's scripted expert as a LeRobot data set, with state and no camera."""

import argparse
import warnings
from pathlib import Path

import datasets
import metaworld
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from metaworld.policies import ENV_POLICY_MAP

FEATURES = {
    "observation.state": {"dtype": "float32", "shape": (39,), "names": None},
    "action": {"dtype": "float32", "shape": (4,), "names": ["dx", "dy", "dz", "grip"]},
}
# The arm is pushed about while the expert's own action is recorded, so that the data shows how
# to get back on course.
SHOVE = 0.3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("to", type=Path, help="a new folder")
    parser.add_argument("--task", default="pick-place-v3", choices=ENV_POLICY_MAP, metavar="NAME")
    parser.add_argument("--seeds", type=int, default=4, help="each, from 0 on, gives 50 layouts")
    options = parser.parse_args()
    # The experts rely on the environment to clip their actions, and say so at every step.
    warnings.filterwarnings("ignore", "Constant")
    datasets.disable_progress_bars()

    expert = ENV_POLICY_MAP[options.task]()
    random = np.random.default_rng(0)
    dataset = LeRobotDataset.create("local/metaworld", 80, FEATURES, options.to, use_videos=False)
    for seed in range(options.seeds):
        benchmark = metaworld.MT1(options.task, seed=seed)
        env = benchmark.train_classes[options.task]()
        for layout in benchmark.train_tasks:
            env.set_task(layout)
            observation, _ = env.reset()
            for _ in range(env.max_path_length):
                state = observation.astype(np.float32)
                action = np.clip(expert.get_action(observation), -1, 1)
                frame = {"observation.state": state, "action": action, "task": options.task}
                dataset.add_frame(frame)
                observation, _, _, _, info = env.step(action + random.normal(0, SHOVE, 4))
                if info["success"]:
                    dataset.save_episode()
                    break
            else:
                dataset.clear_episode_buffer()
    dataset.finalize()
    print(f"Recorded {dataset.meta.total_episodes} episodes in {options.to}")


if __name__ == "__main__":
    main()
