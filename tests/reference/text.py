"""Records what the tokenizers package and SciPy compute, for tests/text.

    ./dev python tests/reference/text.py

The vocabularies are trained here, on seeded strings and actions.
tests/interop/test_text.py uses the same functions at a larger size.
"""

import functools
import json
import random
import sys
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from scipy.fft import dct, idct
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
FLAGGED = [
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("<both>", lstrip=True, rstrip=True, special=True),
    AddedToken("block", single_word=True, normalized=False),
    AddedToken("cafe\u0301", normalized=True),
    AddedToken("<|im", normalized=False),
    AddedToken("im_end", normalized=True),
]
MARKERS = [*SPECIAL, "<tool_call>", "<|action|>", "caf\u00e9", *(t.content for t in FLAGGED)]
WORDS = ["pick", "the", "red", "block", "Place", "it", "2048", "3.14", "...", "_", "?!", "--"]
ENDINGS = ["'s", "'S", "'t", "'re", "'VE", "'m", "'ll", "'d", "'\u017f", "'"]
SPACES = "      \t\n\n\r\v\f\x00\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff"
EMOJI = ["🤖", "👍🏽", "👩\u200d🔬", "🇯🇵", "❤\ufe0f", "1\ufe0f\u20e3", "🦾", "🫠"]
# NFC reorders, joins, replaces or splits these.
UNSTABLE = ["e\u0301", "a\u0301\u0323", "\u1100\u1161\u11a8", "\uac00\u11a7", "\u212b", "\u0958"]
SCALE = 10


@functools.cache
def scripts() -> list[list[str]]:
    """Every named character, grouped by the first word of its name."""
    groups: dict[str, list[str]] = {}
    for character in map(chr, range(sys.maxunicode + 1)):
        if name := unicodedata.name(character, ""):
            groups.setdefault(name.split()[0], []).append(character)
    return [group for group in groups.values() if len(group) >= 30]


def strings(seed: int, count: int) -> list[str]:
    draw = random.Random(seed)

    def piece() -> str:
        pool: Any = draw.choice([WORDS, WORDS, ENDINGS, SPACES, EMOJI, UNSTABLE, MARKERS, None])
        length = draw.randint(1, 5) if pool in (SPACES, None) else 1
        chosen = draw.choices(pool or draw.choice(scripts()), k=length)
        return draw.choice(["", " "]) + "".join(chosen)

    return ["".join(piece() for _ in range(draw.randint(0, 12))) for _ in range(count)]


def train(texts: list[str], size: int, alphabet: list[str] | None = None) -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        initial_alphabet=alphabet or ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def variants(base: Any) -> dict[str, Any]:
    """Tokenizers that use each supported option, with the vocabulary of `base`."""

    def variant(*steps: Any, nfc: bool = False, prefix: bool = False) -> Any:
        tokenizer = Tokenizer.from_str(base.to_str())
        last = ByteLevel(add_prefix_space=prefix, use_regex=not steps)
        tokenizer.pre_tokenizer = Sequence([*steps, last])
        if nfc:
            tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_special_tokens(SPECIAL)
        return tokenizer

    found = {
        "gpt2": variant(),
        "qwen": variant(Split(Regex(QWEN_PATTERN), "isolated"), nfc=True),
        "flags": variant(nfc=True, prefix=True),
        "digit": variant(Digits(individual_digits=True), Split(".", "removed")),
        "digits": variant(Digits(), Split(Regex(r"\S+"), "removed", invert=True), prefix=True),
    }
    for behavior in ("merged_with_previous", "merged_with_next", "contiguous"):
        steps = Split(" ", behavior), Split(Regex("[a-h]"), behavior, invert=True)
        found[behavior] = variant(*steps, prefix=True)
    found["qwen"].add_tokens([AddedToken("<tool_call>", normalized=False)])
    found["flags"].add_tokens(FLAGGED)
    whole = json.loads(found["gpt2"].to_str())
    whole["model"] |= {"ignore_merges": True, "merges": whole["model"]["merges"][:20]}
    return found | {"ignore_merges": Tokenizer.from_str(json.dumps(whole))}


def encode(tokenizer: Any, texts: list[str]) -> dict[str, list[list[int]]]:
    ids = {}
    for name in ("plain", "template"):
        tokenizer.encode_special_tokens = name == "plain"
        ids[name] = [tokenizer.encode(text).ids for text in texts]
    return ids


def actions(seed: int, count: int, steps: int, width: int) -> Any:
    """Random walks, in numbers that float32 holds exactly."""
    draw = np.random.default_rng(seed)
    walk = draw.normal(0, 0.05, (count, steps, width)).cumsum(axis=1)
    return np.round((walk + draw.uniform(-1, 1, (count, 1, width))) * 256) / 256


def quantize(chunks: Any) -> Any:
    return np.rint(dct(chunks, axis=1, norm="ortho") * SCALE).astype(int)


def restore(coefficients: Any) -> Any:
    return idct(coefficients / SCALE, axis=1, norm="ortho").reshape(len(coefficients), -1)


def spell(coefficients: Any, min_token: int) -> list[str]:
    return ["".join(chr(max(c - min_token, 0)) for c in chunk.flat) for chunk in coefficients]


def record_variant(base: dict[str, Any], tokenizer: Any, texts: list[str]) -> dict[str, Any]:
    """Keeps only what differs: from `base`, and of the template's ids, from the plain ones."""

    def changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in new.items() if value != old[key]}

    file = json.loads(tokenizer.to_str())
    file["model"] = changes(base["model"], file["model"])
    patch = changes(base, file)
    patch["pre_tokenizer"] = dict.fromkeys(base["pre_tokenizer"]) | file["pre_tokenizer"]
    ids = encode(tokenizer, texts)
    marked = [None if a == b else b for a, b in zip(ids["plain"], ids["template"], strict=True)]
    return {"patch": patch, "plain": ids["plain"], "template": marked}


def record_fast() -> dict[str, Any]:
    count, steps, width, size = 24, 10, 3, 296
    chunks = actions(0, count, steps, width)
    coefficients = quantize(chunks)
    min_token = int(coefficients.min())
    texts = spell(coefficients, min_token)
    tokenizer = train(texts, size)
    return {
        "steps": steps,
        "width": width,
        "chunks": chunks.reshape(count, -1).tolist(),
        "tokenizer": json.loads(tokenizer.to_str()),
        "config": {"scale": SCALE, "min_token": min_token, "vocab_size": size, "action_dim": None},
        "ids": encode(tokenizer, texts)["plain"],
        "decoded": restore(coefficients).round(6).tolist(),
    }


def main() -> None:
    trained = train(strings(0, 2000), 420)
    base = json.loads(trained.to_str())
    by_design = ["", "a \t<left> b<right>\n c <both> d", "block blocks _block \u00e9block block."]
    texts = [*by_design, " ".join(MARKERS), "".join(UNSTABLE), SPACES, *strings(1, 24)]
    record = {
        "base": base,
        "texts": texts,
        "variants": {name: record_variant(base, t, texts) for name, t in variants(trained).items()},
        "fast": record_fast(),
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
