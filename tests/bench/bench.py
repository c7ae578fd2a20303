"""Measures vlactl. Without a name it runs these, each in turn with its peer:

act          default ACT against lerobot-train: speed, memory, and the pause for a checkpoint
reference    the reference job against LeRobot, from the command to its end
samples      random samples on one core against LeRobotDataset, with and without the cache
gr1          GR-1 with frozen encoders, in a second epoch, against eager PyTorch
foreact      the same for ForeAct
wall-x       a Wall-X of 100 M parameters against eager PyTorch
lingbot      the same for LingBot-VLA
sft          fine-tuning SmolLM2-135M against transformers
recovery     from a SIGKILL of rank 1 to the next finished step, against torchrun
reporting    a job through the coordinator against the engine alone

These have no peer, and run only by name:

chaos        the bits after 100 random kills, and goodput with a kill a minute
coordinator  latency and memory with 1,000 simulated workers and 10,000 jobs
data         opening a million frames, and memory and files while training on 2,000 videos
memory       a rank's peak under each sharding, with 150 M parameters on 4 ranks
page         the time in which Chromium draws a million steps, at first and when zooming
"""

import argparse
import os
import platform
import re
import signal
import statistics
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import against_eager
import against_lerobot
import cluster
import memory
import page
import reporting
import scale
from comparison import Comparison, Figures, Setup
from programs import ROOT, Failure, vlactl

COMPARISONS = against_lerobot.COMPARISONS | against_eager.COMPARISONS | reporting.COMPARISONS
# They make their own data, and get a state folder.
ON_THEIR_OWN = cluster.BENCHMARKS | {"data": scale.run, "memory": memory.run, "page": page.run}


def describe_machine() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = facts.get("flags", "").split()
    parts = [facts.get("model name", platform.machine())]
    parts += [f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts]
    parts += [flag for flag in ("avx2", "avx512f", "amx_tile") if flag in flags]
    peers = ", ".join(
        f"{p} {version(p)}" for p in ("torch", "lerobot", "transformers", "diffusers")
    )
    return f"{len(os.sched_getaffinity(0))} cores of {', '.join(parts)}\n{peers}"


def summarize(values: list[float]) -> str:
    median = statistics.median(values)
    digits = 0 if abs(median) >= 100 else 2 if abs(median) >= 1 else 3
    spread = f" ({min(values):.{digits}f} to {max(values):.{digits}f}, n={len(values)})"
    return f"{median:.{digits}f}{spread if len(values) > 1 else ''}"


def print_comparison(name: str, row: Comparison, ours: Figures, theirs: Figures) -> None:
    sides = {"vlactl": ours, row.peer_name: theirs}
    for figure in ours | theirs:
        cells = [
            f"{who} {summarize(side[figure])}" for who, side in sides.items() if figure in side
        ]
        if len(cells) == len(sides):
            ratio = statistics.median(ours[figure]) / statistics.median(theirs[figure])
            cells.append(f"ratio {ratio:.3f}")
        if figure in row.targets:
            cells.append(f"target {row.targets[figure]}")
        print(f"{name}: {figure}: {'; '.join(cells)}")
    if ours and theirs and row.conclude:
        print(f"{name}: {row.conclude(ours, theirs)}")


def compare(name: str, setup: Setup, rounds: int | None, only: str | None) -> None:
    row = COMPARISONS[name]
    results: dict[str, Figures] = {"us": {}, "peer": {}}
    rounds, start = rounds or row.rounds, time.monotonic()
    for _ in range(rounds):
        for side, measure in (("us", row.ours), ("peer", row.peer)):
            if only not in (None, side):
                continue
            # So that neither side's time holds the writing of the other's files.
            os.sync()
            with tempfile.TemporaryDirectory(dir=setup.folder) as scratch:
                for figure, values in measure(setup, Path(scratch)).items():
                    results[side].setdefault(figure, []).extend(values)
    print_comparison(name, row, results["us"], results["peer"])
    print(f"{name}: rounds: {rounds}, in {time.monotonic() - start:.0f} s\n", flush=True)


def run_alone(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VLA_HOME"] = folder
        try:
            ON_THEIR_OWN[name](Path(folder))
        finally:
            vlactl("down")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", choices=[*COMPARISONS, *ON_THEIR_OWN], metavar="NAME")
    parser.add_argument("--only", choices=["us", "peer"], help="runs one side")
    parser.add_argument("--rounds", type=int, help="default: 3, or 2 where a round is long")
    parser.add_argument("--steps", type=int, help="of a run, where the number is free")
    parser.add_argument("--workers", type=int, default=1, help="of LeRobot's loader; default: 1")
    parser.add_argument(
        "--data",
        type=Path,
        default=ROOT.parent / "shared/data/cr5-v21",
        help="the CR5 recordings that docs/performance.md names",
    )
    arguments = parser.parse_args()
    for option, least in (("rounds", 1), ("steps", 2), ("workers", 0)):
        if (value := getattr(arguments, option)) is not None and value < least:
            parser.error(f"--{option} must be at least {least}")
    arguments.names = arguments.names or list(COMPARISONS)
    if set(arguments.names) - {"sft", *ON_THEIR_OWN} and not arguments.data.is_dir():
        parser.error(f"there is no data set at {arguments.data}; give --data")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    os.environ.pop("VLA_SERVER", None)
    # So that the clusters, whose jobs have no end, are stopped.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print(describe_machine())
    print("Medians, with ranges in brackets. A ratio is vlactl's over the peer's.\n", flush=True)
    status = 0
    with tempfile.TemporaryDirectory() as folder:
        # The comparisons are of processors, even where there is a GPU.
        os.environ.update(HF_DATASETS_CACHE=f"{folder}/datasets", CUDA_VISIBLE_DEVICES="")
        setup = Setup(arguments.data.resolve(), Path(folder), arguments.steps, arguments.workers)
        for name in arguments.names:
            try:
                if name in ON_THEIR_OWN:
                    run_alone(name)
                else:
                    compare(name, setup, arguments.rounds, arguments.only)
            except Failure as failure:
                print(f"{name}: {failure}\n", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
