"""transformers and LeRobot load what Wall-X exports, and openpi's client gives it a prompt."""

import json
import os
import subprocess
import sys
from itertools import islice
from unittest import mock

import numpy as np
import pytest
import torch
import yaml
from conftest import BUILD, ROOT, real_data, run_example
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.wall_x import modeling_wall_x as wall
from lerobot.policies.wall_x import utils
from lerobot_policy import relative_error
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from PIL import Image
from safetensors.torch import load_file
from scipy.fft import idct
from tokenizers import Tokenizer

CAMERAS = ["observation.images.fixed", "observation.images.wrist"]
STATE = "observation.state"
HORIZON = 2
SHORT = [f"model.wall_x.action_horizon={HORIZON}", "data.image_size=null", "evaluation=null"]
LONGER = "train.steps=300"


@pytest.fixture(scope="module")
def data(vlactl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks") / "data"
    return vlactl("simulate", "--to", folder, "--episodes", 8, "--blocks", 2)["path"]


@pytest.fixture(scope="module")
def sample(data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path_factory.mktemp("cache"))
        sample = LeRobotDataset("local/blocks", root=data)[5]
    pictures = {key: (sample[key] * 255).round().byte() for key in CAMERAS}
    return sample | pictures


def export(vlactl, data, folder, *settings):
    job = run_example(vlactl, "wall-x-tiny.yaml", data, *SHORT, *settings)
    assert vlactl("export", job, "--to", folder)["warnings"] == []
    model = wall.Qwen2_5_VLMoEForAction.from_pretrained(folder).eval()
    # LeRobot's loading is not strict.
    loaded, stored = model.state_dict(), load_file(folder / "model.safetensors")
    stored["lm_head.weight"] = stored["model.embed_tokens.weight"]
    assert loaded.keys() == stored.keys()
    assert all(torch.equal(loaded[name], stored[name]) for name in stored)
    return model


def ranges(folder, kind):
    stored = torch.load(folder / f"normalizer_{kind}.pth", weights_only=True)
    assert stored.keys() == {"min.data", "delta.data"}
    return stored["min.data"], stored["delta.data"]


def prepare(model, folder, sample):
    """As upstream does, from the exported files alone."""
    settings = yaml.safe_load((folder / "config.yml").read_text())["data"]
    with mock.patch.object(wall, "RESOLUTION", settings["resolution"][CAMERAS[0]]):
        pictures = [wall._resize_wall_x_image_batch(sample[key][None])[0][0] for key in CAMERAS]
    text, _ = utils.get_wallx_normal_text(
        {"instruction": sample["task"]}, settings["action_horizon"], 0, None, CAMERAS
    )
    texts = utils.replace_action_token([text], None, None)
    inputs = dict(utils.preprocesser_call(model.processor, pictures, texts))
    low, span = ranges(folder, "propri")
    return inputs | {
        "moe_token_types": (inputs["input_ids"] == model.action_token_id_set["action_token_id"]),
        "proprioception": (2 * (sample[STATE] - low) / span - 1).clamp(-1, 1).view(1, 1, -1),
        "agent_pos_mask": torch.ones(1, 1, 4),
        "dof_mask": torch.ones(1, HORIZON, 4),
    }


def served(vlactl, folder, sample, prompts):
    """Each on a new connection, so with the same noise."""
    observation = {key: sample[key].numpy() for key in [*CAMERAS, STATE]}
    with vlactl.serve(folder) as server:
        return [
            WebsocketClientPolicy("127.0.0.1", server["port"]).infer(
                observation | {"prompt": prompt}
            )["actions"]
            for prompt in prompts
        ]


def servers_noise():
    """Of a connection's first request, by common/base/random.cc."""

    def stream(state):
        while True:
            bits = state = (state + 0x9E3779B97F4A7C15) % 2**64
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
                bits = (bits ^ bits >> shift) * factor % 2**64
            yield bits ^ bits >> 31

    seed = len("serving")
    for number in [*b"serving", 0]:
        seed = next(stream(next(stream(seed)) ^ number))
    # The first draw is a time, which only training uses.
    draws = [(bits >> 11) / 2**53 for bits in islice(stream(seed), 1, 1 + 8 * HORIZON)]
    radii, turns = torch.tensor(draws, dtype=torch.float64).view(-1, 2).T
    noise = (-2 * (1 - radii).log()).sqrt() * (2 * torch.pi * turns).cos()
    return noise.float().view(1, HORIZON, 4)


def restore(folder, normalized):
    low, span = ranges(folder, "action")
    return (torch.as_tensor(normalized).float() + 1) / 2 * span + low


@pytest.mark.quick
def test_lerobot_runs_the_flow_export_as_the_server_does(vlactl, data, sample, tmp_path):
    folder = tmp_path / "policy"
    model = export(vlactl, data, folder, "train.steps=20")
    prompts = [sample["task"], sample["task"], "put the yellow block away"]
    first, again, other = served(vlactl, folder, sample, prompts)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)

    inputs = prepare(model, folder, sample)
    with mock.patch.object(model.model, "forward", wraps=model.model.forward) as decoder:
        model.train_step_forward(**inputs)
    embeddings = decoder.call_args.kwargs["inputs_embeds"]
    with mock.patch("torch.randn", return_value=servers_noise()):
        found = model.predict("diffusion", HORIZON, 4, **inputs, inputs_embeds=embeddings)
    expected = restore(folder, found["predict_action"][0])
    assert relative_error(torch.tensor(first), expected) < 1e-4


def test_lerobot_runs_the_fast_export_as_the_server_does(vlactl, data, sample, tmp_path):
    folder = tmp_path / "policy"
    fast = ["mode=fast", "action_vocab_size=300", "action_scale=3"]
    model = export(vlactl, data, folder, LONGER, *(f"model.wall_x.{key}" for key in fast))
    tokenizer = model.processor.tokenizer
    inputs = prepare(model, folder, sample)
    ids = inputs["input_ids"][:, :-HORIZON]
    prompt_length = ids.shape[1]
    while ids[0, -1] != tokenizer.eos_token_id:
        assert ids.shape[1] < prompt_length + 20
        stretch = {"input_ids": ids, "attention_mask": None, "moe_token_types": 0 * ids}
        logits = model.train_step_forward(**inputs | stretch).logits
        ids = torch.cat([ids, logits[:, -1:].argmax(-1)], 1)
    tokens = ids[0, prompt_length:-1] - tokenizer.init_kwargs["action_token_start_index"]
    config = json.loads((folder / "action_tokenizer/processor_config.json").read_text())
    pieces = Tokenizer.from_file(str(folder / "action_tokenizer/tokenizer.json"))
    numbers = np.array(list(map(ord, pieces.decode(tokens.tolist())))) + config["min_token"]
    chunk = idct(numbers.reshape(HORIZON, 4) / config["scale"], axis=0, norm="ortho")
    [actions] = served(vlactl, folder, sample, [sample["task"]])
    assert relative_error(torch.tensor(actions), restore(folder, chunk)) < 1e-4


def test_co_trains_from_qwen_with_a_statistics_file(vlactl, data, tmp_path):
    lines = []
    for color in 10 * ["red", "blue"]:
        Image.new("RGB", (40, 30), color).save(tmp_path / f"{color}.png")
        question = [{"type": "image", "image": f"{color}.png"}, {"type": "text", "text": "Hue?"}]
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": color}]
        lines.append(json.dumps({"messages": turns}))
    (tmp_path / "hues.jsonl").write_text("\n".join(lines))
    arm = {"q01": [-1, -1, -1], "delta": [2, 2, 2]}
    statistics = {"sim": {"arm": arm, "grip": {"q01": [0], "delta": [1]}}}
    (tmp_path / "stats.json").write_text(json.dumps(statistics))
    groups = [{"name": "arm", "dimensions": [0, 1, 2]}, {"name": "grip", "dimensions": [3]}]
    robot = {"path": data, "robot": "sim", "action_groups": groups, "state_groups": groups}
    settings = {"action_horizon": 2, "resolution": 8, "norm_stats_path": "stats.json"}
    job = {
        "model": {"wall_x": settings | {"min_key": "q01"}},
        "pretrained": [{"path": str(ROOT / "tests/reference/wall_x/qwen")}],
        "data": {
            "datasets": [robot | {"weight": 3}, {"path": "hues.jsonl", "weight": 1}],
            "action_layout": [{"name": "grip", "width": 2}, {"name": "arm", "width": 30}],
            "validation_fraction": 0.2,
        },
        "train": {"steps": 150, "batch_size": 8, "optimizer": {"lr": 0.005}},
        "evaluation": {"at_start": True, "suites": [{"validation": {"samples": 16}}]},
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    job = vlactl("submit", tmp_path / "job.yaml")["id"]
    vlactl("wait", job)
    before, after = (entry["values"] for entry in vlactl("evals", job))
    assert after["cross_entropy_loss"] < 0.1 * before["cross_entropy_loss"]
    assert after["flow_loss"] < before["flow_loss"]
    assert {f"action_l1{kind}/dataset/data/group/arm" for kind in ("", "_baseline")} <= set(after)
    assert "loss/dataset/hues" in set().union(*(s["values"] for s in vlactl("metrics", job)))

    vlactl("export", job, "--to", tmp_path / "policy")
    stored = torch.load(tmp_path / "policy/normalizer_action.pth", weights_only=True)
    assert stored["min.sim"].tolist() == [0] + 31 * [-1]
    assert stored["delta.sim"].tolist() == [1] + 31 * [2]


@pytest.mark.parametrize("name", ["cr5-v21", "rebot-v30", "gr1-picknplace-v20"])
def test_the_tiny_example_learns_real_recordings_on_two_ranks(vlactl, name):
    job = run_example(vlactl, "wall-x-tiny.yaml", real_data(name), LONGER, "resources.ranks=2")
    losses = [step["loss"] for step in vlactl("metrics", job)]
    assert np.mean(losses[-20:]) < 0.7 * np.mean(losses[:20])


def test_every_gradient_entry_matches(tmp_path):
    script = ROOT / "tests/reference/wall_x.py"
    subprocess.run([sys.executable, script, "--whole", tmp_path], check=True)
    subprocess.run(
        [BUILD / "bin/engine_tests", "--gtest_filter=WallXReferenceTest*"],
        env=os.environ | {"VLA_TEST_REFERENCES": str(tmp_path)},
        check=True,
    )
