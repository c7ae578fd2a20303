"""The Wall-X of jobs/wall-x.yaml in eager PyTorch.

The prompt and the actions pass separately, which spares upstream's sorting of tokens by expert.
"""

import eager
import qwen
import torch
from eager import Batch, Module
from qwen import Pair
from torch import Tensor, nn
from torch.nn import functional

LAYERS, WIDTH, INNER, HEADS = 8, 768, 2048, 12
STATE, ACTION, HORIZON = 6, 7, 32


class Layer(Module):
    def __init__(self, last: bool) -> None:
        super().__init__()
        self.last = last
        self.first_norm, self.second_norm = nn.RMSNorm(WIDTH, 1e-6), nn.RMSNorm(WIDTH, 1e-6)
        self.attention = qwen.Attention(WIDTH, HEADS, WIDTH // HEADS)
        self.mlp, self.expert = qwen.GatedMlp(WIDTH, INNER), qwen.GatedMlp(WIDTH, INNER)

    def forward(self, prompt: Tensor, actions: Tensor, early: Pair, late: Pair) -> Pair:
        normed = self.first_norm(prompt)
        memory = self.attention.memory(normed, early)
        # Of the last layer, the actions read only the keys and values.
        if not self.last:
            prompt = prompt + self.attention(normed, early, memory, is_causal=True)
            prompt = prompt + self.mlp(self.second_norm(prompt))
        normed = self.first_norm(actions)
        actions = actions + self.attention(
            normed, late, memory, self.attention.memory(normed, late)
        )
        return prompt, actions + self.expert(self.second_norm(actions))


class WallX(Module):
    def __init__(self, vocabulary: int, tokens: int) -> None:
        super().__init__()
        self.vision = qwen.Vision(qwen.SMALL_VISION, WIDTH)
        self.words = nn.Embedding(vocabulary, WIDTH)
        # Each vector comes with its mask.
        self.state = nn.Linear(2 * STATE, WIDTH, bias=False)
        self.action = nn.Linear(2 * ACTION, WIDTH, bias=False)
        self.mix = nn.Sequential(
            nn.Linear(2 * WIDTH, WIDTH, bias=False), nn.SiLU(), nn.Linear(WIDTH, WIDTH, bias=False)
        )
        self.layers = nn.ModuleList(Layer(i + 1 == LAYERS) for i in range(LAYERS))
        self.velocity = nn.Sequential(nn.RMSNorm(WIDTH, 1e-6), nn.Linear(WIDTH, ACTION, bias=False))
        positions = torch.arange(tokens + HORIZON)[:, None]
        self.cos, self.sin = map(nn.Buffer, qwen.rotation(positions, WIDTH // HEADS))

    def forward(self, batch: Batch) -> Tensor:
        state = self.state(functional.pad(batch["states"], (0, STATE), value=1))
        prompt = torch.cat([self.vision(batch["pictures"]), self.words(batch["ids"]), state], 1)
        noise = torch.randn_like(batch["actions"])
        target, times = batch["actions"] - noise, torch.rand(len(noise), device=noise.device)
        x = self.action(functional.pad(noise + times[:, None, None] * target, (0, ACTION), value=1))
        x = self.mix(
            torch.cat([x, eager.time_codes(times, WIDTH)[:, None].expand_as(x)], 2)
        ).float()

        early = self.cos[:-HORIZON], self.sin[:-HORIZON]
        late = self.cos[-HORIZON:], self.sin[-HORIZON:]
        for layer in self.layers:
            prompt, x = layer(prompt, x, early, late)
        return functional.mse_loss(self.velocity(x), target)


if __name__ == "__main__":
    parser = eager.parser(__doc__, batch=8)
    parser.add_argument("--tokens", type=int, default=110, help="of the prompt, with its picture")
    parser.add_argument("--vocabulary", type=int, default=1024)
    options = parser.parse_args()
    batch = eager.recorded(options, (qwen.SIDE, qwen.SIDE), 1, HORIZON)
    words = options.tokens - qwen.PICTURE_TOKENS - 1
    batch["ids"] = torch.randint(options.vocabulary, (options.batch, words))
    eager.train(options, lambda: WallX(options.vocabulary, options.tokens), batch)
