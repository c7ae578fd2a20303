"""`./dev install` and the conda package, each run where the checkout and the cache are gone."""

import hashlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from conftest import BUILD, ROOT
from installations import RELEASE, in_namespaces, run

SHORT_DEMO = [
    *("demo", "--json", "--episodes", "4", "--set", "train={steps: 60, batch_size: 4}"),
    *("--set", "data.validation_fraction=0.25", "--set", "evaluation.every_steps=20"),
    *("--set", "evaluation.suites.0.tabletop={episodes: 2, max_steps: 5}"),
]
SHARED = [
    *(f"vlactl/{name}" for name in ("LICENSE", "docs/install.md", "examples/tabletop.yaml")),
    "vlactl/bridges/policy_client.py",
    "bash-completion/completions/vlactl",
    "zsh/site-functions/_vlactl",
    "fish/vendor_completions.d/vlactl.fish",
]


def environment():
    return Path((BUILD / ".prefix").read_text().strip())


def alone(prefix, folder):
    """Runs its vlactl in `folder`, with no checkout, build, environment or system fonts."""
    gone = [BUILD, ROOT, environment(), Path("/etc/fonts"), Path("/usr/share/fonts")]
    hide = [f"mount -t tmpfs none {shlex.quote(str(path))}" for path in gone if path.exists()]
    bare = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={folder}", prefix / "bin/vlactl"]
    command = [*in_namespaces("\n".join(hide)), *bare]
    return lambda *arguments: run(*command, *arguments, cwd=folder)


def check_demo(vlactl):
    vlactl("up", "--port", "0", "--http-port", "0")
    try:
        demo = json.loads(vlactl(*SHORT_DEMO).stdout)
    finally:
        vlactl("down")
    assert demo["rollouts"][-1]["step"] == 60 and demo["recovery_seconds"] > 0


def check_text_is_drawn(vlactl, folder):
    """Only the labels tell two data sets' previews apart."""
    vlactl("simulate", "--to", "data", "--episodes", "2")
    vlactl("init", "data", "--to", "job.yaml")
    pictures = set()
    for name in ("aaaa", "bbbb"):
        named = ["--set", f"data.datasets.0.name={name}", "--set", "train.batch_size=1"]
        done = vlactl("data", "preview", "job.yaml", *named, "--to", f"{name}.png")
        assert "Fontconfig" not in done.stderr
        pictures.add((folder / f"{name}.png").read_bytes())
    assert len(pictures) == 2


@pytest.fixture
def scratch(tmp_path):
    """An installation is too large to leave behind."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.quick
def test_the_recipe_has_the_release_and_the_pins_of_env():
    recipe = yaml.safe_load((ROOT / "deploy/conda/recipe.yaml").read_text())
    variants = yaml.safe_load((ROOT / "deploy/conda/variants.yaml").read_text())
    assert recipe["package"]["version"] == RELEASE

    def pins(file):
        specs = yaml.safe_load((ROOT / "env" / file).read_text())["dependencies"]
        return {re.sub(r"=([\d.]+)=?", r" \1.* ", spec).strip() for spec in specs}

    needs = recipe["requirements"]
    *host, by_flavour = needs["host"]
    build = [f"gxx {variants['cxx_compiler_version'][0]}.*", *needs["build"][2:]]
    build.append(f"sysroot_linux-64 {variants['c_stdlib_version'][0]}.*")
    unpinned = {"fontconfig", "openssl", "re2", "zlib"}
    common = {pin for pin in pins("common.yml") if not pin.startswith(("gmock", "gtest", "mold"))}
    assert {*build, *host} - unpinned == common
    for branch, file in (("then", "cuda.yml"), ("else", "cpu.yml")):
        assert set(by_flavour[branch]) == pins(file)
        assert needs["run"][-1][branch] in pins(file)


@pytest.mark.quick
@pytest.mark.parametrize("arguments", [[], ["--gpu", "x"], ["x", "y"], [ROOT / "LICENSE"]])
def test_install_refuses_bad_usage(arguments, tmp_path):
    assert "folder" in run(ROOT / "dev", "install", *arguments, code=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.quick
def test_an_installation_needs_nothing_else_and_can_be_moved(scratch):
    run(ROOT / "dev", "install", "first place", cwd=scratch)
    prefix = (scratch / "first place").rename(scratch / "prefix")
    assert [path.name for path in (prefix / "lib").iterdir()] == ["vlactl"]
    assert all((prefix / "share" / name).stat().st_size > 0 for name in SHARED)
    report = json.loads(alone(prefix, scratch)("doctor", "--json").stdout)
    results = {check["name"]: check["result"] for check in report["checks"]}
    assert results["programs"] == results["collective"] == results["decoders"] == "ok"


def test_the_demo_runs_and_outlasts_installing_again(scratch):
    prefix = scratch / "prefix"
    run(ROOT / "dev", "install", prefix)
    vlactl = alone(prefix, scratch)
    check_text_is_drawn(vlactl, scratch)

    def folders():
        return set((prefix / "lib/vlactl").glob(RELEASE + "-*"))

    first = folders()
    vlactl("up", "--port", "0", "--http-port", "0")
    try:
        for _ in range(3):
            run(ROOT / "dev", "install", prefix)
        # The running one, the one before the newest, and the newest.
        assert first < folders() and len(folders()) == 3
        assert (prefix / "lib/vlactl/current/lib/libtorch_cpu.so").stat().st_nlink == 3
    finally:
        check_demo(vlactl)
    run(ROOT / "dev", "install", prefix)
    assert first.isdisjoint(folders()) and len(folders()) == 2


def test_install_from_a_clone(scratch):
    """Of the last commit. The first time, it compiles everything."""
    run("git", "clone", "--quiet", ROOT.as_uri(), scratch / "clone")
    run("./dev", "install", "--cpu", "../prefix", cwd=scratch / "clone", VLA_BUILD_DIR="")
    shutil.rmtree(scratch / "clone")
    check_demo(alone(scratch / "prefix", scratch))


def test_the_conda_package_runs_the_demo(scratch):
    """The first time, it compiles everything."""
    tool = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if not tool:
        pytest.skip("needs micromamba, mamba or conda in PATH")
    channel, prefix = BUILD / "conda", scratch / "prefix"
    run(ROOT / "dev", "package", "--cpu", channel)
    [package] = (channel / "linux-64").glob(f"vlactl-{RELEASE}-cpu_*.conda")
    channels = ["--override-channels", "--channel", channel.as_uri(), "--channel", "conda-forge"]
    run(tool, "create", "--yes", "--prefix", prefix, *channels, "vlactl")
    [record] = (prefix / "conda-meta").glob("vlactl-*.json")
    # The tool may have an earlier build of the same name in its cache.
    digest = hashlib.sha256(package.read_bytes()).hexdigest()
    assert json.loads(record.read_text())["sha256"] == digest
    assert all((prefix / "share" / name).stat().st_size > 0 for name in SHARED)
    vlactl = alone(prefix, scratch)
    vlactl("doctor")
    check_text_is_drawn(vlactl, scratch)
    check_demo(vlactl)
