"""Measures vlactl. The first two run LeRobot in turn with it, on the reference job.

reference    from the command to its end, and the loss that is reached
recovery     from a SIGKILL of rank 1 to the next finished step
chaos        the bits after 100 random kills, and goodput with a kill a minute
coordinator  latency and memory with 1,000 simulated workers and 10,000 jobs
data         opening a million frames, and memory and files while training on 2,000 videos
memory       a rank's peak under each sharding, with 150 M parameters on 4 ranks
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cluster
import memory
import scale
from programs import BIN, ROOT, json_lines, vlactl

PEER = Path(__file__).with_name("lerobot_peer.py")
JOB = ROOT / "examples/act-small.yaml"
# Just after the save of step 20 has finished.
KILL_AT_STEP = 25

Figures = dict[str, float]


@contextmanager
def our_job(data: Path, scratch: Path) -> Iterator[str]:
    os.environ["VLA_HOME"] = str(scratch)
    try:
        # The peer evaluates nothing.
        settings = ["--set", f"data.datasets.0.path={data}", "--set", "evaluation.at_end=false"]
        yield vlactl("submit", JOB, *settings)["id"]
    finally:
        vlactl("down")


def final_losses(steps: list[dict[str, Any]]) -> Figures:
    return {
        f"mean {name}, last 20 steps": statistics.mean(s[name] for s in steps[-20:])
        for name in ("loss", "l1_loss")
    }


def our_reference(data: Path, scratch: Path) -> Figures:
    start = time.monotonic()
    with our_job(data, scratch) as job:
        vlactl("wait", job)
        seconds = time.monotonic() - start
        steps = [step | step["values"] for step in vlactl("metrics", job)]
    return {"seconds": seconds} | final_losses(steps)


def peer_reference(data: Path, scratch: Path) -> Figures:
    start = time.monotonic()
    with json_lines(sys.executable, PEER, "train", data, scratch / "state.pt") as lines:
        steps = list(lines)
    return {"seconds": time.monotonic() - start} | final_losses(steps)


def our_recovery(data: Path, scratch: Path) -> Figures:
    with our_job(data, scratch) as job, json_lines(BIN / "vlactl", "watch", job, "--json") as lines:
        status = next(s for s in lines if s["step"] >= KILL_AT_STEP and s["checkpoint_step"])
        start = time.monotonic()
        os.kill(status["ranks"][1]["pid"], signal.SIGKILL)
        next(s for s in lines if s["attempt"] == 2 and s["step"] < KILL_AT_STEP and s["last_step"])
        return {"seconds": time.monotonic() - start}


def peer_recovery(data: Path, scratch: Path) -> Figures:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr=127.0.0.1", "--nproc-per-node=2", "--max-restarts=1"]
    with json_lines(*torchrun, *options, PEER, "train", data, scratch / "state.pt") as lines:
        report = next(r for r in lines if r["step"] >= KILL_AT_STEP and r["rank"] == 1)
        start = time.monotonic()
        os.kill(report["pid"], signal.SIGKILL)
        next(r for r in lines if r["step"] < KILL_AT_STEP and r["rank"] == 0)
        return {"seconds": time.monotonic() - start}


Measure = Callable[[Path, Path], Figures]
BENCHMARKS: dict[str, tuple[Measure, Measure]] = {
    "reference": (our_reference, peer_reference),
    "recovery": (our_recovery, peer_recovery),
}


# They make their own data, and get a state folder.
ON_THEIR_OWN = cluster.BENCHMARKS | {"data": scale.run, "memory": memory.run}


def print_comparison(name: str, ours: list[Figures], theirs: list[Figures]) -> None:
    for figure in ours[0]:
        cells, medians = [], []
        for runs in (ours, theirs):
            values = [run[figure] for run in runs]
            medians.append(statistics.median(values))
            cells.append(f"{medians[-1]:.2f} ({min(values):.2f} to {max(values):.2f})")
        ratio = medians[0] / medians[1]
        print(f"{name}: {figure}: vlactl {cells[0]}, LeRobot {cells[1]}, ratio {ratio:.2f}")


def compare(name: str, data: Path, runs: int, folder: Path) -> None:
    os.environ["HF_HOME"] = str(folder)
    converted = folder / "converted"
    convert = [sys.executable, str(PEER), "convert", str(data), str(converted)]
    subprocess.run(convert, check=True, capture_output=True)
    results: tuple[list[Figures], list[Figures]] = ([], [])
    for _ in range(runs):
        sides = zip(BENCHMARKS[name], (data, converted), results, strict=True)
        for measure, source, figures in sides:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                figures.append(measure(source, Path(scratch)))
    print_comparison(name, *results)


def main() -> None:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    names = [*BENCHMARKS, *ON_THEIR_OWN]
    parser.add_argument("names", nargs="*", choices=names)
    parser.add_argument("--runs", type=int, default=3, help="of each side of a comparison")
    parser.add_argument(
        "--data",
        type=Path,
        default=ROOT.parent / "shared/data/cr5-v21",
        help="the CR5 recordings that docs/performance.md names",
    )
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    os.environ.pop("VLA_SERVER", None)

    for name in arguments.names or names:
        with tempfile.TemporaryDirectory() as folder:
            if name in ON_THEIR_OWN:
                os.environ["VLA_HOME"] = folder
                try:
                    ON_THEIR_OWN[name](Path(folder))
                finally:
                    vlactl("down")
            elif data.is_dir():
                compare(name, data, arguments.runs, Path(folder))
            else:
                parser.error(f"there is no data set at {data}; give --data")


if __name__ == "__main__":
    main()
