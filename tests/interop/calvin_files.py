"""Writes data as CALVIN and GR-1's converter do, with their libraries."""

import pickle

import lmdb
import numpy as np
import torch
from torchvision.io import encode_jpeg

# First and last frames, with an overlap, a gap, and numbers that both halves have.
RANGES = {
    "training": [(1012, 1019), (1000, 1006), (1004, 1009), (1030, 1031)],
    "validation": [(1003, 1010), (7, 12)],
}
TASKS = ["open the drawer", "lift the red block", "turn on the caf\u00e9's light"]


def make_frame(half, number):
    random = np.random.default_rng([half == "training", number])
    frame = {
        name: random.uniform(-1, 1, width)
        for name, width in {
            "rel_actions": 7,
            "actions": 7,
            "robot_obs": 15,
            "scene_obs": 24,
        }.items()
    }
    for name in ("rel_actions", "actions", "robot_obs"):
        frame[name][-1] = random.choice([-1, 1])
    for name, side in {"rgb_static": 40, "rgb_gripper": 24}.items():
        frame[name] = random.integers(256, size=(side, side, 3), dtype=np.uint8)
    frame["depth_static"] = random.random((40, 40), np.float32)
    return frame


def episodes():
    """Each as its instruction and its frames, in the order of their numbers."""
    return [
        (TASKS[place % 3], [make_frame(half, number) for number in range(first, last + 1)])
        for half, ranges in RANGES.items()
        for place, (first, last) in enumerate(ranges)
    ]


def write_folder(root):
    for half, ranges in RANGES.items():
        (root / half / "lang_annotations").mkdir(parents=True)
        save = np.savez_compressed if half == "training" else np.savez
        for number in {number for first, last in ranges for number in range(first, last + 1)}:
            save(root / half / f"episode_{number:07}.npz", **make_frame(half, number))
        texts = [TASKS[place % 3] for place in range(len(ranges))]
        annotations = {
            "language": {"ann": texts, "task": texts, "emb": np.zeros((len(texts), 1, 4), "f4")},
            "info": {"episodes": [], "indx": [tuple(map(np.int64, ends)) for ends in ranges]},
        }
        np.save(root / half / "lang_annotations/auto_lang_ann.npy", annotations)
    return root


def as_jpeg(picture):
    return encode_jpeg(torch.from_numpy(picture).permute(2, 0, 1))


def write_lmdb(root, changes=None):
    values = {}
    step = -1
    for episode, (task, frames) in enumerate(episodes()):
        values[f"inst_{episode}"] = task
        for frame in frames:
            step += 1
            values[f"cur_episode_{step}"] = episode
            values[f"done_{step}"] = frame is frames[-1]
            for name in ("rgb_static", "rgb_gripper"):
                values[f"{name}_{step}"] = as_jpeg(frame[name])
            keys = {"rel_action": "rel_actions", "abs_action": "actions"}
            for key in ("rel_action", "abs_action", "robot_obs", "scene_obs"):
                values[f"{key}_{step}"] = torch.from_numpy(frame[keys.get(key, key)])
    values["cur_step"] = step
    with lmdb.open(str(root), map_size=3 * 10**12, lock=False) as env, env.begin(write=True) as txn:
        for key, value in (values | (changes or {})).items():
            if value is not None:
                txn.put(key.encode(), pickle.dumps(value))
    return root
