"""Records what the tokenizers package and SciPy compute, for tests/text.

    ./dev python tests/reference/text.py

The vocabularies are trained here, on seeded strings and actions.
tests/interop/test_text.py uses the same functions at a larger size.
"""

import functools
import json
import random
import re
import string
import sys
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from scipy.fft import dct, idct
from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers.pre_tokenizers import ByteLevel, Digits, Metaspace, Sequence, Split, WhitespaceSplit

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_PATTERN = QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
MARK = "\u2581"
CONTROLS = ["<unk>", "<s>", "</s>"]
FALLBACK = [f"<0x{byte:02X}>" for byte in range(256)]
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
    llama3 = variant(Split(Regex(LLAMA3_PATTERN), "isolated"))
    llama3.model.ignore_merges = True
    begin = template(llama3, "<|im_start|> $A")
    llama3.post_processor = processors.Sequence([processors.ByteLevel(), begin])
    found["roberta"] = variant()
    found["roberta"].post_processor = processors.RobertaProcessing(
        *((token, llama3.token_to_id(token)) for token in SPECIAL[:2])
    )
    return found | {"ignore_merges": Tokenizer.from_str(json.dumps(whole)), "llama3": llama3}


def template(tokenizer: Any, single: str) -> Any:
    tokens = [(token, tokenizer.token_to_id(token)) for token in single.split() if token != "$A"]
    return processors.TemplateProcessing(single=single, special_tokens=tokens)


def train_characters(texts: list[str], size: int) -> tuple[list[str], list[tuple[str, str]]]:
    """Pieces and merges over an alphabet that leaves most characters out. None spells SPECIAL."""
    texts = [re.sub("|".join(map(re.escape, SPECIAL)), " ", text) for text in texts]
    alphabet = [*string.ascii_letters, *string.digits, *"<>|_.'/\n\u00e9\u0301🤖", MARK]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = Metaspace()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), list(map(tuple, model["merges"]))


@functools.cache
def character_map() -> Any:
    """A small Precompiled normalizer, with keys of one and two characters."""
    rules = [
        "9\t20",
        "D\t20",
        "A0\t20",
        "1C\t",
        "65 301\tE9",
        "212B\tC5",
        "958\t915 93C",
        "2764\t3C",
    ]
    with tempfile.NamedTemporaryFile("w") as file:
        print(*rules, sep="\n", file=file, flush=True)
        compiled = SentencePieceNormalizer(rule_tsv=file.name).serialized_model_proto()
    spec = sentencepiece_model_pb2.ModelProto.FromString(compiled).normalizer_spec
    return normalizers.Precompiled(spec.precompiled_charsmap)


def character_variants(pieces: list[str], merges: list[tuple[str, str]]) -> dict[str, Any]:
    """The stages of tokenizers that are not byte-level, around what `train_characters` gave."""

    def variant(model: Any, single: str, steps: list[Any], splitter: Any, decoder: Any) -> Any:
        tokenizer = Tokenizer(model)
        tokenizer.normalizer = steps[0] if len(steps) == 1 else normalizers.Sequence(steps)
        tokenizer.pre_tokenizer = splitter
        tokenizer.decoder = decoder
        tokenizer.add_special_tokens(CONTROLS + SPECIAL)
        tokenizer.post_processor = template(tokenizer, single)
        return tokenizer

    def bpe(fallback: bool = True, fuse: bool = True) -> Any:
        vocab = {token: id for id, token in enumerate(CONTROLS + FALLBACK + pieces)}
        return models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=fuse, byte_fallback=fallback)

    def unigram(fallback: bool) -> Any:
        """Few scores, so that many spellings tie."""
        scored = [(piece, -2 - id % 7 / 2) for id, piece in enumerate(pieces)]
        return models.Unigram([(token, 0) for token in CONTROLS + FALLBACK] + scored, 0, fallback)

    mark = normalizers.Replace(" ", MARK)
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    joined = decoders.Sequence(steps)
    stripped = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tidy = [normalizers.Lowercase(), normalizers.Replace(Regex(r"[!\?]"), ""), normalizers.Strip()]
    tidy += [character_map(), normalizers.Replace(Regex(" {2,}"), " ")]
    first, never = Metaspace(prepend_scheme="first", split=False), Metaspace(prepend_scheme="never")
    words = Sequence([WhitespaceSplit(), Metaspace()])
    found = {
        "gemma": variant(bpe(), "<s> $A", [mark], Split(" ", "merged_with_previous"), joined),
        "llama2": variant(bpe(), "<s> $A", [normalizers.Prepend(MARK), mark], None, stripped),
        "metaspace": variant(bpe(), "<s> $A </s>", [mark], first, stripped),
        "unknown": variant(bpe(fallback=False), "$A", [], first, joined),
        "unfused": variant(bpe(fallback=False, fuse=False), "$A", [], never, joined),
        "siglip": variant(unigram(True), "$A </s>", tidy, Metaspace(), decoders.Metaspace()),
        "t5": variant(unigram(False), "$A </s>", [character_map()], words, decoders.Metaspace()),
    }
    found["gemma"].add_tokens([AddedToken(t, normalized=False) for t in ("\n", "\n\n", MARK * 2)])
    for name in ("llama2", "metaspace"):
        found[name].add_tokens([AddedToken("<tool_call>", normalized=True)])
    return found


def surroundings(tokenizer: Any) -> dict[str, list[int]]:
    """What the post-processor puts around a text."""
    encoding = tokenizer.encode("a")
    added = encoding.special_tokens_mask
    end = len(added) - added[::-1].index(0)
    return {"leading": encoding.ids[: added.index(0)], "trailing": encoding.ids[end:]}


def encode(tokenizer: Any, texts: list[str]) -> dict[str, list[list[int]]]:
    ids = {}
    for name in ("plain", "template"):
        tokenizer.encode_special_tokens = name == "plain"
        ids[name] = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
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


def merge_patch(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    keys = [key for key in old | new if old.get(key, ...) != new.get(key, ...)]
    return {key: merge_patch(old.get(key), new.get(key)) for key in keys}


def record_variants(base: Any, tokenizers: dict[str, Any], texts: list[str]) -> dict[str, Any]:
    """Keeps only what differs: from the file most like it, and of the ids, from the plain ones."""
    files: dict[str | None, Any] = {None: base}
    records = {}
    for name, tokenizer in tokenizers.items():
        file = json.loads(tokenizer.to_str())
        patches = [(like, merge_patch(other, file)) for like, other in files.items()]
        like, patch = min(patches, key=lambda pair: len(json.dumps(pair[1])))
        files[name] = file
        ids = encode(tokenizer, texts)
        marked = [None if a == b else b for a, b in zip(ids["plain"], ids["template"], strict=True)]
        records[name] = {"like": like, "patch": patch, "plain": ids["plain"], "template": marked}
        records[name] |= surroundings(tokenizer)
    return records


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
    tokenizers = variants(trained) | character_variants(*train_characters(strings(0, 2000), 200))
    record = {
        "base": base,
        "texts": texts,
        "variants": record_variants(base, tokenizers, texts),
        "fast": record_fast(),
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
