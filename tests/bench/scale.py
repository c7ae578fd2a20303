"""Opening large data sets, and training on very many files."""

import json
import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cluster import await_status, submit
from programs import BIN, vlactl

CAMERA = "observation.images.top"
VECTORS = ("observation.state", "action")
FPS, SIDE, WIDTH = 20, 32, 14
RUNS = 3
# Of version 3: episodes in a data file, and in a video.
PER_TABLE, PER_VIDEO = 2500, 100
TINY_JOB = ("model.act.backbone_width=8", "resources.ranks=1", f"data.image_size=[{SIDE},{SIDE}]")


def write_video(path: Path, frames: int) -> Path:
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", FPS, width=SIDE, height=SIDE, options={"g": "2"})
        for frame in range(frames):
            pixels = np.full((SIDE, SIDE, 3), 50 + frame % 200, np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode())
    return path


def place(root: Path, name: str) -> Path:
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return root / name


def write_version_2(root: Path, rows: Any, entries: list[dict[str, Any]]) -> tuple[str, str]:
    data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    videos = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    length = entries[0]["length"]
    video = write_video(place(root, "video.mp4"), length)
    for i in range(len(entries)):
        keys = {"episode_chunk": i // 1000, "episode_index": i, "video_key": CAMERA}
        pq.write_table(rows.slice(i * length, length), place(root, data.format(**keys)))
        place(root, videos.format(**keys)).hardlink_to(video)
    place(root, "meta/episodes.jsonl").write_text("".join(json.dumps(e) + "\n" for e in entries))
    place(root, "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "wave"}\n')
    return data, videos


def write_version_3(root: Path, rows: Any, entries: list[dict[str, Any]]) -> tuple[str, str]:
    data = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    videos = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    length = entries[0]["length"]
    video = write_video(place(root, "video.mp4"), PER_VIDEO * length)
    for i, entry in enumerate(entries):
        if i % PER_TABLE == 0:
            name = data.format(chunk_index=0, file_index=i // PER_TABLE)
            pq.write_table(rows.slice(i * length, PER_TABLE * length), place(root, name))
        if i % PER_VIDEO == 0:
            name = videos.format(video_key=CAMERA, chunk_index=0, file_index=i // PER_VIDEO)
            place(root, name).hardlink_to(video)
        entry |= {
            "data/chunk_index": 0,
            "data/file_index": i // PER_TABLE,
            "dataset_from_index": i * length,
            "dataset_to_index": (i + 1) * length,
            f"videos/{CAMERA}/chunk_index": 0,
            f"videos/{CAMERA}/file_index": i // PER_VIDEO,
            f"videos/{CAMERA}/from_timestamp": i % PER_VIDEO * length / FPS,
            f"videos/{CAMERA}/to_timestamp": (i % PER_VIDEO + 1) * length / FPS,
        }
    pd.DataFrame(entries).to_parquet(place(root, "meta/episodes/chunk-000/file-000.parquet"))
    pd.DataFrame({"task_index": [0]}, index=["wave"]).to_parquet(root / "meta/tasks.parquet")
    return data, videos


def generate(root: Path, version: str, episodes: int, length: int) -> Any:
    """Returns the actions. Every video is a hard link to one file."""
    index = np.arange(episodes * length)
    values = np.random.default_rng(0).standard_normal((2, len(index), WIDTH), np.float32)
    scalars = {
        "timestamp": (index % length / FPS).astype(np.float32),
        "frame_index": index % length,
        "episode_index": index // length,
        "index": index,
        "task_index": 0 * index,
    }
    lists = [pa.FixedSizeListArray.from_arrays(vector.ravel(), WIDTH) for vector in values]
    rows = pa.table(dict(zip(VECTORS, lists, strict=True)) | scalars)
    entries = [{"episode_index": i, "tasks": ["wave"], "length": length} for i in range(episodes)]
    data, videos = (write_version_3 if version == "v3.0" else write_version_2)(root, rows, entries)

    features = {name: {"dtype": "float32", "shape": [WIDTH]} for name in VECTORS}
    features |= {name: {"dtype": str(x.dtype), "shape": [1]} for name, x in scalars.items()}
    features[CAMERA] = {"dtype": "video", "shape": [SIDE, SIDE, 3]}
    info = {"codebase_version": version, "fps": FPS, "data_path": data, "video_path": videos}
    totals = {"total_episodes": episodes, "total_frames": len(index), "total_tasks": 1}
    (root / "meta/info.json").write_text(json.dumps(info | totals | {"features": features}))
    return values[1]


def median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.monotonic()
        work()
        times.append(time.monotonic() - start)
    return statistics.median(times)


def check_quantiles(root: Path, actions: Any) -> None:
    features = vlactl("data", "info", root)["features"]
    found = next(feature for feature in features if feature["name"] == "action")["statistics"]
    expected = np.quantile(actions.astype(np.float64), [0.01, 0.99], axis=0)
    np.testing.assert_allclose([found["q01"], found["q99"]], expected, rtol=1e-6)


def seconds_to_first_step(root: Path) -> float:
    start = time.monotonic()
    job = submit(root, *TINY_JOB, "train.steps=1e6", "train.batch_size=4")
    await_status(job, lambda status: status["step"])
    seconds = time.monotonic() - start
    vlactl("cancel", job)
    return seconds


def lerobot_seconds(root: Path) -> dict[str, float]:
    """Without its imports. It computes no statistics, and opens no video."""
    import datasets
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    datasets.disable_progress_bars()

    def open_anew() -> None:
        datasets.config.HF_DATASETS_CACHE = root / f"cache-{time.monotonic()}"
        LeRobotDataset("local/bench", root=root)

    return {
        "LeRobot, first time": median_seconds(open_anew),
        "LeRobot, from its cache": median_seconds(lambda: LeRobotDataset("local/bench", root=root)),
    }


def measure_opening(root: Path, version: str, episodes: int) -> dict[str, float]:
    check_quantiles(root, generate(root, version, episodes, 100))
    seconds = {
        "data info": median_seconds(lambda: vlactl("data", "info", root)),
        "data check": median_seconds(lambda: vlactl("data", "check", root)),
        "first step": statistics.median(seconds_to_first_step(root) for _ in range(RUNS)),
    }
    return seconds | (lerobot_seconds(root) if version == "v3.0" else {})


def watch_resources(root: Path) -> None:
    episodes, length, batch, epochs = 2000, 4, 100, 4
    generate(root, "v2.1", episodes, length)
    settings = (f"train.batch_size={batch}", f"train.micro_batch_size={batch}")
    job = submit(root, *TINY_JOB, *settings, "train.steps=1e6")
    for epoch in range(1, epochs + 1):
        files = 0
        while (status := await_status(job, lambda status: status["step"]))["epoch"] < epoch:
            process = Path("/proc", str(status["ranks"][0]["pid"]))
            files = max(files, len(list((process / "fd").iterdir())))
            time.sleep(0.2)
        resident = int((process / "statm").read_text().split()[1]) * resource.getpagesize()
        print(f"data: epoch {epoch} of {episodes} videos: {resident / 1e6:.0f} MB, {files} files")
    vlactl("cancel", job)


def run(folder: Path) -> None:
    os.environ |= {"HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    # The hard limit too, since the cluster would raise the soft one.
    up = ["sh", "-c", 'ulimit -n 256 && exec "$0" up --port 0 --http-port 0', str(BIN / "vlactl")]
    subprocess.run(up, check=True, capture_output=True)
    for version in ("v2.1", "v3.0"):
        small, large = (
            measure_opening(folder / f"{version}-{episodes}", version, episodes)
            for episodes in (1000, 10_000)
        )
        for name, seconds in large.items():
            growth = f"{seconds / small[name]:.1f} times the {small[name]:.2f} s of a tenth"
            print(f"data: {version}, a million frames: {name}: {seconds:.2f} s, {growth}")
        for name in (name for name in large if name.startswith("LeRobot")):
            print(f"data: data info over {name}: {large['data info'] / large[name]:.2f}")
    watch_resources(folder / "many")
