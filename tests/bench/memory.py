"""The resident memory of a rank under each sharding, beside what `vlactl plan` says."""

import os
import signal
from pathlib import Path

from cluster import await_status
from programs import ROOT, vlactl

RANKS = 4
SAVED_STEP = 4
COMMON = [
    f"resources.ranks={RANKS}",
    "resources.threads=1",
    f"train.batch_size={RANKS}",
    "train.steps=1000",
    "train.optimizer.lr=1e-5",
    f"checkpoint.every_steps={SAVED_STEP}",
    "evaluation=null",
    "data.validation_fraction=0",
    # The ranks may outnumber the cores.
    "stall_seconds=600",
]
LARGE = [
    "model.wall_x.decoder={hidden_size: 768, intermediate_size: 2048, num_hidden_layers: 12,"
    " num_attention_heads: 12, num_key_value_heads: 2}",
    "model.wall_x.expert_intermediate_size=2048",
    "model.wall_x.vision={depth: 8, hidden_size: 384, intermediate_size: 1024, num_heads: 6}",
]


def job_arguments(settings: list[str]) -> list[str]:
    overrides = [part for setting in settings for part in ("--set", setting)]
    return [str(ROOT / "examples/wall-x-tiny.yaml"), *overrides]


def peaks_after(job: str, step: int, attempt: int = 1, saved: int = 0) -> list[float]:
    """Each rank's highest resident memory so far, in MB."""
    status = await_status(
        job,
        lambda now: (
            now["attempt"] == attempt
            and now["last_step"]
            and now["step"] >= step
            and (now["checkpoint_step"] or 0) >= saved
        ),
    )
    texts = [Path(f"/proc/{rank['pid']}/status").read_text() for rank in status["ranks"]]
    return [int(text.split("VmHWM:")[1].split()[0]) * 1024 / 1e6 for text in texts]


def measure(settings: list[str]) -> tuple[list[float], list[float]]:
    """The peaks before the first save, and those with a save and a restart from it."""
    job = vlactl("submit", *job_arguments(settings))["id"]
    training = peaks_after(job, SAVED_STEP - 2)
    saving = peaks_after(job, SAVED_STEP + 2, saved=SAVED_STEP)
    os.kill(vlactl("status", job)["ranks"][0]["pid"], signal.SIGKILL)
    loading = peaks_after(job, SAVED_STEP + 1, attempt=2)
    vlactl("cancel", job)
    await_status(job, lambda now: now["state"] == "cancelled")
    vlactl("rm", job)
    return training, list(map(max, saving, loading))


def run(folder: Path) -> None:
    data = vlactl("simulate", "--to", folder / "data", "--episodes", 4)["path"]
    vlactl("up", "--slots", RANKS, "--port", 0, "--http-port", 0)
    common = [f"data.datasets.0.path={data}", *COMMON]
    idle = min(measure(common)[0])
    plan = vlactl("plan", *job_arguments(common + LARGE))
    print(f"memory: {plan['trainable_parameters'] / 1e6:.0f} M parameters; idle: {idle:.0f} MB")
    unsharded: list[float] = []
    for sharding, planned in plan["memory"].items():
        figures = measure([*common, *LARGE, f"train.sharding={sharding}"])
        training, peaks = ([peak - idle for peak in each] for each in figures)
        unsharded = unsharded or peaks
        state = planned["state_bytes"] / 1e6
        print(
            f"memory: {sharding}: peak {min(peaks):.0f} to {max(peaks):.0f} MB,"
            f" {max(peaks) / max(unsharded):.0%} of the highest unsharded rank's"
            f" and {max(peaks) / min(unsharded):.0%} of the lowest's;"
            f" before a save {max(training):.0f} MB, planned {state:.0f} MB"
            f" ({state / max(training) - 1:+.1%})",
            flush=True,
        )
