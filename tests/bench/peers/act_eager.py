"""Default ACT in eager PyTorch, on 640x480 pictures, for machines that lack LeRobot."""

import eager
import torch
from eager import Batch, Module
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, INNER, LATENT, CHUNK, DROPOUT = 512, 8, 3200, 32, 100, 0.1
STATE, ACTION, SIZE = 6, 7, (480, 640)


class NormedConv(Module):
    """A convolution, and a batch norm that is frozen."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.scale = nn.Buffer(torch.ones(outputs, 1, 1))
        self.shift = nn.Buffer(torch.zeros(outputs, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        return torch.addcmul(self.shift.to(x.dtype), x, self.scale.to(x.dtype))


class Residual(Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = NormedConv(inputs, outputs, 3, stride)
        self.second = NormedConv(outputs, outputs, 3)
        self.skip = NormedConv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()


class Attention(Module):
    """With its residual and its norm. Positions join the queries and keys, and not the values."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, DROPOUT, batch_first=True)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        attended, _ = self.attention(queries, keys, values, need_weights=False)
        return self.norm(x + functional.dropout(attended, DROPOUT))


class Layer(Module):
    def __init__(self, decodes: bool = False) -> None:
        super().__init__()
        self.own = Attention()
        self.cross = Attention() if decodes else None
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, INNER),
            nn.ReLU(),
            nn.Dropout(DROPOUT),
            nn.Linear(INNER, WIDTH),
            nn.Dropout(DROPOUT),
        )
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, places: Tensor, *memory: Tensor) -> Tensor:
        placed = x + places
        x = self.own(x, placed, placed, x)
        if self.cross is not None:
            x = self.cross(x, x + places, *memory)
        return self.norm(x + self.mlp(x))


class Act(Module):
    def __init__(self, cameras: int) -> None:
        super().__init__()
        self.style_token = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.style_state, self.style_action = nn.Linear(STATE, WIDTH), nn.Linear(ACTION, WIDTH)
        self.style_places = nn.Buffer(eager.time_codes(torch.arange(CHUNK + 2), WIDTH))
        self.style_layers = nn.ModuleList(Layer() for _ in range(4))
        self.style = nn.Linear(WIDTH, 2 * LATENT)

        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.backbone = nn.Sequential(
            eager.Normalizer(),
            NormedConv(3, 64, 7, 2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            *map(Residual, widths, widths[1:]),
            nn.Conv2d(512, WIDTH, 1),
        ).to(memory_format=torch.channels_last)
        self.latent, self.state = nn.Linear(LATENT, WIDTH), nn.Linear(STATE, WIDTH)
        self.places = nn.Parameter(torch.randn(2, WIDTH))
        cells = torch.arange(cameras * (SIZE[0] // 32) * (SIZE[1] // 32))
        self.cell_places = nn.Buffer(eager.time_codes(cells, WIDTH))
        self.layers = nn.ModuleList(Layer() for _ in range(4))

        self.queries = nn.Parameter(torch.randn(CHUNK, WIDTH))
        self.decoder = Layer(decodes=True)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, ACTION))

    def forward(self, batch: Batch) -> Tensor:
        states, actions = batch["states"][:, :1], batch["actions"]
        count = len(states)
        token = self.style_token.expand(count, -1, -1)
        x = torch.cat([token, self.style_state(states), self.style_action(actions)], 1)
        for layer in self.style_layers:
            x = layer(x, self.style_places)
        mean, log_variance = self.style(x[:, :1]).float().chunk(2, 2)
        latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)

        pictures = batch["pictures"].flatten(0, 1).contiguous(memory_format=torch.channels_last)
        cells = self.backbone(pictures).permute(0, 2, 3, 1).reshape(count, -1, WIDTH)
        x = torch.cat([self.latent(latent), self.state(states), cells], 1)
        places = torch.cat([self.places, self.cell_places])
        for layer in self.layers:
            x = layer(x, places)
        outputs = self.decoder(x.new_zeros(count, CHUNK, WIDTH), self.queries, x + places, x)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(2).mean() / 2
        return functional.l1_loss(self.head(outputs), actions) + 10 * divergence


if __name__ == "__main__":
    parser = eager.parser(__doc__, batch=8)
    parser.add_argument("--cameras", type=int, default=1)
    options = parser.parse_args()
    batch = eager.recorded(options, SIZE, options.cameras, CHUNK)
    eager.train(options, lambda: Act(options.cameras), batch, max_norm=10)
