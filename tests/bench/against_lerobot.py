"""The comparisons with LeRobot."""

import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from comparison import (
    ENDLESS,
    LEROBOT,
    Comparison,
    Figures,
    Setup,
    cluster_in,
    endless_job,
    speeds,
    steps_of,
    submit,
    watch_until,
)
from programs import BIN, ROOT, json_lines, output_of, running, vlactl

ACT_STEPS = 6
SAMPLE_STEPS = 50
# Just after the save of step 20 has finished.
KILL_AT_STEP = 25

SPEED, MEMORY = "samples/s", "peak memory, MB"
FIRST_PAUSE, PAUSE = "pause for the first checkpoint, s", "pause for a later checkpoint, s"
UNCACHED, FILLING, CACHED = (
    f"samples/s, {state}" for state in ("no cache", "filling the cache", "cached")
)


def peak_megabytes(*roots: int) -> float:
    """The peaks of these processes and their descendants, with shared pages counted once."""
    total = 0.0
    for pid in roots:
        folder = Path(f"/proc/{pid}")
        text = (folder / "status").read_text() + (folder / "smaps_rollup").read_text()
        sizes = {key: int(size) for key, size in re.findall(r"(\w+):\s+(\d+) kB", text)}
        total += (sizes["VmHWM"] - sizes["Rss"] + sizes["Pss"]) * 1024 / 1e6
        total += peak_megabytes(*children_of(pid))
    return total


def children_of(pid: int) -> Iterator[int]:
    for file in Path("/proc").glob("[0-9]*/status"):
        try:
            text = file.read_text()
        except OSError:
            continue
        # One that has ended has no memory.
        if f"\nPPid:\t{pid}\n" in text and "VmHWM" in text:
            yield int(file.parent.name)


def act_save_interval(setup: Setup) -> int:
    """A run ends with its second checkpoint."""
    return (setup.steps or ACT_STEPS) // 2


def our_act(setup: Setup, scratch: Path) -> Figures:
    every = act_save_interval(setup)
    with endless_job(setup, "act", scratch, every) as job:
        daemons = vlactl("up")
        watch_until(job, lambda status: (status["checkpoint_step"] or 0) >= 2 * every)
        memory = peak_megabytes(daemons["server_pid"], daemons["worker_pid"])
        steps = steps_of(job)[: 2 * every]
        log = subprocess.check_output([BIN / "vlactl", "logs", job], text=True)
    first, second, *_ = (int(ms) / 1000 for ms in re.findall(r"training paused for (\d+) ms", log))
    batch = setup.describe("act")["batch_size"]
    return {SPEED: speeds(batch, steps), MEMORY: [memory], FIRST_PAUSE: [first], PAUSE: [second]}


def peer_act(setup: Setup, scratch: Path) -> Figures:
    batch = setup.describe("act")["batch_size"]
    options = [f"--output_dir={scratch / 'run'}", f"--batch_size={batch}", f"--steps={ENDLESS}"]
    options += [f"--save_freq={act_save_interval(setup)}", f"--num_workers={setup.workers}"]
    steps, pauses = [], []
    with running(*LEROBOT, "act", setup.converted, *options) as (pid, lines):
        for line in lines:
            if "step_seconds" in line:
                steps.append(line)
            else:
                pauses.append(line["checkpoint_seconds"])
            if len(pauses) == 2:
                break
        memory = peak_megabytes(pid)
        # They would otherwise go on decoding for some seconds.
        for worker in list(children_of(pid)):
            os.kill(worker, signal.SIGKILL)
    setup.check_parameters("act", steps[0], "parameters")
    return {
        SPEED: speeds(batch, steps),
        MEMORY: [memory],
        FIRST_PAUSE: pauses[:1],
        PAUSE: pauses[1:],
    }


@contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def our_samples(setup: Setup, scratch: Path) -> Figures:
    job = [*setup.job("act"), f"train.steps={setup.steps or SAMPLE_STEPS}", "resources.threads=1"]
    figures = {}
    for figure, cache in ((UNCACHED, ""), (FILLING, scratch), (CACHED, scratch)):
        with on_one_core():
            [line] = output_of(BIN / "vla-measure", "samples", *job, f"--cache={cache}")
        figures[figure] = [line["samples_per_second"]]
    return figures


def peer_samples(setup: Setup, _: Path) -> Figures:
    data = setup.converted
    with on_one_core():
        [line] = output_of(*LEROBOT, "samples", data, setup.steps or SAMPLE_STEPS)
    return {figure: [line["samples_per_second"]] for figure in (UNCACHED, FILLING, CACHED)}


@contextmanager
def reference_job(setup: Setup, scratch: Path) -> Iterator[str]:
    with cluster_in(scratch):
        # The peer evaluates nothing.
        settings = f"data.datasets.0.path={setup.data}", "evaluation.at_end=false"
        yield submit(ROOT / "examples/act-small.yaml", *settings)


def final_losses(steps: list[dict[str, Any]]) -> Figures:
    return {
        f"mean {name}, last 20 steps": [statistics.mean(s[name] for s in steps[-20:])]
        for name in ("loss", "l1_loss")
    }


def our_reference(setup: Setup, scratch: Path) -> Figures:
    start = time.monotonic()
    with reference_job(setup, scratch) as job:
        vlactl("wait", job)
        return {"seconds": [time.monotonic() - start]} | final_losses(steps_of(job))


def peer_reference(setup: Setup, scratch: Path) -> Figures:
    command = *LEROBOT, "train", setup.converted, scratch / "state.pt", setup.workers
    start = time.monotonic()
    steps = output_of(*command)
    return {"seconds": [time.monotonic() - start]} | final_losses(steps)


def our_recovery(setup: Setup, scratch: Path) -> Figures:
    with (
        reference_job(setup, scratch) as job,
        json_lines(BIN / "vlactl", "watch", job, "--json") as lines,
    ):
        status = next(s for s in lines if s["step"] >= KILL_AT_STEP and s["checkpoint_step"])
        start = time.monotonic()
        os.kill(status["ranks"][1]["pid"], signal.SIGKILL)
        next(
            s for s in lines if s["attempt"] == 2 and s["step"] < status["step"] and s["last_step"]
        )
        return {"seconds": [time.monotonic() - start]}


def peer_recovery(setup: Setup, scratch: Path) -> Figures:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr=127.0.0.1", "--nproc-per-node=2", "--max-restarts=1"]
    # With no loader workers, which would only lengthen the restart.
    script = LEROBOT[1], "train", setup.converted, scratch / "state.pt", 0
    with json_lines(*torchrun, *options, *script) as lines:
        report = next(r for r in lines if r["step"] >= KILL_AT_STEP and r["rank"] == 1)
        start = time.monotonic()
        os.kill(report["pid"], signal.SIGKILL)
        next(r for r in lines if r["step"] < KILL_AT_STEP and r["rank"] == 0)
        return {"seconds": [time.monotonic() - start]}


COMPARISONS = {
    "act": Comparison(
        our_act,
        peer_act,
        "lerobot-train",
        {SPEED: ">= 1.4", MEMORY: "<= 1", FIRST_PAUSE: "<= 0.2", PAUSE: "<= 0.2"},
        rounds=2,
    ),
    "reference": Comparison(our_reference, peer_reference, "LeRobot", {"seconds": "<= 0.4"}, 2),
    "samples": Comparison(
        our_samples, peer_samples, "LeRobotDataset", {UNCACHED: ">= 3", CACHED: ">= 10"}
    ),
    "recovery": Comparison(our_recovery, peer_recovery, "torchrun", {"seconds": "<= 0.2"}),
}
