"""The comparisons with the peers in peers/."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from comparison import HERE, Comparison, Figures, Setup, endless_job, speeds, steps_of, watch_until
from programs import output_of

STEPS = 4
SPEED = "samples/s"
FIRST_EPOCH, SECOND_EPOCH = "samples/s, first epoch", "samples/s, second epoch"
FIRST_LOSS = "first loss"


def our_steps(name: str, setup: Setup, home: Path) -> list[dict[str, Any]]:
    count = setup.steps or STEPS
    with endless_job(setup, name, home) as job:
        watch_until(job, lambda status: status["step"] >= count)
        return steps_of(job)[:count]


def ours(name: str, setup: Setup, scratch: Path) -> Figures:
    steps = our_steps(name, setup, scratch)
    figures = {SPEED: speeds(setup.describe(name)["batch_size"], steps)}
    # Only there do both sides have the same weights and batch.
    return figures | {FIRST_LOSS: [steps[0]["loss"]]} if name == "sft" else figures


def ours_again(name: str, setup: Setup, _: Path) -> Figures:
    """A job that repeats an earlier one finds in the cache what a second epoch would."""
    home, batch = setup.folder / f"{name}-home", setup.describe(name)["batch_size"]
    figures = {} if home.exists() else {FIRST_EPOCH: speeds(batch, our_steps(name, setup, home))}
    return figures | {SECOND_EPOCH: speeds(batch, our_steps(name, setup, home))}


def peer(name: str, script: str, figures: list[str], setup: Setup, _: Path) -> Figures:
    job = setup.describe(name)
    options = [f"--batch={job['batch_size']}", f"--steps={setup.steps or STEPS}"]
    if name != "sft":
        options += [f"--samples={setup.windows}", f"--tokens={job['shapes']['ids'][1]}"]
    if name == "wall-x":
        options.append(f"--vocabulary={job['vocabulary']}")
    *steps, summary = output_of(sys.executable, HERE / "peers" / script, *options)
    setup.check_parameters(name, summary, "parameters", "trained_parameters")
    found = {figure: speeds(job["batch_size"], steps) for figure in figures}
    return found | {FIRST_LOSS: [steps[0]["loss"]]} if name == "sft" else found


def with_encoders(name: str, script: str, target: str) -> Comparison:
    theirs = partial(peer, name, script, [FIRST_EPOCH, SECOND_EPOCH])
    return Comparison(partial(ours_again, name), theirs, "PyTorch", {SECOND_EPOCH: target}, 2)


def trained_whole(name: str, script: str, peer_name: str = "PyTorch") -> Comparison:
    theirs = partial(peer, name, script, [SPEED])
    return Comparison(partial(ours, name), theirs, peer_name, {SPEED: ">= 1.4"})


COMPARISONS = {
    "gr1": with_encoders("gr1", "gr1.py", ">= 2"),
    "foreact": with_encoders("foreact", "foreact_eager.py", ">= 1.5"),
    "wall-x": trained_whole("wall-x", "wall_x_eager.py"),
    "lingbot": trained_whole("lingbot", "lingbot.py"),
    "sft": trained_whole("sft", "sft.py", "transformers"),
}
