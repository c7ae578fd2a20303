"""Two hosts in network namespaces, and a small disk. These need root."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BUILD, Vlactl, await_step, submit_tiny, wait_until

pytestmark = pytest.mark.quick


def run_or_skip(*command):
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"cannot run `{' '.join(command)}`, which needs root")


class Hosts:
    """`near` has the coordinator and a worker, and `far` another. Each worker has one slot."""

    def __init__(self, folder, request):
        self.near, self.far = (f"vla-{os.getpid()}-{name}" for name in ("near", "far"))
        for name in (self.near, self.far):
            run_or_skip("ip", "netns", "add", name)
            request.addfinalizer(lambda name=name: subprocess.run(["ip", "netns", "del", name]))
        self.ip(self.near, f"link add wire type veth peer name wire netns {self.far}")
        for number, name in enumerate((self.near, self.far), 1):
            self.ip(name, f"address add 192.0.2.{number}/24 dev wire")
            self.ip(name, "link set wire up")
            self.ip(name, "link set lo up")

        self.vlactl = Vlactl(folder / "home", prefix=["ip", "netns", "exec", self.near])
        request.addfinalizer(lambda: self.vlactl("down"))
        self.vlactl("up", "--slots", 1)
        self.local_worker = self.vlactl("workers")[0]["name"]
        joining = self.vlactl("share", "--host", "192.0.2.1")
        flags = ["--server", joining["server"], "--name=far", "--slots=1"]
        worker = subprocess.Popen(
            ["ip", "netns", "exec", self.far, BUILD / "bin/vla-worker", *flags],
            env=os.environ | {"VLA_TOKEN": joining["token"]},
        )
        request.addfinalizer(worker.wait)
        request.addfinalizer(worker.kill)
        wait_until(lambda: [w["state"] for w in self.vlactl("workers")] == ["ready", "ready"])

    @staticmethod
    def ip(host, command):
        subprocess.run(["ip", "-n", host, *command.split()], check=True)

    def partition(self):
        """Packets vanish, and no link goes down, so nobody is told."""
        for host, other in ((self.near, 2), (self.far, 1)):
            self.ip(host, f"neighbour replace 192.0.2.{other} lladdr 02:00:00:00:00:09 dev wire")

    def heal(self):
        for host, other in ((self.near, 2), (self.far, 1)):
            self.ip(host, f"neighbour del 192.0.2.{other} dev wire")


@pytest.fixture
def hosts(tmp_path, request):
    return Hosts(tmp_path, request)


def await_training(vlactl, job, attempt, step=1):
    """Returns the workers of its ranks."""
    return sorted(rank["worker"] for rank in await_step(vlactl, job, attempt, step)["ranks"])


def events(vlactl, job, kind):
    return [event for event in vlactl("events", job) if event["kind"] == kind]


def weights(vlactl, job):
    vlactl("wait", job)
    return (Path(vlactl("checkpoints", job)[-1]["path"]) / "model.safetensors").read_bytes()


def test_a_gang_across_hosts_has_the_bits_of_one_host(hosts, vlactl, tiny_data):
    job = submit_tiny(hosts.vlactl, tiny_data, "train.steps=30")
    assert weights(hosts.vlactl, job) == weights(
        vlactl, submit_tiny(vlactl, tiny_data, "train.steps=30")
    )
    assert f"2 ranks on far, {hosts.local_worker}" in str(
        events(hosts.vlactl, job, "attempt_started")
    )


@pytest.mark.parametrize(("within_host", "files"), [("false", 2), ("true", 1)])
def test_shards_span_hosts_unless_told_not_to(hosts, tiny_data, within_host, files):
    settings = ["train.steps=3", "train.sharding=full", f"train.shard_within_host={within_host}"]
    job = submit_tiny(hosts.vlactl, tiny_data, *settings)
    hosts.vlactl("wait", job)
    folder = Path(hosts.vlactl("checkpoints", job)[-1]["path"])
    assert len(list(folder.glob("optimizer*"))) == files


def test_an_elastic_job_shrinks_in_a_partition_and_grows_after_it(hosts, tiny_data):
    vlactl = hosts.vlactl
    job = submit_tiny(vlactl, tiny_data, "train.steps=1e8", "resources.min_ranks=1")
    assert len(await_training(vlactl, job, 1)) == 2
    cut_at = time.time()
    hosts.partition()
    assert await_training(vlactl, job, 2) == [hosts.local_worker]
    [lost] = events(vlactl, job, "worker_lost")
    print(f"noticed after {lost['time'] - cut_at:.1f} s")
    assert lost["time"] - cut_at < 10
    hosts.heal()
    assert len(await_training(vlactl, job, 3)) == 2


def test_a_cut_off_attempt_changes_nothing(hosts, tiny_data):
    vlactl = hosts.vlactl
    settings = ["train.steps=200", "checkpoint.every_steps=20", "resources.ranks=1"]
    vlactl("drain", hosts.local_worker)
    job = submit_tiny(vlactl, tiny_data, *settings)
    assert await_training(vlactl, job, 1, step=30) == ["far"]
    hosts.partition()
    vlactl("drain", hosts.local_worker, "--undo")
    folder = Path(vlactl("status", job)["checkpoint_dir"])
    # The far host finishes the job on its own, into the same folder.
    wait_until((folder / "step-000200").exists)
    result = weights(vlactl, job)
    history = vlactl("metrics", job)
    kept = sorted(Path(checkpoint["path"]) for checkpoint in vlactl("checkpoints", job))
    assert kept[-1].name == "step-000200-attempt-2"

    hosts.heal()
    wait_until(lambda: sorted(folder.glob("step-*")) == kept)
    assert vlactl("metrics", job) == history
    assert weights(vlactl, job) == result
    assert weights(vlactl, submit_tiny(vlactl, tiny_data, *settings)) == result


def test_a_job_goes_on_by_itself_once_a_full_disk_has_room(vlactl, tiny_data, tmp_path, request):
    run_or_skip("mount", "-t", "tmpfs", "-o", "size=32m", "small", str(tmp_path))
    request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", tmp_path]))
    settings = ["train.steps=160", "checkpoint.every_steps=20"]
    job = submit_tiny(vlactl, tiny_data, *settings, f"output_dir={tmp_path}")
    await_training(vlactl, job, 1, step=30)
    subprocess.run(["dd", "if=/dev/zero", f"of={tmp_path}/filler", "bs=1M"], capture_output=True)
    [full] = wait_until(lambda: events(vlactl, job, "disk_full"))
    assert "No space left on device" in full["message"]
    assert vlactl("status", job)["state"] != "succeeded"
    (tmp_path / "filler").unlink()
    assert weights(vlactl, job) == weights(vlactl, submit_tiny(vlactl, tiny_data, *settings))
    # Those are on the same disk.
    warnings = [event["message"] for event in events(vlactl, job, "warning")]
    assert [text for text in warnings if not text.startswith("TensorBoard's files")] == []
