"""TensorBoard's readers and servers on the event files of jobs that restart."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, await_step, submit_tiny, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


class Server:
    def __init__(self, process):
        self.process = process
        self.url = None

    def get(self, path, **query):
        while not self.url:
            line = self.process.stderr.readline()
            assert line, "tensorboard has ended"
            if found := re.search(r"at (http://127.0.0.1:\d+/)", line):
                self.url = found[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}data/{path}?{urllib.parse.urlencode(query)}") as reply:
            return reply.read()

    def scalars(self, run):
        """Gives {tag: [(step, value)]}."""
        tags = json.loads(self.get("plugin/scalars/tags")).get(run, {})
        with contextlib.suppress(urllib.error.HTTPError):
            series = {
                t: json.loads(self.get("plugin/scalars/scalars", run=run, tag=t)) for t in tags
            }
            return {tag: [(step, value) for _, step, value in s] for tag, s in series.items()}
        return {}

    def pictures(self, run, tag):
        """Gives [(step, content)]."""
        found = json.loads(self.get("plugin/images/images", run=run, tag=tag))
        queries = [(each["step"], dict(urllib.parse.parse_qsl(each["query"]))) for each in found]
        return [(step, self.get("plugin/images/individualImage", **q)) for step, q in queries]


@contextlib.contextmanager
def both_loaders(folder):
    """A server with the Rust loader, and one with the Python loader."""
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", "--host=127.0.0.1"]
    command += ["--port=0", "--reload_interval=1", "--samples_per_plugin=scalars=100000"]
    with contextlib.ExitStack() as stack:
        servers = []
        for fast in ("true", "false"):
            process = subprocess.Popen(
                [*command, f"--load_fast={fast}"],
                env=os.environ | {"TMPDIR": str(folder)},
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            servers.append(Server(process))
        yield servers


def read_scalars(folder):
    reader = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {t: [(e.step, e.value) for e in reader.Scalars(t)] for t in reader.Tags()["scalars"]}


def expected_steps(vlactl, job):
    series = {}
    for row in vlactl("metrics", job):
        step = row.pop("step")
        for name, value in (row.pop("values") | row).items():
            group = "time" if "_second" in name else "train"
            series.setdefault(f"{group}/{name}", []).append((step, float(np.float32(value))))
    return series


def expected_results(results):
    return {
        f"eval/validation/{name}": [
            (result["step"], float(np.float32(result["values"][name]))) for result in results
        ]
        for name in results[0]["values"]
    }


@pytest.mark.quick
def test_each_step_shows_once_after_every_kind_of_restart(vlactl, tiny_data, tmp_path):
    def freeze_and_show(attempt, after):
        """Lets the servers see steps that the next attempt will take back."""
        rank = await_step(vlactl, job, attempt, after + 3)["ranks"][0]["pid"]
        os.kill(rank, signal.SIGSTOP)
        for server in servers:
            wait_until(lambda s=server: s.scalars(run) == expected_steps(vlactl, job))
        return rank

    settings = ["train.steps=1000000", "checkpoint.every_steps=1000000", "resources.ranks=1"]
    with both_loaders(tmp_path) as servers:
        job = submit_tiny(vlactl, tiny_data, *settings, f"output_dir={tmp_path}", "name=lr=1/2")
        run = f"{job}/tensorboard/lr=1_2"
        await_step(vlactl, job, 1, 3)
        vlactl("pause", job)
        wait_until(lambda: vlactl("status", job)["state"] == "paused")
        paused = vlactl("status", job)["step"]
        vlactl("resume", job, "--set", "name=renamed")
        os.kill(freeze_and_show(2, paused), signal.SIGKILL)
        freeze_and_show(3, paused)
        os.kill(vlactl("up")["worker_pid"], signal.SIGKILL)
        wait_until(lambda: vlactl("workers")[0]["state"] != "ready")
        vlactl("up")
        await_step(vlactl, job, 4, paused)
        vlactl("cancel", job)
        wait_until(lambda: vlactl("status", job)["state"] == "cancelled")

        # The later step first, and in the servers before the earlier one comes.
        late = vlactl("eval", job, "--wait")
        suite = f"{run}/validation"
        for server in servers:
            wait_until(lambda s=server: s.scalars(suite) == expected_results([late]))
        early = vlactl("eval", job, "--wait", "--checkpoint", paused)

        steps, results = expected_steps(vlactl, job), expected_results([early, late])
        assert [step for step, _ in steps["train/loss"]] == list(range(1, late["step"] + 1))
        pictures = [(each["step"], Path(each["media"][0]).read_bytes()) for each in (early, late)]
        for server in servers:
            wait_until(lambda s=server: (s.scalars(run), s.scalars(suite)) == (steps, results))
            assert server.pictures(suite, "eval/validation/actions.png") == pictures
            assert sorted(json.loads(server.get("runs"))) == [run, suite]

    assert vlactl("status", job)["tensorboard_dir"] == str(tmp_path / job / "tensorboard")
    assert read_scalars(tmp_path / run) == steps
    assert read_scalars(tmp_path / suite) == results
    picture = EventAccumulator(str(tmp_path / suite)).Reload().Images("eval/validation/actions.png")
    assert picture[0].width == int.from_bytes(pictures[0][1][16:20]) > 0
    vlactl("rm", job)
    assert not (tmp_path / job).exists()


def test_servers_that_start_late_agree_after_a_move_and_repeated_results(
    vlactl, tiny_data, tmp_path
):
    settings = ["train.steps=600", "checkpoint={every_steps: 200, keep: 3}", "resources.ranks=1"]
    job = submit_tiny(vlactl, tiny_data, *settings, f"output_dir={tmp_path}")
    [rank] = await_step(vlactl, job, 1, 210)["ranks"]
    os.kill(rank["pid"], signal.SIGSTOP)
    worker = [BUILD / "bin/vla-worker", "--name=other"]
    with subprocess.Popen(worker, env=vlactl.environment) as other:
        try:
            os.kill(vlactl("up")["worker_pid"], signal.SIGKILL)
            assert vlactl("wait", job)["attempt"] == 2
            found = {n: vlactl("eval", job, "--wait", "--checkpoint", n) for n in (400, 200, 400)}
            found[600] = vlactl("evals", job)[0]
        finally:
            other.terminate()
    vlactl("up")
    run = f"{job}/tensorboard/tabletop"
    expected = expected_steps(vlactl, job), expected_results([found[n] for n in (200, 400, 600)])
    with both_loaders(tmp_path) as servers:
        for server in servers:
            wait_until(
                lambda s=server: (s.scalars(run), s.scalars(f"{run}/validation")) == expected
            )
