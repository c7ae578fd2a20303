"""bridges/wandb_bridge.py, in W&B's offline mode."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, await_step, submit_tiny, wait_until
from wandb.proto.wandb_internal_pb2 import Record


def records_in(file):
    """It is a LevelDB log after a header of 7 bytes: pieces of records, in blocks of 32 KiB."""
    data, at, record = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (room := -at % 32768) < 7:
            at += room
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):
            yield Record.FromString(record)
            record = b""


def as_dict(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


class Bridge:
    def __init__(self, vlactl, folder, job):
        self.folder = folder
        self.command = [sys.executable, ROOT / "bridges/wandb_bridge.py", job, "--interval=0.1"]
        self.command += ["--vlactl", BUILD / "bin/vlactl"]
        own = {k: v for k, v in vlactl.environment.items() if not k.startswith("WANDB_")}
        self.environment = own | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
        self.environment |= {f"WANDB_{k}_DIR": str(folder) for k in ("CACHE", "CONFIG", "DATA")}

    @contextlib.contextmanager
    def running(self):
        with subprocess.Popen(self.command, cwd=self.folder, env=self.environment) as process:
            try:
                yield process
            finally:
                process.terminate()
        assert process.returncode == 0

    def last_row(self):
        files = self.folder.glob("wandb/vlactl-*.json")
        return next((json.loads(file.read_text())["last_row"] for file in files), None)

    def runs(self):
        return sorted(self.folder.glob("wandb/offline-run-*"))

    def records(self, run, kind):
        [file] = run.glob("*.wandb")
        return [getattr(record, kind) for record in records_in(file) if record.HasField(kind)]

    def history(self, run):
        return [as_dict(record.item) for record in self.records(run, "history")]


def losses(entries):
    return [(entry["step"], entry["train/loss"]) for entry in entries if "train/loss" in entry]


@pytest.mark.quick
def test_it_follows_restarts_and_goes_on_when_started_again(vlactl, tiny_data, tmp_path):
    def history():
        return [(row["step"], row["loss"]) for row in vlactl("metrics", job)]

    def freeze(attempt, step):
        rank = await_step(vlactl, job, attempt, step)["ranks"][0]["pid"]
        os.kill(rank, signal.SIGSTOP)
        return rank

    def kill_once_followed(rank):
        wait_until(lambda: bridge.last_row() == vlactl("status", job)["last_step"])
        os.kill(rank, signal.SIGKILL)
        return bridge.last_row()["step"]

    settings = ["train.steps=1000000", "checkpoint.every_steps=1000000", "resources.ranks=1"]
    job = submit_tiny(vlactl, tiny_data, *settings, "max_restarts=1", "group=trial")
    bridge = Bridge(vlactl, tmp_path, job)
    rank = freeze(1, 5)
    with bridge.running() as process:
        reached = kill_once_followed(rank)
        kill_once_followed(freeze(2, reached + 5))
        process.wait()
    [first] = bridge.runs()
    # The steps that were done again came out the same.
    failed = history()
    assert losses(bridge.history(first)) == failed
    [run] = bridge.records(first, "run")
    assert (run.run_id, run.project, run.run_group) == (job, "vlactl", "trial")
    assert run.display_name == "tabletop"
    assert bridge.records(first, "exit")[0].exit_code == 1

    suites = "[{validation: {}}, {tabletop: {episodes: 1, max_steps: 2}}]"
    changes = ["train.steps=3", "train.optimizer.lr=0.01", "train.schedule.warmup_steps=0"]
    changes.append(f"evaluation.suites={suites}")
    vlactl("resume", job, *(part for change in changes for part in ("--set", change)))
    with bridge.running() as process:
        process.wait()
    [_, second] = bridge.runs()
    entries = bridge.history(second)
    # These did not.
    assert losses(entries) == history() != failed[:3]
    assert entries[0]["time/step_seconds"] == vlactl("metrics", job)[0]["values"]["step_seconds"]
    [config] = bridge.records(second, "config")[-1:]
    assert as_dict(config.update)["train"]["optimizer"]["lr"] == 0.01

    stored = {file.read_bytes() for file in second.glob("files/media/**/*.*")}
    evaluations = vlactl("evals", job)
    assert len(evaluations) == len(entries) - 3 == 2
    for evaluation in evaluations:
        values = {f"eval/{evaluation['suite']}/{k}": v for k, v in evaluation["values"].items()}
        assert any(entry.items() >= (values | {"step": 3}).items() for entry in entries)
        assert Path(evaluation["media"][0]).read_bytes() in stored

    with bridge.running() as process:
        process.wait()
    assert bridge.history(bridge.runs()[2]) == []


def test_an_unknown_job_is_named_and_makes_no_run(vlactl, tmp_path):
    bridge = Bridge(vlactl, tmp_path, "nobody")
    options = {"cwd": tmp_path, "env": bridge.environment, "capture_output": True, "text": True}
    done = subprocess.run(bridge.command, **options)
    assert (done.returncode, bridge.runs()) == (1, [])
    assert "there is no job" in done.stderr
