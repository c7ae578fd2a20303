"""CALVIN's folders and GR-1's LMDB, as Python writes them, read back exactly."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from calvin_files import as_jpeg, episodes, write_folder, write_lmdb
from conftest import BUILD, real_data, run_example
from PIL import Image
from safetensors.torch import load_file
from torchvision.io import decode_jpeg

pytestmark = pytest.mark.quick
SHORT = ["train.steps=2", "data.validation_fraction=0", "data.image_size=null", "evaluation=null"]


def manifest_of(vlactl, job):
    checkpoint = Path(vlactl("checkpoints", job)[-1]["path"])
    return checkpoint, json.loads((checkpoint / "manifest.json").read_text())


def errors_in(vlactl, data):
    out, _ = vlactl.start("data", "check", data, "--deep").communicate()
    return json.loads(out)["errors"]


@pytest.mark.parametrize("column", ["rel_actions", "actions"])
@pytest.mark.parametrize("write", [write_folder, write_lmdb])
def test_training_reads_what_python_wrote(vlactl, tmp_path, write, column):
    data = write(tmp_path / "data")
    before = {path: path.stat().st_mtime_ns for path in data.rglob("*")}
    absolute = ["data.datasets.0.columns=[{name: action, from: [actions]}]"]
    job = run_example(vlactl, "gr1-tiny.yaml", data, *SHORT, *absolute[: column == "actions"])
    checkpoint, _ = manifest_of(vlactl, job)
    trained = episodes()[: 4 if write is write_folder else 6]
    starts = [(frames, start) for _, frames in trained for start in range(len(frames))]
    samples = map(str, range(len(starts)))
    subprocess.run([BUILD / "bin/vla-probe", checkpoint, tmp_path / "read", *samples], check=True)
    read = load_file(tmp_path / "read")

    def picture(stored):
        if write is write_folder:
            return torch.from_numpy(stored)
        return decode_jpeg(as_jpeg(stored)).permute(1, 2, 0)

    expected = {
        "observation.images.static": lambda frame: picture(frame["rgb_static"]),
        "observation.images.gripper": lambda frame: picture(frame["rgb_gripper"]),
        "observation.state": lambda frame: torch.tensor(
            frame["robot_obs"][[*range(6), 14]]
        ).float(),
        "action": lambda frame: torch.tensor(frame[column]).float(),
    }
    for name, value in expected.items():
        for sample, (frames, start) in enumerate(starts):
            for offset, window in enumerate(read[name][sample]):
                assert torch.equal(window, value(frames[min(start + offset, len(frames) - 1)]))
                assert read[f"{name}_is_pad"][sample, offset] == (start + offset >= len(frames))
    assert set(read["prediction"][..., 6].unique().tolist()) <= {-1, 1}
    tasks = {task["text"]: task["frames"] for task in vlactl("data", "info", data)["tasks"]}
    assert tasks == {
        text: sum(len(frames) for task, frames in episodes() if task == text) for text, _ in trained
    }
    assert {path: path.stat().st_mtime_ns for path in data.rglob("*")} == before


def test_the_split_is_calvins_own_unless_the_job_says_otherwise(vlactl, tmp_path):
    data = write_folder(tmp_path / "data")
    job = run_example(vlactl, "gr1-tiny.yaml", data, *SHORT)
    assert manifest_of(vlactl, job)[1]["data"]["datasets"][0]["validation_episodes"] == [4, 5]
    [validation] = vlactl("evals", job)
    terms = {"rgb_static": 1, "rgb_gripper": 1, "action_arm": 100, "action_gripper": 1}
    values = validation["values"]
    assert values["loss"] == pytest.approx(sum(n * values[f"{t}_loss"] for t, n in terms.items()))
    assert [Path(path).name for path in validation["media"]] == ["actions.png", "frames.png"]

    pooled = ["data.datasets.0.own_split=false", "data.validation_fraction=0.5"]
    job = run_example(vlactl, "gr1-tiny.yaml", data, *SHORT, *pooled)
    assert len(manifest_of(vlactl, job)[1]["data"]["datasets"][0]["validation_episodes"]) == 3


def test_in_a_mixture_only_calvins_vectors_stay_as_they_are(vlactl, tiny_data, tmp_path):
    some = ["data.datasets.0.episodes=[0-2]", f"data.datasets.1.path={tiny_data}"]
    off = [*SHORT[:-1], "evaluation={at_end: false}"]
    job = run_example(vlactl, "gr1-tiny.yaml", write_folder(tmp_path / "raw"), *off, *some)
    datasets = manifest_of(vlactl, job)[1]["data"]["datasets"]
    modes = [dataset["features"][-1]["vector"]["normalization"] for dataset in datasets]
    assert modes == ["IDENTITY", "MEAN_STD"]
    said = "\n".join(event["message"] for event in vlactl("events", job))
    assert "GR-1 reads no camera of data;" in said and "own_split has no effect" in said


@pytest.mark.parametrize("example", ["act-small.yaml", "lingbot-tiny.yaml", "wall-x-tiny.yaml"])
def test_other_families_train_on_both(vlactl, tmp_path, example):
    mixed = ["data.datasets.0.episodes=null", "train.steps=2", "evaluation=null"]
    mixed.append(f"data.datasets.1.path={write_lmdb(tmp_path / 'lmdb') / 'data.mdb'}")
    job = run_example(vlactl, example, write_folder(tmp_path / "raw"), *mixed)
    assert vlactl("evals", job)[0]["values"]["action_l1/dataset/raw"] > 0


def test_two_real_frames_without_annotations(vlactl, tmp_path):
    data = real_data("calvin-frames")
    info = vlactl("data", "info", data)
    assert (info["episodes"], info["frames"], info["tasks"]) == (2, 2, [])
    frames = [np.load(path) for path in sorted(data.glob("*.npz"))]
    [action] = [feature for feature in info["features"] if feature["name"] == "action"]
    highest = np.max([frame["rel_actions"] for frame in frames], 0).astype(np.float32)
    assert action["statistics"]["max"] == highest.tolist()
    for episode, frame in enumerate(frames):
        for camera in ("static", "gripper"):
            place = ["--episode", episode, "--frame", 0, "--camera", camera]
            file = vlactl("data", "frame", data, *place, "--to", tmp_path / "frame.png")["path"]
            np.testing.assert_array_equal(Image.open(file).convert("RGB"), frame[f"rgb_{camera}"])

    # No window has a later frame to predict.
    job = run_example(vlactl, "gr1-tiny.yaml", data, *SHORT)
    for step in vlactl("metrics", job):
        assert step["loss"] > 0 and step["grad_norm"] > 0
        assert "rgb_static_loss" not in step["values"]


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_that_names_another_callable_is_refused(vlactl, tmp_path):
    trap = Trap(tmp_path / "sprung")
    folder = write_folder(tmp_path / "raw")
    np.save(folder / "training/lang_annotations/auto_lang_ann.npy", {"language": trap})
    for data, place in [
        (folder, "auto_lang_ann.npy"),
        (write_lmdb(tmp_path / "a", {"inst_1": trap}), "inst_1"),
        (write_lmdb(tmp_path / "b", {"rgb_static_9": trap}), "rgb_static_9"),
    ]:
        [error] = errors_in(vlactl, data)
        assert place in error and '"posix.mkdir", which is not plain data' in error
    assert not (tmp_path / "sprung").exists()


def test_damage_is_named(vlactl, tmp_path):
    folder = write_folder(tmp_path / "raw")
    (folder / "training/episode_0001031.npz").unlink()
    flipped = folder / "validation/episode_0000009.npz"
    content = bytearray(flipped.read_bytes())
    content[content.index(b"rgb_static.npy") + 1000] ^= 1
    flipped.write_bytes(content)
    missing, damaged = errors_in(vlactl, folder)
    assert "episode 3: it has frames 1030-1031" in missing and "episode_0001031.npz" in missing
    assert "episode 5" in damaged and "episode_0000009.npz is not a whole" in damaged
    run_example(vlactl, "gr1-tiny.yaml", folder, *SHORT, "data.datasets.0.exclude_episodes=[3, 5]")

    nan = torch.full((7,), torch.nan)
    cut = as_jpeg(episodes()[0][1][0]["rgb_static"])[:-200].clone()
    changes = {"rgb_gripper_9": None, "rel_action_16": nan, "rgb_static_3": cut}
    errors = "\n".join(errors_in(vlactl, write_lmdb(tmp_path / "lmdb", changes)))
    assert "episode 1: " in errors and "has no key rgb_gripper_9" in errors
    assert "episode 2, from stored frame 15 on: column action: element 0 of frame 1" in errors
    assert "rgb_static_3: it is not a whole JPEG file" in errors
    os.truncate(tmp_path / "lmdb/data.mdb", 100_000)
    assert "data.mdb is not a whole LMDB file" in errors_in(vlactl, tmp_path / "lmdb")[0]
