"""Stands in for a container engine or systemd, with namespaces of the test's own. Needs root.

Paths, ports, names and users are those that deploy/ gives. This machine's /usr and the build take
the place of the image.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from conftest import BUILD, ROOT

CONFINE = Path(__file__).with_name("confine.py")
EXAMPLES = "/opt/vlactl/share/vlactl/examples"


@dataclass
class Service:
    """What a manager makes of a pod, a Compose service or a unit."""

    host: str
    command: list
    environment: dict
    # See confine.py.
    rules: dict
    # By the path inside.
    writable: dict = field(default_factory=dict)
    readable: dict = field(default_factory=dict)
    tmpfs: dict = field(default_factory=dict)
    # From SIGTERM to SIGKILL.
    stop_seconds: int = 10


def need(package, *programs):
    if not all(map(shutil.which, programs)):
        pytest.skip(f"needs {package}")


class Network:
    """Hosts on a bridge that leads nowhere else. `names` gives each host's further names."""

    def __init__(self, folder, request, names):
        need("Debian's iproute2 and curl", "ip", "curl")
        need("the packages of env/deploy.yml", "bwrap", "tini")
        self.folder, self.request = folder, request
        self.addresses = {host: f"192.0.2.{i}" for i, host in enumerate(names, 1)}
        for host in ["bridge", *names]:
            if subprocess.run(["ip", "netns", "add", self.space(host)]).returncode != 0:
                pytest.skip("needs root, to make namespaces")
            remove = ["ip", "netns", "del", self.space(host)]
            request.addfinalizer(lambda remove=remove: subprocess.run(remove))
        self.ip("bridge", "link add hub up type bridge", "address add 192.0.2.254/24 dev hub")
        for i, (host, address) in enumerate(self.addresses.items()):
            wire = f"link add wire{i} up master hub type veth peer eth0 netns {self.space(host)}"
            self.ip("bridge", wire)
            self.ip(host, f"address add {address}/24 dev eth0", "link set eth0 up")
            self.ip(host, "link set lo up")
        lines = [
            f"{self.addresses[host]} {host} {' '.join(more)}\n" for host, more in names.items()
        ]
        (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))

    @staticmethod
    def space(host):
        return f"vla-{os.getpid()}-{host}"

    def ip(self, host, *commands):
        for command in commands:
            subprocess.run(["ip", "-n", self.space(host), *command.split()], check=True)

    def enter(self, host):
        return [shutil.which("nsenter"), f"--net=/run/netns/{self.space(host)}"]

    def get(self, host, port, path):
        """The status and the body, as a node sees them. The status is 0 if nothing listens."""
        url = f"http://{self.addresses[host]}:{port}{path}"
        curl = ["curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}", url]
        text = subprocess.run(self.enter("bridge") + curl, capture_output=True, text=True).stdout
        return int(text[-3:]), text[:-3]

    def volume(self, name, user, group, mode=0o755):
        """A folder that lasts from one start to the next."""
        path = self.folder / "volumes" / name
        if not path.exists():
            path.mkdir(parents=True)
            os.chown(path, user, group)
            path.chmod(mode)
        return path

    def start(self, service):
        sandbox = Sandbox(self, service)
        self.request.addfinalizer(sandbox.kill)
        return sandbox


class Sandbox:
    """A running service, whose first process has pid 1 and whose root is read-only."""

    def __init__(self, network, service):
        self.network, self.service = network, service
        self.confine = [sys.executable, "-I", "-B", str(CONFINE), json.dumps(service.rules)]
        self.start()

    def mounts(self):
        system = ["/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache"]
        libraries = (BUILD / ".prefix").read_text().strip()
        readable = {path: path for path in [*system, libraries, sys.prefix, str(CONFINE)]}
        readable["/etc/hosts"] = self.network.folder / "hosts"
        readable["/opt/vlactl/bin"] = BUILD / "bin"
        readable[EXAMPLES] = ROOT / "examples"
        for name in filter(shutil.which, ["tini", "prometheus"]):
            readable[f"/sbin/{name}"] = Path(shutil.which(name)).resolve()
        steps = {}
        for kind, mounts in (
            ("--ro-bind", readable | self.service.readable),
            ("--bind", self.service.writable),
        ):
            for inside, outside in mounts.items():
                steps[Path(inside)] = ["--dir", Path(inside).parent, kind, outside, inside]
        for inside, size in ({"/dev/shm": 64 << 20} | self.service.tmpfs).items():
            steps[Path(inside)] = ["--perms", "1777", "--size", str(size), "--tmpfs", inside]
        # Outer ones first, or a private /tmp would hide a checkout that lies in /tmp.
        flags = ["--proc", "/proc", "--dev", "/dev"]
        flags += [flag for inside in sorted(steps) for flag in steps[inside]]
        return [*flags, "--dir", self.service.rules["folder"], "--remount-ro", "/"]

    def start(self):
        service = self.service
        read_end, write_end = os.pipe()
        bwrap = [shutil.which("bwrap"), "--unshare-pid", "--as-pid-1", "--unshare-ipc"]
        bwrap += ["--unshare-uts", "--hostname", service.host, "--info-fd", str(write_end)]
        self.process = subprocess.Popen(
            self.network.enter(service.host)
            + bwrap
            + self.mounts()
            + self.confine
            + service.command,
            env=service.environment,
            pass_fds=[write_end],
        )
        os.close(write_end)
        with os.fdopen(read_end) as info:
            self.pid = json.load(info)["child-pid"]
        self.enter = [shutil.which("nsenter"), f"--target={self.pid}", "-m", "-n", "-p", "-u", "-i"]

    def run(self, *command, **environment):
        """As `docker exec` does."""
        assert self.process.poll() is None, f"{self.service.command} has ended"
        return subprocess.run(
            [*self.enter, *self.confine, *map(str, command)],
            env=self.service.environment | environment,
            capture_output=True,
            text=True,
        )

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        assert self.process.wait(self.service.stop_seconds) == 0

    def kill(self):
        if self.process.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
            self.process.wait()
