"""The bundle builds and passes with only PyTorch, CMake and a compiler."""

import shutil
import subprocess
import sys

import pytest
from conftest import BUILD

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def test_bundle_runs_on_pytorchs_cpu_build(tmp_path):
    if not all(shutil.which(tool, path=SYSTEM_PATH) for tool in ("cmake", "c++")):
        pytest.skip("needs the system's own cmake and c++")
    bundle = BUILD / "vlactl-gpu.tar.gz"
    subprocess.run(["tar", "-xf", bundle, "-C", tmp_path], check=True)
    assert sum(f.lstat().st_size for f in tmp_path.rglob("*")) < 60e6
    subprocess.run(
        [tmp_path / "vlactl-gpu/tests/gpu/run", "--cpu"],
        env={"PATH": SYSTEM_PATH, "PYTHON": sys.executable},
        check=True,
    )
