"""Our tokenizers against the tokenizers package, transformers and SciPy."""

import functools
import json
import random
import runpy
import subprocess
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import BUILD, ROOT, download
from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer, CLIPTokenizer, Qwen2Tokenizer

pytestmark = pytest.mark.quick
reference = SimpleNamespace(**runpy.run_path(ROOT / "tests/reference/text.py"))
SIGLIP, T5 = "google/siglip-base-patch16-224", "google-t5/t5-small"
# Its file has the vocabulary and stages of Gemma, whose own repository is gated.
SIGLIP2 = "google/siglip2-base-patch16-224"
APPENDED = ["<|propri|>", "<|action|>", *(f"<|action_token_{i}|>" for i in range(2048))]


def probe(**request):
    command = [BUILD / "bin/vla-text-probe"]
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def for_old_tables(tokenizer, text):
    """The package's NFC lacks the marks of recent Unicode versions, so Python orders those."""
    normal = unicodedata.normalize("NFC", text)
    stale = normalizers.NFC().normalize_str(text) != normal
    return normal if stale and "NFC" in str(tokenizer.normalizer) else text


def assert_same_ids(answer, tokenizer, texts):
    given = [for_old_tables(tokenizer, text) for text in texts]
    assert sum(a != b for a, b in zip(given, texts, strict=True)) <= len(texts) / 500
    for mode, expected in reference.encode(tokenizer, given).items():
        for text, ours, theirs in zip(texts, answer[mode], expected, strict=True):
            assert ours == theirs, f"{mode}: {text!a}"


def assert_agrees(file, count):
    tokenizer = Tokenizer.from_str(file)
    texts = reference.strings(2, count)
    draw = random.Random(3)
    # The lowest ids are single bytes, which make broken characters.
    sizes = [300, tokenizer.get_vocab_size(with_added_tokens=False)] * 500
    ids = [draw.choices(range(size), k=8) for size in sizes]
    answer = probe(tokenizer=file, texts=texts, ids=ids)
    assert_same_ids(answer, tokenizer, texts)
    assert answer["decoded"] == tokenizer.decode_batch(ids, skip_special_tokens=False)
    assert reference.surroundings(tokenizer).items() <= answer.items()


def assert_agrees_over_characters(file, count):
    """Decodes what was encoded: of broken characters, the package makes more U+FFFD than we do."""
    tokenizer = Tokenizer.from_str(file)
    tokenizer.no_padding()
    # SigLIP's own decoder would leave "<0xF0>" in the text.
    if isinstance(tokenizer.decoder, decoders.Metaspace) and tokenizer.token_to_id("<0x00>"):
        tokenizer.decoder = decoders.Sequence([tokenizer.decoder, decoders.ByteFallback()])
    texts = [*reference.strings(2, count), "\u2581a \u2581\u2581b\n\n<b>\t\t\uff21\u0301\ufdfa"]
    ids = reference.encode(tokenizer, texts[-500:])["template"]
    answer = probe(tokenizer=file, texts=texts, ids=ids)
    assert_same_ids(answer, tokenizer, texts)
    assert answer["decoded"] == tokenizer.decode_batch(ids, skip_special_tokens=False)
    assert reference.surroundings(tokenizer).items() <= answer.items()


@functools.cache
def published(model):
    return (download(model, "tokenizer.json") / "tokenizer.json").read_text()


@pytest.fixture(scope="module")
def over_characters():
    pieces, merges = reference.train_characters(reference.strings(0, 5000), 2000)
    return reference.character_variants(pieces, merges)


@pytest.fixture(scope="module")
def trained():
    return reference.train(reference.strings(0, 10000), 4000)


@pytest.fixture(scope="module")
def qwen(trained):
    """The stages that transformers gives Qwen, around a vocabulary of our own."""
    model = json.loads(trained.to_str())["model"]
    tokenizer = Qwen2Tokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    tokenizer.add_tokens(reference.SPECIAL, special_tokens=True)
    tokenizer.add_tokens(["<tool_call>"])
    return tokenizer.backend_tokenizer.to_str()


@pytest.mark.parametrize("model", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_published_tokenizer(model):
    assert_agrees(published(model), 5000)


@pytest.mark.parametrize("model", [SIGLIP, T5, SIGLIP2])
def test_published_tokenizer_over_characters(model):
    assert_agrees_over_characters(published(model), 2000)


def test_pieces_that_spell_special_tokens_stay_text():
    """We give what the package gives once those pieces have other names."""
    texts = ["a</s> <pad>b<unk>", "</S>", "\uff1c/s\uff1e", "<0x41>"]
    file = json.loads(published(SIGLIP))
    for id, entry in enumerate(file["model"]["vocab"]):
        if id < 3 or entry[0] == "<0x41>":
            entry[0] = f"renamed {id}"
    renamed = Tokenizer.from_str(json.dumps(file | {"added_tokens": []}))
    ours = probe(tokenizer=published(SIGLIP), texts=texts)["plain"]
    assert ours == reference.encode(renamed, texts)["plain"]


def test_qwen_style_tokenizer(qwen):
    assert_agrees(qwen, 5000)


def test_clip_style_tokenizer():
    """The stages that transformers gives CLIP, around a vocabulary of our own."""
    tokenizer = CLIPTokenizer().backend_tokenizer
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=3000, initial_alphabet=alphabet, end_of_word_suffix="</w>"
    )
    tokenizer.train_from_iterator(reference.strings(0, 10000), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    marks = ["<|startoftext|>", "<|endoftext|>"]
    tokens = dict.fromkeys([*model["vocab"], *(byte + "</w>" for byte in alphabet), *marks])
    vocab = {token: id for id, token in enumerate(tokens)}
    tokenizer = CLIPTokenizer(vocab, list(map(tuple, model["merges"]))).backend_tokenizer
    texts = [*reference.strings(2, 5000), "\u0130STANBUL \u039f\u0394\u039f\u03a3  Open\tit"]
    given = [for_old_tables(tokenizer, text) for text in texts]
    file = probe(tokenizer=tokenizer.to_str(), settings={})["files"]["tokenizer.json"]
    tokenizer.encode_special_tokens = True
    for text, ours, theirs in zip(
        texts,
        probe(tokenizer=file, texts=texts)["plain"],
        tokenizer.encode_batch(given, add_special_tokens=False),
        strict=True,
    ):
        assert ours == theirs.ids, ascii(text)


def test_every_option(trained):
    for tokenizer in reference.variants(trained).values():
        assert_agrees(tokenizer.to_str(), 1000)


def test_every_option_over_characters(over_characters):
    for tokenizer in over_characters.values():
        assert_agrees_over_characters(tokenizer.to_str(), 1000)


@pytest.mark.parametrize("kind", ["gemma", "llama2", "metaspace", "siglip", "t5", "llama3"])
def test_transformers_loads_files_that_add_tokens(kind, trained, over_characters, tmp_path):
    tokenizer = over_characters.get(kind) or reference.variants(trained)[kind]
    texts = [*reference.strings(4, 200), "a<loc0> b<loc1>"]
    append = ["<loc0>", "<loc1>"]
    answer = probe(tokenizer=tokenizer.to_str(), append=append, texts=texts, settings={})
    loaded = AutoTokenizer.from_pretrained(write(tmp_path, answer["files"]))
    whole = [answer["leading"] + ids + answer["trailing"] for ids in answer["template"]]
    assert loaded(texts).input_ids == whole
    assert answer["template"][-1][-1] == len(loaded) - 1


@pytest.mark.parametrize("kind", ["bytes", "qwen", "qwen from vocab.json"])
def test_transformers_loads_what_we_write(kind, qwen, tmp_path):
    texts = [*reference.strings(4, 300), "a<|propri|>\n<|action_token_20|><|action_token_2047|>"]
    source = {} if kind == "bytes" else {"tokenizer": qwen}
    settings = {"eos_token": "<|im_end|>"}
    if source:
        settings["tokenizer_class"] = "Qwen2Tokenizer"
    answer = probe(**source, append=reference.SPECIAL + APPENDED, texts=texts, settings=settings)
    if kind == "qwen from vocab.json":
        del answer["files"]["tokenizer.json"]
    loaded = AutoTokenizer.from_pretrained(write(tmp_path, answer["files"]))
    assert loaded(texts).input_ids == answer["template"]
    assert loaded(texts, split_special_tokens=True).input_ids == answer["plain"]
    assert loaded.eos_token == "<|im_end|>"
    assert answer["template"][-1][-1] == len(loaded) - 1


def run_fast(chunks, **request):
    return probe(chunks=chunks.reshape(len(chunks), -1).tolist(), width=chunks.shape[2], **request)


def test_fitted_fast_is_what_the_tokenizers_package_fits_and_loads(tmp_path):
    chunks = reference.actions(0, 1000, 32, 7)
    answer = run_fast(chunks)
    coefficients = reference.quantize(chunks)
    min_token = json.loads(answer["files"]["processor_config.json"])["min_token"]
    assert min_token == coefficients.min()
    texts = reference.spell(coefficients, min_token)
    loaded = AutoTokenizer.from_pretrained(write(tmp_path, answer["files"]))
    assert loaded(texts).input_ids == answer["ids"]
    assert loaded.batch_decode(answer["ids"]) == texts
    assert loaded.get_vocab() == reference.train(texts, 1024).get_vocab()
    np.testing.assert_allclose(answer["decoded"], reference.restore(coefficients), atol=1e-6)


def test_fast_with_upstreams_alphabet_and_settings():
    """Its vocabulary starts with the coefficients' own characters, not with the bytes."""
    min_token = -354
    coefficients = reference.quantize(chunks := reference.actions(1, 500, 50, 14) * 5)
    texts = reference.spell(coefficients, min_token)
    alphabet = [chr(i) for i in range(coefficients.max() - min_token + 1)]
    tokenizer = reference.train(texts, 2048, alphabet)
    config = {"scale": 10, "min_token": min_token, "vocab_size": 2048, "time_horizon": None}
    answer = run_fast(chunks, tokenizer=tokenizer.to_str(), config=json.dumps(config))
    assert answer["ids"] == reference.encode(tokenizer, texts)["plain"]
    assert answer["clamped"] == (coefficients < min_token).sum(axis=(1, 2)).tolist()
    assert any(answer["clamped"])
    expected = reference.restore(coefficients.clip(min=min_token))
    np.testing.assert_allclose(answer["decoded"], expected, atol=1e-5)
