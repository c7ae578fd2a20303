"""`vlactl data` agrees with pyarrow, PyAV and NumPy on what a data set holds."""

import json
import random
import shutil

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import Vlactl, real_data
from PIL import Image

SETS = [
    "cr5-v21",
    "derived-g1-images-v30",
    "derived-g1-v30",
    "fractal-v30",
    "g1-v21",
    "gr1-picknplace-v20",
    "rebot-v30",
    "robomind-franka-v30",
    "tiny-images-v21",
]


@pytest.fixture
def data(tmp_path):
    """Runs `vlactl data`, which starts no cluster."""
    run = Vlactl(tmp_path / "home")
    yield lambda *arguments: run("data", *arguments)
    assert not (tmp_path / "home/state.db").exists()


def read_rows(root):
    return pd.concat(map(pd.read_parquet, sorted(root.glob("data/*/*.parquet"))), ignore_index=True)


def read_tasks(root):
    if (root / "meta/tasks.jsonl").exists():
        return pd.read_json(root / "meta/tasks.jsonl", lines=True).set_index("task_index")["task"]
    table = pd.read_parquet(root / "meta/tasks.parquet")
    return pd.Series(table.index, table["task_index"])


def read_pictures(root, rows, camera, wanted):
    """In these sets, a camera's videos in the order of their names have all its rows."""
    pictures = {}
    for row in wanted if camera in rows else ():
        cell = rows[camera][row]
        file = pa.BufferReader(cell["bytes"] if isinstance(cell, dict) else cell)
        pictures[row] = np.asarray(Image.open(file).convert("RGB"))
    first = 0
    for path in sorted(path for path in root.rglob("*.mp4") if camera in path.parts):
        with av.open(path) as video:
            end = first + video.streams.video[0].frames
            if any(first <= row < end for row in wanted):
                frames = enumerate(video.decode(video=0), first)
                pictures |= {i: f.to_ndarray(format="rgb24") for i, f in frames if i in wanted}
        first = end
    return pictures


def assert_statistics(feature, rows):
    values = np.stack([np.ravel(cell) for cell in rows[feature["name"]]])
    values = values.astype(np.float32).astype(np.float64)
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    expected = {name: getattr(values, name)(axis=0) for name in ("mean", "std", "min", "max")}
    assert feature["width"] == values.shape[1]
    for name, numbers in (expected | {"q01": low, "q99": high}).items():
        np.testing.assert_allclose(feature["statistics"][name], numbers, rtol=1e-6, atol=1e-9)


def assert_same_contents(data, root, scratch):
    rows = read_rows(root)
    info = data("info", root)
    assert (info["episodes"], info["frames"]) == (rows["episode_index"].nunique(), len(rows))
    tasks = rows["task_index"].astype(int).map(read_tasks(root)).value_counts().to_dict()
    assert {task["text"]: task["frames"] for task in info["tasks"]} == tasks

    frames = rows.groupby("episode_index").cumcount()
    wanted = {0, len(rows) - 1, *random.Random(0).sample(range(len(rows)), 2)}
    for feature in info["features"]:
        if feature["kind"] == "vector":
            assert_statistics(feature, rows)
        if feature["kind"] != "camera":
            continue
        pictures = read_pictures(root, rows, feature["name"], wanted)
        for row in wanted:
            place = ["--episode", int(rows["episode_index"][row]), "--frame", f"{frames[row]:06d}"]
            data("frame", root, *place, "--camera", feature["name"], "--to", scratch / "f.png")
            np.testing.assert_array_equal(Image.open(scratch / "f.png"), pictures[row])


@pytest.mark.parametrize("name", SETS)
def test_real_sets_are_read_as_they_are(data, tmp_path, name):
    assert data("check", real_data(name))["errors"] == []
    assert_same_contents(data, real_data(name), tmp_path)


@pytest.mark.quick
def test_other_arrow_types_are_read(data, tiny_data, tmp_path):
    root = shutil.copytree(tiny_data, tmp_path / "set")
    (path,) = root.glob("data/*/*.parquet")
    table = pq.read_table(path)
    count = len(table)
    numbers = np.random.default_rng(0).uniform(0, 100, (count, 2, 3))
    for name, column in {
        "half": pa.array(numbers[:, 0, 0].astype(np.float16)),
        "bytes": pa.array(numbers[:, 0].astype(np.uint8).tolist(), pa.large_list(pa.uint8())),
        "flags": pa.array(numbers[:, 0, 0] > 50),
        "category": pa.array(["a", "b"] * count)[:count].dictionary_encode(),
        "clock": pa.array(range(count), pa.timestamp("ms")),
    }.items():
        table = table.append_column(name, column)
    pq.write_table(table, path, row_group_size=7, compression="zstd")
    assert_same_contents(data, root, tmp_path)

    grid = pa.FixedShapeTensorArray.from_numpy_ndarray(numbers)
    table = table.append_column("grid", grid).append_column("nested", pa.array(numbers.tolist()))
    pq.write_table(table, path, row_group_size=7)
    features = {feature["name"]: feature for feature in data("info", root)["features"]}
    assert {"half", "bytes", "flags"} < features.keys()
    assert features["category"]["kind"] == "text"
    for name in ("grid", "nested"):
        assert_statistics(features[name], {name: numbers})


@pytest.mark.quick
def test_errors_give_json_and_status_1(tiny_data, tmp_path):
    root = shutil.copytree(tiny_data, tmp_path / "set")
    video = next(root.rglob("*.mp4"))
    video.write_bytes(video.read_bytes()[:-100])
    process = Vlactl(tmp_path / "home").start("data", "check", root, "--deep")
    report = json.loads(process.communicate()[0])
    assert process.returncode == 1
    assert (report["episodes"], report["frames"]) == (4, len(read_rows(root)))
    (error,) = report["errors"]
    assert str(video) in error
