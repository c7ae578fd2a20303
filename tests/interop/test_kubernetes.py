"""A real API server admits deploy/kubernetes, and the pods that it yields run in sandboxes."""

import base64
import contextlib
import json
import os
import re
import secrets
import socket
import subprocess

import pytest
from conftest import wait_until
from deployed import (
    await_workers,
    check_grace,
    client_in,
    copy_deploy,
    finish_with_no_step_lost,
    in_image,
    size_in_bytes,
    start_training,
)
from sandbox import Network, need

PODS = ["coordinator-0", "worker-0", "worker-1"]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class Kubernetes:
    """etcd, the API server and the controllers that make pods, on loopback. It has no nodes."""

    def __init__(self, folder, request):
        self.folder, self.request = folder, request
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.environment["KUBECONFIG"] = str(folder / "kubeconfig")
        self.manifests = copy_deploy(folder, "kubernetes/base/secrets") / "kubernetes"
        port, *etcd_ports = free_ports(3)
        clients, peers = (f"http://127.0.0.1:{number}" for number in etcd_ports)
        self.start(
            "etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        token = secrets.token_hex()
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        # Any pair will do for signing service accounts' tokens.
        pair = self.manifests / "base/secrets"
        self.start(
            "kube-apiserver",
            f"--etcd-servers={clients}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=198.51.100.0/24",
            "--service-account-issuer=test",
            f"--service-account-key-file={pair}/certificate.pem",
            f"--service-account-signing-key-file={pair}/key.pem",
        )
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        wait_until(lambda: self.run("get", "--raw=/readyz").returncode == 0)
        self.start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=statefulset,serviceaccount",
        )

    def start(self, *command):
        with (self.folder / f"{command[0]}.log").open("w") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stderr=log)
        self.request.addfinalizer(process.wait)
        self.request.addfinalizer(process.kill)

    def run(self, *arguments, text=None):
        command = ["kubectl", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, input=text, capture_output=True, text=True
        )

    def apply(self, overlay, *flags, edit=lambda text: text):
        built = self.run("kustomize", self.manifests / overlay)
        assert (built.returncode, built.stderr) == (0, "")
        strictly = ["--validate=strict", "--warnings-as-errors"]
        return self.run("apply", *strictly, *flags, "--filename=-", text=edit(built.stdout))

    def get(self, kind):
        listed = json.loads(self.run("get", kind, "--namespace=vlactl", "--output=json").stdout)
        return {item["metadata"]["name"]: item for item in listed["items"]}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory, request):
    programs = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]
    need("the packages of env/deploy.yml", *programs)
    cluster = Kubernetes(tmp_path_factory.mktemp("kubernetes"), request)
    applied = cluster.apply("cuda")
    assert (applied.returncode, applied.stderr) == (0, "")
    # Pod Security has admitted each.
    wait_until(lambda: sorted(cluster.get("pods")) == PODS)
    return cluster


def selected(kubernetes, labels):
    pods = kubernetes.get("pods").items()
    return [name for name, pod in pods if labels.items() <= pod["metadata"]["labels"].items()]


def port_number(container, name):
    return {port["name"]: port["containerPort"] for port in container["ports"]}[name]


def start_pod(kubernetes, network, pod):
    spec = pod["spec"]
    [container] = spec["containers"]
    assert "command" not in container
    variables = {}
    for variable in container["env"]:
        path = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
        value = pod["metadata"][path.removeprefix("metadata.")] if path else variable["value"]
        variables[variable["name"]] = value
    arguments = [re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], a) for a in container["args"]]
    service = in_image(spec["hostname"], arguments, variables)
    context = spec["securityContext"]
    group = context["fsGroup"]
    service.rules |= {"user": context["runAsUser"], "groups": [context["runAsGroup"], group]}
    service.stop_seconds = spec["terminationGracePeriodSeconds"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    for mount in container["volumeMounts"]:
        volume, path = volumes[mount["name"]], mount["mountPath"]
        if claim := volume.get("persistentVolumeClaim"):
            assert claim["claimName"] in kubernetes.get("persistentvolumeclaims")
            service.writable[path] = network.volume(claim["claimName"], 0, group, 0o2775)
        elif secret := volume.get("secret"):
            service.readable[path] = network.volume(secret["secretName"], 0, group)
            for name, text in kubernetes.get("secrets")[secret["secretName"]]["data"].items():
                file = service.readable[path] / name
                file.write_bytes(base64.b64decode(text))
                os.chown(file, 0, group)
                file.chmod(secret["defaultMode"])
        else:
            service.tmpfs[path] = size_in_bytes(volume["emptyDir"].get("sizeLimit", "1Gi"))
    return network.start(service)


def test_both_overlays_pass_and_faulty_ones_do_not(kubernetes):
    applied = kubernetes.apply("cpu", "--dry-run=server")
    assert (applied.returncode, applied.stderr) == (0, "")
    for right, wrong, complaint in [
        ("readinessProbe", "readynessProbe", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ]:
        refused = kubernetes.apply(
            "cpu", "--dry-run=server", edit=lambda text, a=right, b=wrong: text.replace(a, b)
        )
        assert refused.returncode != 0
        assert complaint in refused.stderr


def test_workers_have_gpus_and_only_their_own_secret(kubernetes):
    spec = kubernetes.get("pods")["worker-0"]["spec"]
    assert spec["containers"][0]["image"] == "vlactl:cuda"
    assert spec["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] == "1"
    [name] = [volume["secret"]["secretName"] for volume in spec["volumes"] if "secret" in volume]
    assert list(kubernetes.get("secrets")[name]["data"]) == ["worker.token"]


def test_only_workers_may_reach_workers(kubernetes):
    policies = kubernetes.get("networkpolicies")
    workers = policies["worker"]["spec"]
    assert selected(kubernetes, workers["podSelector"]["matchLabels"]) == PODS[1:]
    assert workers["ingress"] == [{"from": [{"podSelector": workers["podSelector"]}]}]
    coordinator = policies["coordinator"]["spec"]
    assert selected(kubernetes, coordinator["podSelector"]["matchLabels"]) == PODS[:1]
    open_to_all = [
        rule["ports"][0]["port"] for rule in coordinator["ingress"] if "from" not in rule
    ]
    assert open_to_all == ["grpc"]


def test_a_gang_across_pods_outlives_the_eviction_of_each(kubernetes, tmp_path, request):
    pods = kubernetes.get("pods")
    names = {name: [] for name in pods}
    service = kubernetes.get("services")["coordinator"]["spec"]
    [behind] = selected(kubernetes, service["selector"])
    names[behind] = ["coordinator", "coordinator.vlactl"]
    for port in service["ports"]:
        assert (
            port_number(pods[behind]["spec"]["containers"][0], port["targetPort"]) == port["port"]
        )
    network = Network(tmp_path, request, names)

    def probe(name, kind):
        [container] = pods[name]["spec"]["containers"]
        asked = container[f"{kind}Probe"]["httpGet"]
        return network.get(name, port_number(container, asked["port"]), asked["path"])[0]

    def await_probes(name):
        for kind in ("startup", "liveness", "readiness"):
            wait_until(lambda kind=kind: probe(name, kind) == 200)

    coordinator, worker, _ = (start_pod(kubernetes, network, pods[name]) for name in PODS)
    check_grace(worker.service)
    for name in PODS:
        await_probes(name)
    vlactl = client_in(coordinator)
    await_workers(vlactl, set(PODS[1:]))
    status = start_training(vlactl, ranks=3)
    assert {rank["worker"] for rank in status["ranks"]} == set(PODS[1:])
    assert "service manager" in coordinator.run("vlactl", "down").stderr
    assert "role worker" in worker.run("vlactl", "jobs").stderr

    # An orphan is reaped.
    orphan = worker.run("sh", "-c", "sleep 0.1 >/dev/null 2>&1 & echo $!").stdout.strip()
    wait_until(lambda: worker.run("test", "-e", f"/proc/{orphan}").returncode == 1)

    coordinator.stop()
    wait_until(lambda: probe("worker-0", "readiness") == 503)
    assert probe("worker-0", "liveness") == 200
    coordinator.start()
    for name in PODS:
        await_probes(name)

    before = vlactl("status", status["id"])["step"]
    worker.stop()
    worker.start()
    finish_with_no_step_lost(vlactl, status["id"], before)
    assert sorted(row["name"] for row in vlactl("workers")) == PODS[1:]
    assert vlactl("token", "create", "someone")["server"] == "coordinator.vlactl:7452"
