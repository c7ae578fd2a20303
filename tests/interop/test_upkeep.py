"""`version`, `doctor` and `backup`, and peers of other versions."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from conftest import BUILD, Vlactl, submit_tiny, wait_until
from installations import RELEASE, in_namespaces, run

pytestmark = pytest.mark.quick
VLACTL = BUILD / "bin/vlactl"
SAVE_OFTEN = ["checkpoint.every_steps=10", "checkpoint.keep=1000", "resources.ranks=1"]


def call(vlactl, method, token=None, **announced):
    """With an empty request, as a client that knows nothing of the project."""
    cluster = vlactl("up")
    token = token or Path(cluster["token_file"]).read_text().strip()
    metadata = [("vla-" + key.replace("_", "-"), value) for key, value in announced.items()]
    metadata.append(("authorization", "Bearer " + token))
    with grpc.insecure_channel(cluster["address"], [("grpc.enable_http_proxy", 0)]) as channel:
        return channel.unary_unary("/vla.v1.Coordinator/" + method)(b"", metadata=metadata)


@contextlib.contextmanager
def coordinator_with(**methods):
    """Yields the address of a stand-in that has only these calls."""
    server = grpc.server(ThreadPoolExecutor(2))
    for service in ("vla.v1.Coordinator", "vla.v1.WorkerService"):
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


def test_version_names_the_build_and_the_coordinator(vlactl, tmp_path):
    report = vlactl("version")
    assert report["release"] == report["coordinator"]["release"] == RELEASE
    assert report["coordinator"]["compatible"]
    assert report["flavour"] == (BUILD / ".flavour").read_text().strip()
    assert report["libtorch"].startswith("2.") and report["checkpoint_format"] == 1
    with contextlib.closing(sqlite3.connect(Path(vlactl("up")["home"]) / "state.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (report["database_format"],)
    assert [worker["release"] for worker in vlactl("workers")] == [RELEASE]
    for program in ("vlactl", "vla-server", "vla-worker"):
        assert run(BUILD / "bin" / program, "--version").stdout == f"{program} {RELEASE}\n"
    assert "not running" in run(VLACTL, "version", VLA_HOME=tmp_path / "none").stdout


@pytest.mark.parametrize(
    ("protocol", "oldest", "verdict"), [("0", "0", "too old"), ("900", "899", "too new")]
)
def test_an_incompatible_client_is_told_both_versions(vlactl, protocol, oldest, verdict):
    announced = {"release": "7.7.7", "protocol": protocol, "oldest_protocol": oldest}
    with pytest.raises(grpc.RpcError) as refusal:
        call(vlactl, "ListJobs", **announced)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    for part in ("this client, release 7.7.7", verdict, RELEASE, "Install the coordinator's"):
        assert part in refusal.value.details()
    assert RELEASE.encode() in call(vlactl, "GetVersion", **announced)


def test_other_clients_are_let_in(vlactl):
    assert RELEASE.encode() in call(vlactl, "ListWorkers")
    assert RELEASE.encode() in call(vlactl, "ListWorkers", protocol="900", oldest_protocol="1")
    worker = vlactl("token", "create", "asks-version", "--role", "worker")["token"]
    assert RELEASE.encode() in call(vlactl, "GetVersion", worker)
    with pytest.raises(grpc.RpcError, match="must be whole numbers"):
        call(vlactl, "ListWorkers", protocol="one")


def test_a_refused_worker_says_why_and_exits(vlactl, tmp_path):
    """A relay makes the real worker look like a later one to the real coordinator."""
    address, announced = vlactl("up")["address"], {}

    def relay(requests, context):
        announced.update(context.invocation_metadata())
        later = announced | {"vla-protocol": "900", "vla-oldest-protocol": "900"}
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            attach = channel.stream_stream("/vla.v1.WorkerService/Attach")
            try:
                yield from attach(requests, metadata=list(later.items()))
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

    token = vlactl("token", "create", "later", "--role", "worker")["token"]
    with coordinator_with(Attach=grpc.stream_stream_rpc_method_handler(relay)) as server:
        worker = [BUILD / "bin/vla-worker", "--server", server, "--name", "later"]
        done = run(*worker, code=1, VLA_TOKEN=token, VLA_HOME=tmp_path)
    assert announced["vla-release"] == RELEASE
    assert f"this worker, release {RELEASE} (protocol 900), is too new" in done.stderr
    assert "later" not in [worker["name"] for worker in vlactl("workers")]


def test_the_client_reports_a_coordinator_of_another_version(tmp_path):
    announced = {}

    def version(_, context):
        announced.update(context.invocation_metadata())
        return b"\x0a\x057.7.7\x10\x09\x18\x08"  # Protocol 9, and at least 8.

    with coordinator_with(GetVersion=grpc.unary_unary_rpc_method_handler(version)) as server:
        remote = {"VLA_SERVER": server, "VLA_TOKEN": "any", "VLA_HOME": tmp_path}
        assert "is too old for the coordinator" in run(VLACTL, "version", **remote).stdout
        assert announced["vla-protocol"] == "1"
        found = doctor(with_engine(tmp_path), code=1, **remote)["coordinator"]
        assert found["result"] == "fault" and "7.7.7" in found["finding"]


def doctor(*command, code=0, **environment):
    report = json.loads(run(*command, "doctor", "--json", code=code, **environment).stdout)
    for check in report["checks"]:
        assert bool(check["remedy"]) == (check["result"] in ("warning", "fault")), check
    assert (report["faults"] > 0) == (code == 1)
    return {check["name"]: check for check in report["checks"]}


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def with_engine(folder, flavour="cpu", **answers):
    """A vlactl beside a vla-rank that answers at once. `answers` are its commands' scripts."""
    answers = {"version": f"""echo '{{"flavour": "{flavour}"}}'"""} | answers
    cases = "".join(f"{command}) {body};;\n" for command, body in answers.items())
    script(folder / "vla-rank", f"case $1 in\n{cases}*) echo '{{}}';;\nesac")
    for program in ("vla-server", "vla-worker", "vla-command"):
        (folder / program).symlink_to(BUILD / "bin" / program)
    return shutil.copy(VLACTL, folder)


def test_doctor_passes_a_sound_machine_and_leaves_nothing(tmp_path):
    checks = doctor(VLACTL, VLA_HOME=tmp_path / "not/yet")
    for name in ("programs", "collective", "decoders"):
        assert checks[name]["result"] == "ok", checks[name]
    assert checks["decoders"]["finding"] == "decoded AV1, H.264, HEVC, MPEG-4, PNG, JPEG"
    assert list(tmp_path.iterdir()) == []


def test_doctor_finds_nfs_a_missing_decoder_and_a_disk_that_cannot_sync(tmp_path):
    source = """
        #include <dlfcn.h>
        #include <errno.h>
        #include <sys/vfs.h>
        int statfs(const char* path, struct statfs* disk) { disk->f_type = 0x6969; return 0; }
        int fsync(int fd) { errno = EIO; return -1; }
        int fdatasync(int fd) { return fsync(fd); }
        void* avcodec_find_decoder(int id) {
          void* (*real)(int) = dlsym(RTLD_NEXT, "avcodec_find_decoder");
          return id == 173 /* HEVC */ ? 0 : real(id);
        }"""
    (tmp_path / "faults.c").write_text(source)
    gcc = Path((BUILD / ".prefix").read_text().strip()) / "bin/gcc"
    run(gcc, "-D_GNU_SOURCE", "-shared", "-fPIC", "faults.c", "-o", "faults.so", cwd=tmp_path)
    checks = doctor(VLACTL, code=1, VLA_HOME=tmp_path, LD_PRELOAD=tmp_path / "faults.so")
    faults = {
        name: check["finding"] for name, check in checks.items() if check["result"] == "fault"
    }
    assert faults.keys() == {"state_folder", "disk_write", "decoders"}
    assert "is on NFS" in faults["state_folder"] and "Input/output" in faults["disk_write"]
    assert faults["decoders"].startswith("HEVC: ") and "AV1:" not in faults["decoders"]


def test_doctor_finds_full_disks_and_ranks_that_cannot_meet(tmp_path):
    """A new network namespace has its loopback interface down."""
    mounts = f"mount -t tmpfs -o size=64k none {tmp_path}; mount -t tmpfs -o size=64m none /dev/shm"
    checks = doctor(*in_namespaces(mounts, "--net"), VLACTL, code=1, VLA_HOME=tmp_path)
    results = {name: check["result"] for name, check in checks.items()}
    assert results["collective"] == results["disk_write"] == results["disk_space"] == "fault"
    assert results["shared_memory"] == results["state_folder"] == "warning"


def test_doctor_finds_missing_programs(tmp_path):
    checks = doctor(shutil.copy(VLACTL, tmp_path), code=1, VLA_HOME=tmp_path)
    assert "vla-rank" in checks["programs"]["finding"]
    assert checks["collective"]["result"] == "skipped"


TWO_GPUS = "echo 580.65; echo 580.65"


@pytest.mark.parametrize(
    ("flavour", "smi", "gpus", "check", "result", "finding"),
    [
        ("cuda", TWO_GPUS, """echo '{"gpus": 2}'""", "collective", "ok", "NCCL"),
        ("cuda", TWO_GPUS, """echo '{"gpus": 1}'""", "gpus", "fault", "1 of 2 GPUs"),
        ("cuda", TWO_GPUS, "echo 'GPU 1: ECC error'; exit 1", "gpus", "fault", "GPU 1: ECC"),
        ("cuda", "echo 535.104", """echo '{"gpus": 0}'""", "driver", "fault", "too old"),
        ("cuda", "echo version mismatch; exit 18", "exit 1", "driver", "fault", "mismatch"),
        ("cpu", TWO_GPUS, "exit 1", "gpus", "warning", "cannot use"),
    ],
)
def test_doctor_judges_drivers_and_gpus(tmp_path, flavour, smi, gpus, check, result, finding):
    script(tmp_path / "nvidia-smi", smi)
    found = doctor(
        *("env", "-u", "CUDA_VISIBLE_DEVICES", with_engine(tmp_path, flavour, gpus=gpus)),
        code=int(result == "fault"),
        VLA_HOME=tmp_path,
        PATH=f"{tmp_path}:{os.environ['PATH']}",
    )[check]
    assert found["result"] == result and finding in found["finding"]


def test_a_backup_made_during_training_restores(tmp_path, tiny_data):
    home, file = tmp_path / "home", tmp_path / "a backup's.db"
    vlactl = Vlactl(home)
    vlactl("up", "--port", "0", "--http-port", "0")
    try:
        job = submit_tiny(vlactl, tiny_data, "train.steps=100000", *SAVE_OFTEN)
        wait_until(lambda: vlactl("checkpoints", job))
        before = vlactl("status", job)["step"]
        made = vlactl("backup", file)
        assert (made["jobs"], made["live"], made["bytes"]) == (1, True, file.stat().st_size)
        assert file.stat().st_mode & 0o777 == 0o600
        with contextlib.closing(sqlite3.connect(file)) as copy:
            count, last = copy.execute("SELECT count(*), max(step) FROM steps").fetchone()
            assert copy.execute("SELECT step FROM jobs").fetchall() == [(last,)]
            kept = [Path(path) for (path,) in copy.execute("SELECT path FROM checkpoints")]
        assert count == last >= before
        assert sorted(tmp_path.iterdir()) == [file, home]
        assert vlactl("status", job)["attempt"] == 1 and kept

        vlactl("down")
        losses = history(home / "state.db")
        for part in home.glob("state.db*"):
            part.unlink()
        shutil.copy(file, home / "state.db")
        vlactl("up")
        wait_until(lambda: vlactl("status", job)["step"] > len(losses) + 20)
        assert [step["loss"] for step in vlactl("metrics", job)][: len(losses)] == losses
    finally:
        vlactl("down")


def history(database):
    with contextlib.closing(sqlite3.connect(database)) as opened:
        return [loss for (loss,) in opened.execute("SELECT loss FROM steps ORDER BY step")]


def test_backup_refuses_what_would_do_harm(vlactl, tmp_path):
    cluster, file = vlactl("up"), tmp_path / "copy.db"
    file.write_text("precious")
    assert "--force" in vlactl.refusal("backup", file)
    assert "not a plain file" in vlactl.refusal("backup", tmp_path, "--force")
    assert "no folder" in vlactl.refusal("backup", tmp_path / "none/copy.db")
    assert "another folder" in vlactl.refusal("backup", cluster["home"] + "/state.db", "--force")
    token = vlactl("token", "create", "no-admin")["token"]
    remote = {"VLA_SERVER": cluster["address"], "VLA_TOKEN": token}
    assert "role user" in run(VLACTL, "backup", file, "--force", code=1, **remote).stderr
    assert file.read_text() == "precious"

    vlactl("backup", file, "--force")
    whole = file.read_bytes()
    cut = grpc.unary_stream_rpc_method_handler(lambda *_: iter([b"\x0a\x80\x20" + whole[:4096]]))
    with coordinator_with(BackUp=cut) as server:
        done = run(VLACTL, "backup", file, "--force", code=1, VLA_SERVER=server, VLA_TOKEN="any")
    assert "damaged" in done.stderr
    assert file.read_bytes() == whole and list(tmp_path.iterdir()) == [file]


def test_backup_of_a_killed_coordinator_has_its_last_commit(tmp_path, tiny_data):
    home = tmp_path / "home"
    vlactl = Vlactl(home)
    assert "there is no database" in vlactl.refusal("backup", tmp_path / "copy.db")
    server = vlactl("up", "--port", "0", "--http-port", "0")["server_pid"]
    try:
        submit_tiny(vlactl, tiny_data, "resources.labels=[none]")
        os.kill(server, signal.SIGKILL)
        wait_until(lambda: "not running" in run(VLACTL, "version", VLA_HOME=home).stdout)
        made = vlactl("backup", tmp_path / "copy.db")
        assert (made["jobs"], made["live"]) == (1, False)
    finally:
        vlactl("down")
