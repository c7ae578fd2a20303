"""A pool on a real slurmctld with two slurmd. These need root."""

import datetime
import json
import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from conftest import BUILD, Vlactl, await_step, submit_tiny, wait_until
from slurm_cluster import free_ports, running_slurm

# With a constant rate, a run's length changes none of its steps.
ENDLESS = ["train.steps=1000000", "train.schedule.kind=constant"]


@pytest.fixture(scope="module")
def slurm():
    with running_slurm() as cluster:
        yield cluster


class Pool:
    """A coordinator whose allocations are whole nodes with one slot."""

    def __init__(self, slurm, folder):
        self.home, self.output = folder / "home", folder / "shared $files"
        self.home.mkdir()
        self.vlactl = Vlactl(self.home)
        self.vlactl.environment |= slurm.variables

    def configure(self, **changes):
        settings = {
            "output_dir": str(self.output),
            "slots_per_node": 1,
            "cores_per_node": 4,
            "time_limit_minutes": 60,
            "save_seconds": 30,
            "max_nodes": 2,
            "poll_seconds": 0.3,
        }
        given = {key: value for key, value in (settings | changes).items() if value is not None}
        (self.home / "slurm.yaml").write_text(json.dumps(given))
        return self.vlactl("up", "--port", 0, "--http-port", 0)

    def share(self):
        addresses = ["--host", "127.0.0.1", "--listen", "127.0.0.1"]
        self.vlactl("share", *addresses, "--port", *free_ports(1))

    def start(self, **changes):
        self.configure(**changes)
        self.share()
        return self.vlactl

    def allocations_of(self, status):
        """The ids of those that the job's ranks run in."""
        workers = {worker["name"]: worker["allocation"] for worker in self.vlactl("workers")}
        return [workers[rank["worker"]] for rank in status["ranks"]]

    def await_reason(self, job, text):
        wait_until(lambda: text in (self.vlactl("status", job)["waiting_for"] or ""))

    def train_on(self, job, attempt):
        """Waits for steps of that attempt, and returns its allocations."""
        step = await_step(self.vlactl, job, attempt, 1)["step"]
        return self.allocations_of(await_step(self.vlactl, job, attempt, step + 2))


@pytest.fixture
def pool(slurm, tmp_path):
    pool = Pool(slurm, tmp_path)
    yield pool
    try:
        pool.vlactl("down")
    finally:
        slurm.clear()


def weights(vlactl, job):
    return (Path(vlactl("checkpoints", job)[-1]["path"]) / "model.safetensors").read_bytes()


def assert_unbroken(pool, job, vlactl, data, *settings):
    """Ends the job, and compares it with a run of the same length that nothing disturbs."""
    status = pool.vlactl("cancel", job)
    assert (status["failures"], status["seconds"]["lost_steps"]) == (0, 0)
    kinds = {event["kind"] for event in pool.vlactl("events", job)}
    assert not kinds & {"rank_failed", "worker_lost", "worker_quarantined", "warning"}
    whole = submit_tiny(vlactl, data, *ENDLESS, *settings, f"train.steps={status['step']}")
    vlactl("wait", whole)
    assert weights(pool.vlactl, job) == weights(vlactl, whole)
    losses = [step["loss"] for step in pool.vlactl("metrics", job)]
    assert losses == [step["loss"] for step in vlactl("metrics", whole)]


@pytest.mark.quick
def test_a_job_outlives_scancel(slurm, pool, vlactl, tiny_data):
    job = submit_tiny(pool.start(idle_seconds=0), tiny_data, *ENDLESS, "resources.ranks=1")
    slurm("scancel", *pool.train_on(job, 1))
    pool.train_on(job, 2)
    assert_unbroken(pool, job, vlactl, tiny_data, "resources.ranks=1")
    wait_until(lambda: not slurm.jobs())


def test_a_gang_outlives_allocations_that_end_at_different_times(slurm, pool, vlactl, tiny_data):
    job = submit_tiny(pool.start(), tiny_data, *ENDLESS)
    first, second = pool.train_on(job, 1)
    # Slurm's own warning, which --signal has it send before the limit.
    slurm("scancel", "--batch", "--signal=TERM", first)
    (third,) = set(pool.train_on(job, 2)) - {second}
    soon = datetime.datetime.now() + datetime.timedelta(seconds=30)
    slurm("scontrol", "update", f"JobId={second}", f"EndTime={soon:%Y-%m-%dT%H:%M:%S}")
    assert set(pool.train_on(job, 3)) & {first, second, third} == {third}
    assert_unbroken(pool, job, vlactl, tiny_data)


def test_a_job_outlives_the_time_limit(pool, vlactl, tiny_data):
    pool.start(time_limit_minutes=1, save_seconds=25)
    job = submit_tiny(pool.vlactl, tiny_data, *ENDLESS, "resources.ranks=1")
    (first,) = pool.train_on(job, 1)
    pool.configure()
    assert pool.train_on(job, 2) != [first]
    assert "the end of its allocation" in str(pool.vlactl("events", job))
    assert_unbroken(pool, job, vlactl, tiny_data, "resources.ranks=1")


@pytest.mark.parametrize("partition", ["low", "polite"])
def test_a_job_outlives_preemption(slurm, pool, vlactl, tiny_data, partition):
    pool.start(partition=partition, time_limit_minutes=600, save_seconds=600)
    job = submit_tiny(pool.vlactl, tiny_data, *ENDLESS, "resources.ranks=1")
    pool.train_on(job, 1)
    urgent = slurm.occupy("--partition=high", "--nodes=2", "--exclusive")
    wait_until(lambda: slurm.jobs()[urgent] == "RUNNING")
    pool.await_reason(job, "is pending (")
    slurm("scancel", urgent)
    pool.train_on(job, 2)
    assert_unbroken(pool, job, vlactl, tiny_data, "resources.ranks=1")


def test_allocations_outlive_a_coordinator_but_not_down(slurm, pool, tiny_data):
    foreign = slurm.occupy("--job-name=vlactl-0123456789abcdef-01234567", "--nodelist=n2")
    vlactl = pool.start()
    job, queued = (submit_tiny(vlactl, tiny_data, *ENDLESS, "resources.ranks=1") for _ in "ab")
    (running,) = pool.train_on(job, 1)
    pool.await_reason(queued, "is pending (Resources)")
    before = slurm.jobs()

    worker = vlactl("workers")[0]["pid"]
    variables = Path(f"/proc/{worker}/environ").read_text().split("\0")
    (token,) = (entry for entry in variables if entry.startswith("VLA_TOKEN="))
    secret = token.removeprefix("VLA_TOKEN=").partition(".")[0]
    assert secret not in Path(f"/proc/{worker}/cmdline").read_text()
    assert secret not in slurm("scontrol", "--details", "show", "job", running)
    assert secret not in slurm("scontrol", "write", "batch_script", running, "-")

    os.kill(vlactl("up")["server_pid"], signal.SIGKILL)
    cluster = vlactl("up")
    assert cluster["worker_pid"] is None
    wait_until(lambda: len(vlactl("allocations")["allocations"]) == 2)
    assert pool.train_on(job, 1) == [running]
    assert slurm.jobs() == before
    with urllib.request.urlopen(cluster["http_url"] + "/metrics") as response:
        assert b'vla_slurm_allocations{state="pending"} 1\n' in response.read()

    os.kill(cluster["server_pid"], signal.SIGKILL)
    vlactl("down")
    wait_until(lambda: list(slurm.jobs()) == [foreign])
    assert "vlactl-" not in (pool.home / "tokens.json").read_text()
    vlactl("up")
    pool.train_on(job, 2)
    status = vlactl("status", job)
    assert (status["failures"], status["seconds"]["lost_steps"]) == (0, 0)


def test_an_ended_job_is_evaluated_and_removed_with_no_worker_up(slurm, pool, tiny_data):
    vlactl = pool.start(idle_seconds=0, slots_per_node=2)
    job = submit_tiny(vlactl, tiny_data, "train.steps=3")
    folder = Path(vlactl("wait", job)["checkpoint_dir"])
    assert folder.parent == pool.output
    wait_until(lambda: not slurm.jobs())
    assert vlactl("eval", job, "--wait")["state"] == "succeeded"
    wait_until(lambda: not slurm.jobs() and not vlactl("workers"))
    logs = set((pool.output / "slurm-logs").iterdir())
    vlactl("rm", job)
    assert not folder.exists()
    assert set((pool.output / "slurm-logs").iterdir()) == logs
    wait_until(lambda: "vlactl-" not in str(vlactl("tokens")))


def test_a_command_job_saves_at_scancel(slurm, pool, tmp_path):
    trainer = tmp_path / "trainer.py"
    trainer.write_text(
        "import signal, sys\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])\n"
        "step = int(open(sys.argv[1]).read()) if sys.argv[2:] else 0\n"
        "while not signal.sigtimedwait([signal.SIGTERM], 0.05):\n"
        "    step += 1\n"
        "    print('step', step, 'loss', 1 / step, flush=True)\n"
        "open(f'{sys.argv[1]}-{step}', 'w').write(str(step))\n"
        "print('saved', step, f'{sys.argv[1]}-{step}', flush=True)\n"
    )
    command = {
        "run": [sys.executable, str(trainer), "{job_dir}/saved"],
        "resume": [sys.executable, str(trainer), "{checkpoint}", "again"],
        "patterns": [
            r"step (?P<step>\d+) loss (?P<loss>\S+)",
            r"saved (?P<step>\d+) (?P<checkpoint>.+)",
        ],
    }
    (tmp_path / "job.yaml").write_text(json.dumps({"command": command}))
    job = pool.start()("submit", tmp_path / "job.yaml")["id"]
    slurm("scancel", *pool.train_on(job, 1))
    pool.train_on(job, 2)
    status = pool.vlactl("status", job)
    assert status["checkpoint_step"] and status["failures"] == 0


def test_a_worker_has_the_cores_that_it_was_given(pool, tiny_data):
    vlactl = pool.start(cores_per_node=1)
    job = submit_tiny(vlactl, tiny_data, *ENDLESS, "resources={ranks: 1, threads: null}")
    pool.train_on(job, 1)
    assert [slot["cores"] for slot in vlactl("workers")[0]["slots"]] == [1]
    assert vlactl("status", job)["job"]["resources"]["threads"] == 1


def test_a_worker_has_the_gpus_that_it_was_given(slurm, pool, tiny_data, tmp_path):
    listing = "".join(f"{number}, GPU-fake{number}, 1000, Fake\\n" for number in range(4))
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{listing}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    pool.vlactl.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    slurm.occupy("--gres=gpu:1", "--nodelist=n1")
    wait_until(lambda: set(slurm.jobs().values()) == {"RUNNING"})
    shape = {"slots_per_node": None, "gpus_per_node": 2, "cores_per_node": 2}
    vlactl = pool.start(**shape, sbatch_args=["--exclude=n2"])
    submit_tiny(vlactl, tiny_data)
    # A build without CUDA says what it was given, and then ends.
    logs = pool.output / "slurm-logs"
    found = wait_until(lambda: [log for log in logs.glob("*") if "from Slurm" in log.read_text()])
    assert "2 GPUs GPU-fake1 GPU-fake2\n" in found[0].read_text()


def test_a_waiting_job_says_what_is_wrong(slurm, pool, tiny_data):
    pool.configure(partition="missing")
    job = submit_tiny(pool.vlactl, tiny_data, *ENDLESS, "resources.ranks=1")
    pool.await_reason(job, "`vlactl share --host HOST`")
    pool.share()
    pool.await_reason(job, "invalid partition specified")
    assert "sbatch failed" in pool.vlactl("allocations")["error"]

    pool.vlactl.environment["VLA_CACHE_GB"] = "lots"
    pool.configure()
    pool.await_reason(job, 'ends with "VLA_CACHE_GB is')

    pool.vlactl("cancel", job)
    large = submit_tiny(pool.vlactl, tiny_data, "resources.ranks=3")
    pool.await_reason(large, "can never run it: it needs 3 slots")
    wait_until(lambda: pool.vlactl("allocations") == {"allocations": [], "error": None})
    assert not slurm.jobs()
    assert "local_worker" in pool.vlactl.refusal("up", "--slots", 1)


@pytest.mark.quick
def test_a_worker_with_no_coordinator_runs_out_of_patience(tmp_path):
    command = [BUILD / "bin/vla-worker", "--name=alone", "--patience=0.1"]
    environment = Vlactl(tmp_path).environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "no coordinator has answered" in done.stderr
