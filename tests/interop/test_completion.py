"""Presses Tab in real shells, and looks at the arguments that the line then has."""

import os
import pty
import re
import select
import shutil
import socket
import subprocess

import pytest
from conftest import BUILD, ROOT, Vlactl

pytestmark = pytest.mark.quick

ODD_NAME = """odd $(touch ran) `touch ran` it's "a:b" \\ * ! é"""
# `show` writes its arguments to a file.
POSIX = """show() { printf '%s\\n' "$@" > shown; }; PS1='ready''> '"""
SHELLS = {
    "bash": (["--norc", "-i"], f"{POSIX}; source <(vlactl completion bash)"),
    "zsh": (
        ["-f", "-i"],
        f"{POSIX}; bindkey -e; mkdir z; vlactl completion zsh > z/_vlactl; "
        "fpath=($PWD/z $fpath); autoload compinit; compinit -u -D",
    ),
    "fish": (
        ["--no-config", "-i"],
        "function show; printf '%s\\n' $argv > shown; end; vlactl completion fish | source; "
        "set fish_autosuggestion_enabled 0; function fish_prompt; echo 'ready''> '; end",
    ),
}
# What is typed, and the arguments after that and a "+", which shows where the cursor was.
CASES = {
    "subm\t": ["submit", "+"],
    "data prev\t": ["data", "preview", "+"],
    "--json metrics x --cs\t": ["--json", "metrics", "x", "--csv", "+"],
    "completion z\t": ["completion", "zsh", "+"],
    "export x --dtype=b\t": ["export", "x", "--dtype=bf16", "+"],
    "submit my\t": ["submit", "my job.yaml", "+"],
    "simulate --to fol\t": ["simulate", "--to", "folder/+"],
    "plan x --set tra\topt\tweight\t": ["plan", "x", "--set", "train.optimizer.weight_decay=+"],
    "plan x --set data.datas\tpat\tmy\t": [
        "plan",
        "x",
        "--set",
        "data.datasets.0.path=my job.yaml",
        "+",
    ],
    "submit --sweep train.precision=fp32,b\t": [
        "submit",
        "--sweep",
        "train.precision=fp32,bf16",
        "+",
    ],
    "status od\t": ["status", ODD_NAME, "+"],
    "status odd\\ \t": ["status", ODD_NAME, "+"],
    "status 'od\t": ["status", ODD_NAME, "+"],
    'status "od\t': ["status", ODD_NAME, "+"],
    "status tabletop-seed=1\t": ["status", "tabletop-seed=10", "+"],
    "compare x rat\t": ["compare", "x", "rates", "+"],
    "status rat\t": ["status", "rat+"],
}


@pytest.fixture(scope="module")
def jobs(vlactl):
    """No worker takes them."""
    submit = ["submit", ROOT / "examples/tabletop.yaml", "--set", "resources.labels=[none]"]
    vlactl(*submit, "--set", f"name={ODD_NAME}")
    vlactl(*submit, "--set", "name=other\n\x1b[2J")
    return vlactl(*submit, "--sweep", "train.seed=10,20", "--group", "rates")


class Terminal:
    def __init__(self, command, **options):
        self.screen, terminal = pty.openpty()
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        self.shell = subprocess.Popen(["setsid", "--ctty", *command], **streams, **options)
        os.close(terminal)
        self.shown = b""

    def type(self, text, until):
        """Returns at the first prompt after `until()` holds."""
        os.write(self.screen, text.encode() + b"\n")
        self.shown = b""
        while not (until() and b"ready> " in self.shown.rpartition(b"\n")[2]):
            assert select.select([self.screen], [], [], 60)[0], self.shown
            self.shown += os.read(self.screen, 65536)

    def close(self):
        self.shell.kill()
        self.shell.wait()
        os.close(self.screen)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(vlactl, jobs, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs Debian's package {shell}")
    (tmp_path / "my job.yaml").touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder.txt").touch()
    # Or fish reads all manual pages in the background.
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)
    environment = {"VLA_HOME": vlactl.environment["VLA_HOME"], "HOME": str(tmp_path)}
    environment |= {"PATH": f"{BUILD / 'bin'}:{os.defpath}", "TERM": "vt100", "LANG": "C.UTF-8"}
    flags, setup = SHELLS[shell]
    terminal = Terminal([shutil.which(shell), *flags], env=environment, cwd=tmp_path)
    shown = tmp_path / "shown"
    job = jobs[0]["id"]
    found = {}
    expected = CASES | {f"logs {job[:-1]}\t": ["logs", job, "+"]}
    try:
        terminal.type(f"{setup}; show", until=shown.exists)
        for typed in expected:
            shown.unlink()
            # Ctrl-A goes to the line's start.
            terminal.type(f"vlactl {typed}+\x01show ", until=shown.exists)
            found[typed] = shown.read_text().splitlines()[1:]
    finally:
        terminal.close()
    assert found == expected
    assert not (tmp_path / "ran").exists()


def output(vlactl, *arguments):
    command = [BUILD / "bin/vlactl", *arguments]
    return subprocess.check_output(command, env=vlactl.environment, text=True, timeout=60)


def offered(vlactl, line):
    answer = output(vlactl, "__complete", "zsh", f"vlactl {line}")
    return {line.split("\t")[0] for line in answer.splitlines()[1:]}


def test_every_command_and_flag_of_the_help_is_offered(tmp_path):
    vlactl = Vlactl(tmp_path)
    commands = set(re.findall(r"^  ([a-z]+) ", output(vlactl, "--help"), re.MULTILINE))
    assert offered(vlactl, "") == commands
    for command in commands:
        text = output(vlactl, command, "--help")
        flags = set(re.findall(r"^ {2,10}(?:-\w, +)?(--[a-z-]+)", text, re.MULTILINE))
        assert "--json" in flags and flags <= offered(vlactl, f"{command} --")


def test_a_name_with_control_characters_is_left_to_its_id(vlactl, jobs):
    assert offered(vlactl, "status o") == {ODD_NAME}
    answer = output(vlactl, "__complete", "fish", "vlactl status job-")
    assert "\tother\\x0a\\x1b[2J, queued\n" in answer


def test_no_cluster_is_started_or_awaited(tmp_path):
    vlactl = Vlactl(tmp_path / "home")
    assert offered(vlactl, "resume ") == set()
    assert not (tmp_path / "home").exists()
    vlactl.environment["VLA_TOKEN"] = "0" * 64
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert offered(vlactl, f"status --server 127.0.0.1:{silent.getsockname()[1]} ") == set()
        assert select.select([silent], [], [], 0)[0]
