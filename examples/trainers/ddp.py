"""A plain DistributedDataParallel script, which also runs under torchrun.

Under vlactl it reports its steps, resumes where it is told to, and saves when it is asked to stop.
"""

import argparse
import json
import os
import signal
import threading
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def report(**values: float | str) -> None:
    descriptor = int(os.environ.get("VLA_REPORT_FD", "1"))
    if dist.get_rank() == 0:
        os.write(descriptor, (json.dumps(values) + "\n").encode())


def save(path: Path, state: dict[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--save-every", type=int, default=500)
    parser.add_argument("--output", type=Path, default=Path("checkpoints"))
    parser.add_argument("--resume", default="", help="A checkpoint")
    options = parser.parse_args()

    asked_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: asked_to_stop.set())
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    step = 0
    if options.resume:
        state = torch.load(options.resume, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
    parallel = DistributedDataParallel(model)

    stopping = False
    while step < options.steps and not stopping:
        step += 1
        torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
        inputs = torch.randn(64, 2).to(device)
        loss = torch.nn.functional.mse_loss(parallel(inputs), inputs.prod(1, keepdim=True).sin())
        optimizer.zero_grad()
        loss.backward()
        grad_norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

        # The signal reaches the ranks at different steps, so they agree on one.
        sums = torch.tensor([loss.item(), asked_to_stop.is_set()], device=device)
        dist.all_reduce(sums)
        stopping = sums[1].item() > 0
        if step % 10 == 0:
            mean_loss = sums[0].item() / dist.get_world_size()
            rate = optimizer.param_groups[0]["lr"]
            report(step=step, loss=mean_loss, grad_norm=grad_norm.item(), lr=rate)
        due = stopping or step % options.save_every == 0 or step == options.steps
        if due and dist.get_rank() == 0:
            path = options.output / f"step-{step}.pt"
            parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(path, {"step": step, **parts})
            report(step=step, checkpoint=str(path))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
