"""Records what LeRobot's pi0 and pi05 compute at a tiny size.

    ./dev python tests/reference/pi0.py [FOLDER]

Each folder is saved by its library. paligemma/ has the weights of pi0/'s backbone, and the
tokenizer of both policies, which is that of foreact/gemma with <image> added.

Other tests may import tiny_sizes(), load(), loss_of() and gradients_of().
"""

import argparse
import contextlib
import io
import json
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import transformers
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.configs.default import DatasetConfig, EvalConfig, PeftConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.policies import pi_gemma
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.policies.pi0 import modeling_pi0
from lerobot.policies.pi05 import modeling_pi05
from lerobot.processor import tokenizer_processor
from safetensors.torch import save_file
from tokenizers import Tokenizer

Tensors = dict[str, torch.Tensor]

FOLDER = Path(__file__).with_suffix("")
RELEASED_TOKENIZER = "google/paligemma-3b-pt-224"
BACKBONE = "model.paligemma_with_expert.paligemma."
# LeRobot's joint attention works with no other number.
HEADS = 8

SAMPLES, STATES, ACTIONS, CHUNK, PICTURE = 3, 4, 3, 5, 12
REAL_STEPS = [5, 2, 4]
CAMERAS = {"observation.images.top": (19, 30), "observation.images.wrist": (16, 16)}
TASKS = [
    "pick up the red block",
    "  put_the cup\non top \n",
    "Stack 2 cups, then wipe the caf\u00e9's table.",
]
COMMON: dict[str, Any] = {
    "chunk_size": CHUNK,
    "n_action_steps": 4,
    "max_state_dim": 7,
    "max_action_dim": 6,
    "image_resolution": (PICTURE, PICTURE),
}
# The last task is too long for either.
POLICIES: dict[str, dict[str, Any]] = {
    "pi0": {"tokenizer_max_length": 24},
    "pi05": {"tokenizer_max_length": 64, "empty_cameras": 1},
}


@dataclass(frozen=True)
class Sizes:
    """What LeRobot does not read from config.json."""

    vocabulary: int = 320
    layers: int = 2
    head_width: int = 4
    key_value_heads: int = 1
    width: int = 20
    mlp_width: int = 24
    expert_width: int = 12
    expert_mlp_width: int = 14
    vision_layers: int = 2
    vision_heads: int = 2
    vision_width: int = 16
    vision_mlp_width: int = 18
    patch: int = 4

    def gemma(self, expert: bool) -> dict[str, int]:
        return {
            "vocab_size": self.vocabulary,
            "num_hidden_layers": self.layers,
            "num_attention_heads": HEADS,
            "num_key_value_heads": self.key_value_heads,
            "head_dim": self.head_width,
            "hidden_size": self.expert_width if expert else self.width,
            "intermediate_size": self.expert_mlp_width if expert else self.mlp_width,
        }

    def siglip(self) -> dict[str, int]:
        return {
            "num_hidden_layers": self.vision_layers,
            "num_attention_heads": self.vision_heads,
            "hidden_size": self.vision_width,
            "intermediate_size": self.vision_mlp_width,
            "patch_size": self.patch,
            "projection_dim": self.width,
        }


TINY = Sizes()


@contextlib.contextmanager
def tiny_sizes(sizes: Sizes = TINY, tokenizer: Path = FOLDER / "paligemma") -> Iterator[None]:
    """LeRobot builds pi0 and pi05 at `sizes`, whatever variants their configuration names.

    The released tokenizer's name stays in the processors' files, and stands for `tokenizer`.
    """

    def backbone(config: Any) -> Any:
        config.text_config.update(sizes.gemma(expert=False))
        config.vision_config.update(sizes.siglip())
        return pi_gemma.PaliGemmaForConditionalGenerationWithPiGemma(config)

    def expert(config: Any) -> Any:
        config.update(sizes.gemma(expert=True))
        return pi_gemma.PiGemmaForCausalLM(config)

    def variant(_: str) -> Any:
        """The projections and the norms' condition take their width from this."""
        return modeling_pi0.GemmaConfig(sizes.expert_width, 1, 1, HEADS, 1, sizes.head_width)

    def read_tokenizer(name: str) -> Any:
        source = tokenizer if name == RELEASED_TOKENIZER else name
        return transformers.AutoTokenizer.from_pretrained(source)

    patches: dict[str, Any] = {
        "PaliGemmaForConditionalGenerationWithPiGemma": backbone,
        "PiGemmaForCausalLM": expert,
        "get_gemma_config": variant,
    }
    with (
        mock.patch.multiple(modeling_pi0, **patches),
        mock.patch.multiple(modeling_pi05, **patches),
        mock.patch.object(
            tokenizer_processor, "AutoTokenizer", SimpleNamespace(from_pretrained=read_tokenizer)
        ),
    ):
        yield


def load(folder: Path) -> tuple[Any, Any, Any]:
    """The policy, preprocessor and postprocessor. LeRobot only prints that weights did not load."""
    config = PreTrainedConfig.from_pretrained(folder)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        policy = get_policy_class(config.type).from_pretrained(folder, config=config)
    if "All keys loaded successfully" not in printed.getvalue():
        raise ValueError(printed.getvalue())
    before, after = make_pre_post_processors(config, str(folder))
    return policy, before, after


def loss_of(policy: Any, batch: dict[str, Any], noise: torch.Tensor, times: torch.Tensor) -> Any:
    """Of a preprocessed batch."""
    with mock.patch.multiple(
        policy.model, sample_noise=lambda *_: noise, sample_time=lambda *_: times
    ):
        return policy.train()(batch)[0]


def gradients_of(policy: Any, loss: Any) -> Tensors:
    """Leaves out the parameters that the loss does not reach."""
    policy.zero_grad()
    loss.backward()
    return {name: p.grad for name, p in policy.named_parameters() if p.grad is not None}


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")


def features(cameras: dict[str, tuple[int, int]], states: int, actions: int) -> dict[str, Any]:
    inputs = {name: PolicyFeature(FeatureType.VISUAL, (3, *size)) for name, size in cameras.items()}
    inputs["observation.state"] = PolicyFeature(FeatureType.STATE, (states,))
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (actions,))}
    return {"input_features": inputs, "output_features": outputs}


def fill(policy: Any) -> None:
    """The backbone's lm_head differs from its embeddings, as it does after training."""
    for name, weight in policy.named_parameters():
        torch.manual_seed(zlib.crc32(f"{policy.name}/{name}".encode()))
        value = torch.randn(weight.shape)
        if weight.dim() > 1:
            value /= math.sqrt(weight[0].numel())
        elif "vision_tower" in name and name.endswith("weight"):
            value = 1 + 0.2 * value
        else:
            value *= 0.2
        weight.data.copy_(value)


def make_statistics() -> dict[str, Tensors]:
    torch.manual_seed(1)
    reaches = {"min": -3.0, "q01": -1.9, "q10": -1.1, "q50": 0.1}
    reaches |= {"q90": 1.4, "q99": 2.2, "max": 3.5}
    statistics = {}
    for name, width in (("observation.state", STATES), ("action", ACTIONS)):
        mean, deviation = 2 * torch.randn(width), 0.5 + 2 * torch.rand(width)
        statistics[name] = {"mean": mean, "std": deviation, "count": torch.tensor([100.0])}
        statistics[name] |= {key: mean + reach * deviation for key, reach in reaches.items()}
    # These are saved, and must not be applied.
    for name in CAMERAS:
        statistics[name] = {
            "mean": torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1),
            "std": torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1),
        }
    return statistics


def make_inputs(statistics: dict[str, Tensors]) -> Tensors:
    torch.manual_seed(2)
    state, action = statistics["observation.state"], statistics["action"]
    states = torch.randn(SAMPLES, STATES)
    # Outside the quantiles, on both sides.
    states[0, 1], states[1, 2] = -2.5, 2.8
    steps, real = torch.arange(CHUNK), torch.tensor(REAL_STEPS)[:, None]
    actions = torch.randn(SAMPLES, CHUNK, ACTIONS)
    actions = actions[torch.arange(SAMPLES)[:, None], steps.minimum(real - 1)]
    shape = (SAMPLES, CHUNK, COMMON["max_action_dim"])
    return {
        name: torch.randint(256, (SAMPLES, *size, 3), dtype=torch.uint8)
        for name, size in CAMERAS.items()
    } | {
        "observation.state": state["mean"] + state["std"] * states,
        "action": action["mean"] + action["std"] * actions,
        "action_is_pad": steps >= real,
        "noise": torch.randn(shape),
        "times": torch.tensor([0.83, 0.07, 0.46]),
        "sampling_noise": torch.randn(shape),
    }


def save_paligemma(policy: Any, folder: Path) -> None:
    """As in the released files, <image> and some spare rows follow the rows that pi0 keeps."""
    source = FOLDER.with_name("foreact") / "gemma"
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    assert tokenizer.get_vocab_size() == TINY.vocabulary, tokenizer.get_vocab_size()
    tokenizer.add_special_tokens(["<image>"])
    rows = TINY.vocabulary + 5
    config = transformers.PaliGemmaConfig(
        text_config=TINY.gemma(expert=False) | {"vocab_size": rows},
        vision_config=TINY.siglip() | {"image_size": PICTURE, "vision_use_head": False},
        image_token_index=TINY.vocabulary,
        vocab_size=rows,
        projection_dim=TINY.width,
        hidden_size=TINY.width,
    )
    model = transformers.PaliGemmaForConditionalGeneration(config)
    weights = policy.state_dict()
    torch.manual_seed(3)
    for name, weight in model.named_parameters():
        value = weights[BACKBONE + name]
        weight.data.normal_()[: len(value)] = value
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(
        folder / "tokenizer_config.json",
        {f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk")}
        | {"add_bos_token": True, "add_eos_token": False, "tokenizer_class": "GemmaTokenizer"},
    )


def save_policy(kind: str, statistics: dict[str, Tensors], root: Path) -> None:
    settings = features(CAMERAS, STATES, ACTIONS) | COMMON | POLICIES[kind]
    config = make_policy_config(kind, device="cpu", **settings)
    policy = get_policy_class(kind)(config)
    fill(policy)
    if kind == "pi0":
        save_paligemma(policy, root / "paligemma")
    for part in (policy, *make_pre_post_processors(config, dataset_stats=statistics)):
        part.save_pretrained(root / kind)


def record(folder: Path, inputs: Tensors) -> tuple[Tensors, dict[str, Any]]:
    policy, before, after = load(folder)
    raw: dict[str, Any] = {name: inputs[name].permute(0, 3, 1, 2) / 255 for name in CAMERAS}
    raw |= {name: inputs[name] for name in ("observation.state", "action", "action_is_pad")}
    batch = before(raw | {"task": list(TASKS)})
    out = {
        "state": batch["observation.state"],
        "action": batch["action"],
        "tokens": batch["observation.language.tokens"],
        "token_mask": batch["observation.language.attention_mask"],
    }
    pictures, present = policy._preprocess_images(batch)
    out["pictures"], out["picture_mask"] = torch.stack(pictures, 1), torch.stack(present, 1)
    out["prefix"] = policy.model.embed_prefix(pictures, present, out["tokens"], out["token_mask"])[
        0
    ]

    with policy.model.action_out_proj.register_forward_hook(
        lambda _module, _inputs, velocity: out.update(velocity=velocity)
    ):
        out["loss"] = loss_of(policy, batch, inputs["noise"], inputs["times"])
    gradients = gradients_of(policy, out["loss"])
    out |= {f"gradient/{name}": gradient for name, gradient in gradients.items()}
    out["sampled"] = policy.predict_action_chunk(batch, noise=inputs["sampling_noise"])
    out["sampled_raw"] = after(out["sampled"])

    del batch[next(iter(CAMERAS))]
    out["no_top/loss"] = loss_of(policy, batch, inputs["noise"], inputs["times"])
    out["no_top/sampled"] = policy.predict_action_chunk(batch, noise=inputs["sampling_noise"])
    return out, {
        "prompts": batch["task"],
        "no_gradient": [name for name, _ in policy.named_parameters() if name not in gradients],
        "zero_gradient": [name for name, gradient in gradients.items() if not gradient.any()],
    }


def released_shapes(kind: str) -> str:
    """One line for each name, with N for a layer's number."""
    config = make_policy_config(kind, device="cpu")
    config.device = "meta"
    with torch.device("meta"):
        state = get_policy_class(kind)(config).state_dict()
    counts, shapes = {}, {}
    for name, tensor in state.items():
        if layer := re.match(r"(.*\.layers)\.(\d+)\.", name):
            counts[layer[1]] = int(layer[2]) + 1
        shapes[re.sub(r"\.\d+\.", ".N.", name)] = list(tensor.shape)
    elements = sum(tensor.numel() for tensor in state.values())
    summary = {"tensors": len(state), "elements": elements, "counts": counts, "shapes": shapes}
    return json.dumps(summary).replace(', "', ',\n "')


def save_train_configs(folder: Path) -> None:
    """With the features filled in, as lerobot-train does before it saves a checkpoint."""
    aloha = features({"observation.images.top": (480, 640)}, 14, 14)
    libero = {f"observation.images.{name}": (256, 256) for name in ("image", "image2")}
    runs: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
        "act": ("lerobot/aloha_sim_transfer_cube_human", aloha, {}),
        "pi0": (
            "lerobot/aloha_sim_transfer_cube_human",
            aloha | {"pretrained_path": Path("lerobot/pi0_base"), "use_peft": True},
            {"steps": 3000, "batch_size": 32, "peft": PeftConfig()},
        ),
        "pi05": (
            "HuggingFaceVLA/libero",
            features(libero, 8, 7)
            | {
                "pretrained_path": Path("lerobot/pi05_base"),
                "dtype": "bfloat16",
                "gradient_checkpointing": True,
                "freeze_vision_encoder": True,
                "n_action_steps": 10,
            },
            {"steps": 30000, "batch_size": 32, "save_freq": 5000},
        ),
    }
    for kind, (data, settings, options) in runs.items():
        policy = make_policy_config(kind, device="cpu", push_to_hub=False, **settings)
        policy.device = "cuda"
        config = TrainPipelineConfig(
            dataset=DatasetConfig(data, video_backend="torchcodec"),
            policy=policy,
            output_dir=Path("outputs/train") / kind,
            # The default depends on the number of cores.
            eval=EvalConfig(batch_size=11),
            **options,
        )
        config.validate()
        config.save_pretrained(folder)
        (folder / "train_config.json").replace(folder / f"{kind}.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    folder = parser.parse_args().folder
    statistics = make_statistics()
    inputs = make_inputs(statistics)
    tensors = {f"inputs/{name}": value for name, value in inputs.items()}
    texts: dict[str, Any] = {"tasks": TASKS}
    with tiny_sizes(tokenizer=folder / "paligemma"):
        for kind in POLICIES:
            save_policy(kind, statistics, folder)
            recorded, texts[kind] = record(folder / kind, inputs)
            tensors |= {f"{kind}/{name}": value for name, value in recorded.items()}
    tensors = {name: value.detach().contiguous() for name, value in tensors.items()}
    save_file(tensors, folder / "expected.safetensors")
    write_json(folder / "expected.json", texts)
    shapes = ",\n".join(f'"{kind}": {released_shapes(kind)}' for kind in POLICIES)
    (folder / "released_shapes.json").write_text(f"{{\n{shapes}\n}}\n")
    save_train_configs(folder / "train_configs")


if __name__ == "__main__":
    main()
