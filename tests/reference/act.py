"""Records what LeRobot's ACT computes, for tests/engine/act_reference_test.cc.

    ./dev python tests/reference/act.py [--whole] [FOLDER]

A ResNet is too large to commit, so both sides fill weights and pictures from
SplitMix64, and the files keep evenly spaced entries of each gradient and weight
change. --whole keeps all entries.
"""

import argparse
import copy
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from safetensors.torch import save_file

SAMPLES = 3
CHUNK = 5
LATENT = 4
UPDATES = 3
WIDTHS = {"observation.state": 6, "observation.environment_state": 3, "action": 7}
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


@dataclass
class Case:
    settings: dict[str, Any]
    cameras: dict[str, tuple[int, int]] = field(default_factory=dict)
    environment_state: bool = False


# The test has the same table.
CASES = {
    "two_cameras": Case(
        {}, {"observation.images.top": (64, 96), "observation.images.side": (40, 40)}
    ),
    "pre_norm": Case(
        {"pre_norm": True, "feedforward_activation": "gelu", "n_decoder_layers": 2},
        environment_state=True,
    ),
    "dilated_no_vae": Case(
        {
            "use_vae": False,
            "vision_backbone": "resnet50",
            "replace_final_stride_with_dilation": True,
        },
        {"observation.images.top": (48, 48)},
    ),
}


def uniform(seed: int, shape: tuple[int, ...]) -> torch.Tensor:
    """Doubles in [0, 1), as RandomStream(seed).Uniform() gives them."""
    bits = np.arange(1, math.prod(shape) + 1, dtype=np.uint64)
    bits = bits * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return torch.from_numpy((bits >> np.uint64(11)) * 2.0**-53).view(shape)


def build(case: Case) -> ACTPolicy:
    def vector(kind: FeatureType, name: str) -> dict[str, PolicyFeature]:
        return {name: PolicyFeature(kind, (WIDTHS[name],))}

    inputs = vector(FeatureType.STATE, "observation.state")
    if case.environment_state:
        inputs |= vector(FeatureType.ENV, "observation.environment_state")
    for name, size in case.cameras.items():
        inputs[name] = PolicyFeature(FeatureType.VISUAL, (3, *size))
    config = ACTConfig(
        input_features=inputs,
        output_features=vector(FeatureType.ACTION, "action"),
        device="cpu",
        pretrained_backbone_weights=None,
        chunk_size=CHUNK,
        n_action_steps=CHUNK,
        dim_model=16,
        n_heads=2,
        dim_feedforward=24,
        n_encoder_layers=2,
        n_vae_encoder_layers=2,
        latent_dim=LATENT,
        dropout=0.0,
        optimizer_lr_backbone=2e-5,
        **case.settings,
    )
    return ACTPolicy(config)


def fill(policy: ACTPolicy) -> dict[str, torch.Tensor]:
    """Fills the weights. Returns, for each, its center, half-width and shape."""
    recipes = {}
    for seed, (name, tensor) in enumerate(sorted(policy.state_dict().items())):
        if name.endswith("pos_enc"):
            recipes[f"fixed/{name}"] = tensor.clone()
            continue
        center, reach = 0.0, 0.1
        if tensor.dim() > 1:
            reach = math.sqrt(3 / tensor[0].numel())
        elif name.endswith(("weight", "running_var")):
            center = 1.0
        tensor.copy_(center + reach * (2 * uniform(seed, tensor.shape) - 1))
        recipes[f"fill/{name}"] = torch.tensor([center, reach, *tensor.shape], dtype=torch.float64)
    return recipes


def make_batch(case: Case, update: int) -> dict[str, torch.Tensor]:
    """Vectors, already normalised, and the noise; with unequal padding."""
    generator = torch.Generator().manual_seed(update)
    batch = {
        "action": torch.randn(SAMPLES, CHUNK, WIDTHS["action"], generator=generator),
        "action_is_pad": torch.arange(CHUNK) >= torch.tensor([[5], [1], [3 + update]]),
        "style_noise": torch.randn(SAMPLES, LATENT, generator=generator),
    }
    for name in ["observation.state"] + case.environment_state * ["observation.environment_state"]:
        batch[name] = torch.randn(SAMPLES, WIDTHS[name], generator=generator)
    return batch


def make_pictures(case: Case, seed: int) -> dict[str, torch.Tensor]:
    pictures = {}
    for number, (name, size) in enumerate(case.cameras.items()):
        pixels = (uniform(seed + number, (SAMPLES, *size, 3)) * 256).byte()
        pictures[name] = (pixels.permute(0, 3, 1, 2) / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return pictures


def distance_from_kinks(backbone: torch.nn.Module, pictures: dict[str, torch.Tensor]) -> float:
    """How near to zero any ReLU's input comes, as a share of its layer's typical one."""
    distances = []

    def measure(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        sizes = inputs[0].abs()
        distances.append((sizes.min() / sizes.mean()).item())

    relus = [module for module in backbone.modules() if isinstance(module, torch.nn.ReLU)]
    hooks = [relu.register_forward_pre_hook(measure) for relu in relus]
    with torch.no_grad():
        for batch in pictures.values():
            backbone(batch.double())
    for hook in hooks:
        hook.remove()
    return float(min(distances))


def choose_picture_seed(case: Case, policy: ACTPolicy, update: int) -> int:
    """Of a hundred, the one whose pictures keep furthest from the kinks.

    Rounding decides whether an input within it of zero passes a ReLU, and that changes every
    earlier layer's gradient by about 1e-3.
    """
    if not case.cameras:
        return 0
    backbone = copy.deepcopy(policy.model.backbone).double()
    return max(
        range(1000 * (update + 1), 1000 * (update + 2), 10),
        key=lambda seed: distance_from_kinks(backbone, make_pictures(case, seed)),
    )


def thin(tensors: dict[str, torch.Tensor], most: int) -> torch.Tensor:
    """About `most` entries of each tensor, in the order of their names."""
    parts = [t.flatten()[:: t.numel() // most | 1] for _, t in sorted(tensors.items())]
    return torch.cat(parts)


def record(case: Case, most: int) -> dict[str, torch.Tensor]:
    policy = build(case)
    out = fill(policy) | {"most": torch.tensor(most)}
    seeds = [choose_picture_seed(case, policy, 0)]
    parameters = dict(policy.named_parameters())
    before = {name: p.detach().clone() for name, p in parameters.items()}
    out["prediction"] = policy.predict_action_chunk(
        make_batch(case, 0) | make_pictures(case, seeds[0])
    ).contiguous()

    policy.train()
    optimizer = torch.optim.AdamW(
        policy.get_optim_params(), lr=1e-3, betas=(0.8, 0.95), eps=1e-6, weight_decay=0.1
    )
    for update in range(UPDATES):
        if update > 0:
            seeds.append(choose_picture_seed(case, policy, update))
        batch = make_batch(case, update)
        out |= {f"batch{update}/{key}": value for key, value in batch.items()}
        with mock.patch("torch.randn_like", return_value=batch["style_noise"]):
            loss, terms = policy(batch | make_pictures(case, seeds[update]))
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(policy.parameters(), 5.0)
        values = terms | {"loss": loss.item(), "grad_norm": norm.item()}
        out |= {f"value{update}/{key}": torch.tensor(v) for key, v in values.items()}
        if update == 0:
            clipped = {name: p.grad for name, p in parameters.items()}
            out["gradients"] = thin(clipped, most)
        optimizer.step()
    out["picture_seeds"] = torch.tensor(seeds)
    out["changes"] = thin({n: p.detach() - before[n] for n, p in parameters.items()}, most)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    for name, case in CASES.items():
        tensors = record(case, 1 << 40 if arguments.whole else 48)
        save_file(tensors, arguments.folder / f"act_{name}.safetensors")


if __name__ == "__main__":
    main()
