"""The training loop that the eager peers share. It needs only PyTorch.

A peer prints a line of JSON for each step, and then one with its median speed. Its batches
are decoded and resized before the clock starts, which vlactl's are not.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = dict[str, Tensor]


class Module(nn.Module):  # type: ignore[misc]
    """Spares each subclass mypy's complaint that PyTorch is not installed."""


def parser(description: str | None, batch: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--device", type=torch.device, default="cpu")
    options.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    options.add_argument("--batch", type=int, default=batch)
    options.add_argument("--steps", type=int, default=4, help="with those of the warm-up")
    options.add_argument("--warmup", type=int, default=1, help="steps that are not timed")
    options.add_argument("--samples", type=Path, help="from lerobot_peer.py; default: noise")
    return options


def recorded(options: Any, size: tuple[int, int], frames: int, actions: int) -> Batch:
    """A batch of windows: `pictures` as bytes, with normalised `states` and `actions`."""
    count = options.batch
    if options.samples is None:
        return {
            "pictures": torch.randint(256, (count, frames, 3, *size), dtype=torch.uint8),
            "states": torch.randn(count, frames, 6),
            "actions": torch.randn(count, actions, 7),
        }
    stored = torch.load(options.samples, mmap=True)
    rows = torch.arange(count) % len(stored["states"])
    pictures = stored["pictures"][:, :frames][rows].flatten(0, 1)
    pictures = functional.interpolate(pictures, size, mode="bilinear", antialias=True)
    return {
        "pictures": pictures.unflatten(0, (count, frames)).contiguous(),
        "states": stored["states"][rows, :frames],
        "actions": stored["actions"][rows, :actions],
    }


class Normalizer(Module):
    """From bytes to ImageNet's standard scores."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.std


def time_codes(times: Tensor, width: int) -> Tensor:
    angles = times[:, None] * torch.logspace(0, -4, width // 2, device=times.device)
    return torch.cat([angles.sin(), angles.cos()], 1)


def train(options: Any, build: Callable[[], Module], batch: Batch, max_norm: float = 1) -> None:
    """The model maps a batch to its loss."""
    device = options.device
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
        batch = {key: tensor.pin_memory() for key, tensor in batch.items()}
    torch.manual_seed(0)
    with device:
        model = build()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-5, weight_decay=1e-4, fused=True)

    durations = []
    for step in range(1, options.steps + 1):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=options.precision == "bf16"):
            loss = model({key: x.to(device, non_blocking=True) for key, x in batch.items()})
        loss.backward()
        nn.utils.clip_grad_norm_(trained, max_norm, foreach=True)
        optimizer.step()
        # This waits for the device.
        report = {"step": step, "loss": loss.item()}
        durations.append(time.perf_counter() - start)
        print(json.dumps(report | {"step_seconds": durations[-1]}), flush=True)

    seconds = statistics.median(durations[options.warmup :] or durations)
    summary = {
        "samples_per_second": options.batch / seconds,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "trained_parameters": sum(weight.numel() for weight in trained if weight.grad is not None),
    }
    if device.type == "cuda":
        summary["peak_device_bytes"] = torch.cuda.max_memory_allocated(device)
    print(json.dumps(summary), flush=True)
