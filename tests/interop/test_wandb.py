"""bridges/wandb_bridge.py, in W&B's offline mode."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, Vlactl, await_step, submit_tiny, wait_until
from wandb.proto.wandb_internal_pb2 import Record

# Saves at its second step, and adds a value to that step once the file `go` is there.
LATE = r"""
import json, os, time
def report(**values):
    os.write(int(os.environ["VLA_REPORT_FD"]), json.dumps(values).encode() + b"\n")
report(step=1, loss=1)
open("saved", "w").close()
report(step=2, loss=0.5, checkpoint=os.path.abspath("saved"))
while not os.path.exists("go"):
    time.sleep(0.05)
report(val_acc=0.75)
report(step=3, loss=0.25)
"""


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


def test_a_value_that_a_command_adds_to_its_last_step_is_sent(vlactl, tmp_path):
    (tmp_path / "own.yaml").write_text(
        json.dumps({"command": {"run": [sys.executable, "-c", LATE]}})
    )
    job = vlactl("submit", tmp_path / "own.yaml")["id"]
    wait_until(lambda: vlactl("status", job)["checkpoint_step"] == 2)
    bridge = Bridge(vlactl, tmp_path, job)
    with bridge.running() as process:
        wait_until(lambda: (bridge.last_row() or {}).get("step") == 2)
        (tmp_path / "go").touch()
        process.wait()
    entries = bridge.history(bridge.runs()[0])
    assert losses(entries) == [(1, 1), (2, 0.5), (3, 0.25)]
    assert [(e["step"], e["train/val_acc"]) for e in entries if "train/val_acc" in e] == [(2, 0.75)]


def test_catching_up_takes_little_memory_and_can_be_stopped(tmp_path, request):
    vlactl = Vlactl(tmp_path / "home")
    request.addfinalizer(lambda: vlactl("down"))
    vlactl("up", "--port", "0", "--http-port", "0")
    (tmp_path / "own.yaml").write_text("command: {run: ['true']}")
    job = vlactl("wait", vlactl("submit", tmp_path / "own.yaml")["id"])["id"]
    vlactl("down")
    with contextlib.closing(sqlite3.connect(tmp_path / "home/state.db")) as database, database:
        rows = ((job, step) for step in range(1, 500_001))
        database.executemany("INSERT INTO steps VALUES (?, ?, 1, 0, 0, 1, 1, 1, '{}', 0)", rows)
    vlactl("up")

    bridge = Bridge(vlactl, tmp_path, job)
    with bridge.running() as process:
        wait_until(lambda: any(f.stat().st_size > 99_999 for f in tmp_path.glob("wandb/*/*.wandb")))
        status = Path(f"/proc/{process.pid}/status").read_text()
        assert int(status.partition("VmHWM:")[2].split()[0]) < 200_000
    reached = bridge.last_row()["step"]
    assert reached < 500_000
    assert losses(bridge.history(bridge.runs()[0])) == [(n, 1) for n in range(1, reached + 1)]


def test_an_unknown_job_is_named_and_makes_no_run(vlactl, tmp_path):
    bridge = Bridge(vlactl, tmp_path, "nobody")
    options = {"cwd": tmp_path, "env": bridge.environment, "capture_output": True, "text": True}
    done = subprocess.run(bridge.command, **options)
    assert (done.returncode, bridge.runs()) == (1, [])
    assert "there is no job" in done.stderr
