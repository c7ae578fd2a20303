"""Slurm's own daemons in a temporary folder: a controller and two nodes, all on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import wait_until

PACKAGES = {
    "munged": "munge",
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "sbatch": "slurm-client",
}

# Each node claims four cores and four GPUs. Jobs of `high` preempt those of the others, which
# in `polite` first get a grace time.
CONFIGURATION = """
ClusterName=vla
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdLogFile={folder}/slurmd-%n.log
SlurmdParameters=config_overrides
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=120
ReturnToService=2
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=1000 Gres=gpu:4
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=DEFAULT Nodes=n1,n2
PartitionName=low Default=YES PriorityTier=1
PartitionName=polite PriorityTier=1 GraceTime=600
PartitionName=high PriorityTier=2
"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def find_program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if not path:
        pytest.skip(f"there is no {name}; Debian's package {PACKAGES[name]} has it")
    return path


class Slurm:
    """Calling it runs one of Slurm's commands, and returns what that printed."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        self.environment = os.environ | self.variables

    def __call__(self, *command):
        options = {"capture_output": True, "text": True, "cwd": self.folder}
        done = subprocess.run(list(map(str, command)), env=self.environment, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def jobs(self):
        """The state of each job that has not ended, by id."""
        return dict(line.split() for line in self("squeue", "-h", "-o", "%i %T").splitlines())

    def occupy(self, *options):
        """Submits somebody's job that only holds its resources, and returns its id."""
        return self("sbatch", "--parsable", "-o", "/dev/null", *options, "--wrap=exec sleep 3000")

    def clear(self):
        self("scancel", "--full", "--signal=KILL", f"--user={os.getuid()}")
        wait_until(lambda: not self.jobs())


@contextlib.contextmanager
def running_slurm():
    programs = {name: find_program(name) for name in PACKAGES}
    if os.getuid() != 0:
        pytest.skip("slurmd needs root")
    host = socket.gethostname().partition(".")[0]
    with contextlib.ExitStack() as stack:
        # Sockets lie here, and pytest's folders are too long for their names.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        folder.chmod(0o755)
        slurm = Slurm(folder)

        def start(name, *arguments):
            log = stack.enter_context((folder / f"{name}.out").open("a"))
            command = [programs[name], *arguments]
            daemon = subprocess.Popen(command, env=slurm.environment, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        settings = CONFIGURATION.format(host=host, folder=folder, ports=free_ports(3))
        (folder / "slurm.conf").write_text(settings)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/nvidia[0-3]\n")
        for number in range(4):
            (folder / f"nvidia{number}").symlink_to("/dev/null")
        key = folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        for node in ("n1", "n2"):
            start("slurmd", "-D", "-N", node)
        wait_until(lambda: slurm("sinfo", "-h", "-p", "low", "-o", "%T %D") == "idle 2")
        stack.callback(slurm.clear)
        yield slurm
