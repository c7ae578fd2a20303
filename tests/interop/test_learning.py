"""The shipped examples learn their tasks. Run with -s to see the figures."""

import subprocess
import sys

import pytest
from conftest import ROOT, run_example
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def test_the_demo_learns_and_lerobot_opens_its_data(vlactl, tmp_path, monkeypatch):
    demo = vlactl("demo", "--to", tmp_path / "demo")
    rates = {rollout["step"]: rollout["values"]["success_rate"] for rollout in demo["rollouts"]}
    print(f"demo: {rates} in {demo['seconds']:.0f} s")
    assert rates[min(rates)] < 0.8 <= rates[max(rates)]
    assert vlactl("status", demo["job"])["attempt"] == 2

    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    dataset = LeRobotDataset("local/demo", root=tmp_path / "demo/tabletop-data")
    assert dataset.num_episodes == 300
    assert dataset[len(dataset) - 1]["observation.images.wrist"].shape == (3, 96, 96)


def test_act_learns_metaworld_from_its_expert(vlactl, tmp_path):
    record = ROOT / "examples/metaworld/record.py"
    subprocess.run([sys.executable, record, tmp_path / "data"], check=True)
    job = run_example(vlactl, "metaworld/pick-place.yaml", tmp_path / "data")
    [result] = [entry for entry in vlactl("evals", job) if entry["suite"] == "metaworld"]
    print(f"Meta-World: {result['values']}")
    assert result["error"] is None
    assert result["values"]["episodes"] == 50
    assert result["values"]["success_rate"] >= 0.8


@pytest.mark.parametrize("family", ["wall-x", "lingbot"])
def test_moves_the_block_that_the_instruction_names(vlactl, tmp_path, family):
    data = vlactl("simulate", "--blocks", 2, "--episodes", 2000, "--to", tmp_path / "data")["path"]
    job = run_example(vlactl, f"{family}-tabletop.yaml", data)
    [result] = vlactl("evals", job)
    print(f"{family}: {result['values']}")
    # There is time for one block, so a guess would get half.
    assert result["values"]["success_rate"] >= 0.85


def test_gr1_carries_out_chains_of_instructions(vlactl, tmp_path):
    data = vlactl("simulate", "--episodes", 1000, "--to", tmp_path / "data")["path"]
    job = run_example(vlactl, "gr1-tabletop.yaml", data)
    results = {entry["suite"]: entry["values"] for entry in vlactl("evals", job)}
    print(f"gr1: {results['tabletop']}, {results['chains']}")
    assert results["tabletop"]["success_rate"] >= 0.9
    rates = [results["chains"][f"chain_sr/{length}"] for length in range(1, 6)]
    assert rates == sorted(rates, reverse=True)
    assert results["chains"]["avg_seq_len"] == pytest.approx(sum(rates))
    assert results["chains"]["avg_seq_len"] >= 4
