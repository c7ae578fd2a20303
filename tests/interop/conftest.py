import contextlib
import json
import os
import subprocess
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


def run_example(vlactl, name, data, *settings):
    """Trains a job of examples/ to its end, and returns its id."""
    settings = [f"data.datasets.0.path={data}", *settings]
    overrides = [part for setting in settings for part in ("--set", setting)]
    job = vlactl("submit", ROOT / "examples" / name, *overrides)["id"]
    vlactl("wait", job)
    return job


class Vlactl:
    """Runs a command on a cluster of the tests' own, and returns its JSON."""

    def __init__(self, home):
        self.environment = os.environ | {"VLA_HOME": str(home), "VLA_SERVER": "", "VLA_API_KEY": ""}

    def start(self, *arguments):
        command = [BUILD / "bin/vlactl", *map(str, arguments), "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.environment, text=True, **pipes)

    def __call__(self, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate()
        assert process.returncode == 0, err
        return json.loads(out)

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
