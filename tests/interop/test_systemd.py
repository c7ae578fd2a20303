"""systemd-analyze reads deploy/systemd, and the units run in sandboxes with their filters."""

import re
import shlex
import shutil
import signal
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, wait_until
from deployed import (
    await_workers,
    check_grace,
    client_in,
    copy_deploy,
    finish_with_no_step_lost,
    start_training,
)
from sandbox import Network, Service, need

UNITS = ROOT / "deploy/systemd"
PATH = "/usr/bin:/bin"


@pytest.fixture(autouse=True)
def tools():
    need("Debian's systemd", "systemd-analyze", "systemd-sysusers")


def analyze(*arguments):
    done = subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def read_settings(path):
    """Each key's values, in order."""
    settings = defaultdict(list)
    text = path.read_text().replace("\\\n", " ")
    for key, value in re.findall(r"^(\w+)=(.*)", text, re.MULTILINE):
        settings[key].append(value)
    return settings


def allowed_calls(filters):
    def expand(name):
        if not name.startswith("@"):
            return {name}
        lines = analyze("syscall-filter", name).stdout.splitlines()[1:]
        members = [line.strip() for line in lines if line.strip() and "#" not in line]
        return set().union(*map(expand, members))

    calls = set()
    for name in filters:
        calls = calls - expand(name[1:]) if name.startswith("~") else calls | expand(name)
    return sorted(calls)


class Hosts:
    """Two hosts, set up as docs/deploy.md says."""

    def __init__(self, folder, request):
        self.network = Network(
            folder, request, {"first": ["coordinator.example.com"], "second": []}
        )
        self.secrets = copy_deploy(folder, "secrets") / "secrets"
        (folder / "etc").mkdir()
        subprocess.run(
            ["systemd-sysusers", f"--root={folder}", UNITS / "sysusers.conf"], check=True
        )
        rows = (line.split(":") for line in (folder / "etc/passwd").read_text().splitlines())
        self.accounts = {row[0]: (int(row[2]), int(row[3])) for row in rows}
        self.shared = self.network.volume("shared", *self.accounts["vlactl"], 0o2770)

    def start(self, host, name):
        unit = read_settings(UNITS / name)
        user, group = self.accounts[unit["User"][0]]
        environment = {"PATH": PATH, "CREDENTIALS_DIRECTORY": f"/run/credentials/{name}"}
        words = shlex.split(" ".join(unit["Environment"]))
        words += shlex.split((UNITS / Path(unit["EnvironmentFile"][0]).name).read_text(), True)
        environment |= dict(word.split("=", 1) for word in words)
        line = re.sub(r"\$\{?(\w+)\}?", lambda match: environment[match[1]], unit["ExecStart"][0])
        rules = {
            "user": user,
            "groups": [group, *(self.accounts[other][1] for other in unit["SupplementaryGroups"])],
            "folder": "/",
            "umask": int(unit["UMask"][0], 8),
            "calls": allowed_calls(unit["SystemCallFilter"]),
            "families": unit["RestrictAddressFamilies"][0].split(),
            "deny_write_execute": unit["MemoryDenyWriteExecute"] == ["yes"],
        }
        service = Service(host, line.split(), environment, rules, tmpfs={"/tmp": 1 << 30})
        service.stop_seconds = int((unit["TimeoutStopSec"] or [90])[0])
        credentials = self.network.volume(f"{host}-{name}", user, group, 0o500)
        for credential in unit["LoadCredential"]:
            inside, source = credential.split(":")
            source = Path(source).relative_to("/etc/vlactl/secrets")
            shutil.copy(self.secrets / source, credentials / inside)
        service.readable[environment["CREDENTIALS_DIRECTORY"]] = credentials
        [state] = unit["StateDirectory"]
        service.writable[f"/var/lib/{state}"] = self.network.volume(f"{host}-{state}", user, group)
        may_write = unit["ReadWritePaths"] == ["/srv/vlactl"]
        (service.writable if may_write else service.readable)["/srv/vlactl"] = self.shared
        return self.network.start(service)

    def log_in(self, host):
        """The vlactl of an admin who is in the workers' group."""
        rules = {"user": 2000, "groups": [2000, self.accounts["vlactl"][1]], "folder": "/"}
        environment = {"PATH": PATH, "HOME": "/tmp", "VLA_TOKEN_FILE": "/admin.token"}
        shell = Service(host, ["sleep", "infinity"], environment, rules, tmpfs={"/tmp": 1 << 30})
        shell.writable["/srv/vlactl"] = self.shared
        shell.readable = {
            "/admin.token": self.secrets / "admin.token",
            "/etc/vlactl/vlactl.env": UNITS / "vlactl.env",
            "/etc/profile.d/vlactl.sh": UNITS / "profile.sh",
        }
        login = ["sh", "-c", '. /etc/profile.d/vlactl.sh && exec "$@"', "sh"]
        return client_in(self.network.start(shell), *login)


@pytest.mark.quick
@pytest.mark.parametrize(("name", "exposure"), [("vla-server", 20), ("vla-worker", 25)])
def test_a_unit_is_valid_and_hardened(tmp_path, name, exposure):
    unit = tmp_path / f"{name}.service"
    # It checks that the program exists.
    unit.write_text((UNITS / unit.name).read_text().replace("/opt/vlactl", str(BUILD)))
    # A misspelt key is only a warning.
    assert unit.name not in analyze("verify", unit).stderr
    analyze("security", "--offline=true", f"--threshold={exposure}", unit)


@pytest.mark.quick
def test_the_worker_keeps_its_gpus_and_its_ranks():
    unit = read_settings(UNITS / "vla-worker.service")
    hiding = {"PrivateDevices", "DevicePolicy", "DeviceAllow", "ProtectClock", "ProcSubset"}
    assert not unit.keys() & {*hiding, "MemoryDenyWriteExecute"}
    assert (unit["KillMode"], unit["OOMPolicy"]) == (["mixed"], ["continue"])
    assert "vla-server.service" in unit["After"][0].split()


def test_a_gang_trains_under_the_filters_and_outlives_a_reboot(tmp_path, request):
    hosts = Hosts(tmp_path, request)
    # A worker may well be first.
    second = hosts.start("second", "vla-worker.service")
    server = hosts.start("first", "vla-server.service")
    first = hosts.start("first", "vla-worker.service")
    check_grace(first.service)
    vlactl = hosts.log_in("second")

    def await_server():
        wait_until(lambda: server.run("curl", "-fs", "127.0.0.1:7451/healthz").returncode == 0)

    await_server()
    await_workers(vlactl, {"first", "second"})
    status = start_training(vlactl, ranks=3)
    assert {rank["worker"] for rank in status["ranks"]} == {"first", "second"}
    assert hosts.network.get("first", 7451, "/healthz")[0] == 0

    first.stop()
    server.stop()
    server.start()
    first.start()
    await_server()
    finish_with_no_step_lost(vlactl, status["id"], status["step"])
    vlactl("export", status["id"], "--to", "/tmp/policy")
    # The page shows the files of evaluations.
    assert server.run("find", "/srv/vlactl/jobs", "!", "-readable").stdout == ""
    # The filter is in force.
    assert second.run("chroot", "/", PATH="/usr/sbin").returncode == -signal.SIGSYS
