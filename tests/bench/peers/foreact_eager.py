"""The ForeAct of jobs/foreact.yaml, from the classes of transformers and diffusers."""

import eager
import torch
from diffusers import AutoencoderDC, SanaTransformer2DModel
from eager import Batch, Module
from torch import Tensor
from torch.nn import functional
from transformers import Gemma2Config, Gemma2Model

SIZE, VOCABULARY, WIDTH, CHANNELS = (256, 320), 1024, 576, 32
STAGES = {
    "block_out_channels": [32, 64, 128, 128, 256, 256],
    "block_types": ["ResBlock"] * 3 + ["EfficientViTBlock"] * 3,
    "qkv_multiscales": [()] * 3 + [(5,)] * 3,
}


class ForeAct(Module):
    def __init__(self) -> None:
        super().__init__()
        self.text = Gemma2Model(
            Gemma2Config(
                vocab_size=VOCABULARY,
                hidden_size=WIDTH,
                intermediate_size=4 * WIDTH,
                head_dim=64,
                use_cache=False,
                attn_implementation="sdpa",
            )
        )
        self.vae = AutoencoderDC(
            latent_channels=CHANNELS,
            encoder_layers_per_block=[2, 2, 2, 3, 3, 3],
            decoder_layers_per_block=[3] * 6,
            downsample_block_type="Conv",
            upsample_block_type="interpolate",
            **{f"{half}_{key}": STAGES[key] for half in ("encoder", "decoder") for key in STAGES},
        ).to(memory_format=torch.channels_last)
        for frozen in (self.text, self.vae):
            frozen.requires_grad_(False).eval()
        self.transformer = SanaTransformer2DModel(
            in_channels=CHANNELS,
            out_channels=CHANNELS,
            num_attention_heads=WIDTH // 32,
            num_cross_attention_heads=6,
            cross_attention_head_dim=WIDTH // 6,
            cross_attention_dim=WIDTH,
            caption_channels=WIDTH,
        )
        # Softmax ignores these, so vlactl does not train them either.
        for block in self.transformer.transformer_blocks:
            block.attn2.to_k.bias.requires_grad_(False)

    def forward(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            pixels = batch["pictures"].flatten(0, 1).contiguous(memory_format=torch.channels_last)
            latents = self.vae.encode(pixels / 127.5 - 1).latent
            source, target = latents.unflatten(0, (-1, 2)).unbind(1)
            # The samples have one sentence, so it is encoded once.
            text = self.text(batch["ids"]).last_hidden_state.expand(len(source), -1, -1)
        levels = torch.rand(len(source), device=source.device)
        wanted = torch.randn_like(target) - target
        # One above the other, they are the same tokens as upstream's two frames.
        both = torch.cat([target + levels.view(-1, 1, 1, 1) * wanted, source], 2)
        velocity = self.transformer(both, text, 1000 * levels).sample
        return functional.mse_loss(velocity[:, :, : target.shape[2]], wanted)


if __name__ == "__main__":
    parser = eager.parser(__doc__, batch=4)
    parser.add_argument("--tokens", type=int, default=16, help="of the prompt")
    options = parser.parse_args()
    batch = {
        "pictures": eager.recorded(options, SIZE, 2, 1)["pictures"],
        "ids": torch.randint(VOCABULARY, (1, options.tokens)),
    }
    eager.train(options, ForeAct, batch)
