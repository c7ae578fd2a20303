"""GR-1's encoders and its trunk against transformers, from the files that others publish."""

import subprocess

import pytest
import torch
import transformers
from conftest import BUILD, ROOT, download
from lerobot_policy import relative_error
from safetensors.torch import load_file, save_file

FILES = ("config.json", "model.safetensors")


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_computes(expected, weights, inputs, tmp_path, *shape):
    save_file(inputs, tmp_path / "in")
    files = [weights, tmp_path / "in", tmp_path / "out"]
    subprocess.run([BUILD / "bin/vla-backbone-probe", *files, *map(str, shape)], check=True)
    error = relative_error(load_file(tmp_path / "out")["features"], expected)
    print(f"{shape[0]} differs by {error:.1e}")
    assert error < 1e-4


def shaken(model):
    """So that no bias is zero, and no norm's weight is one."""
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return model.eval()


def assert_vit_matches(kind, model, weights, side, tmp_path):
    images = torch.randn(2, 3, side, side)
    keys = ("num_hidden_layers", "hidden_size", "num_attention_heads", "patch_size", "image_size")
    shape = [getattr(model.config, key) for key in keys]
    expected = model(images).last_hidden_state
    assert_computes(expected, weights, {"images": images}, tmp_path, kind, *shape)


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "facebook/vit-mae-base"])
def test_a_published_vit(name, tmp_path):
    folder = download(name, *FILES)
    # MAE's own code has this epsilon. Unlike ViTMAEModel, this class masks no patch.
    config = transformers.ViTConfig(layer_norm_eps=1e-6)
    model = transformers.ViTModel.from_pretrained(folder, config=config, add_pooling_layer=False)
    assert_vit_matches("mae", model, folder, 224, tmp_path)


def test_a_published_dinov2(tmp_path):
    folder = download("facebook/dinov2-small", *FILES)
    model = transformers.Dinov2Model.from_pretrained(folder)
    assert_vit_matches("dino", model, folder, 224, tmp_path)


@pytest.mark.quick
@pytest.mark.parametrize(("kind", "side"), [("mae", 24), ("dino", 16)])
def test_a_tiny_vit(kind, side, tmp_path):
    sizes = {"num_hidden_layers": 2, "hidden_size": 16, "num_attention_heads": 2}
    sizes |= {"patch_size": 4, "image_size": 24, "layer_norm_eps": 1e-6}
    if kind == "mae":
        model = transformers.ViTModel(transformers.ViTConfig(**sizes, intermediate_size=64))
    else:
        model = transformers.Dinov2Model(transformers.Dinov2Config(**sizes))
    shaken(model).save_pretrained(tmp_path / "model")
    assert_vit_matches(kind, model, tmp_path / "model", side, tmp_path)


def test_the_published_gpt2_with_some_keys_hidden(tmp_path):
    folder = download("openai-community/gpt2", *FILES)
    model = transformers.GPT2Model.from_pretrained(folder)
    inputs = model.wte(torch.randint(50_000, (2, 40)))
    usable = (torch.rand(2, 40) < 0.6) | (torch.arange(40) == 0)
    positions = torch.arange(40).repeat(2, 1)
    expected = model(inputs_embeds=inputs, attention_mask=usable, position_ids=positions)
    visible = torch.ones(40, 40).tril().bool() & usable[:, None]
    given = {"inputs": inputs, "positions": positions, "visible": visible}
    assert_computes(expected.last_hidden_state, folder, given, tmp_path, "gpt2", 12, 768, 12, 1024)


class Holder(torch.nn.Module):
    """A tree of modules with these tensors, as a TorchScript archive has them."""

    def __init__(self, tensors):
        super().__init__()
        for head in {name.split(".")[0] for name in tensors}:
            below = {n[len(head) + 1 :]: x for n, x in tensors.items() if n.startswith(head + ".")}
            if below:
                self.add_module(head, Holder(below))
            else:
                self.register_buffer(head, tensors[head])

    def forward(self, x):
        return x


@pytest.mark.quick
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_clip_from_transformers_and_from_a_torchscript_archive(tmp_path):
    sizes = {"num_hidden_layers": 2, "hidden_size": 16, "num_attention_heads": 2}
    sizes["intermediate_size"] = 64
    text = sizes | {"vocab_size": 50, "eos_token_id": 49, "bos_token_id": 48}
    config = transformers.CLIPConfig(text_config=text, vision_config=sizes, projection_dim=12)
    model = shaken(transformers.CLIPModel(config))
    model.save_pretrained(tmp_path / "clip")
    ids, ends = torch.randint(48, (3, 9)), torch.tensor([8, 2, 5])
    ids[torch.arange(3), ends] = 49
    expected = model.text_projection(model.text_model(ids).pooler_output)
    shape = ("clip", 2, 16, 2, 50, 77, 12)
    assert_computes(expected, tmp_path / "clip", {"ids": ids, "ends": ends}, tmp_path, *shape)

    # The references have the same tower under OpenAI's names.
    stored = load_file(ROOT / "tests/reference/gr1/chunk.safetensors")
    start = "weights/model_clip."
    tower = {name.removeprefix(start): x for name, x in stored.items() if name.startswith(start)}
    inputs = {"ids": ids[:, :8] % 32, "ends": ends - 1}
    save_file(tower, tmp_path / "plain.safetensors")
    save_file(inputs, tmp_path / "in")
    shape = ("clip", "2", "8", "2", "32", "8", "6")
    files = [tmp_path / name for name in ("plain.safetensors", "in", "out")]
    subprocess.run([BUILD / "bin/vla-backbone-probe", *files, *shape], check=True)
    extras = {"context_length": torch.tensor(8), "visual.proj": torch.ones(2, 2)}
    torch.jit.trace(Holder(tower | extras), ids).save(tmp_path / "ViT-B-32.pt")
    expected = load_file(tmp_path / "out")["features"]
    assert_computes(expected, tmp_path / "ViT-B-32.pt", inputs, tmp_path, *shape)
