"""The reference job in LeRobot: its ACT, data set class and normalisers.

`lerobot-train` cannot resize pictures, so this is its loop, with a resize.
Under torchrun it uses DistributedDataParallel, and resumes after a restart.
Prints a line of JSON for each step.
"""

import json
import math
import os
import shutil
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors
from torchvision.transforms import v2

STEPS, BATCH, CHUNK, WARMUP, SAVE_EVERY = 200, 8, 16, 10, 20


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


def train(root: Path, checkpoint: Path) -> None:
    rank, ranks = join_ranks()
    torch.manual_seed(1 + rank)
    dataset = LeRobotDataset(
        "local/bench",
        root=root,
        delta_timestamps={"action": [i / 10 for i in range(CHUNK)]},
        image_transforms=v2.Resize((96, 128)),
    )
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
    loader = torch.utils.data.DataLoader(dataset, BATCH // ranks, shuffle=True)

    for step, batch in zip(range(done + 1, STEPS + 1), loader, strict=False):
        optimizer.param_groups[0]["lr"] = rate(step)
        loss, terms = model(preprocess(batch))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 10)
        optimizer.step()
        report = {"step": step, "rank": rank, "pid": os.getpid(), "time": time.time()}
        os.write(1, json.dumps(report | {"loss": loss.item()} | terms).encode() + b"\n")
        if rank == 0 and step % SAVE_EVERY == 0:
            draft = checkpoint.with_suffix(".partial")
            torch.save((step, policy.state_dict(), optimizer.state_dict()), draft)
            draft.rename(checkpoint)


if __name__ == "__main__":
    {"convert": convert, "train": train}[sys.argv[1]](*map(Path, sys.argv[2:]))
