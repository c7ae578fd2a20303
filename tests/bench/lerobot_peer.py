"""LeRobot's side of the comparisons. Each command prints lines of JSON.

convert DATA COPY             makes the copy of version 3.0 that the others read
windows COPY FILE             writes some samples for the peers in peers/
samples COPY STEPS            times LeRobotDataset, but for the first fifth of the steps
act COPY OPTION...            lerobot-train, with fused AdamW, and a clock on its steps and saves
train COPY CHECKPOINT WORKERS the reference job

`lerobot-train` cannot resize pictures, so `train` is its loop, with a resize.
Under torchrun it uses DistributedDataParallel, and resumes after a restart.
"""

import functools
import json
import math
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from torchvision.transforms import v2

STEPS, BATCH, CHUNK, WARMUP, SAVE_EVERY = 200, 8, 16, 10, 20
DEFAULT_CHUNK, HISTORY = 100, 10


def report(**figures: object) -> None:
    # In one write, for ranks share the pipe.
    os.write(1, json.dumps(figures).encode() + b"\n")


def convert(source: Path, copy: Path) -> None:
    """LeRobot reads neither version 2.1 nor timestamps that drift."""
    from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

    shutil.copytree(source, copy, copy_function=shutil.copyfile)
    for folder in (copy, *(path for path in copy.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    fps = json.loads((copy / "meta/info.json").read_text())["fps"]
    for file in copy.glob("data/*/*.parquet"):
        table = pq.read_table(file)
        times = pa.array([row / fps for row in range(len(table))], pa.float32())
        column = table.schema.get_field_index("timestamp")
        pq.write_table(table.set_column(column, "timestamp", times), file)
    convert_dataset("local/bench", root=copy, push_to_hub=False)


def open_dataset(root: Path, actions: int, history: int = 0, **options: Any) -> Any:
    """As `lerobot-train` does, it leaves the pictures as bytes."""
    info = json.loads((root / "meta/info.json").read_text())
    rows = {key: history for key in info["features"] if key.startswith("observation.") and history}
    times = {
        key: [row / info["fps"] for row in range(count)]
        for key, count in (rows | {"action": actions}).items()
    }
    torch.manual_seed(1 + int(os.environ.get("RANK", 0)))
    return LeRobotDataset("local/bench", root, delta_timestamps=times, return_uint8=True, **options)


def windows(root: Path, file: Path) -> None:
    dataset = open_dataset(root, DEFAULT_CHUNK, HISTORY)
    batch = next(iter(torch.utils.data.DataLoader(dataset, BATCH, shuffle=True)))
    tensors = {"pictures": batch[dataset.meta.camera_keys[0]]}
    for name, key in (("states", "observation.state"), ("actions", "action")):
        mean, std = (torch.tensor(dataset.meta.stats[key][part]) for part in ("mean", "std"))
        tensors[name] = ((batch[key] - mean) / (std + 1e-8)).float()
    torch.save(tensors, file)


def samples(root: Path, steps: int) -> None:
    loader = torch.utils.data.DataLoader(open_dataset(root, DEFAULT_CHUNK), BATCH, shuffle=True)
    times = [time.perf_counter()]
    times += [time.perf_counter() for _ in zip(range(steps), loader, strict=False)]
    timed = times[steps // 5 :]
    report(samples_per_second=BATCH * (len(timed) - 1) / (timed[-1] - timed[0]))


def act(root: Path, options: list[str]) -> None:
    from lerobot.scripts import lerobot_train

    update_policy, save_checkpoint = lerobot_train.update_policy, lerobot_train.save_checkpoint
    last = time.perf_counter()

    def lap() -> float:
        nonlocal last
        earlier, last = last, time.perf_counter()
        return last - earlier

    def update(metrics: Any, policy: Any, *arguments: Any, **keywords: Any) -> Any:
        result = update_policy(metrics, policy, *arguments, **keywords)
        report(step_seconds=lap(), parameters=sum(each.numel() for each in policy.parameters()))
        return result

    def save(**keywords: Any) -> None:
        save_checkpoint(**keywords)
        report(checkpoint_seconds=lap())

    lerobot_train.update_policy, lerobot_train.save_checkpoint = update, save
    # lerobot-train has no option for this.
    torch.optim.AdamW = functools.partial(torch.optim.AdamW, fused=True)
    sys.argv = [
        "lerobot-train",
        "--dataset.repo_id=local/bench",
        f"--dataset.root={root}",
        "--policy.type=act",
        "--policy.device=cpu",
        "--policy.push_to_hub=false",
        "--policy.pretrained_backbone_weights=null",
        # Its default, spawn, takes more memory.
        "--dataloader_multiprocessing_context=fork",
        *options,
    ]
    lerobot_train.main()


def rate(step: int) -> float:
    if step <= WARMUP:
        return 3e-4 * step / WARMUP
    left = (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP))) / 2
    return 3e-5 + (3e-4 - 3e-5) * left


def join_ranks() -> tuple[int, int]:
    if "RANK" not in os.environ:
        return 0, 1
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    # torchrun keeps its store, with the last attempt's addresses in it.
    attempt = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    dist.init_process_group("gloo", store=attempt, rank=rank, world_size=size)
    return rank, size


def train(root: Path, checkpoint: Path, workers: int) -> None:
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.factory import make_policy, make_pre_post_processors

    rank, ranks = join_ranks()
    dataset = open_dataset(root, CHUNK, image_transforms=v2.Resize((96, 128)))
    config = ACTConfig(
        device="cpu",
        pretrained_backbone_weights=None,
        chunk_size=CHUNK,
        n_action_steps=CHUNK,
        dim_model=128,
        n_heads=4,
        dim_feedforward=512,
        n_encoder_layers=2,
        n_vae_encoder_layers=1,
    )
    policy = make_policy(config, ds_meta=dataset.meta)
    preprocess, _ = make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
    optimizer = torch.optim.AdamW(policy.parameters(), weight_decay=1e-4, fused=True)
    done = 0
    if checkpoint.exists():
        done, weights, state = torch.load(checkpoint)
        policy.load_state_dict(weights)
        optimizer.load_state_dict(state)
    model = torch.nn.parallel.DistributedDataParallel(policy) if ranks > 1 else policy
    loader = torch.utils.data.DataLoader(dataset, BATCH // ranks, shuffle=True, num_workers=workers)

    for step, batch in zip(range(done + 1, STEPS + 1), loader, strict=False):
        optimizer.param_groups[0]["lr"] = rate(step)
        for camera in dataset.meta.camera_keys:
            batch[camera] = batch[camera] / 255
        loss, terms = model(preprocess(batch))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 10)
        optimizer.step()
        report(step=step, rank=rank, pid=os.getpid(), loss=loss.item(), **terms)
        if rank == 0 and step % SAVE_EVERY == 0:
            draft = checkpoint.with_suffix(".partial")
            torch.save((step, policy.state_dict(), optimizer.state_dict()), draft)
            draft.rename(checkpoint)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["convert", data, copy]:
            convert(Path(data), Path(copy))
        case ["windows", copy, file]:
            windows(Path(copy), Path(file))
        case ["samples", copy, steps]:
            samples(Path(copy), int(steps))
        case ["act", copy, *options]:
            act(Path(copy), options)
        case ["train", copy, checkpoint, workers]:
            train(Path(copy), Path(checkpoint), int(workers))
        case _:
            sys.exit(__doc__)
