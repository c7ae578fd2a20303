"""The GR-1 of jobs/gr1.yaml in eager PyTorch. Its frozen encoders run without gradients."""

from collections.abc import Callable

import eager
import torch
from eager import Batch, Module
from torch import Tensor, nn
from torch.nn import functional

HISTORY, CHUNK, SKIP, LATENTS = 10, 10, 3, 9
WIDTH, VISION, TEXT, SIDE, PATCH, PATCHES = 384, 768, 512, 224, 16, 196
STATE, ACTION, VOCABULARY = 6, 7, 49408
# Of a step: the instruction, the state and the picture.
OBSERVED = 2 + LATENTS + 1


def attend(heads: int, *inputs: Tensor, **options: object) -> Tensor:
    split = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in inputs)
    return functional.scaled_dot_product_attention(*split, **options).transpose(1, 2).flatten(2)


def mlp(width: int, activation: Callable[[], Module] = nn.GELU, bias: bool = True) -> Module:
    first, second = nn.Linear(width, 4 * width, bias), nn.Linear(4 * width, width, bias)
    layers: Module = nn.Sequential(nn.LayerNorm(width), first, activation(), second)
    return layers


class Layer(Module):
    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.inputs = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output, self.mlp = nn.Linear(width, width), mlp(width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.output(attend(self.heads, *self.inputs(x).chunk(3, 2), is_causal=self.causal))
        return x + self.mlp(x)


def stack(depth: int, width: int, heads: int, causal: bool = False) -> Module:
    layers = (Layer(width, heads, causal) for _ in range(depth))
    whole: Module = nn.Sequential(*layers, nn.LayerNorm(width))
    return whole


class TrunkLayer(Module):
    """Nothing attends to a query, so only the observations, which come first, have keys."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(WIDTH), mlp(WIDTH, nn.ReLU)
        self.queries, self.memory = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.output, self.dropout = nn.Linear(WIDTH, WIDTH), nn.Dropout(0.1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        normed = self.norm(x)
        memory = self.memory(normed[:, : mask.shape[1]]).chunk(2, 2)
        attended = attend(12, self.queries(normed), *memory, attn_mask=mask, dropout_p=0.1)
        x = x + self.dropout(self.output(attended))
        return x + self.dropout(self.mlp(x))


class ResamplerLayer(Module):
    def __init__(self) -> None:
        super().__init__()
        self.context_norm, self.norm = nn.LayerNorm(VISION), nn.LayerNorm(VISION)
        self.queries, self.memory = nn.Linear(VISION, 512, False), nn.Linear(VISION, 1024, False)
        self.output, self.mlp = nn.Linear(512, VISION, False), mlp(VISION, bias=False)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        normed = self.norm(x)
        memory = self.memory(torch.cat([self.context_norm(context), normed], 1)).chunk(2, 2)
        x = x + self.output(attend(4, self.queries(normed), *memory))
        return x + self.mlp(x)


class Encoders(Module):
    """MAE's ViT-B, and the text tower of CLIP."""

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.vision = nn.Conv2d(3, VISION, PATCH, PATCH), stack(12, VISION, 12)
        self.class_token = nn.Parameter(torch.randn(1, 1, VISION))
        self.patch_places = nn.Parameter(torch.randn(1 + PATCHES, VISION))
        self.words, self.text = nn.Embedding(VOCABULARY, TEXT), stack(12, TEXT, 8, causal=True)
        self.word_places = nn.Parameter(torch.randn(77, TEXT))
        self.projection = nn.Linear(TEXT, TEXT, bias=False)

    def forward(self, pictures: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.patches(pictures).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(pictures), -1, -1), patches], 1)
        text = self.text(self.words(ids) + self.word_places[: ids.shape[1]])[:, -1]
        return self.vision(tokens + self.patch_places), functional.normalize(self.projection(text))


class Gr1(Module):
    def __init__(self) -> None:
        super().__init__()
        self.normalize, self.encoders = eager.Normalizer(), Encoders().requires_grad_(False)
        self.latents = nn.Parameter(torch.randn(LATENTS, VISION))
        self.context_offset = nn.Parameter(torch.randn(VISION))
        self.resampler = nn.ModuleList(ResamplerLayer() for _ in range(3))
        self.embed_patches = nn.Sequential(nn.LayerNorm(VISION), nn.Linear(VISION, WIDTH))
        self.embed_class, self.embed_text = nn.Linear(VISION, WIDTH), nn.Linear(TEXT, WIDTH)
        self.embed_state = nn.Sequential(nn.Linear(STATE, WIDTH), nn.Linear(WIDTH, WIDTH))
        self.times = nn.Parameter(torch.randn(HISTORY, 1, WIDTH))
        self.action_query = nn.Parameter(torch.randn(WIDTH))
        self.chunk_queries = nn.Parameter(torch.randn(CHUNK, WIDTH))
        self.frame_queries = nn.Parameter(torch.randn(LATENTS + 1, WIDTH))

        self.first_norm, self.last_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.places = nn.Embedding(1024, WIDTH)
        self.trunk = nn.ModuleList(TrunkLayer() for _ in range(12))
        half = WIDTH // 2
        self.act = nn.Sequential(*map(nn.Linear, [WIDTH, half, half], [half, half, ACTION]))
        self.decoder_input, self.decoder = nn.Linear(WIDTH, WIDTH), stack(2, WIDTH, 16)
        self.mask_token = nn.Parameter(torch.zeros(WIDTH))
        self.decoder_places = nn.Buffer(eager.time_codes(torch.arange(PATCHES), WIDTH))
        self.pixels = nn.Linear(WIDTH, 3 * PATCH * PATCH)

        per_step = torch.arange(OBSERVED + CHUNK + LATENTS + 1)
        places = torch.arange(HISTORY)[:, None] * len(per_step) + per_step
        observed, actions, frames = places.split([OBSERVED, CHUNK, LATENTS + 1], 1)
        self.order = nn.Buffer(
            torch.cat([x.flatten() for x in (observed, actions, frames[:-SKIP])])
        )
        self.mask = nn.Buffer(observed.flatten() <= self.order[:, None])

    def observe(self, batch: Batch, pictures: Tensor) -> Tensor:
        with torch.no_grad():
            features, text = self.encoders(pictures.flatten(0, 1), batch["ids"])
        latents = self.latents.expand(len(features), -1, -1)
        context = features[:, 1:] + self.context_offset
        for layer in self.resampler:
            latents = layer(latents, context)
        seen = torch.cat([self.embed_patches(latents), self.embed_class(features[:, :1])], 1)
        told = self.embed_text(text)[:, None, None].expand(-1, HISTORY, -1, -1)
        felt = self.embed_state(batch["states"])[:, :, None]
        return torch.cat([told, felt, seen.unflatten(0, (-1, HISTORY))], 2) + self.times

    def frame_loss(self, outputs: Tensor, pictures: Tensor) -> Tensor:
        blanks = (self.mask_token + self.decoder_places).expand(len(outputs), -1, -1)
        decoded = self.decoder(torch.cat([self.decoder_input(outputs), blanks], 1))
        patches = pictures.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH).permute(0, 2, 3, 4, 5, 1)
        targets = functional.layer_norm(patches.flatten(3).flatten(1, 2), [3 * PATCH * PATCH])
        return functional.mse_loss(self.pixels(decoded[:, -PATCHES:]), targets)

    def forward(self, batch: Batch) -> Tensor:
        pictures = self.normalize(batch["pictures"])
        groups = [
            self.observe(batch, pictures).flatten(1, 2),
            (self.action_query + self.chunk_queries).repeat(len(pictures), HISTORY, 1),
            self.frame_queries.repeat(len(pictures), HISTORY - SKIP, 1),
        ]
        x = functional.dropout(self.first_norm(torch.cat(groups, 1)) + self.places(self.order), 0.1)
        for layer in self.trunk:
            x = layer(x, self.mask)
        _, actions, frames = self.last_norm(x).split([group.shape[1] for group in groups], 1)

        actions = self.act(actions)
        wanted = batch["actions"].unfold(1, CHUNK, 1).transpose(2, 3).flatten(1, 2)
        arm = functional.smooth_l1_loss(actions[..., :-1], wanted[..., :-1])
        closed = (wanted[..., -1] > 0).float()
        gripper = functional.binary_cross_entropy_with_logits(actions[..., -1], closed)
        later = pictures[:, SKIP:].flatten(0, 1)
        return 100 * arm + gripper + self.frame_loss(frames.reshape(len(later), -1, WIDTH), later)


if __name__ == "__main__":
    parser = eager.parser(__doc__, batch=2)
    parser.add_argument("--tokens", type=int, default=8, help="of the instruction")
    options = parser.parse_args()
    batch = eager.recorded(options, (SIDE, SIDE), HISTORY, HISTORY + CHUNK - 1)
    batch["ids"] = torch.randint(VOCABULARY, (options.batch, options.tokens))
    eager.train(options, Gr1, batch)
