"""What the tests of deploy/ share: the image's settings, and the life of a cluster."""

import json
import re
import shlex
import shutil
import subprocess

from conftest import BUILD, ROOT, wait_until
from sandbox import EXAMPLES, Service

JOB = [
    "data.datasets.0.path=/srv/vlactl/data",
    "data.validation_fraction=0.25",
    "model.act.backbone_width=8",
    "train={steps: 1e8, batch_size: 3, micro_batch_size: 1}",
    "checkpoint.every_steps=1e8",
    "evaluation=null",
    "resources.threads=1",
]


def copy_deploy(folder, secrets):
    """A copy of deploy/, with new secrets at that path in it."""
    ignore = shutil.ignore_patterns("secrets", ".env")
    copy = shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=ignore)
    subprocess.run([BUILD / "bin/vla-server", "--make_secrets", copy / secrets], check=True)
    return copy


def in_image(host, arguments, environment):
    """The service that the Dockerfile's last stage makes of these."""
    text = (ROOT / "deploy/container/Dockerfile").read_text().replace("\\\n", " ")
    image = dict(re.findall(r"^([A-Z]+) (.*)", text.split("\nFROM ")[-1], re.MULTILINE))
    user, group = map(int, image["USER"].split(":"))
    return Service(
        host,
        json.loads(image["ENTRYPOINT"]) + arguments,
        dict(word.split("=", 1) for word in shlex.split(image["ENV"])) | environment,
        {"user": user, "groups": [group], "folder": image["WORKDIR"]},
    )


def size_in_bytes(text):
    return int(text.removesuffix("Gi")) << 30


def check_grace(service):
    [grace] = [word.removeprefix("--grace=") for word in service.command if "--grace=" in word]
    assert service.stop_seconds >= int(grace) + 10


def client_in(sandbox, *prefix, **environment):
    """Runs vlactl there, and returns its JSON."""

    def vlactl(*arguments):
        done = sandbox.run(*prefix, "vlactl", *arguments, "--json", **environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return vlactl


def await_workers(vlactl, names):
    wait_until(lambda: {w["name"] for w in vlactl("workers") if w["state"] == "ready"} == names)


def await_step(vlactl, job, attempt, step):
    def reached():
        status = vlactl("status", job)
        assert status["state"] != "failed", status["error"]
        running = status["state"] == "running" and status["attempt"] == attempt
        return running and status["step"] >= step and status

    return wait_until(reached)


def start_training(vlactl, ranks):
    """An endless job that saves only when told to. Returns its status after some steps."""
    vlactl("simulate", "--to", "/srv/vlactl/data", "--episodes", 4)
    settings = [word for key in [*JOB, f"resources.ranks={ranks}"] for word in ("--set", key)]
    status = await_step(
        vlactl, vlactl("submit", f"{EXAMPLES}/tabletop.yaml", *settings)["id"], 1, 5
    )
    assert status["checkpoint_dir"] == f"/srv/vlactl/jobs/{status['id']}"
    return status


def finish_with_no_step_lost(vlactl, job, before):
    """For a job whose worker was stopped after step `before`, and has been started again."""
    await_step(vlactl, job, 2, before + 5)
    assert vlactl("checkpoints", job)[0]["step"] >= before
    vlactl("pause", job)
    wait_until(lambda: vlactl("status", job)["state"] == "paused")
    last = vlactl("status", job)["step"] + 3
    vlactl("resume", job, "--set", f"train.steps={last}")
    status = vlactl("wait", job)
    assert [row["step"] for row in vlactl("metrics", job)] == list(range(1, last + 1))
    assert status["seconds"]["lost_steps"] == 0
    kinds = {event["kind"] for event in vlactl("events", job)}
    assert not kinds & {"rank_failed", "worker_lost", "warning"}
    assert vlactl("eval", job, "--wait")["state"] == "succeeded"
