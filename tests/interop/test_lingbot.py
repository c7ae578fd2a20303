"""transformers and safetensors read what LingBot-VLA exports, and it learns real recordings."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from conftest import ROOT, real_data, run_example
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from safetensors.torch import load_file

EXAMPLE = "lingbot-tiny.yaml"
VLM = "model.qwenvl_with_expert.qwenvl."
TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
SHARD_BYTES = 100_000


@pytest.fixture(scope="module")
def job(vlactl, tiny_data):
    return run_example(vlactl, EXAMPLE, tiny_data, "train.steps=5", "evaluation=null")


def checkpoint_of(vlactl, job):
    return Path(vlactl("checkpoints", job)[-1]["path"])


def weights_of(vlactl, job):
    files = checkpoint_of(vlactl, job).glob("model*.safetensors")
    return {name: tensor for file in files for name, tensor in load_file(file).items()}


def served(vlactl, folder, observation, prompts):
    """Each on a new connection, so with the same noise."""
    with vlactl.serve(folder) as server:
        clients = (WebsocketClientPolicy("127.0.0.1", server["port"]) for _ in prompts)
        return [
            client.infer(observation | {"prompt": prompt})["actions"]
            for client, prompt in zip(clients, prompts, strict=True)
        ]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("kind", "dtype"), [("safetensors", "bf16"), ("safetensors", "fp16"), ("bin", "fp32")]
)
def test_others_read_the_sharded_export(vlactl, job, tmp_path, kind, dtype):
    folder = tmp_path / "policy"
    options = ["--max-shard-size", "100KB", "--format", kind, "--dtype", dtype]
    vlactl("export", job, "--to", folder, *options)
    expected = {name: tensor.to(TYPES[dtype]) for name, tensor in weights_of(vlactl, job).items()}

    [index] = (json.loads(path.read_text()) for path in folder.glob("*.index.json"))
    read = load_file if kind == "safetensors" else lambda path: torch.load(path, weights_only=True)
    shards = {file: read(folder / file) for file in set(index["weight_map"].values())}
    assert len(shards) > 3
    assert index["weight_map"] == {name: file for file, shard in shards.items() for name in shard}
    assert index["metadata"]["total_size"] == sum(tensor.nbytes for tensor in expected.values())
    for shard in shards.values():
        assert len(shard) == 1 or sum(tensor.nbytes for tensor in shard.values()) <= SHARD_BYTES
    stored = {name: tensor for shard in shards.values() for name, tensor in shard.items()}
    torch.testing.assert_close(stored, expected, rtol=0, atol=0)

    names = {f"^{VLM}visual": "model.visual", f"^{VLM}model": "model.language_model"}
    vlm, report = transformers.Qwen2_5_VLForConditionalGeneration.from_pretrained(
        folder,
        config=transformers.AutoConfig.from_pretrained(folder / "qwen2.5-vl"),
        key_mapping=names,
        dtype=TYPES[dtype],
        output_loading_info=True,
    )
    assert not report["missing_keys"]
    for prefix, tower in (("visual.", vlm.model.visual), ("model.", vlm.model.language_model)):
        for name, tensor in tower.state_dict().items():
            assert torch.equal(tensor, expected[VLM + prefix + name]), name


@pytest.mark.quick
def test_an_export_is_served_and_starts_another_job(vlactl, job, tiny_data, tmp_path):
    folder = tmp_path / "policy"
    vlactl("export", job, "--to", folder, "--max-shard-size", "100KB")
    random = np.random.default_rng(0)
    observation = {
        key: random.integers(256, size=(96, 96, 3), dtype=np.uint8) for key in ("fixed", "wrist")
    }
    observation["state"] = np.array([0, 0, 0.1, 0.05], np.float32)
    prompts = ["put the red block on the pad", "wait"]
    first, other = served(vlactl, folder, observation, prompts)
    [exact] = served(vlactl, checkpoint_of(vlactl, job), observation, prompts[:1])
    assert first.shape == (8, 4)
    assert 0 < np.abs(first - exact).max() < 0.2 * np.abs(first - other).max()

    sizes = [f"model.lingbot.{key}=null" for key in ("img_size", "decoder", "vision", "expert")]
    start = [f"pretrained.0.path={folder}", f"model.lingbot.norm_stats_file={folder}"]
    still = ["train.steps=1", "train.optimizer.lr=1e-30", "evaluation=null"]
    second = run_example(vlactl, EXAMPLE, tiny_data, *sizes, *start, *still)
    rounded = {name: value.bfloat16().float() for name, value in weights_of(vlactl, job).items()}
    torch.testing.assert_close(weights_of(vlactl, second), rounded, rtol=0, atol=1e-20)


@pytest.mark.parametrize("name", ["cr5-v21", "rebot-v30", "gr1-picknplace-v20"])
def test_the_tiny_example_learns_real_recordings_on_two_ranks(vlactl, name):
    job = run_example(vlactl, EXAMPLE, real_data(name), "train.steps=300", "resources.ranks=2")
    losses = [step["loss"] for step in vlactl("metrics", job)]
    assert np.mean(losses[-20:]) < 0.7 * np.mean(losses[:20])


@pytest.mark.parametrize("name", ["cr5-v21", "derived-g1-v30"])
def test_distils_a_teacher_that_was_added_to_a_real_recording(vlactl, tmp_path, name):
    data = shutil.copytree(real_data(name), tmp_path / "data", copy_function=shutil.copyfile)
    features = json.loads((data / "meta/info.json").read_text())["features"]
    cameras = [key for key, feature in features.items() if feature["dtype"] == "video"]
    maps = dict(zip(cameras, np.random.default_rng(0).normal(size=(9, 16, 64)), strict=False))
    add = runpy.run_path(str(ROOT / "examples/add_depth_features.py"))["add_depth_features"]
    add(data, cameras, lambda camera, episode, frame: maps[camera])
    assert vlactl("data", "check", data)["errors"] == []

    depth = ["num_backbone_tokens=16", "dim_out=64", "depth_loss_weight=1", "lr_factor=2"]
    settings = [f"model.lingbot.align_params.{key}" for key in depth]
    job = run_example(vlactl, EXAMPLE, data, "train.steps=300", *settings)
    losses = [step["values"]["depth_loss"] for step in vlactl("metrics", job)]
    print(f"depth loss: {losses[0]:.3f} to {np.mean(losses[-20:]):.3f}")
    assert np.mean(losses[-20:]) < 0.3 * losses[0]
    [validation] = vlactl("evals", job)
    assert validation["values"]["depth_loss"] < 0.5 * losses[0]
    checkpoint = checkpoint_of(vlactl, job)
    assert (checkpoint / "manifest.json").stat().st_size < 50_000

    # A robot has no teacher.
    observation = {key: np.zeros((56, 56, 3), np.uint8) for key in cameras}
    observation["state"] = np.zeros(features["observation.state"]["shape"], np.float32)
    [actions] = served(vlactl, checkpoint, observation, ["go"])
    assert np.isfinite(actions).all()
