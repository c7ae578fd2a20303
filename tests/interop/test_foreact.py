"""diffusers and transformers read what ForeAct exports, and it learns what a sentence asks for."""

import json

import numpy as np
import pytest
import torch
from conftest import run_example
from diffusers import AutoencoderDC, SanaTransformer2DModel
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoTokenizer, Gemma2ForCausalLM

CAMERA = "observation.images.fixed"
COLOURS = {"red": (230, 33, 31), "blue": (33, 77, 242), "yellow": (255, 217, 13)}
PAD = (38, 173, 77)


@pytest.fixture(scope="module")
def job(vlactl, tiny_data):
    views = "[{name: fixed, size: [32, 32]}, {name: wrist, size: [32, 64]}]"
    settings = [f"model.foreact.views={views}", "train.steps=5", "evaluation.at_end=false"]
    return run_example(vlactl, "foreact-tiny.yaml", tiny_data, *settings)


@pytest.mark.quick
def test_the_parts_of_an_export_load_in_their_libraries(vlactl, job, tmp_path):
    folder = tmp_path / "model"
    vlactl("export", job, "--to", folder, "--dtype", "fp32")
    assert json.loads((folder / "config.json").read_text())["view_names"] == ["fixed", "wrist"]
    whole = load_file(folder / "model.safetensors")
    parts = {
        "vae": AutoencoderDC.from_pretrained(folder / "Sana/vae"),
        "transformer": SanaTransformer2DModel.from_pretrained(folder / "Sana/transformer"),
        "mllm_backbone.model": Gemma2ForCausalLM.from_pretrained(folder / "gemma").model,
    }
    loaded = {
        f"{module}.{name}": tensor
        for module, part in parts.items()
        for name, tensor in part.state_dict().items()
    }
    del whole["view_embedding.weight"]
    torch.testing.assert_close(loaded, whole, rtol=0, atol=0)
    tokenizer = AutoTokenizer.from_pretrained(folder / "gemma")
    text = tokenizer.apply_chat_template([{"role": "user", "content": "go"}], tokenize=False)
    assert text == "<bos><start_of_turn>user\ngo<end_of_turn>\n"


@pytest.mark.quick
def test_a_robot_gets_the_pictures_that_predict_writes(vlactl, job, tmp_path):
    random = np.random.default_rng(0)
    seen = {
        view: random.integers(256, size=(48, 48, 3), dtype=np.uint8) for view in ("fixed", "wrist")
    }
    flags = ["--text", "wave", "--to", tmp_path / "goal"]
    for view, picture in seen.items():
        Image.fromarray(picture).save(tmp_path / f"{view}.png")
        flags += ["--image", f"{view}={tmp_path / view}.png"]
    written = vlactl("predict", job, "--steps", 3, *flags)["images"]
    with vlactl.serve(job, "--steps", 3) as server:
        reply = WebsocketClientPolicy(server["url"]).infer(seen | {"prompt": "wave"})
    assert reply["images"].keys() == seen.keys()
    for view, picture in reply["images"].items():
        np.testing.assert_array_equal(picture, np.asarray(Image.open(written[view])))


def near(picture, colour):
    """A mask of the pixels that have about that hue, in light or shade."""
    pixels, wanted = picture / 255, np.array(colour) / 255
    cosine = pixels @ wanted / np.linalg.norm(wanted) / (np.linalg.norm(pixels, axis=2) + 1e-6)
    return cosine > 0.96


def colour_on_pad(source, picture):
    """The block that shows most where the source has its pad, if any does."""
    pad = near(source, PAD)
    rows, columns = (np.flatnonzero(pad.any(axis)) for axis in (1, 0))
    place = picture[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    counts = {name: near(place, colour).sum() for name, colour in COLOURS.items()}
    best = max(counts, key=counts.get)
    return best if counts[best] >= 5 else None


def test_it_draws_the_named_block_on_the_pad(vlactl, tmp_path, monkeypatch):
    def simulate(name, *flags):
        return vlactl("simulate", "--to", tmp_path / name, "--blocks", 2, *flags)["path"]

    data = simulate("data", "--episodes", 1000)
    autoencoder = run_example(vlactl, "foreact-autoencoder.yaml", data)
    job = run_example(vlactl, "foreact-tabletop.yaml", data, f"pretrained.0.job={autoencoder}")
    values = vlactl("evals", job)[-1]["values"]
    print(values)
    assert values["psnr"] > values["psnr_baseline"] + 1
    assert values["ssim"] > values["ssim_baseline"]

    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    unseen = LeRobotDataset("local/set", root=simulate("unseen", "--episodes", 40, "--seed", 1))
    right = []
    with vlactl.serve(job) as server:
        client = WebsocketClientPolicy(server["url"])
        for row in unseen.meta.episodes["dataset_from_index"]:
            source = (unseen[row][CAMERA] * 255).round().byte().permute(1, 2, 0).numpy()
            for colour in ("red", "blue"):
                reply = client.infer(
                    {CAMERA: source, "prompt": f"put the {colour} block on the pad"}
                )
                right.append(colour_on_pad(source, reply["images"]["fixed"]) == colour)
    print(f"the named block is on the pad in {sum(right)} of {len(right)} pictures")
    assert np.mean(right) > 0.8
