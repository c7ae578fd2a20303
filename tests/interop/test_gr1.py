"""GR-1 is served with a history, exports a file that PyTorch loads, and is scored on chains."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from calvin_files import episodes, write_folder
from conftest import BUILD, ROOT, real_data, run_example
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from safetensors.torch import load_file

EXAMPLE = "gr1-tiny.yaml"
SHORT = ["train.steps=5", "data.validation_fraction=0", "evaluation=null"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("calvin"))


@pytest.fixture(scope="module")
def job(vlactl, data):
    return run_example(vlactl, EXAMPLE, data, *SHORT, "model.gr1.test_chunk_size=4")


def observe(frame, task):
    state = frame["robot_obs"][[*range(6), 14]]
    pictures = {"static": frame["rgb_static"], "gripper": frame["rgb_gripper"]}
    return pictures | {"state": state, "prompt": task}


@pytest.mark.quick
def test_each_connection_has_a_history_until_a_reset_or_a_new_instruction(vlactl, job, tmp_path):
    task, frames = episodes()[0]
    seen = [observe(frame, task) for frame in frames]
    checkpoint = vlactl("checkpoints", job)[-1]["path"]
    subprocess.run([BUILD / "bin/vla-probe", checkpoint, tmp_path / "read", "0", "2"], check=True)
    after_four, after_six = load_file(tmp_path / "read")["prediction"]

    with vlactl.serve(job) as served:
        first, second = (WebsocketClientPolicy(served["url"]) for _ in range(2))
        assert first.get_server_metadata()["history"] == 4
        answers = []
        for observation in seen[:6]:
            answers.append(first.infer(observation)["actions"])
            alone = second.infer(observation | {"reset": True})["actions"]
        np.testing.assert_allclose(answers[3], after_four, atol=1e-5)
        np.testing.assert_allclose(answers[5], after_six, atol=1e-5)
        assert np.abs(alone - answers[5]).max() > 1e-3
        otherwise = first.infer(seen[5] | {"prompt": "another task"})["actions"]
        assert np.abs(alone - otherwise).max() > 1e-6
        np.testing.assert_array_equal(first.infer(seen[5])["actions"], alone)


@pytest.mark.quick
def test_validation_measures_what_a_robot_would_be_told(vlactl, job):
    errors = []
    with vlactl.serve(job) as served:
        for task, frames in episodes()[4:]:
            client = WebsocketClientPolicy(served["url"])
            for row, frame in enumerate(frames):
                recorded = [later["rel_actions"] for later in frames[row : row + 4]]
                chunk = client.infer(observe(frame, task))["actions"]
                errors.extend(np.abs(chunk[: len(recorded)] - recorded))
    assert vlactl("evals", job)[0]["values"]["action_l1"] == pytest.approx(np.mean(errors), 1e-5)


@pytest.mark.quick
def test_pytorch_loads_the_export(vlactl, job, tmp_path):
    vlactl("export", job, "--to", tmp_path / "policy")
    config = json.loads((tmp_path / "policy/configs.json").read_text())
    assert config.items() >= {"seq_len": 4, "act_dim": 7, "action_mode": "ee_rel_pose"}.items()
    file = torch.load(tmp_path / "policy" / config["pretrained_ckpt_path"], weights_only=True)
    stored = Path(vlactl("checkpoints", job)[-1]["path"]).glob("model*.safetensors")
    expected = {name: tensor for path in stored for name, tensor in load_file(path).items()}
    torch.testing.assert_close(file, {"state_dict": expected}, rtol=0, atol=0)


@pytest.mark.quick
def test_a_chain_ends_at_its_first_failure(vlactl, tiny_data):
    suite = "evaluation.suites=[{chains: {num_sequences: 3, ep_len: 5, videos: 1}}]"
    [result] = vlactl("evals", run_example(vlactl, EXAMPLE, tiny_data, *SHORT, suite))
    expected = {
        "avg_seq_len": 0,
        "chain_sr/5": 0,
        "task_info/put_the_red_block_on_the_pad/total": 3,
    }
    assert result["values"].items() >= expected.items()
    assert [Path(path).name for path in result["media"]] == ["chain-000-solved-0.mp4"]


@pytest.mark.quick
def test_the_bridge_scores_chains_as_calvin_does(vlactl, data):
    (data / "validation/.hydra").mkdir(exist_ok=True)
    (data / "validation/.hydra/merged_config.yaml").touch()
    run = [sys.executable, Path(__file__).with_name("toy_calvin.py"), ROOT / "bridges", data]
    run = [*map(str, run), "--num-sequences=3", "--ep-len=6", "--videos=1"]
    suite = f"evaluation.suites={json.dumps([{'command': {'run': run}}])}"
    job = run_example(vlactl, EXAMPLE, data, *SHORT, suite)
    [result] = [entry for entry in vlactl("evals", job) if entry["suite"] == "command"]
    assert result["error"] is None
    values = result["values"]
    assert [3 * values[f"chain_sr/{length}"] for length in range(1, 6)] == [2, 2, 1, 1, 1]
    assert values["avg_seq_len"] == pytest.approx(7 / 3)
    assert (values["task_info/slow/success"], values["task_info/slow/total"]) == (0, 2)
    assert [Path(path).name for path in result["media"]] == ["chain-000-solved-5.mp4"]


@pytest.mark.parametrize("name", ["g1-v21", "rebot-v30"])
def test_the_tiny_example_learns_real_recordings_on_two_ranks(vlactl, name):
    job = run_example(vlactl, EXAMPLE, real_data(name), "resources.ranks=2")
    losses = [step["loss"] for step in vlactl("metrics", job)]
    assert np.mean(losses[-20:]) < 0.7 * np.mean(losses[:20])
