"""Sweeps, groups, `compare` and `metrics --csv`, read as a script would read them."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
import termios

import pytest
from conftest import BUILD, ROOT, submit_tiny, wait_until

pytestmark = pytest.mark.quick

# Reports every hundredth step, under awkward names, and never a loss.
SPARSE = r"""
import json, os
for step in range(100, 1001, 100):
    report = {"step": step, "score": step / 3, "-1+2": 5e-324, "2024-01-01": 1e300}
    if step == 300:
        report |= {"late": 0.1 + 0.2, '=SUM(1,"2")': -1.5}
    os.write(int(os.environ["VLA_REPORT_FD"]), json.dumps(report).encode() + b"\n")
"""


def run(vlactl, *arguments, **options):
    """Without --json, and with line endings as they were written."""
    command = [BUILD / "bin/vlactl", *map(str, arguments)]
    done = subprocess.run(command, env=vlactl.environment, capture_output=True, **options)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def sweep(*axes):
    return [part for axis in axes for part in ("--sweep", axis)]


def command_job(folder, *command):
    path = folder / "own.yaml"
    path.write_text(json.dumps({"command": {"run": command}}))
    return path


@pytest.fixture(scope="module")
def job_file(tmp_path_factory, tiny_data):
    path = tmp_path_factory.mktemp("job") / "small.yaml"
    text = (ROOT / "examples/tabletop.yaml").read_text()
    for old, new in {
        "path: tabletop-data": f"path: {tiny_data}",
        "backbone_width: 16": "backbone_width: 8",
        "validation_fraction: 0.04": "validation_fraction: 0.25",
        "steps: 1500": "steps: 3",
        "batch_size: 32": "batch_size: 4",
        "episodes: 50": "episodes: 1",
        "ranks: 2": "threads: 1",
    }.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


@pytest.fixture
def parked(vlactl, job_file):
    """Submits jobs that no worker takes, and so cost nothing."""
    return lambda *more: vlactl("submit", job_file, "--set", "resources.labels=[none]", *more)


def test_a_sweep_trains_and_is_compared(vlactl, job_file):
    axis = sweep("train.optimizer.lr=1e-2,1e-4")
    code, out, err = run(vlactl, "submit", job_file, *axis, "--watch")
    assert code == 0, err
    group = re.search(r"2 jobs to the group (small-sweep-[0-9a-f]{6})\.", err)[1]
    assert "100%  2 succeeded" in err
    assert re.search(r"\ntrain.optimizer.lr +0.01 +1e-04\n", err)

    jobs = vlactl("compare", group)
    assert out.splitlines() == [job["id"] for job in jobs]
    assert [job["name"] for job in jobs] == ["small-lr=1e-2", "small-lr=1e-4"]
    for job, rate in zip(jobs, (1e-2, 1e-4), strict=True):
        assert job["group"] == group
        assert job["settings"] == {"train.optimizer.lr": rate}
        assert job["results"]["loss"] == vlactl("metrics", job["id"])[-1]["loss"]
        [evaluation] = (e for e in vlactl("evals", job["id"]) if e["suite"] == "tabletop")
        assert job["results"]["tabletop/success_rate"] == evaluation["values"]["success_rate"]
    by_loss = vlactl("compare", group, "--sort", "loss", "--descending")
    assert by_loss[0]["results"]["loss"] > by_loss[1]["results"]["loss"]
    assert re.search(r"\nbest +success_rate \S+ at 3 ", run(vlactl, "compare", group)[1])
    assert [job["state"] for job in vlactl("wait", group)] == ["succeeded"] * 2
    assert "is a group" in vlactl.refusal("status", group)

    moved = ["--set", "group=moved", "--set", "train.steps=4"]
    assert vlactl("resume", jobs[0]["id"], *moved)["group"] == "moved"
    assert [job["step"] for job in vlactl("wait", "moved")] == [4]
    assert [job["id"] for job in vlactl("jobs", group)] == [jobs[1]["id"]]


def test_values_may_hold_commas(parked):
    jobs = parked(
        *sweep(
            "Train.Optimizer.Betas=[0.9, 0.99], [0.8,0.9]",
            """train.optimizer.groups.0.match="a,b", 'it''s [',o'clock""",
            """train.lora=null,{rank: 2, targets: ["],x", 'y']}""",
        )
    )
    trains = [job["job"]["train"] for job in jobs]
    assert [train["optimizer"]["betas"] for train in trains[::6]] == [[0.9, 0.99], [0.8, 0.9]]
    matches = [train["optimizer"]["groups"][0]["match"] for train in trains[:6:2]]
    assert matches == ["a,b", "it's [", "o'clock"]
    assert "lora" not in trains[0] and trains[1]["lora"]["targets"] == ["],x", "y"]
    assert jobs[0]["name"] == "small-betas=0.9_0.99,match=a_b,lora=null"
    assert len({job["name"] for job in jobs}) == 12


def test_names_stay_distinct_and_short(parked):
    alike = parked(*sweep("data.datasets.0.path=/a/data,/b/data"))
    long = parked("--set", "name=x" + "é" * 99, *sweep("train.seed=1,2"))
    for jobs, stem in ((alike, "small-path=data_"), (long, f"x{'é' * 59}-")):
        assert all(re.fullmatch(stem + "[0-9a-f]{6}", job["name"]) for job in jobs)
        assert jobs[0]["name"] != jobs[1]["name"]


@pytest.mark.parametrize(
    ("axes", "complaint"),
    [
        (["train.seed"], "expected KEY=A,B,C"),
        (["train.seed=1,,2"], "a value is missing"),
        (["train.seed=1,"], "a value is missing"),
        (["train.seed='1,2"], "a quote is not closed"),
        (["train.optimizer.betas=[0.9,0.99"], "a bracket is not closed"),
        (["train.sed=1,2"], "the nearest valid one is train.seed"),
        (["train.seed=1,2,x"], '--sweep "train.seed=x": train.seed: expected a whole number'),
        (["train.batch_size=4,2", "train.micro_batch_size=4"], "with train.batch_size=2 train"),
        (["train.optimizer.lr=1e-3,0.001"], "give the same job"),
        (["train.seed=1,2", "train.SEED=3"], "another --sweep or --set has this key"),
        (["max_restarts=[1,2]"], "write max_restarts=1,2 without brackets"),
        (["data.datasets.0.path=[a,b]"], "write data.datasets.0.path=a,b without brackets"),
        (["group=a,b"], "has one group"),
        (["train.seed=" + "1," * 500 + "1", "train.steps=1,2"], "501 x 2 jobs, and the limit"),
    ],
)
def test_a_bad_sweep_submits_nothing(vlactl, job_file, axes, complaint):
    code, out, err = run(vlactl, "submit", job_file, *sweep(*axes), "--group", "bad")
    assert (code, out) == (2, "")
    assert complaint in err
    assert "there is no group" in vlactl.refusal("jobs", "--group", "bad")


@pytest.mark.parametrize(
    ("setting", "axis"),
    [
        ("train.optimizer.lr=0.5", "train.optimizer={lr: 0.1},{lr: 0.2}"),
        ("train.optimizer={lr: 0.5}", "train.optimizer.lr=0.1,0.2"),
        ("train.steps=100", "train.epochs=1,2"),
        ("train.ema.decay=0.9", "train.ema={warmup: false},null"),
        ("train.optimizer.groups.0.match=a", "train.optimizer.groups=[],[{match: b}]"),
    ],
)
def test_a_sweep_may_not_overwrite_a_set(vlactl, job_file, setting, axis):
    code, out, err = run(vlactl, "submit", job_file, "--set", setting, *sweep(axis), "--group", "b")
    assert (code, out) == (2, "")
    assert f'overwrites --set "{setting}"' in err


@pytest.mark.parametrize(
    ("setting", "axis"),
    [
        ("train.optimizer.weight_decay=0.5", "train.optimizer={lr: 0.1},{lr: 0.2}"),
        ("data.datasets=[{name: a}]", "data.datasets.0.path=/a,/b"),
        ("evaluation.suites=[{tabletop: {}}, {name: a, command: {run: [b]}}]", "train.seed=1,2"),
        ("train.seed=1", "data.datasets.0.path='[a,b]'"),
        ("train.seed=1", "train.optimizer.betas=[0.8,0.9]"),
    ],
)
def test_a_sweep_may_add_to_a_set(parked, setting, axis):
    assert parked("--set", setting, *sweep(axis))


def test_the_coordinator_checks_every_job_first(vlactl, job_file):
    axis = sweep("pretrained=[],[{job: absent}]")
    code, out, err = run(vlactl, "submit", job_file, *axis, "--group", "bad")
    assert (code, out) == (1, "")
    assert "nothing was submitted" in err and 'no job "absent"' in err
    assert "there is no group" in vlactl.refusal("jobs", "--group", "bad")


def test_the_same_key_adds_only_what_is_new(vlactl, parked):
    first = parked(*sweep("train.seed=1,2"), "--submission-key", "nightly")
    again = parked(*sweep("train.seed=0,1,2"), "--submission-key", "nightly")
    assert [job["id"] for job in again[1:]] == [job["id"] for job in first]
    assert len(vlactl("jobs", first[0]["group"])) == 3
    assert parked(*sweep("train.seed=1,2"))[0]["group"] != first[0]["group"]


def test_the_same_key_finds_jobs_however_they_are_swept(vlactl, parked):
    def ids(*axes):
        jobs = parked(*sweep(*axes), "--submission-key", "weekly", "--group", "weekly")
        return {job["id"] for job in jobs}

    path = "data.datasets.0.path=/a/data"
    first = ids("train.optimizer.lr=1e-1,1e-2", path)
    assert ids(path, "train.optimizer.lr=0.01,0.1") == first
    assert ids("train.optimizer.lr=1e-1,1e-2", f"{path},/b/data", "train.batch_size=2,4") > first
    assert len({job["name"] for job in vlactl("jobs", "weekly")}) == 8
    assert len(vlactl("jobs", "weekly")) == 8


def test_a_commands_arguments_are_compared_one_by_one(vlactl, tmp_path):
    script = """echo '{"step": 1, "sec/step": 0.25}' >&$VLA_REPORT_FD"""
    own = command_job(tmp_path, "bash", "-c", script, "--lr=1", "--batch_size=1")
    axes = ["command.run.3=--lr=1e-3,--lr=1e-4", "command.run.4=--batch_size=128,--batch_size=8"]
    vlactl("submit", own, *sweep(*axes), "--group", "own-arguments")
    vlactl("wait", "own-arguments")
    _, out, _ = run(vlactl, "compare", "own-arguments", "--sort", "run.4")
    header, *rows = (line.split() for line in out.splitlines())
    assert header == ["id", "run.3", "run.4", "state", "step", "sec/step"]
    assert [row[2] for row in rows] == ["--batch_size=8"] * 2 + ["--batch_size=128"] * 2
    assert rows[0][-1] == "0.25"
    [lowest, *_] = vlactl("compare", "own-arguments", "--sort", "command.run.3")
    assert lowest["settings"] == {"command.run.3": "--lr=1e-4", "command.run.4": "--batch_size=128"}


def test_jobs_sort_by_name_and_state(vlactl, parked):
    b, a = (parked("--set", f"name=sorted-{letter}")["id"] for letter in "ba")
    vlactl("cancel", a)
    for column in ("name", "state"):
        assert [job["id"] for job in vlactl("compare", b, a, "--sort", column)] == [a, b]


def test_a_group_and_a_job_of_one_name(vlactl, parked):
    [member] = parked(*sweep("train.seed=1"), "--group", "twin")
    assert parked("--set", "name=twin")["group"] is None
    for command in ("jobs", "compare", "wait", "watch", "cancel"):
        code, _, err = run(vlactl, command, "twin")
        assert code == 2 and "give --group twin, or a job's id" in err
    assert [job["id"] for job in vlactl("cancel", "--group", "twin")] == [member["id"]]
    assert vlactl("status", "twin")["state"] == "queued"

    parked("--set", "name=[twin]")
    assert vlactl("cancel", "[twin]")["name"] == "[twin]"


def test_cancel_starts_none_of_the_queue(vlactl, tmp_path):
    endless = command_job(tmp_path, "sleep", "1000")
    vlactl("submit", endless, *sweep("command.run.1=1000,1001,1002,1003"), "--group", "slow")
    wait_until(lambda: [job["attempt"] for job in vlactl("jobs", "slow")] == [1, 1, 0, 0])
    # The device and the threads, which only the first two have settled, are no difference.
    assert vlactl("compare", "slow")[3]["settings"] == {"command.run.1": "1003"}
    waiting = vlactl.start("wait", "slow")
    jobs = vlactl("cancel", "slow")
    assert [job["state"] for job in jobs] == ["cancelled"] * 4
    assert [job["attempt"] for job in jobs] == [1, 1, 0, 0]
    _, err = waiting.communicate()
    assert waiting.returncode == 1 and err.count("was cancelled") == 4
    assert len(vlactl("cancel", "slow")) == 4


def test_cancel_leaves_the_jobs_of_others(vlactl, job_file, parked):
    theirs = parked("--group", "team")
    user = type(vlactl)(vlactl.environment["VLA_HOME"])
    token = vlactl("token", "create", "colleague")["token"]
    user.environment |= {"VLA_SERVER": vlactl("up")["address"], "VLA_TOKEN": token}
    user("submit", job_file, "--set", "resources.labels=[none]", "--group", "team")
    assert f"{theirs['id']} belongs to owner" in user.refusal("cancel", "team")
    assert [job["state"] for job in vlactl("jobs", "team")] == ["queued", "cancelled"]


def test_twenty_jobs_fit_a_terminal(vlactl, parked):
    folder = "/a/folder/whose/name/is/much/too/long/for/any/table"
    axes = sweep(f"data.datasets.0.path={folder}/one,{folder}/two", "train.seed=0,1,2,3,4")
    parked(*axes, *sweep("train.optimizer.lr=0.1,0.2"), "--group", "twenty")
    _, out, _ = run(vlactl, "compare", "twenty", "--sort", "seed", "--descending")
    header, *rows = (line.split() for line in out.splitlines())
    assert header == ["id", "path", "datasets.0.name", "robot", "seed", "lr", "state", "step"]
    assert len(rows) == 20
    assert rows[0][1:] == [".../long/for/any/table/one", "one", "one", "4", "0.1", "queued", "0/3"]
    assert f"{folder}/one" in run(vlactl, "compare", "twenty", "--all")[1]
    assert "give one of path," in vlactl.refusal("compare", "twenty", "--sort", "speed")

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 40))
    command = [BUILD / "bin/vlactl", "compare", "twenty"]
    subprocess.run(command, env=vlactl.environment, stdout=terminal, check=True)
    shown = ""
    while shown.count("0/3") < 20:
        shown += os.read(screen, 65536).decode()
    os.close(terminal)
    os.close(screen)
    assert max(map(len, shown.splitlines())) <= 40
    assert shown.count("job-") > 20


def read_csv(vlactl, *arguments):
    code, out, err = run(vlactl, "metrics", *arguments, "--csv")
    assert code == 0, err
    assert out.endswith("\r\n") and out.count("\n") == out.count("\r\n")
    header, *rows = csv.reader(io.StringIO(out, newline=""), strict=True)
    cells = [zip(header, row, strict=True) for row in rows]
    return header, [{name.lstrip("'"): float(text) for name, text in row if text} for row in cells]


def read_json(vlactl, *arguments):
    rows = [row.pop("values", {}) | row for row in vlactl("metrics", *arguments)]
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def test_csv_has_the_numbers_of_json(vlactl, tiny_data):
    job = submit_tiny(vlactl, tiny_data, "resources.ranks=1", "train.epochs=2")
    vlactl("wait", job)
    for flags in ([], ["--last", 3], ["--epochs"], ["--epochs", "--last", 1]):
        _, rows = read_csv(vlactl, job, *flags)
        assert rows and rows == read_json(vlactl, job, *flags)
    assert [row["epoch"] for row in rows] == [2]
    assert "not both" in vlactl.refusal("metrics", job, "--csv")


def test_sparse_steps_with_awkward_names_and_no_loss(vlactl, tmp_path):
    job = vlactl("submit", command_job(tmp_path, sys.executable, "-c", SPARSE))["id"]
    vlactl("wait", job)
    header, rows = read_csv(vlactl, job)
    assert {'\'=SUM(1,"2")', "'-1+2", "'2024-01-01", "late", "score"} <= set(header)
    assert rows == read_json(vlactl, job)
    assert [row["step"] for row in rows if "late" in row] == [300]
    assert [row["step"] for row in read_csv(vlactl, job, "--last", 3)[1]] == [800, 900, 1000]
    assert len(read_csv(vlactl, job, "--last", 50)[1]) == 10
    _, table, _ = run(vlactl, "compare", job)
    assert re.search(r"\nscore +333.3\n", table) and "nan" not in table
