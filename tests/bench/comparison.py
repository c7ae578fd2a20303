"""What the comparisons with a peer share."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from programs import BIN, Failure, json_lines, output_of, vlactl

HERE = Path(__file__).parent
LEROBOT = (sys.executable, HERE / "lerobot_peer.py")
# A loader then works ahead during the timed steps, as it does in a real run.
ENDLESS = 1_000_000

# By name, with as many values as a run gave. Those of all rounds are pooled.
Figures = dict[str, list[float]]


@dataclass
class Setup:
    data: Path
    # It lasts for all the comparisons.
    folder: Path
    steps: int | None
    workers: int
    descriptions: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def converted(self) -> Path:
        """The data as LeRobot reads it."""
        output_of(*LEROBOT, "convert", self.data, self.folder / "converted")
        return self.folder / "converted"

    @cached_property
    def windows(self) -> Path:
        """Some of its samples, for the eager peers."""
        output_of(*LEROBOT, "windows", self.converted, self.folder / "windows.pt")
        return self.folder / "windows.pt"

    def job(self, name: str) -> list[str]:
        """A file of jobs/, and the settings that go with it."""
        settings = [] if name == "sft" else [f"data.datasets.0.path={self.data}"]
        return [str(HERE / f"jobs/{name}.yaml"), *settings]

    def describe(self, name: str) -> dict[str, Any]:
        if name not in self.descriptions:
            [self.descriptions[name]] = output_of(BIN / "vla-measure", "describe", *self.job(name))
        return self.descriptions[name]

    def check_parameters(self, name: str, peer: dict[str, Any], *keys: str) -> None:
        for key in keys:
            if (ours := self.describe(name)[key]) != peer[key]:
                raise Failure(f"{key} differ: {ours} in jobs/{name}.yaml, {peer[key]} in the peer")


# The folder is new and empty.
Side = Callable[[Setup, Path], Figures]


@dataclass
class Comparison:
    ours: Side
    peer: Side
    peer_name: str
    # For the ratios of some figures.
    targets: dict[str, str]
    rounds: int = 3
    conclude: Callable[[Figures, Figures], str] | None = None


@contextmanager
def cluster_in(home: Path) -> Iterator[None]:
    """With a cache of its own, so a new home starts cold."""
    os.environ.update(VLA_HOME=str(home), VLA_CACHE_DIR=str(home / "cache"))
    try:
        yield
    finally:
        vlactl("down")
        del os.environ["VLA_CACHE_DIR"]


def submit(file: object, *settings: str) -> str:
    return str(vlactl("submit", file, *(part for s in settings for part in ("--set", s)))["id"])


@contextmanager
def endless_job(setup: Setup, name: str, home: Path, save_every: int = ENDLESS) -> Iterator[str]:
    """Its ranks share all the cores."""
    slots = setup.describe(name)["ranks"]
    with cluster_in(home):
        vlactl("up", "--slots", slots, "--port", 0, "--http-port", 0)
        settings = f"train.steps={ENDLESS}", f"checkpoint.every_steps={save_every}"
        job = submit(*setup.job(name), *settings, "max_restarts=0", "stall_seconds=600")
        try:
            yield job
        finally:
            # `down` would wait for a step and a checkpoint.
            for rank in vlactl("status", job)["ranks"]:
                with suppress(ProcessLookupError):
                    if rank["pid"]:
                        os.kill(rank["pid"], signal.SIGKILL)
            # It may have failed already, and must not start again in this home.
            for command in ("cancel", "wait"):
                with suppress(Failure):
                    vlactl(command, job)


def watch_until(job: str, condition: Callable[[dict[str, Any]], object]) -> None:
    """Unlike polling, this takes next to nothing from the job's cores."""
    with json_lines(BIN / "vlactl", "watch", job, "--json") as statuses:
        for status in statuses:
            if status["ended_at"]:
                raise Failure(f"the job ended too soon: {status['error'] or status['state']}")
            if condition(status):
                return


def speeds(batch: int, steps: list[dict[str, Any]]) -> list[float]:
    """Samples a second in each step but the first, without the pauses for checkpoints."""
    return [batch / (s["step_seconds"] - s.get("checkpoint_seconds", 0)) for s in steps[1:]]


def steps_of(job: str) -> list[dict[str, Any]]:
    return [step | step["values"] for step in vlactl("metrics", job)]
