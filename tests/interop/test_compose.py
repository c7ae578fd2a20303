"""Compose reads deploy/compose, and its services run in sandboxes."""

import json
import os
import re
import subprocess
import urllib.parse

import pytest
import yaml
from conftest import wait_until
from deployed import (
    await_workers,
    check_grace,
    client_in,
    copy_deploy,
    finish_with_no_step_lost,
    in_image,
    start_training,
)
from sandbox import Network, Service, need

NOBODY = 65534


@pytest.fixture
def folder(tmp_path):
    need("the packages of env/deploy.yml", "docker-compose")
    return copy_deploy(tmp_path, "compose/secrets") / "compose"


def read_project(folder, *files, **variables):
    flags = [word for file in ("compose.yaml", *files) for word in ("--file", file)]
    # `config` needs no engine, and gets none.
    alone = {"PATH": os.environ["PATH"], "HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/no"}
    command = ["docker-compose", *flags, "config", "--format=json"]
    done = subprocess.run(command, cwd=folder, env=alone | variables, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def start(network, project, name):
    spec = project["services"][name]
    if name == "prometheus":
        # As its image has it.
        rules = {"user": NOBODY, "groups": [NOBODY], "folder": "/prometheus"}
        service = Service(name, ["prometheus", *spec["command"]], {"PATH": "/sbin"}, rules)
    else:
        service = in_image(spec.get("hostname", name), spec["command"], spec.get("environment", {}))
    user = service.rules["user"]
    for mount in spec["volumes"]:
        if mount["type"] == "volume":
            service.writable[mount["target"]] = network.volume(mount["source"], user, user)
        else:
            service.readable[mount["target"]] = mount["source"]
    for secret in spec["secrets"]:
        service.readable[secret["target"]] = project["secrets"][secret["source"]]["file"]
    service.tmpfs = dict.fromkeys(spec["tmpfs"], 1 << 30)
    if name == "worker":
        service.tmpfs["/dev/shm"] = int(spec["shm_size"])
        minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", spec["stop_grace_period"]).groups()
        service.stop_seconds = 60 * int(minutes) + int(seconds)
        check_grace(service)
    return network.start(service)


def await_health(project, sandbox):
    _, *check = project["services"][sandbox.service.host]["healthcheck"]["test"]
    wait_until(lambda: sandbox.run(*check).returncode == 0)


def test_the_variants_are_valid_and_publish_only_on_loopback(folder):
    services = read_project(folder, "compose.cuda.yaml")["services"]
    [gpus] = services["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert gpus["capabilities"] == ["gpu"]
    assert services["worker"]["image"] == services["coordinator"]["image"] == "vlactl:cuda"
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not services["worker"]["networks"].keys() & services["prometheus"]["networks"].keys()

    chosen = {"VLA_HOST": "lab.example.com", "VLA_PUBLISH": "0.0.0.0", "VLA_SHARED": "/mnt/lab"}
    coordinator = read_project(folder, **chosen)["services"]["coordinator"]
    assert "--share=lab.example.com:7452" in coordinator["command"]
    assert [port["target"] for port in coordinator["ports"] if port["host_ip"] == "0.0.0.0"] == [
        7452
    ]
    assert ("bind", "/mnt/lab") in [(v["type"], v["source"]) for v in coordinator["volumes"]]


def test_grafana_finds_its_dashboard_and_prometheus(folder):
    grafana = read_project(folder)["services"]["grafana"]
    mounts = {mount["target"]: folder / mount["source"] for mount in grafana["volumes"]}
    provisioning = "/etc/grafana/provisioning"
    providers = yaml.safe_load((mounts[f"{provisioning}/dashboards"] / "vlactl.yml").read_text())
    path = providers["providers"][0]["options"]["path"]
    dashboards = mounts[os.path.normpath(path.replace("$GF_PATHS_PROVISIONING", provisioning))]
    sources = yaml.safe_load(mounts[f"{provisioning}/datasources/vlactl.yml"].read_text())
    [source] = sources["datasources"]
    assert source["uid"] in (dashboards / "vlactl.json").read_text()
    assert source["url"] == "http://prometheus:9090"


def test_a_job_is_scraped_and_outlives_a_restart_of_everything(folder, tmp_path, request):
    need("Debian's prometheus", "prometheus")
    project = read_project(folder)
    config = folder / "prometheus.yml"
    config.write_text(config.read_text().replace("15s", "1s"))
    network = Network(tmp_path, request, {"coordinator": [], "worker": [], "prometheus": []})
    coordinator, worker, _ = (start(network, project, name) for name in network.addresses)
    await_health(project, coordinator)
    await_health(project, worker)
    vlactl = client_in(coordinator)
    await_workers(vlactl, {"worker"})
    job = start_training(vlactl, ranks=2)["id"]

    assert network.get("coordinator", 7451, "/metrics")[0] == 401
    query = "/api/v1/query?query=" + urllib.parse.quote("vla_job_step > 0")
    wait_until(lambda: job in network.get("prometheus", 9090, query)[1])
    assert "VlaJobStalled" in network.get("prometheus", 9090, "/api/v1/rules")[1]

    before = vlactl("status", job)["step"]
    assert "coordinator" in project["services"]["worker"]["depends_on"]
    worker.stop()
    coordinator.stop()
    coordinator.start()
    await_health(project, coordinator)
    worker.start()
    finish_with_no_step_lost(vlactl, job, before)
    assert [row["name"] for row in vlactl("workers")] == ["worker"]
