"""Starts from what LeRobot and timm saved, and shares a cache with huggingface_hub."""

import os
import subprocess
import sys

import httpx
import pytest
import torch
import torchvision
from conftest import BUILD, Vlactl, submit_tiny, wait_until
from huggingface_hub import scan_cache_dir, snapshot_download
from huggingface_hub.constants import ENDPOINT
from huggingface_hub.utils import WeakFileLock
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors
from lerobot_policy import relative_error
from safetensors.torch import load_file, save_file

RESNET = "timm/resnet18.a1_in1k"
IMAGENET = {
    "mean": torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1),
    "std": torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1),
}
SIZES = {
    "chunk_size": 6,
    "n_action_steps": 6,
    "dim_model": 32,
    "n_heads": 4,
    "dim_feedforward": 48,
    "n_encoder_layers": 1,
    "n_vae_encoder_layers": 1,
    "use_vae": True,
}
# One step, which changes no weight.
STANDING_STILL = [
    "model.act.backbone_width=64",
    "train.steps=1",
    'train.optimizer.groups=[{match: "*", lr: 0}]',
]


def probe(vlactl, job, folder):
    checkpoint = vlactl("checkpoints", job)[-1]["path"]
    subprocess.run([BUILD / "bin/vla-probe", checkpoint, folder / "probe", "0", "9"], check=True)
    return load_file(folder / "probe")


def save_lerobot_policy(observation, action_width, mode, folder):
    """With random weights, and statistics that are nothing like the data's."""
    torch.manual_seed(0)
    inputs = {
        name: PolicyFeature(FeatureType.VISUAL if x.dim() == 4 else FeatureType.STATE, x.shape[1:])
        for name, x in observation.items()
    }
    config = ACTConfig(
        input_features=inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (action_width,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **SIZES,
    )
    config.normalization_mapping |= dict.fromkeys(["STATE", "ACTION"], NormalizationMode(mode))

    def statistics(width):
        mean, spread = torch.randn(width), torch.rand(width) + 0.5
        ends = {"min": -3, "q01": -2, "q99": 1, "max": 4}
        return {"mean": mean, "std": spread} | {k: mean + n * spread for k, n in ends.items()}

    stats = {
        name: IMAGENET if len(f.shape) == 3 else statistics(f.shape) for name, f in inputs.items()
    }
    stats["action"] = statistics(action_width)
    parts = ACTPolicy(config).eval(), *make_pre_post_processors(config, dataset_stats=stats)
    for part in parts:
        part.save_pretrained(folder)
    return parts


@pytest.mark.parametrize("mode", ["MEAN_STD", "MIN_MAX", "QUANTILES"])
def test_predicts_as_lerobot_from_its_checkpoint(vlactl, tiny_data, tmp_path, mode):
    def train(*settings):
        sizes = [f"model.act.{key}={value}" for key, value in SIZES.items()]
        job = submit_tiny(vlactl, tiny_data, *STANDING_STILL, *sizes, *settings)
        vlactl("wait", job)
        return probe(vlactl, job, tmp_path)

    read = train()
    observation = {
        name: x[:, 0].permute(0, 3, 1, 2) / 255 if x.dim() == 5 else x[:, 0]
        for name, x in read.items()
        if name.startswith("observation.") and not name.endswith("_is_pad")
    }
    folder = tmp_path / "pretrained_model"
    policy, before, after = save_lerobot_policy(observation, read["action"].shape[2], mode, folder)
    expected = after(policy.predict_action_chunk(before(observation)))

    source = [
        f"pretrained.0.path={folder}",
        f"data.normalization={{state: {mode}, action: {mode}}}",
    ]
    error = relative_error(
        train(*source, "pretrained.0.keep_statistics=true")["prediction"], expected
    )
    print(f"predictions differ by {error:.1e}")
    assert error < 1e-4
    assert relative_error(train(*source)["prediction"], expected) > 0.1


@pytest.fixture
def online(tmp_path):
    """A cluster that may download, into a cache of its own."""
    try:
        httpx.get(f"{ENDPOINT}/api/models/{RESNET}/revision/main", timeout=60).raise_for_status()
    except httpx.HTTPError as error:
        pytest.skip(f"cannot reach {RESNET}: {error}")
    run = Vlactl(tmp_path / "home")
    run.environment |= {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path / "cache")}
    yield run
    run("down")


def submit_with_backbone(vlactl, data, *settings):
    vlactl("up", "--port", "0", "--http-port", "0")
    key = f"model.act.pretrained_backbone_weights=hf://{RESNET}"
    return submit_tiny(vlactl, data, *STANDING_STILL, key, *settings)


def events(vlactl, job, kind):
    return [event["message"] for event in vlactl("events", job) if event["kind"] == kind]


def test_a_downloaded_backbone_computes_as_torchvisions(online, tiny_data, tmp_path):
    # Two ranks would share out the files, and only the first reports its own.
    job = submit_with_backbone(online, tiny_data, "resources.ranks=1")
    online("wait", job)
    assert "downloaded 2 files" in events(online, job, "download")[-1]
    assert scan_cache_dir(tmp_path / "cache").warnings == []
    files = ["config.json", "model.safetensors"]
    folder = snapshot_download(RESNET, cache_dir=tmp_path / "cache", allow_patterns=files)
    resnet = torchvision.models.resnet18().eval()
    resnet.load_state_dict(load_file(f"{folder}/model.safetensors"))

    checkpoint = online("checkpoints", job)[-1]["path"]
    ours = load_file(f"{checkpoint}/model.safetensors")
    ours |= load_file(f"{checkpoint}/model-frozen.safetensors")
    for name, tensor in resnet.state_dict().items():
        if not name.startswith("fc.") and not name.endswith("num_batches_tracked"):
            assert torch.equal(ours[f"model.backbone.{name}"], tensor), name

    images = torch.randn(2, 3, 96, 128, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.Sequential(*list(resnet.children())[:-2])(images)
    save_file({"images": images}, tmp_path / "in")
    torch.save(resnet.state_dict(), tmp_path / "zip.pth")
    torch.save(resnet.state_dict(), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    for weights in [folder, tmp_path / "zip.pth", tmp_path / "old.pth"]:
        command = [BUILD / "bin/vla-backbone-probe", weights, tmp_path / "in", tmp_path / "out"]
        subprocess.run(command, check=True)
        error = relative_error(load_file(tmp_path / "out")["features"], expected)
        print(f"features differ by {error:.1e}")
        assert error < 1e-4


def download_in_python(vlactl, call):
    code = f"import huggingface_hub; huggingface_hub.{call}"
    subprocess.run([sys.executable, "-c", code], env=vlactl.environment, check=True)


def test_reads_offline_what_huggingface_hub_downloaded(online, tiny_data):
    download_in_python(online, f"hf_hub_download({RESNET!r}, 'model.safetensors')")
    online.environment["HF_HUB_OFFLINE"] = "1"
    job = submit_with_backbone(online, tiny_data)
    online("wait", job)
    assert events(online, job, "download") == []


def test_waits_for_the_lock_of_huggingface_hub(online, tiny_data, tmp_path):
    download_in_python(online, f"snapshot_download({RESNET!r}, allow_patterns='*.json')")
    [config] = (tmp_path / "cache").glob("*/snapshots/*/config.json")
    blob = config.resolve()
    blob.rename(tmp_path / "aside")
    with WeakFileLock(tmp_path / "cache/.locks" / blob.parents[1].name / f"{blob.name}.lock"):
        job = submit_with_backbone(online, tiny_data)
        wait_until(config.with_name("model.safetensors").exists)
        assert not blob.exists()
        os.link(tmp_path / "aside", blob)
    online("wait", job)
    assert blob.samefile(tmp_path / "aside")
