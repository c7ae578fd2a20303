import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("VLA_BUILD_DIR", ROOT / "build"))
os.environ["HF_HUB_OFFLINE"] = "1"


def real_data(name):
    path = Path(os.environ.get("VLA_TEST_DATA", ROOT.parent / "shared/data")) / name
    if not path.is_dir():
        pytest.skip(f"there is no data set at {path}")
    return path


def download(model, *files):
    """Returns their folder. In another process, because this one keeps the hub's client offline."""
    script = "import huggingface_hub as h, sys; print(h.hf_hub_download(*sys.argv[1:]))"
    online = os.environ | {"HF_HUB_OFFLINE": "0"}
    for file in files:
        command = [sys.executable, "-c", script, model, file]
        done = subprocess.run(command, env=online, capture_output=True, text=True)
        if done.returncode != 0:
            pytest.skip(f"cannot download {file} of {model}: {done.stderr[-200:]}")
    return Path(done.stdout.strip()).parent


def wait_until(condition):
    """Returns its first true value."""
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def await_step(vlactl, job, attempt, step):
    """Returns the job's status, once that attempt has finished this step or a later one."""

    def training():
        status = vlactl("status", job)
        assert status["error"] is None
        there = status["attempt"] == attempt and status["state"] == "running" and status["ranks"]
        return there and status["last_step"] and status["step"] >= step and status

    return wait_until(training)


def submit_example(vlactl, name, data, *settings):
    """With no `data`, the example keeps its own."""
    settings = [f"data.datasets.0.path={data}", *settings] if data else settings
    overrides = [part for setting in settings for part in ("--set", setting)]
    return vlactl("submit", ROOT / "examples" / name, *overrides)["id"]


def submit_tiny(vlactl, data, *settings):
    """The demo's job, cut down to steps of milliseconds."""
    small = ["model.act.backbone_width=8", "train.batch_size=4", "data.validation_fraction=0.25"]
    fixed = ["evaluation=null", "resources.threads=1"]
    return submit_example(vlactl, "tabletop.yaml", data, *small, *fixed, *settings)


def run_example(vlactl, name, data, *settings):
    """Trains a job of examples/ to its end, and returns its id."""
    job = submit_example(vlactl, name, data, *settings)
    vlactl("wait", job)
    return job


class Vlactl:
    """Runs a command on a cluster of the tests' own, and returns its JSON."""

    def __init__(self, home, prefix=()):
        self.prefix = prefix
        self.environment = os.environ | {"VLA_HOME": str(home), "VLA_SERVER": "", "VLA_API_KEY": ""}

    def start(self, *arguments):
        command = [*self.prefix, BUILD / "bin/vlactl", *map(str, arguments), "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.environment, text=True, **pipes)

    def __call__(self, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate()
        assert process.returncode == 0, err
        return json.loads(out)

    def refusal(self, *arguments):
        process = self.start(*arguments)
        _, err = process.communicate()
        assert process.returncode != 0
        return err

    @contextlib.contextmanager
    def serve(self, *arguments):
        with self.start("serve", "--port", "0", *arguments) as process:
            try:
                line = process.stdout.readline()
                assert line, process.stderr.read()
                yield json.loads(line)
            finally:
                process.terminate()
        assert process.returncode == 0


@pytest.fixture(scope="module")
def vlactl(tmp_path_factory):
    run = Vlactl(tmp_path_factory.mktemp("home"))
    run("up", "--port", "0", "--http-port", "0")
    yield run
    run("down")


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return Vlactl(folder)("simulate", "--to", folder / "data", "--episodes", 4)["path"]
