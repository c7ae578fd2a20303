"""What the tests of installing and of looking after an installation share."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import ROOT

RELEASE = re.search(r"project\(vlactl VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]


def run(*command, code=0, cwd=None, **environment):
    environment = os.environ | {"VLA_SERVER": ""} | {k: str(v) for k, v in environment.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def in_namespaces(setup, *more):
    """What to put before a command, so that the script `setup` changes its mounts alone."""
    unshare = ["unshare", "--map-root-user", "--mount", *more]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("needs util-linux's unshare, and leave to make user namespaces")
    return [*unshare, "sh", "-ec", setup + '\nexec "$@"', "sh"]
