"""A real Prometheus scrapes a live job, with the configuration of deploy/."""

import json
import os
import re
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request

import pytest
from conftest import ROOT, Vlactl, submit_tiny, wait_until

pytestmark = [
    pytest.mark.quick,
    pytest.mark.skipif(not shutil.which("promtool"), reason="needs prometheus and promtool"),
]

DEPLOY = ROOT / "deploy"
NVIDIA_SMI = """#!/bin/sh
case $1 in *utilization*) echo '0, 87, 20480, 81559' ;; esac
"""


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read()


def test_promtool_accepts_the_configuration_and_every_alert_fires():
    subprocess.run(
        ["promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"], check=True
    )
    subprocess.run(
        ["promtool", "test", "rules", ROOT / "tests/interop/alerts_test.yml"], check=True
    )


def test_every_panel_has_data(tmp_path, tiny_data, request):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    vlactl = Vlactl(tmp_path / "home")
    vlactl.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    request.addfinalizer(lambda: vlactl("down"))
    http_url = vlactl("up", "--port", "0", "--http-port", "0")["http_url"]
    job = submit_tiny(vlactl, tiny_data, "train.steps=1e8", 'name=a "b"\n\\')
    vlactl("eval", job, "--wait")

    metrics = get(f"{http_url}/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)
    names = set(re.findall(r"# TYPE (\w+)", metrics.decode()))
    alerting = set(re.findall(r"vla_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert alerting - names == {"vla_slurm_failing"}, "only a cluster with a pool has that one"
    documented = (ROOT / "docs/monitoring.md").read_text()
    assert {name for name in names if f"`{name}`" not in documented} == set()

    config = shutil.copytree(DEPLOY / "prometheus", tmp_path / "config") / "prometheus.yml"
    text = config.read_text().replace("15s", "1s")
    config.write_text(text.replace("127.0.0.1:7451", http_url.removeprefix("http://")))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [f"--config.file={config}", f"--web.listen-address={address}"]
    prometheus = subprocess.Popen(["prometheus", *flags], cwd=tmp_path)
    request.addfinalizer(prometheus.wait)
    request.addfinalizer(prometheus.kill)

    def query(expression):
        expression = expression.replace("$job", job).replace("$__rate_interval", "1m")
        url = f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}"
        return json.loads(get(url))["data"]["result"]

    def has_scraped_twice():
        try:
            return query("count_over_time(vla_job_step[1m]) > 1")
        except OSError:
            return False

    wait_until(has_scraped_twice)
    dashboard = json.loads((DEPLOY / "grafana/dashboards/vlactl.json").read_text())
    queries = [t["expr"] for panel in dashboard["panels"] for t in panel.get("targets", [])]
    assert len(queries) > 20
    assert [expression for expression in queries if not query(expression)] == []
    assert query("vla_gpu_utilization_ratio")[0]["value"][1] == "0.87"
    assert query("vla_job_info")[0]["metric"]["name"] == 'a "b"\n\\'
    assert query("ALERTS") == []
