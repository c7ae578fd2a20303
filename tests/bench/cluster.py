"""Benchmarks of the cluster itself, which have targets and no peer."""

import os
import random
import signal
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from programs import BIN, ROOT, json_lines, vlactl

KILLS = 100
GOODPUT_MINUTES = 5


def submit(data: Path, *settings: str) -> str:
    """The demo's job, without its evaluations."""
    settings = (f"data.datasets.0.path={data}", "evaluation=null", *settings)
    overrides = [part for setting in settings for part in ("--set", setting)]
    return str(vlactl("submit", ROOT / "examples/tabletop.yaml", *overrides)["id"])


def await_status(job: str, condition: Callable[[Any], object]) -> Any:
    while not condition(status := vlactl("status", job)):
        if status["ended_at"]:
            raise SystemExit(f"the job ended too soon: {status['error'] or status['state']}")
        time.sleep(0.05)
    return status


def outcome(job: str) -> object:
    vlactl("wait", job)
    folder = Path(vlactl("checkpoints", job)[-1]["path"])
    files = [(folder / f"{name}.safetensors").read_bytes() for name in ("model", "optimizer")]
    return files, [(step["step"], step["loss"]) for step in vlactl("metrics", job)]


def kill_at_random(data: Path) -> None:
    settings = ["train.steps=1500", "train.batch_size=8", "checkpoint.every_steps=5"]
    job = submit(data, *settings, "max_restarts=100")
    dice = random.Random(0)
    victims: Counter[str] = Counter()
    while victims.total() < KILLS:
        cluster = vlactl("up")
        status = await_status(job, lambda status: status["ranks"])
        # Some kills fall into a start, some into a step, and some into a save.
        time.sleep(dice.uniform(0, 1.5))
        kind, pid = dice.choice(
            [("rank", rank["pid"]) for rank in status["ranks"]]
            + [("worker", cluster["worker_pid"]), ("coordinator", cluster["server_pid"])]
        )
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            victims[kind] += 1
    vlactl("up")
    before_the_end = vlactl("status", job)["step"]
    same = outcome(job) == outcome(submit(data, *settings))
    attempts = vlactl("status", job)["attempt"]
    print(f"chaos: kills {dict(victims)} up to step {before_the_end}, in {attempts} attempts")
    print(f"chaos: the same weights, optimizer state and losses as an unbroken run: {same}")
    if not same:
        raise SystemExit(1)


def kill_every_minute(data: Path) -> None:
    job = submit(data, "train.steps=1e8")
    start = time.monotonic()
    for minute in range(GOODPUT_MINUTES):
        time.sleep(start + 60 * minute + 30 - time.monotonic())
        os.kill(vlactl("status", job)["ranks"][minute % 2]["pid"], signal.SIGKILL)
    time.sleep(start + 60 * GOODPUT_MINUTES - time.monotonic())
    status = vlactl("pause", job)
    parts = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in status["seconds"].items())
    print(f"chaos: goodput with a kill a minute: {status['goodput']:.1%} ({parts})")
    # A check on that figure, from the stored steps and this clock.
    steps = [step["values"] for step in vlactl("metrics", job)]
    useful = sum(step["step_seconds"] - step["checkpoint_seconds"] for step in steps)
    print(f"chaos: the same from the history: {useful / (time.monotonic() - start):.1%}")


def chaos(scratch: Path) -> None:
    data = vlactl("simulate", "--to", scratch / "data")["path"]
    kill_at_random(data)
    kill_every_minute(data)


def coordinator(_: Path) -> None:
    server = vlactl("up", "--port", 0, "--http-port", 0)["server_pid"]
    with json_lines(BIN / "vla-load") as lines:
        job = next(lines)["job"]
        command_ms = []
        deadline = time.monotonic() + 28
        while time.monotonic() < deadline:
            start = time.monotonic()
            vlactl("status", job)
            command_ms.append(1000 * (time.monotonic() - start))
            time.sleep(0.1)
        figures = next(lines)
    figures["`vlactl status` median, ms"] = statistics.median(command_ms)
    figures["`vlactl status` 99th percentile, ms"] = statistics.quantiles(command_ms, n=100)[98]

    command = [str(BIN / "vlactl"), "metrics", job, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as listing:
        assert listing.stdout
        figures["steps listed of the long job"] = sum(1 for _ in listing.stdout)
    figures["jobs"] = len(vlactl("jobs"))
    memory = Path(f"/proc/{server}/status").read_text().split("VmHWM:")[1].split()[0]
    figures["peak resident memory, MB"] = int(memory) * 1024 / 1e6
    for name, value in figures.items():
        print(f"coordinator: {name}: {round(value, 1)}")


BENCHMARKS = {"chaos": chaos, "coordinator": coordinator}
