"""Records what transformers, diffusers and scikit-image compute for the parts of ForeAct.

    ./dev python tests/reference/foreact.py [FOLDER]

Writes gemma/, sana/ and parts.safetensors. Each model is saved by its library in bf16, and
computes in fp32 with exactly those weights.

The folder's other files (released*, upstream.*) record github.com/mit-han-lab/foreact running
on these models. They go stale if the weights or the tokenizer change.
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from safetensors.torch import save_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, processors

Tensors = dict[str, torch.Tensor]

SPACE = "\u2581"
SPECIAL = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"]
# Gemma matches runs of white space as added tokens that are not special.
RUNS = ["\n", "\n\n", SPACE * 2]
LETTERS = SPACE + "abcdefghiklmnoprstuw.,"
# Each is built from left to right, so these also give the merges and their order.
WORDS = ["user", "model", "ck", "re", " the", " red", " block", " pick", " up", " cup", " on", "ot"]
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}"
    "{% if turn.role == 'system' %}{{ raise_exception('Gemma has no system turn') }}{% endif %}"
    "<start_of_turn>{{ 'model' if turn.role == 'assistant' else turn.role }}\n"
    "{{ turn.content | trim }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)

# Both caps are low, and the window is short, so that each changes the result.
GEMMA: dict[str, Any] = {
    "hidden_size": 16,
    "intermediate_size": 20,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "query_pre_attn_scalar": 5,
    "sliding_window": 6,
    "attn_logit_softcapping": 2.0,
    "final_logit_softcapping": 3.0,
}
TRANSFORMER: dict[str, Any] = {
    "in_channels": 8,
    "out_channels": 8,
    "num_attention_heads": 3,
    "attention_head_dim": 8,
    "num_layers": 2,
    "num_cross_attention_heads": 2,
    "cross_attention_head_dim": 12,
    "cross_attention_dim": 24,
    "caption_channels": 16,
    "sample_size": 16,
    "patch_size": 1,
}
BLOCKS = ["ResBlock"] * 3 + ["EfficientViTBlock"] * 3
SCALES = [()] * 3 + [(5,)] * 3
WIDTHS = [4, 8, 8, 8, 16, 16]
VAE: dict[str, Any] = {
    "latent_channels": 8,
    "attention_head_dim": 4,
    "encoder_block_types": BLOCKS,
    "decoder_block_types": BLOCKS,
    "encoder_block_out_channels": WIDTHS,
    "decoder_block_out_channels": WIDTHS,
    "encoder_layers_per_block": [1, 2, 1, 1, 1, 2],
    "decoder_layers_per_block": [1, 1, 2, 2, 1, 1],
    "encoder_qkv_multiscales": SCALES,
    "decoder_qkv_multiscales": SCALES,
    "downsample_block_type": "Conv",
    "upsample_block_type": "interpolate",
    "decoder_norm_types": "rms_norm",
    "decoder_act_fns": "silu",
    "scaling_factor": 0.41407,
}
SCHEDULER: dict[str, Any] = {
    "flow_shift": 3.0,
    "use_flow_sigmas": True,
    "prediction_type": "flow_prediction",
}
STEPS, GUIDANCE = 8, 4.5


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def save_tokenizer(folder: Path) -> int:
    """Returns the number of tokens."""
    pieces = [*SPECIAL, *RUNS, *(f"<0x{byte:02X}>" for byte in range(256)), *LETTERS]
    merges = []
    for word in (word.replace(" ", SPACE) for word in WORDS):
        for end in range(2, len(word) + 1):
            if word[:end] not in pieces:
                pieces.append(word[:end])
                merges.append((word[: end - 1], word[end - 1]))
    # "re" and "ck" merge first, so these words need a second way to be made.
    merges += [(SPACE, "re"), (SPACE + "blo", "ck"), (SPACE + "pi", "ck")]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer = normalizers.Replace(" ", SPACE)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<bos> $A", pair="<bos> $A <bos>:1 $B:1", special_tokens=[("<bos>", 2)]
    )
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens([AddedToken(run, normalized=False) for run in RUNS])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(
        folder / "tokenizer_config.json",
        {f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk")}
        | {
            "add_bos_token": True,
            "add_eos_token": False,
            "additional_special_tokens": SPECIAL[4:],
            "chat_template": CHAT_TEMPLATE,
            "clean_up_tokenization_spaces": False,
            "tokenizer_class": "GemmaTokenizer",
        },
    )
    return len(pieces)


def fill(model: Any, seed: int, norm_mean: float, gains: dict[str, float]) -> None:
    """Draws every weight, and scales those whose names end in a key of `gains`."""
    torch.manual_seed(seed)
    for name, weight in sorted(model.named_parameters()):
        value = torch.randn(weight.shape)
        if name.endswith("bias"):
            value *= 0.1
        elif weight.dim() == 1:
            value = norm_mean * (1 + 0.2 * value) if norm_mean else 0.3 * value
        else:
            value /= math.sqrt(weight[0].numel())
        value *= math.prod(gain for end, gain in gains.items() if name.endswith(end))
        weight.copy_(value.bfloat16())


def picture(seed: int, height: int, width: int) -> torch.Tensor:
    """[height, width, 3], uint8: patches of colour with some grain."""
    torch.manual_seed(seed)
    coarse = torch.rand(1, 3, height // 12 + 2, width // 12 + 2)
    smooth = torch.nn.functional.interpolate(coarse, (height, width), mode="bicubic")[0]
    grainy = smooth + 0.02 * torch.randn(smooth.shape)
    return (grainy.clamp(0, 1) * 255).round().byte().permute(1, 2, 0)


def left_padded(lengths: list[int]) -> torch.Tensor:
    return (torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]).long()


def record_gemma(folder: Path) -> Tensors:
    tokens = save_tokenizer(folder)
    model = transformers.Gemma2ForCausalLM(transformers.Gemma2Config(vocab_size=tokens, **GEMMA))
    fill(model, 1, 0.0, {"q_proj.weight": 1.5})
    model.bfloat16().save_pretrained(folder)
    mask = left_padded([13, 9, 4])
    ids = torch.randint(1, tokens, mask.shape) * mask
    out = {"ids": ids, "mask": mask}
    for attention in ("eager", "sdpa"):
        model = transformers.Gemma2ForCausalLM.from_pretrained(
            folder, attn_implementation=attention, dtype=torch.float32
        )
        out[attention] = model.model(input_ids=ids, attention_mask=mask).last_hidden_state
    return out


def record_vae(folder: Path) -> Tensors:
    model = diffusers.AutoencoderDC(**VAE).eval()
    fill(model, 2, 0.5, {".conv.weight": 0.5, "encoder.conv_out.weight": 1.5})
    model.bfloat16().save_pretrained(folder)
    model.float()
    pixels = picture(3, 64, 96)[None]
    latent = model.encode(pixels.permute(0, 3, 1, 2) / 127.5 - 1).latent
    return {"picture": pixels, "latent": latent, "decoded": model.decode(latent).sample}


def build_transformer(folder: Path) -> Any:
    model = diffusers.SanaTransformer2DModel(**TRANSFORMER).eval()
    fill(model, 4, 1.0, {"attn2.to_q.weight": 1.5})
    model.bfloat16().save_pretrained(folder)
    return model.float()


def record_transformer(model: Any) -> Tensors:
    torch.manual_seed(5)
    latents, text = torch.randn(3, 8, 3, 4), torch.randn(3, 7, 16)
    mask, timesteps = left_padded([7, 5, 2]), torch.tensor([1000.0, 431.0, 7.0])
    velocity = model(latents, text, timesteps, encoder_attention_mask=mask).sample
    return {
        "latents": latents,
        "text": text,
        "mask": mask,
        "timesteps": timesteps,
        "velocity": velocity,
    }


def record_sampler(model: Any, folder: Path) -> Tensors:
    """Row 0 of the text stands for no caption, and row 1 for the caption."""
    scheduler = diffusers.DPMSolverMultistepScheduler(**SCHEDULER)
    scheduler.save_pretrained(folder)
    scheduler.set_timesteps(STEPS)
    torch.manual_seed(6)
    latents, text, mask = [torch.randn(1, 8, 3, 4)], torch.randn(2, 7, 16), left_padded([3, 7])
    velocities = []
    for time in scheduler.timesteps:
        both = model(
            latents[-1].repeat(2, 1, 1, 1), text, time.expand(2), encoder_attention_mask=mask
        )
        plain, captioned = both.sample.chunk(2)
        velocities.append(plain + GUIDANCE * (captioned - plain))
        latents.append(scheduler.step(velocities[-1], time, latents[-1]).prev_sample)
    return {
        "text": text,
        "mask": mask,
        "noise": latents[0],
        "latents": torch.stack(latents[1:]),
        "velocities": torch.stack(velocities),
        "timesteps": scheduler.timesteps,
        "sigmas": scheduler.sigmas,
    }


def record_metrics() -> Tensors:
    """One picture against itself with noise, moved, and darker; another; and black."""
    base = picture(7, 24, 33)
    noisy = (base + 8 * torch.randn(base.shape)).clamp(0, 255).byte()
    second = torch.stack([noisy, base.roll(2, 1), base // 2, picture(8, 24, 33), base * 0])
    pairs = [(base.numpy(), other.numpy()) for other in second]
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    psnr = [peak_signal_noise_ratio(*pair, data_range=255) for pair in pairs]
    ssim = [
        structural_similarity(*pair, channel_axis=2, data_range=255, **options) for pair in pairs
    ]
    return {
        "first": base.expand_as(second),
        "second": second,
        "psnr": torch.tensor(psnr).float(),
        "ssim": torch.tensor(ssim).float(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).with_suffix(""))
    folder = parser.parse_args().folder
    sana = folder / "sana"
    torch.set_grad_enabled(False)
    transformer = build_transformer(sana / "transformer")
    cases = {
        "gemma": record_gemma(folder / "gemma"),
        "vae": record_vae(sana / "vae"),
        "transformer": record_transformer(transformer),
        "sampler": record_sampler(transformer, sana / "scheduler"),
        "metrics": record_metrics(),
    }
    # The text encoder and its tokenizer are in gemma/, where ForeAct looks for them.
    write_json(
        sana / "model_index.json",
        {
            "_class_name": "SanaPipeline",
            "_diffusers_version": diffusers.__version__,
            "scheduler": ["diffusers", "DPMSolverMultistepScheduler"],
            "text_encoder": ["transformers", "Gemma2Model"],
            "tokenizer": ["transformers", "GemmaTokenizerFast"],
            "transformer": ["diffusers", "SanaTransformer2DModel"],
            "vae": ["diffusers", "AutoencoderDC"],
        },
    )
    tensors = {
        f"{case}/{key}": value.contiguous() for case in cases for key, value in cases[case].items()
    }
    save_file(tensors, folder / "parts.safetensors")


if __name__ == "__main__":
    main()
