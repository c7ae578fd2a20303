"""The parts of Qwen2.5-VL that the peers of Wall-X and LingBot share."""

from typing import Any, NamedTuple

import eager
import torch
from eager import Module
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

# A picture is 2x2 windows of 4x4 tokens of 2x2 patches.
SIDE, PATCH, WINDOW_PATCHES, PATCHES, PICTURE_TOKENS = 224, 14, 64, 256, 64
KEY_HEADS = 2

Pair = tuple[Tensor, Tensor]


class Sizes(NamedTuple):
    layers: int
    width: int
    inner: int
    heads: int


SMALL_VISION = Sizes(8, 384, 1024, 6)


def run(layer: Module, recompute: bool, *inputs: Any) -> Any:
    if recompute:
        return checkpoint(layer, *inputs, use_reentrant=False, preserve_rng_state=False)
    return layer(*inputs)


def rotation(positions: Tensor, head: int) -> Pair:
    """The cosines and sines for [tokens, axes], whose axes share out a head's frequencies."""
    rates = torch.logspace(0, -4, head // 2 // positions.shape[1])
    angles = (positions[:, :, None] * rates).flatten(1).repeat(1, 2)
    return angles.cos(), angles.sin()


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos.to(x.dtype) + torch.cat([-second, first], -1) * sin.to(x.dtype)


class GatedMlp(Module):
    def __init__(self, width: int, inner: int, bias: bool = False) -> None:
        super().__init__()
        self.gate, self.up = nn.Linear(width, inner, bias), nn.Linear(width, inner, bias)
        self.down = nn.Linear(inner, width, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Attention(Module):
    def __init__(self, width: int, heads: int, head: int) -> None:
        super().__init__()
        self.head = head
        self.queries = nn.Linear(width, heads * head)
        self.keys = nn.Linear(width, KEY_HEADS * head)
        self.values = nn.Linear(width, KEY_HEADS * head)
        self.output = nn.Linear(heads * head, width, bias=False)

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (-1, self.head)).transpose(1, 2)

    def memory(self, x: Tensor, turn: Pair) -> Pair:
        return rotate(self.split(self.keys(x)), *turn), self.split(self.values(x))

    def forward(self, x: Tensor, turn: Pair, *memories: Pair, **mask: Any) -> Tensor:
        queries = rotate(self.split(self.queries(x)), *turn)
        # With `enable_gqa`, a mask or fp32 would lose CUDA's fused kernels.
        group = queries.shape[1] // KEY_HEADS
        keys, values = (
            torch.cat(parts, 2)[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2)
            for parts in zip(*memories, strict=True)
        )
        attended = functional.scaled_dot_product_attention(queries, keys, values, **mask)
        return self.output(attended.transpose(1, 2).flatten(2))


class VisionLayer(Module):
    def __init__(self, sizes: Sizes, span: int) -> None:
        super().__init__()
        width, self.heads, self.span = sizes.width, sizes.heads, span
        self.first_norm, self.second_norm = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.inputs, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = GatedMlp(width, sizes.inner, bias=True)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        inputs = self.inputs(self.first_norm(x)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = inputs.unbind(2)
        windows = (
            part.reshape(-1, self.span, *part.shape[2:]).transpose(1, 2)
            for part in (rotate(queries, cos, sin), rotate(keys, cos, sin), values)
        )
        attended = functional.scaled_dot_product_attention(*windows)
        x = x + self.output(attended.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(self.second_norm(x))


class Vision(Module):
    """Its windows are a dense batch, where transformers attends to one at a time."""

    def __init__(self, sizes: Sizes, outputs: int, recompute: bool = False) -> None:
        super().__init__()
        self.recompute = recompute
        self.normalize = eager.Normalizer()
        self.embed = nn.Linear(2 * 3 * PATCH * PATCH, sizes.width, bias=False)
        self.layers = nn.ModuleList(
            VisionLayer(sizes, PATCHES if number % 8 == 7 else WINDOW_PATCHES)
            for number in range(sizes.layers)
        )
        self.norm = nn.RMSNorm(sizes.width, 1e-6)
        merged = 4 * sizes.width
        self.merge = nn.Sequential(nn.Linear(merged, merged), nn.GELU(), nn.Linear(merged, outputs))
        line = torch.arange(SIDE // PATCH)
        places = torch.cartesian_prod(line, line).view(2, 4, 2, 2, 4, 2, 2)
        places = places.permute(0, 3, 1, 4, 2, 5, 6).reshape(PATCHES, 2)
        cos, sin = rotation(places, sizes.width // sizes.heads)
        self.cos, self.sin = nn.Buffer(cos[:, None]), nn.Buffer(sin[:, None])

    def forward(self, pictures: Tensor) -> Tensor:
        """From [samples, cameras, 3, SIDE, SIDE] to [samples, tokens, outputs]."""
        x = self.normalize(pictures).view(-1, 3, 2, 4, 2, PATCH, 2, 4, 2, PATCH)
        x = x.permute(0, 2, 6, 3, 7, 4, 8, 1, 5, 9).reshape(len(x), PATCHES, -1)
        # A picture counts as two equal frames.
        x = self.embed(x.repeat(1, 1, 2)).float()
        for layer in self.layers:
            x = run(layer, self.recompute, x, self.cos, self.sin)
        x = self.merge(self.norm(x).view(len(x), PICTURE_TOKENS, -1))
        return (
            x.view(-1, 2, 2, 4, 4, x.shape[2])
            .transpose(2, 3)
            .reshape(len(pictures), -1, x.shape[2])
        )
