"""Runs the commands that the README shows, in its order."""

import os
import re
import shlex
import signal
import subprocess
import urllib.request

import pytest
from conftest import BUILD, ROOT, Vlactl

# What the quick run adds to a command that has this word.
SHORTCUTS = {
    "demo": [
        "--episodes=4",
        "--set=train.steps=4",
        "--set=train.batch_size=4",
        "--set=data.validation_fraction=0",
        "--set=evaluation.suites.0.tabletop={episodes: 1, max_steps: 2, videos: 1}",
    ],
    "submit": ["--set=train.steps=2", "--set=resources.ranks=1", "--set=evaluation.at_end=false"],
}


def readme_commands():
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    assert {language for language, _ in blocks} == {"sh"}, "a block would not be run"
    return [shlex.split(line, comments=True) for _, text in blocks for line in text.splitlines()]


class Checkout:
    """A folder that passes for the repository's root, so that nothing is written into that."""

    def __init__(self, folder, home):
        self.folder = folder
        (folder / "build").symlink_to(BUILD)
        (folder / "examples").symlink_to(ROOT / "examples")
        self.environment = home.environment | {"VLA_BUILD_DIR": str(BUILD), "BROWSER": "true"}

    def start(self, words):
        options = {"cwd": self.folder, "env": self.environment, "text": True}
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    def run(self, words):
        process = self.start(words)
        output, _ = process.communicate()
        assert process.returncode == 0, f"{shlex.join(map(str, words))}\n{output}"
        return output

    def serve_until_ctrl_c(self, words):
        # The default port may be taken on this machine.
        with self.start([*words, "--port=0"]) as process:
            try:
                found = (re.search(r"ws://([\d.]+:\d+)", line) for line in process.stdout)
                address = next(filter(None, found), None)
                assert address, "it ended without listening"
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                direct.open(f"http://{address[1]}/healthz").close()
            finally:
                process.send_signal(signal.SIGINT)
        assert process.returncode == 0


@pytest.mark.parametrize(
    "cut_short",
    [pytest.param(True, id="cut_short", marks=pytest.mark.quick), pytest.param(False, id="whole")],
)
def test_the_commands_work(tmp_path, tiny_data, request, cut_short):
    vlactl = Vlactl(tmp_path / "home")
    request.addfinalizer(lambda: vlactl("down"))
    # The state folder keeps these free ports for when the README's commands start the cluster.
    vlactl("up", "--port", "0", "--http-port", "0")
    vlactl("down")
    checkout = Checkout(tmp_path, vlactl)

    for words in readme_commands():
        words = [re.sub(r"\bDIR\b", lambda _: os.fspath(tiny_data), word) for word in words]
        program, command = words[:2]
        if program == "./dev":
            assert f"\n  {command} " in checkout.run([ROOT / "dev", "help"])
            # That is the command which is running this test.
            if words == ["./dev", "test"]:
                continue
            words[0] = "build/bin/vlactl" if cut_short else ROOT / "dev"
        if command == "serve":
            checkout.serve_until_ctrl_c(words)
        else:
            checkout.run(words + (SHORTCUTS.get(command, []) if cut_short else []))

    assert (tmp_path / "policy/model.safetensors").exists()
    assert not vlactl("down")["stopped"], "the README leaves the cluster running"
    vlactl("up")
    assert [job["state"] for job in vlactl("jobs")] == ["succeeded", "succeeded"]
