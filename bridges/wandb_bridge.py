#!/usr/bin/env python3
"""Follows a job into Weights & Biases, until the job ends.

Started again in the same folder, it goes on where it stopped.
Needs vlactl and wandb, and for pictures pillow.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import wandb

# As long as `vlactl wait` outlasts a coordinator that is away.
PATIENCE_SECONDS = 120
MAX_REMEMBERED_STEPS = 100_000
PICTURE_ENDINGS = (".png", ".jpg", ".jpeg")
VIDEO_ENDINGS = (".mp4", ".webm", ".gif")


class VlactlError(Exception):
    pass


def lines_of(vlactl: str, command: str, job: str, *options: str) -> Iterator[str]:
    arguments = [vlactl, command, "--json", *options, "--", job]
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(arguments, stdout=pipe, stderr=pipe, text=True)
    except OSError as error:
        raise VlactlError(f"cannot run {vlactl}: {error.strerror}; give --vlactl") from error
    with process:
        assert process.stdout and process.stderr
        try:
            # A failure may cut the last one short.
            yield from (line for line in process.stdout if line.endswith("\n"))
            complaint = process.stderr.read()
            if process.wait() != 0:
                raise VlactlError(complaint.strip())
        finally:
            process.kill()


def ask(vlactl: str, command: str, job: str) -> Any:
    return json.loads("".join(lines_of(vlactl, command, job)))


def settings_of(status: dict[str, Any]) -> dict[str, Any]:
    settings = dict(status["job"])
    if "command" in settings:
        # It may hold keys.
        settings["command"] = {k: v for k, v in settings["command"].items() if k != "env"}
    return settings


def step_entry(row: dict[str, Any], is_command: bool) -> dict[str, Any]:
    entry = {"step": row["step"]}
    values = row["values"] | {name: row[name] for name in ("loss", "grad_norm", "lr")}
    for name, value in (values | ({"epoch": row["epoch"]} if row["epoch"] else {})).items():
        # A command also has null for what it does not report.
        if value is not None or not is_command:
            group = "time" if name.endswith(("_seconds", "_per_second")) else "train"
            entry[f"{group}/{name}"] = math.nan if value is None else value
    return entry


def result_of(row: dict[str, Any]) -> list[float | None]:
    return [row["loss"], row["grad_norm"], row["lr"]]


def evaluation_entry(evaluation: dict[str, Any]) -> dict[str, Any]:
    prefix = f"eval/{evaluation['suite']}/"
    entry = {"step": evaluation["step"]}
    for name, value in evaluation["values"].items():
        entry[prefix + name] = math.nan if value is None else value
    for path in map(Path, evaluation["media"]):
        ending = path.suffix.lower()
        try:
            if ending in PICTURE_ENDINGS:
                picture = wandb.Image(str(path), caption=path.name)
                entry.setdefault(prefix + "pictures", []).append(picture)
            elif ending in VIDEO_ENDINGS:
                video = wandb.Video(str(path), caption=path.name, format=ending[1:])
                entry.setdefault(prefix + "videos", []).append(video)
        except (OSError, ValueError, wandb.Error) as error:
            print(f"left out {path}: {error}", file=sys.stderr)
    return entry


@dataclass
class Sent:
    """What W&B has of the job."""

    # Steps up to this one are not sent again, whatever happens to them.
    settled_step: int = 0
    # The loss, gradient norm and rate of each later one.
    results: dict[str, list[float | None]] = field(default_factory=dict)
    last_row: dict[str, Any] | None = None
    # Evaluations up to this id are done with, and so are those in the list.
    settled_evaluation: int = 0
    evaluations: list[int] = field(default_factory=list)


class Follower:
    def __init__(self, vlactl: str, job: str, run: Any) -> None:
        self._vlactl, self._job, self._run = vlactl, job, run
        self._settings: dict[str, Any] = {}
        # Once set, a poll ends after the entry that it is sending.
        self.stopping = False
        mode = "offline" if run.offline else run.entity
        self._file = Path(run.settings.wandb_dir) / f"vlactl-{job}-{mode}-{run.project}.json"
        self._sent = Sent(**json.loads(self._file.read_text())) if self._file.exists() else Sent()

    def poll(self) -> str | None:
        """Sends the news. Returns the job's state once nothing more will come."""
        # Before the history, so that none of it is missed at the job's end.
        status = ask(self._vlactl, "status", self._job)
        if (settings := settings_of(status)) != self._settings:
            self._run.config.update(settings, allow_val_change=True)
            self._settings = settings
        self._run.summary.update({"state": status["state"], "attempt": status["attempt"]})
        try:
            self._send_steps(status)
            evaluating = self.stopping or self._send_evaluations()
        finally:
            draft = self._file.with_suffix(".partial")
            draft.write_text(json.dumps(asdict(self._sent)))
            draft.replace(self._file)
        ended = status["state"] in ("succeeded", "failed", "cancelled")
        return status["state"] if ended and not evaluating else None

    def _list(self, command: str, after: int) -> Iterator[dict[str, Any]]:
        """Reads as it goes, for a history may be huge. vlactl prints an entry a line."""
        for line in lines_of(self._vlactl, command, self._job, "--after", str(after)):
            if entry := line.strip("[], \n"):
                yield json.loads(entry)

    def _send_additions(self, last: dict[str, Any], row: dict[str, Any]) -> bool:
        """A command may add values to its last step. Returns whether that is all that changed."""
        had, has = step_entry(last, is_command=True), step_entry(row, is_command=True)
        if added := {name: value for name, value in has.items() if name not in had}:
            self._run.log({"step": row["step"]} | added)
        if not had.items() <= has.items():
            return False
        self._sent.last_row = row
        self._sent.results[str(row["step"])] = result_of(row)
        return True

    def _new_rows(self, is_command: bool) -> Iterator[dict[str, Any]]:
        if last := self._sent.last_row:
            rows = self._list("metrics", last["step"] - 1)
            row = next(rows, {})
            may_add = is_command and row.get("step") == last["step"]
            # A restart removes that row, or replaces it by one with other times.
            if row == last or (may_add and self._send_additions(last, row)):
                return rows
            self._sent.last_row = None
        return self._list("metrics", self._sent.settled_step)

    def _send_steps(self, status: dict[str, Any]) -> None:
        sent = self._sent
        is_command = "command" in status["job"]
        for row in self._new_rows(is_command):
            if self.stopping:
                break
            # W&B cannot take a step back, so one that came out the same is not repeated.
            if sent.results.get(str(row["step"])) != result_of(row):
                self._run.log(step_entry(row, is_command))
                sent.results[str(row["step"])] = result_of(row)
                if len(sent.results) > 2 * MAX_REMEMBERED_STEPS:
                    self._settle(row["step"], status)
            sent.last_row = row
        if sent.last_row:
            self._settle(sent.last_row["step"], status)

    def _settle(self, last: int, status: dict[str, Any]) -> None:
        sent = self._sent
        saved = min(status["checkpoint_step"] or 0, last)
        sent.settled_step = max(sent.settled_step, saved, last - MAX_REMEMBERED_STEPS)
        sent.results = {k: v for k, v in sent.results.items() if int(k) > sent.settled_step}

    def _send_evaluations(self) -> bool:
        """Returns whether some have yet to end."""
        sent = self._sent
        evaluating = False
        for evaluation in self._list("evals", sent.settled_evaluation):
            if self.stopping:
                return True
            evaluating |= evaluation["state"] in ("queued", "running")
            if evaluation["state"] == "succeeded" and evaluation["id"] not in sent.evaluations:
                self._run.log(evaluation_entry(evaluation))
                sent.evaluations.append(evaluation["id"])
            if not evaluating:
                sent.settled_evaluation = evaluation["id"]
        sent.evaluations = [n for n in sent.evaluations if n > sent.settled_evaluation]
        return evaluating


def follow(follower: Follower, interval: float) -> str | None:
    """Returns the job's last state, or None if a signal came first."""

    def stop(*_: object) -> None:
        follower.stopping = True

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    failing_since = None
    while not follower.stopping:
        try:
            if state := follower.poll():
                return state
            failing_since = None
        except VlactlError:
            # Not since the last whole poll, as catching up may take longer than that.
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since > PATIENCE_SECONDS:
                raise
        next_poll = time.monotonic() + interval
        while not follower.stopping and time.monotonic() < next_poll:
            time.sleep(0.05)
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("job", help="an id, or a name that only one job has")
    add("--project", help="default: WANDB_PROJECT, or vlactl")
    add("--entity", help="default: WANDB_ENTITY, or your account's")
    add("--interval", type=float, default=5, metavar="SECONDS", help="between polls; default: 5")
    add("--vlactl", default="vlactl", metavar="PROGRAM", help="default: the one on the PATH")
    options = parser.parse_args()
    if not options.interval > 0:
        parser.error("--interval must be above 0")

    status = ask(options.vlactl, "status", options.job)
    run = wandb.init(
        id=status["id"],
        resume="allow",
        name=status["name"],
        group=status["job"].get("group"),
        project=options.project or os.environ.get("WANDB_PROJECT", "vlactl"),
        entity=options.entity,
        # This process, its machine and its checkout say nothing about the job.
        settings=wandb.Settings(
            console="off",
            disable_git=True,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
        ),
    )
    # W&B's own step cannot go back, as that of a late evaluation must.
    run.define_metric("*", step_metric="step")
    state = follow(Follower(options.vlactl, status["id"], run), options.interval)
    run.finish(exit_code=int(state == "failed"))


if __name__ == "__main__":
    try:
        main()
    except VlactlError as error:
        sys.exit(str(error))
