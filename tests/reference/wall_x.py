"""Records what transformers' Qwen2.5-VL and LeRobot's wall_x compute, for
tests/engine/wall_x_reference_test.cc.

    ./dev python tests/reference/wall_x.py [--whole] [FOLDER]

Each model is saved by its library, with weights that bf16 holds exactly. The files keep
evenly spaced entries of each gradient, and --whole keeps all.
"""

import argparse
import json
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from act import thin, uniform
from lerobot.policies.wall_x import modeling_wall_x as wall
from lerobot.policies.wall_x import qwen_model, utils
from PIL import Image
from safetensors.torch import save_file
from scipy.fft import dct
from text import QWEN_PATTERN
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

Tensors = dict[str, torch.Tensor]

# The test has the same samples.
HORIZON, ACTIONS, STATES, BINS = 4, 3, 2, 50
TASKS = ["pick up the red block", "Stack 2 cups, then wipe the caf\u00e9's table."]
CAMERAS = {"observation.images.face_view": (30, 44), "observation.images.wrist": (17, 9)}
PICTURE = "<|vision_start|><|image_pad|><|vision_end|>"
CONVERSATIONS = [
    "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
    f"<|im_start|>user\n{PICTURE}What is this, and {PICTURE}?<|im_end|>\n"
    "<|im_start|>assistant\nA block and the table.<|im_end|>\n"
    "<|im_start|>user\nWhich is red?<|im_end|>\n<|im_start|>assistant\nThe block.<|im_end|>\n",
    "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n"
    "<|im_start|>assistant\nHi!<|im_end|>\n",
]
CONVERSATION_PICTURES = [(50, 37), (12, 40)]
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *re.findall(r"<.*?>", PICTURE)]
FAST_TOKENS, FAST_MIN = 264, -30

DECODER = {
    "hidden_size": 24,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
    "rope_scaling": {"type": "mrope", "mrope_section": [1, 3, 2]},
}
# A token has 4 pixels a side, and a window 2 tokens, so some windows are partial.
VISION = {
    "depth": 2,
    "hidden_size": 16,
    "intermediate_size": 12,
    "num_heads": 2,
    "out_hidden_size": 24,
    "patch_size": 2,
    "window_size": 8,
    "fullatt_block_indexes": [1],
}
PICTURE_RULES: dict[str, Any] = {"RESOLUTION": 22, "IMAGE_FACTOR": 4, "MIN_PIXELS": 64}


def pixels(seed: int, height: int, width: int) -> torch.Tensor:
    """[3, height, width], uint8."""
    return (uniform(seed, (height, width, 3)) * 256).byte().permute(2, 0, 1)


def fit(picture: torch.Tensor) -> Any:
    return wall._resize_wall_x_image_batch(picture[None])[0][0]


def train_bpe(tokenizer: Any, texts: list[str], size: int) -> Any:
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def make_processor(added: list[str]) -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(QWEN_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    # LeRobot finds the labels only if "assistant" is one token.
    train_bpe(tokenizer, 9 * ["assistant"] + ["the block.\n view: action user"], 286)
    tokenizer.add_special_tokens(SPECIAL + added)
    return SimpleNamespace(
        tokenizer=transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, pad_token=SPECIAL[0], padding_side="left"
        ),
        image_processor=transformers.Qwen2VLImageProcessor(patch_size=2, min_pixels=64),
    )


class Fast:
    """FAST, from SciPy and `tokenizers`."""

    def __init__(self, chunks: torch.Tensor, folder: Path) -> None:
        self.bpe = Tokenizer(models.BPE())
        self.bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        train_bpe(self.bpe, [self.spell(chunk.numpy()) for chunk in chunks], FAST_TOKENS)
        folder.mkdir(exist_ok=True)
        self.bpe.save(str(folder / "tokenizer.json"), pretty=False)
        config = {"scale": 10, "min_token": FAST_MIN, "vocab_size": FAST_TOKENS}
        (folder / "processor_config.json").write_text(json.dumps(config))

    @staticmethod
    def spell(chunk: Any) -> str:
        coefficients = np.round(10 * dct(chunk, axis=0, norm="ortho")).astype(int)
        return "".join(chr(value - FAST_MIN) for value in coefficients.flatten())

    def __call__(self, chunk: Any) -> list[list[int]]:
        return [self.bpe.encode(self.spell(chunk)).ids]


def token_ids(processor: Any) -> dict[str, int]:
    keys = ["pad", "bos", "eos", "vision_start", "image", "vision_end"]
    ids = processor.tokenizer.convert_tokens_to_ids(SPECIAL)
    return {f"{key}_token_id": value for key, value in zip(keys, ids, strict=True)}


def fill_and_save(model: Any, processor: Any, folder: Path) -> None:
    for seed, (name, tensor) in enumerate(model.named_parameters()):
        values = 2 * uniform(seed, tensor.shape) - 1
        if tensor.dim() > 1:
            values *= (3 / tensor[0].numel()) ** 0.5
        else:
            values = name.endswith("weight") + 0.2 * values
        tensor.data = values.bfloat16()
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    processor.tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    for tensor in model.parameters():
        tensor.data = tensor.data.float()


def gradients(model: Any, loss: torch.Tensor, most: int) -> torch.Tensor:
    """Under the names that they have in Wall-X."""
    model.zero_grad()
    loss.backward()
    found = {}
    for name, tensor in model.named_parameters():
        name = name.replace("model.visual", "visual").replace("model.language_model", "model")
        name = re.sub(r"(layers\.\d+)\.mlp", r"\1.moe.experts.0", name)
        found[name] = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
    return thin(found, most)


def conversation_pictures() -> list[torch.Tensor]:
    return [fit(pixels(100 + i, *size)) for i, size in enumerate(CONVERSATION_PICTURES)]


def record_qwen(folder: Path, most: int) -> Tensors:
    processor = make_processor([])
    # As in Qwen's releases, the table has more rows than there are tokens.
    config = transformers.Qwen2_5_VLConfig(
        **DECODER,
        **token_ids(processor),
        vocab_size=len(processor.tokenizer) + 2,
        vision_config=VISION,
        tie_word_embeddings=False,
    )
    model = transformers.Qwen2_5_VLForConditionalGeneration(config)
    fill_and_save(model, processor, folder / "qwen")
    inputs = utils.preprocesser_call(
        processor, conversation_pictures(), list(CONVERSATIONS), padding=True
    )
    kinds = (inputs["input_ids"] == config.image_token_id).int()
    out = model(**inputs, mm_token_type_ids=kinds)
    return {
        "ids": inputs["input_ids"][inputs["attention_mask"] == 1].int(),
        "logits": out.logits[:, :-1][inputs["labels"][:, 1:] >= 0][:, ::5].contiguous(),
        "cross_entropy_loss": out.loss,
        "gradients": gradients(model, out.loss, most),
    }


def build_wall(processor: Any, decoder: Any, vision: Any, narrow: int, **more: Any) -> Any:
    widths = [decoder["hidden_size"], narrow]
    inner = [decoder["intermediate_size"], more.pop("expert_intermediate_size", 10)]
    config = qwen_model.Qwen2_5_VLConfig(
        text_config={
            **decoder,
            "vocab_size": more.pop("vocab_size", len(processor.tokenizer)),
            "mlp_moe": True,
            "attention_moe": more.pop("attention_moe", False),
            "num_experts": 2,
            "dim_inputs": widths,
            "experts": [
                {"hidden_size": width, "intermediate_size": size, "hidden_act": "silu"}
                for width, size in zip(widths, inner, strict=True)
            ],
            "dof_config": more.pop("dof_config", {"arm": ACTIONS - 1, "gripper": 1}),
        },
        vision_config=vision,
        agent_pos_config=more.pop("agent_pos_config", {"arm": STATES}),
        **token_ids(processor),
        **more,
    )
    config._attn_implementation = "eager"
    return wall.Qwen2_5_VLMoEForAction(config, processor=processor, flow_loss_weight=0.5)


def add_options(model: Any, narrow: int) -> None:
    """What LeRobot lacks: projections for each expert, a narrow head, and no state token."""
    head, width = model.action_preprocessor, model.config.hidden_size

    def widen(x: torch.Tensor, size: int) -> Any:
        return torch.nn.functional.pad(x, (0, size - x.shape[-1]))

    for layer in model.model.layers:
        for name in ("q_proj", "k_proj", "v_proj", "o_proj"):
            plain = layer.self_attn._modules.pop(name)
            shape = (width, narrow) if name == "o_proj" else (narrow, plain.out_features)
            own = torch.nn.Linear(*shape, bias=plain.bias is not None)
            layer.self_attn.add_module(f"{name}_experts", torch.nn.ModuleList([plain, own]))

            def route(x: torch.Tensor, plain: Any = plain, own: Any = own) -> Any:
                by_expert = widen(own(x[..., : own.in_features]), plain.out_features)
                return torch.where(model.is_action[..., None], by_expert, plain(x))

            vars(route)["weight"] = plain.weight
            setattr(layer.self_attn, name, route)
    sizes = {"dof_config": model.config.dof_config, "agent_pos_config": {"arm": 1}}
    head = model.action_preprocessor = type(head)(SimpleNamespace(hidden_size=narrow, **sizes))
    del head.propri_proj
    head.w3.register_forward_hook(lambda _, __, y: widen(y, width))
    head.action_proj_back.register_forward_pre_hook(lambda _, x: x[0][..., :narrow])
    model.model._action_island_mask = lambda _: lambda b, h, query, key: query == key
    # Or training would run the state's projection on a dummy.
    model.eval()


class Samples:
    """Two of a robot, which may lack the last elements of the model's actions."""

    def __init__(self, width: int = ACTIONS) -> None:
        self.states = (2 * uniform(1, (2, 1, STATES)) - 1).float()
        self.mask = (torch.arange(width) < ACTIONS).float().expand(2, HORIZON, -1)
        actions = (2 * uniform(2, (2, HORIZON, ACTIONS)) - 1).float()
        self.actions = torch.nn.functional.pad(actions, (0, width - ACTIONS))
        self.noise = (4 * uniform(3, (2, HORIZON, width)) - 2).float()
        self.times = uniform(4, (2,)).float()

    def inputs(self, model: Any, fast: Any = None, conversations: bool = False) -> Any:
        texts = [
            utils.get_wallx_normal_text({"instruction": task}, HORIZON, 0, None, list(CAMERAS))[0]
            for task in TASKS
        ]
        texts = utils.replace_action_token(texts, self.actions, fast, self.mask)
        state_is_text = getattr(model.config, "use_state_string_representation", False)
        for i, state in enumerate(self.states if state_is_text else []):
            bins = np.digitize(state[0], np.linspace(-1, 1, BINS + 1)[:-1]) - 1
            texts[i] = texts[i].replace("<|propri|>", " ".join(map(str, bins)))
        pictures = [
            fit(pixels(10 * (sample + 1) + camera, *size))
            for sample in range(2)
            for camera, size in enumerate(CAMERAS.values())
        ]
        if conversations:
            texts, pictures = CONVERSATIONS[:1] + texts, conversation_pictures() + pictures
        inputs = utils.preprocesser_call(model.processor, pictures, texts, padding=True)
        model.is_action = inputs["input_ids"] == model.action_token_id_set["action_token_id"]
        inputs |= {"moe_token_types": model.is_action.long(), "dof_mask": self.mask}
        if not state_is_text:
            inputs |= {"proprioception": self.states, "agent_pos_mask": torch.ones(2, 1, STATES)}
        return dict(inputs)


def denoise(model: Any, samples: Samples, inputs: Any) -> Any:
    """LeRobot's own loop, in which every step is a joint pass. It takes the embeddings, since
    it would make the state's in bf16."""
    with mock.patch.object(model.model, "forward", wraps=model.model.forward) as decoder:
        model.train_step_forward(**inputs)
    # An element that the robot lacks goes straight to zero.
    present, lacking = samples.mask.flatten(0, 1) == 1, -samples.noise.flatten(0, 1)
    hook = model.action_preprocessor.action_proj_back.register_forward_hook(
        lambda _, __, velocity: torch.where(present, velocity, lacking)
    )
    with hook, mock.patch("torch.randn", return_value=samples.noise):
        embeddings = decoder.call_args.kwargs["inputs_embeds"]
        found = model.predict(
            "diffusion", *samples.noise.shape[1:], **inputs, inputs_embeds=embeddings
        )
    return found["predict_action"][..., :ACTIONS].contiguous()


def record_flow(model: Any, samples: Samples, conversations: bool, most: int) -> Tensors:
    inputs = samples.inputs(model, conversations=conversations)
    with (
        mock.patch("torch.randn_like", return_value=samples.noise),
        mock.patch.object(model.action_preprocessor, "sample_time", return_value=samples.times),
    ):
        out = model.train_step_forward(**inputs, action_chunk=samples.actions)
    # LeRobot also counts the elements that the robot lacks.
    share = samples.mask.mean()
    found = {
        "ids": inputs["input_ids"][(inputs["attention_mask"] == 1) & ~model.is_action].int(),
        "flow_loss": out.flow_loss / share,
        "gradients": gradients(model, out.loss / share, most),
        "actions": denoise(model, samples, samples.inputs(model)),
    }
    return found | ({"cross_entropy_loss": out.cross_entropy_loss} if conversations else {})


def spell(model: Any, inputs: Any, count: int) -> torch.Tensor:
    """Greedy decoding by whole passes. -1 follows the end."""
    names = [f"<|action_token_{i}|>" for i in range(FAST_TOKENS)] + ["<|im_end|>"]
    choices = torch.tensor(model.processor.tokenizer.convert_tokens_to_ids(names))
    ids, mask = (inputs[key][:, :-HORIZON] for key in ("input_ids", "attention_mask"))
    spelt = []
    for _ in range(count):
        stretch = {"input_ids": ids, "attention_mask": mask, "moe_token_types": 0 * ids}
        spelt.append(model.train_step_forward(**inputs | stretch).logits[:, -1, choices].argmax(1))
        ids = torch.cat([ids, choices[spelt[-1], None]], 1)
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    tokens = torch.stack(spelt, 1)
    return tokens.masked_fill((tokens == FAST_TOKENS).cumsum(1) > 0, -1)


def record_fast(model: Any, folder: Path, most: int) -> Tensors:
    samples = Samples()
    inputs = samples.inputs(model, Fast(samples.actions, folder / "fast"))
    out = model.train_step_forward(**inputs)
    ids = inputs["input_ids"]
    return {
        "ids": ids[ids != model.processor.tokenizer.pad_token_id].int(),
        "logits": out.logits[:, :-1][inputs["labels"][:, 1:] >= 0][:, ::9].contiguous(),
        "cross_entropy_loss": out.cross_entropy_loss,
        "gradients": gradients(model, out.loss, most),
        "tokens": spell(model, samples.inputs(model), 8),
    }


def record_pictures() -> Tensors:
    """At the released settings, thinned: by LeRobot's resizing, and by upstream's with Pillow."""
    found = {}
    for height, width in ((480, 640), (300, 11), (96, 96)):
        picture = pixels(height, height, width)
        out = transformers.Qwen2VLImageProcessor()([fit(picture)], return_tensors="pt")
        found[f"{height}x{width}/grid"] = out["image_grid_thw"][0]
        found[f"{height}x{width}/patches"] = out["pixel_values"].flatten()[::401].contiguous()
        sizes = wall._wall_x_resize_dimensions(height, width)
        image = Image.fromarray(picture.permute(1, 2, 0).numpy())
        resized = np.array(image.resize(sizes[1::-1]).resize(sizes[:1:-1]))
        found[f"{height}x{width}/pillow"] = torch.from_numpy(resized).flatten()[::101].contiguous()
    return found


def released_shapes(processor: Any) -> str:
    """Qwen2.5-VL-3B with the expert: each name, with N for a block's number, and its shapes."""
    decoder = {
        "hidden_size": 2048,
        "intermediate_size": 11008,
        "num_hidden_layers": 36,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
    }
    vision = {"hidden_size": 1280, "intermediate_size": 3420, "out_hidden_size": 2048}
    with torch.device("meta"):
        model = build_wall(
            processor,
            decoder,
            vision,
            2048,
            expert_intermediate_size=2048,
            vocab_size=151667,
            dof_config={"all": 20},
            agent_pos_config={"all": 20},
            tie_word_embeddings=True,
        )
    blocks: dict[str, list[int]] = {}
    for name, tensor in model.named_parameters():
        number = re.search(r"(?<=layers\.)\d+|(?<=blocks\.)\d+", name)
        pattern = name[: number.start()] + "N" + name[number.end() :] if number else name
        key = f"{pattern} {'x'.join(map(str, tensor.shape))}"
        blocks.setdefault(key, []).append(int(number[0]) if number else 0)
    assert all(numbers == list(range(len(numbers))) for numbers in blocks.values())
    return "".join(f"{key} {len(numbers)}\n" for key, numbers in sorted(blocks.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    folder, most = arguments.folder / "wall_x", 1 << 40 if arguments.whole else 48
    folder.mkdir(exist_ok=True)
    added = ["<|propri|>", "<|action|>"]
    cases = {"pictures": record_pictures()}
    with mock.patch.multiple(wall, **PICTURE_RULES):
        cases["qwen"] = record_qwen(folder, most)

        processor = make_processor(added + [f"<|action_token_{i}|>" for i in range(FAST_TOKENS)])
        model = build_wall(processor, DECODER, VISION, 24, tie_word_embeddings=True)
        fill_and_save(model, processor, folder / "wall_oss")
        cases["flow"] = record_flow(model, Samples(), True, most)
        cases["fast"] = record_fast(model, folder, most)

        processor = make_processor(added)
        model = build_wall(
            processor,
            DECODER
            | {"num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 32}
            | {"rope_scaling": {"type": "mrope", "mrope_section": [2, 1, 1]}},
            VISION | {"out_hidden_size": 32},
            12,
            dof_config={"arm": ACTIONS, "base": 2},
            attention_moe=True,
            action_hidden_size=12,
            causal_action_attention_mask=True,
            use_state_string_representation=True,
            state_bins=BINS,
            tie_word_embeddings=True,
        )
        add_options(model, 12)
        fill_and_save(model, processor, folder / "options")
        cases["options"] = record_flow(model, Samples(ACTIONS + 2), False, most)
    tensors = {
        f"{case}/{key}": value.detach() for case in cases for key, value in cases[case].items()
    }
    save_file(tensors | {"most": torch.tensor(most)}, folder / "expected.safetensors")
    (folder / "released_shapes.txt").write_text(released_shapes(processor))


if __name__ == "__main__":
    main()
