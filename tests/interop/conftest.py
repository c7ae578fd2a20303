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


@pytest.fixture
def vlactl(tmp_path):
    """Runs a command on a cluster of the test's own, and returns its JSON."""
    environment = os.environ | {"VLA_HOME": str(tmp_path / "home"), "VLA_SERVER": ""}

    def run(*arguments):
        command = [BUILD / "bin/vlactl", *map(str, arguments), "--json"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    run("up", "--port", "0", "--http-port", "0")
    yield run
    run("down")
