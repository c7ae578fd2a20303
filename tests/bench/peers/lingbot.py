"""LingBot-VLA in eager PyTorch, at the size of jobs/lingbot.yaml or the released one."""

from typing import NamedTuple

import eager
import qwen
import torch
from eager import Batch, Module
from qwen import Pair, Sizes
from torch import Tensor, nn
from torch.nn import functional

CHUNK = 50


class Shape(NamedTuple):
    vision: Sizes
    vlm: Sizes
    expert: Sizes
    vocabulary: int
    state: int
    action: int
    cameras: int


SMALL = Shape(qwen.SMALL_VISION, Sizes(10, 768, 2048, 12), Sizes(10, 384, 1024, 12), 1024, 6, 7, 1)
RELEASED = Shape(
    Sizes(32, 1280, 3420, 16),
    Sizes(36, 2048, 11008, 16),
    Sizes(36, 768, 2752, 16),
    151936,
    75,
    75,
    3,
)


class TimedNorm(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, 1e-6)
        self.scale, self.shift = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return torch.addcmul(self.shift(time), self.norm(x), 1 + self.scale(time))


class VlmLayer(Module):
    def __init__(self, sizes: Sizes, last: bool) -> None:
        super().__init__()
        self.last = last
        self.first_norm, self.second_norm = (nn.RMSNorm(sizes.width, 1e-6) for _ in range(2))
        self.attention = qwen.Attention(sizes.width, sizes.heads, sizes.width // sizes.heads)
        self.mlp = qwen.GatedMlp(sizes.width, sizes.inner)

    def forward(self, x: Tensor, turn: Pair) -> tuple[Tensor, Pair]:
        normed = self.first_norm(x)
        memory = self.attention.memory(normed, turn)
        # Of the last layer, the expert reads only the keys and values.
        if not self.last:
            x = x + self.attention(normed, turn, memory)
            x = x + self.mlp(self.second_norm(x))
        return x, memory


class ExpertLayer(Module):
    def __init__(self, sizes: Sizes, head: int) -> None:
        super().__init__()
        self.first_norm, self.second_norm = TimedNorm(sizes.width), TimedNorm(sizes.width)
        self.attention = qwen.Attention(sizes.width, sizes.heads, head)
        self.mlp = qwen.GatedMlp(sizes.width, sizes.inner)

    def forward(self, x: Tensor, time: Tensor, turn: Pair, prefix: Pair, mask: Tensor) -> Tensor:
        normed = self.first_norm(x, time)
        own = self.attention.memory(normed, turn)
        x = x + self.attention(normed, turn, prefix, own, attn_mask=mask)
        return x + self.mlp(self.second_norm(x, time))


class LingBot(Module):
    def __init__(self, shape: Shape, words: int, recompute: bool) -> None:
        super().__init__()
        vlm, width, self.recompute = shape.vlm, shape.expert.width, recompute
        head = vlm.width // vlm.heads
        self.vision = qwen.Vision(shape.vision, vlm.width, recompute)
        self.words = nn.Embedding(shape.vocabulary, vlm.width)
        self.vlm = nn.ModuleList(VlmLayer(vlm, i + 1 == vlm.layers) for i in range(vlm.layers))
        self.unused_norm = nn.RMSNorm(vlm.width)
        self.state, self.action = nn.Linear(shape.state, width), nn.Linear(shape.action, width)
        self.mix = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, width))
        self.expert = nn.ModuleList(ExpertLayer(shape.expert, head) for _ in range(vlm.layers))
        self.velocity = nn.Sequential(nn.RMSNorm(width, 1e-6), nn.Linear(width, shape.action))

        length = shape.cameras * qwen.PICTURE_TOKENS + words + 1 + CHUNK
        self.cos, self.sin = map(nn.Buffer, qwen.rotation(torch.arange(length)[:, None], head))
        # The state does not see the actions.
        self.mask = nn.Buffer(torch.ones(1 + CHUNK, length, dtype=torch.bool))
        self.mask[0, -CHUNK:] = False

    def forward(self, batch: Batch) -> Tensor:
        x = torch.cat([self.vision(batch["pictures"]), self.words(batch["ids"])], 1)
        actions, length = batch["actions"], x.shape[1]
        times = torch.rand(len(actions), device=actions.device)
        target = torch.randn_like(actions) - actions
        noisy = self.action(actions + times[:, None, None] * target)
        time = eager.time_codes(times, noisy.shape[2])[:, None]
        noisy = self.mix(torch.cat([noisy, time.expand_as(noisy)], 2))
        y = torch.cat([self.state(batch["states"]), noisy], 1).float()

        early, late = (self.cos[:length], self.sin[:length]), (self.cos[length:], self.sin[length:])
        for leader, follower in zip(self.vlm, self.expert, strict=True):
            x, memory = qwen.run(leader, self.recompute, x, early)
            y = qwen.run(follower, self.recompute, y, time, late, memory, self.mask)
        return functional.mse_loss(self.velocity(y[:, 1:]), target)


if __name__ == "__main__":
    parser = eager.parser(__doc__, batch=8)
    parser.add_argument("--released", action="store_true", help="4.2 B parameters, three cameras")
    parser.add_argument("--recompute", action="store_true", help="every layer, to save memory")
    parser.add_argument("--tokens", type=int, default=24, help="of the instruction")
    options = parser.parse_args()
    shape = RELEASED if options.released else SMALL
    batch = eager.recorded(options, (qwen.SIDE, qwen.SIDE), shape.cameras, CHUNK)
    for key, width in (("states", shape.state), ("actions", shape.action)):
        batch[key] = functional.pad(batch[key], (0, width - batch[key].shape[2]))
    batch["states"] = batch["states"][:, :1].contiguous()
    batch["ids"] = torch.randint(shape.vocabulary, (options.batch, options.tokens))
    eager.train(options, lambda: LingBot(shape, options.tokens, options.recompute), batch)
