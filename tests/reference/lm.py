"""Records what transformers, peft and TRL compute for language models.

    pip install torch==2.10.0 transformers==4.49.0 peft==0.15.1 trl==0.15.2
    python tests/reference/lm.py [FOLDER]

These are ReSpace's versions of the last three. LeRobot refuses them, so they need an
environment of their own. Everything is float32. Token ids and scalars go to expected.json,
without padding, and other tensors to expected.safetensors. policy.safetensors holds what is
added to qwen2's weights to make the policy of GRPO and DPO, whose reference model is qwen2.
"""

import argparse
import copy
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import datasets
import peft
import torch
import transformers
import trl
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

Record = dict[str, Any]
Chat = list[dict[str, str]]


def chat(*turns: tuple[str, str]) -> Chat:
    return [{"role": role, "content": content} for role, content in turns]


CONVERSATIONS = [
    chat(("system", "Be brief."), ("user", "Add a bed"), ("assistant", '{"x": 1.25}')),
    chat(("user", "Add the caf\u00e9's\n\tlamp"), ("assistant", "A red lamp.")),
    chat(("user", "Hi"), ("assistant", "Hello!"), ("user", "Add 120"), ("assistant", "No room")),
]
PROMPTS = [CONVERSATIONS[0][:2], CONVERSATIONS[2][:1], CONVERSATIONS[1][:1]]

VOCABULARY = 280
PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LLAMA_SPECIAL = [
    "<|begin_of_text|>",
    "<|end_of_text|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
]
QWEN_ANSWER = "<|im_start|>assistant\n"
LLAMA_ANSWER = "<|start_header_id|>assistant<|end_header_id|>\n\n"
QWEN_TURN = "'<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n'"
LLAMA_TURN = "'<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + m.content + '<|eot_id|>'"
DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rope_theta": 100.0,
}
# The wavelengths are 6, 20, 63 and 199: one is kept, one blended and two are stretched.
LLAMA_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
ADAPTED = ["embed_tokens", *(f"{x}_proj" for x in ("q", "k", "v", "o", "gate", "up", "down"))]


def randomise(model: Any, seed: int) -> Any:
    """Fills the trainable weights."""
    torch.manual_seed(seed)
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        if "norm" in name and name.endswith("weight"):
            weight.data.uniform_(0.6, 1.4)
        elif "lora_" in name or weight.dim() < 2:
            weight.data.normal_(0, 0.2)
        else:
            weight.data.normal_(0, 0.4 if "embed" in name else weight[0].numel() ** -0.5)
    return model.eval()


def train_bpe(special: list[str], digits: str, **options: bool) -> Any:
    bpe = Tokenizer(models.BPE(**options))
    split = Split(Regex(PATTERN.replace("DIGITS", digits)), "isolated")
    bpe.pre_tokenizer = Sequence([split, ByteLevel(add_prefix_space=False, use_regex=False)])
    bpe.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY - len(special),
        initial_alphabet=ByteLevel.alphabet(),
        show_progress=False,
    )
    words = 3 * ["assistant", "user", "system", "\n\n", "12"] + ["Add a red lamp"]
    bpe.train_from_iterator(words, trainer)
    bpe.add_special_tokens(special)
    assert bpe.get_vocab_size() == VOCABULARY
    return bpe


def wrap(bpe: Any, start: str, turn: str, answer: str, **tokens: str) -> Any:
    template = (
        start + "{% for m in messages %}{{ " + turn + " }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '" + answer + "' }}{% endif %}"
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe,
        chat_template=template,
        model_input_names=["input_ids", "attention_mask"],
        **tokens,
    )


def make_qwen() -> tuple[Any, Any]:
    bpe = train_bpe(QWEN_SPECIAL, r"\p{N}")
    bpe.normalizer = normalizers.NFC()
    bpe.post_processor = processors.ByteLevel(add_prefix_space=False, trim_offsets=False)
    tokenizer = wrap(
        bpe, "", QWEN_TURN, QWEN_ANSWER, eos_token="<|im_end|>", pad_token="<|endoftext|>"
    )
    end, pad = tokenizer.eos_token_id, tokenizer.pad_token_id
    config = transformers.Qwen2Config(
        **DECODER, tie_word_embeddings=True, bos_token_id=pad, eos_token_id=end
    )
    # With a tied head, most seeds give greedy continuations that repeat one token.
    model = randomise(transformers.Qwen2ForCausalLM(config), 392)
    model.generation_config = transformers.GenerationConfig(
        bos_token_id=pad, eos_token_id=[end, pad], pad_token_id=pad
    )
    return model, tokenizer


def make_llama() -> tuple[Any, Any]:
    bpe = train_bpe(LLAMA_SPECIAL, r"\p{N}{1,3}", ignore_merges=True)
    begin = LLAMA_SPECIAL[0]
    prefix = processors.TemplateProcessing(
        single=f"{begin} $A", special_tokens=[(begin, bpe.token_to_id(begin))]
    )
    bpe.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), prefix])
    tokens = {"bos_token": begin, "eos_token": "<|eot_id|>", "pad_token": "<|end_of_text|>"}
    tokenizer = wrap(bpe, "{{ bos_token }}", LLAMA_TURN, LLAMA_ANSWER, **tokens)
    config = transformers.LlamaConfig(
        **DECODER,
        head_dim=8,
        rms_norm_eps=1e-5,
        rope_scaling=LLAMA_ROPE,
        tie_word_embeddings=False,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=[tokenizer.pad_token_id, tokenizer.eos_token_id],
    )
    return randomise(transformers.LlamaForCausalLM(config), 2), tokenizer


def make_adapter(base: Any, folder: Path) -> Any:
    config = peft.LoraConfig(r=2, lora_alpha=4, target_modules=ADAPTED, task_type="CAUSAL_LM")
    model = randomise(peft.get_peft_model(copy.deepcopy(base), config), 3)
    # A set would be written in a different order each time.
    model.peft_config["default"].target_modules = ADAPTED
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    return model


def gradients(model: Any) -> Record:
    """By the names of the saved weights."""
    return {
        name.replace(".default", ""): weight.grad
        for name, weight in model.named_parameters()
        if weight.requires_grad
    }


def unpadded(rows: torch.Tensor, mask: torch.Tensor) -> list[list[float]]:
    return [row[keep.bool()].tolist() for row, keep in zip(rows, mask, strict=True)]


def settings(scratch: str, batch: int) -> Record:
    return {
        "output_dir": scratch,
        "per_device_train_batch_size": batch,
        "use_cpu": True,
        "report_to": [],
    }


def record_chat(tokenizer: Any) -> Record:
    apply = tokenizer.apply_chat_template
    return {
        "texts": apply(CONVERSATIONS, tokenize=False),
        "ids": apply(CONVERSATIONS),
        "prompt_ids": apply([turns[:-1] for turns in CONVERSATIONS], add_generation_prompt=True),
        "end_id": tokenizer.eos_token_id,
        "pad_id": tokenizer.pad_token_id,
    }


def record_model(model: Any, chats: Record) -> Record:
    greedy = []
    for prompt in chats["prompt_ids"]:
        ids = torch.tensor([prompt])
        out = model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            pad_token_id=chats["pad_id"],
            max_new_tokens=8,
            return_dict_in_generate=True,
            output_logits=True,
        )
        best = torch.cat(out.logits).topk(2).values
        assert len(best) == 8 and (best[:, 0] - best[:, 1]).min() > 1e-3
        greedy.append(out.sequences[0, -8:].tolist())
    return {"logits": model(torch.tensor(chats["ids"][:1])).logits[0], "greedy": greedy}


def record_sft(model: Any, tokenizer: Any, answer: str, scratch: str) -> Record:
    """Padded, because packed examples are kept apart only by FlashAttention."""
    model = copy.deepcopy(model)
    examples = [{"input_ids": ids} for ids in tokenizer.apply_chat_template(CONVERSATIONS[:2])]
    collator = trl.DataCollatorForCompletionOnlyLM(answer, tokenizer=tokenizer)
    trainer = trl.SFTTrainer(
        model,
        trl.SFTConfig(**settings(scratch, 2), dataset_kwargs={"skip_prepare_dataset": True}),
        data_collator=collator,
        train_dataset=datasets.Dataset.from_list(examples),
        processing_class=tokenizer,
    )
    batch = collator(examples)
    loss = trainer.compute_loss(model.train(), batch)
    loss.backward()
    return {
        "ids": unpadded(batch["input_ids"], batch["attention_mask"]),
        "labels": unpadded(batch["labels"], batch["attention_mask"]),
        "loss": loss.item(),
        "gradients": gradients(model),
    }


def perturbed(model: Any, change: Record) -> Any:
    for name, weight in model.named_parameters():
        weight.data += change[name]
    return model


def generating(model: Any, completions: list[list[int]], pad: int) -> Any:
    """A context in which the model writes these completions."""
    longest = max(map(len, completions))
    padded = torch.tensor([ids + [pad] * (longest - len(ids)) for ids in completions])

    def generate(input_ids: torch.Tensor, **_: Any) -> torch.Tensor:
        return torch.cat([input_ids, padded], 1)

    return mock.patch.object(model, "generate", generate)


def draw_completions(tokenizer: Any, lengths: list[int], cut: int) -> list[list[int]]:
    """All end in the end token but number `cut`, which no other may exceed in length."""
    assert lengths[cut] == max(lengths)
    torch.manual_seed(sum(lengths))
    drawn = [torch.randint(VOCABULARY - len(QWEN_SPECIAL), (n,)).tolist() for n in lengths]
    return [ids if i == cut else [*ids[:-1], tokenizer.eos_token_id] for i, ids in enumerate(drawn)]


def prompt_texts(tokenizer: Any) -> list[str]:
    return list(tokenizer.apply_chat_template(PROMPTS, tokenize=False, add_generation_prompt=True))


def record_grpo(base: Any, change: Record, tokenizer: Any, scratch: str) -> Record:
    rewards = [1.0, 0.2, 0.0, 0.2, 0.2, 1.0]
    rows = [{"prompt": text} for text in prompt_texts(tokenizer)[:2] for _ in range(3)]
    completions = draw_completions(tokenizer, [4, 7, 2, 5, 1, 6], 1)
    model = copy.deepcopy(base)
    trainer = trl.GRPOTrainer(
        model,
        lambda **_: rewards,
        trl.GRPOConfig(**settings(scratch, 6), num_generations=3, beta=0.05, temperature=0.7),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    # By now the trainer has copied its reference model.
    perturbed(model, change).train()
    with generating(model, completions, tokenizer.pad_token_id):
        inputs = trainer._prepare_inputs(rows)
    loss = trainer.compute_loss(model, inputs)
    loss.backward()
    mask = inputs["completion_mask"]
    assert unpadded(inputs["completion_ids"], mask) == completions
    return {
        "beta": trainer.beta,
        "prompt_ids": unpadded(inputs["prompt_ids"], inputs["prompt_mask"])[::3],
        "completion_ids": completions,
        "rewards": rewards,
        "advantages": inputs["advantages"].tolist(),
        "reference_logps": unpadded(inputs["ref_per_token_logps"], mask),
        "loss": loss.item(),
        **{k: trainer._metrics[k][0] for k in ("kl", "reward", "reward_std", "completion_length")},
        "gradients": gradients(model),
    }


def record_dpo(
    base: Any, change: Record, tokenizer: Any, scratch: str, lengths: list[int]
) -> Record:
    chosen, prompts = [0, 1, 0], prompt_texts(tokenizer)
    completions = draw_completions(tokenizer, lengths, 1)
    model = perturbed(copy.deepcopy(base), change)
    trainer = trl.OnlineDPOTrainer(
        model,
        copy.deepcopy(base),
        judge=SimpleNamespace(judge=lambda *_: chosen),
        args=trl.OnlineDPOConfig(**settings(scratch, 3), beta=0.1, temperature=0.7),
        train_dataset=datasets.Dataset.from_dict({"prompt": prompts}),
        processing_class=tokenizer,
    )
    # The trainer wants every prompt's first completion, then every prompt's second.
    with generating(model, completions[::2] + completions[1::2], tokenizer.pad_token_id):
        prompt_ids, prompt_mask, _, _ = trainer._generate(model, prompts)
        loss = trainer.training_step(model, {"prompt": prompts})
    stats = {key: values[0] for key, values in trainer.stats.items()}
    return {
        "beta": stats["beta"],
        "prompt_ids": unpadded(prompt_ids, prompt_mask)[:3],
        "completion_ids": completions,
        "chosen": chosen,
        "loss": loss.item(),
        **{key: stats[key] for key in stats if key.startswith(("rewards/", "logps/"))},
        # TRL sums this one over the completions' padding too.
        "objective/kl": stats["objective/kl"],
        "unpadded_kl": (stats["rewards/chosen"] + stats["rewards/rejected"]) / (2 * stats["beta"]),
        "gradients": gradients(model),
    }


def record_sampling() -> Record:
    """A top_k of 0 and a top_p of 1 leave that warper out, as `generate` does."""
    torch.manual_seed(5)
    logits = torch.randn(4, 64) * torch.tensor([[0.3], [1.0], [2.0], [6.0]])
    cases = [(1.0, 0, 1.0), (0.7, 0, 1.0), (1.0, 5, 1.0), (1.0, 0, 0.8), (0.7, 50, 0.95)]
    cases += [(1.5, 10, 0.5), (0.9, 1, 1.0), (1.0, 100, 0.01)]
    found = []
    for temperature, top_k, top_p in cases:
        scores = transformers.TemperatureLogitsWarper(temperature)(None, logits)
        if top_k:
            scores = transformers.TopKLogitsWarper(top_k)(None, scores)
        if top_p < 1:
            scores = transformers.TopPLogitsWarper(top_p)(None, scores)
        found.append(scores.softmax(1))
    return {
        "settings": [{"temperature": t, "top_k": k, "top_p": p} for t, k, p in cases],
        "logits": logits,
        "probabilities": torch.stack(found),
    }


def record_siglip(folder: Path) -> Record:
    """Both towers are saved, as in the released models. Id 1 both ends and pads a text."""
    text = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    vision = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
    config = transformers.SiglipConfig(
        text | {"num_attention_heads": 2, "vocab_size": 32, "max_position_embeddings": 8},
        vision | {"num_attention_heads": 1, "image_size": 4, "patch_size": 2},
    )
    randomise(transformers.SiglipModel(config), 6).save_pretrained(folder)
    model = transformers.SiglipTextModel.from_pretrained(folder)
    place, lengths = torch.arange(8), torch.tensor([[2], [5], [8]])
    ids = torch.randint(2, 32, (3, 8)).masked_fill(place >= lengths - 1, 1)
    mask = (place < lengths).long()
    return {
        "ids": ids.tolist(),
        "mask": mask.tolist(),
        "masked": model(ids, attention_mask=mask).pooler_output,
        "unmasked": model(ids).pooler_output,
    }


def take_tensors(record: Record, prefix: str = "") -> dict[str, torch.Tensor]:
    """Moves the tensors out of a record, naming each by its path."""
    tensors = {}
    for key, value in list(record.items()):
        if isinstance(value, torch.Tensor):
            tensors[prefix + key] = record.pop(key).detach().contiguous()
        elif isinstance(value, dict):
            tensors |= take_tensors(value, f"{prefix}{key}/")
            if not value:
                del record[key]
    return tensors


def record_all(folder: Path, scratch: str) -> Record:
    found: Record = {"conversations": CONVERSATIONS}
    families = {"qwen2": (*make_qwen(), QWEN_ANSWER), "llama": (*make_llama(), LLAMA_ANSWER)}
    for name, (model, tokenizer, answer) in families.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
        chats = record_chat(tokenizer)
        found[name] = chats | record_model(model, chats)
        found[name]["sft"] = record_sft(model, tokenizer, answer, scratch)

    qwen, tokenizer, answer = families["qwen2"]
    adapted = make_adapter(qwen, folder / "adapter")
    found["adapter"] = record_model(adapted, found["qwen2"])
    found["adapter"]["sft"] = record_sft(adapted, tokenizer, answer, scratch)
    # Merging changes the tied head along with the embedding, and so changes the logits.
    merged = adapted.merge_and_unload()
    assert torch.equal(merged.lm_head.weight, merged.model.embed_tokens.weight)
    found["merged"] = record_model(merged, found["qwen2"])

    torch.manual_seed(4)
    change = {name: 0.04 * torch.randn_like(weight) for name, weight in qwen.named_parameters()}
    save_file(change, folder / "policy.safetensors")
    found["grpo"] = record_grpo(qwen, change, tokenizer, scratch)
    found["dpo"] = record_dpo(qwen, change, tokenizer, scratch, [4, 7, 2, 5, 6, 3])
    found["dpo_equal_lengths"] = record_dpo(qwen, change, tokenizer, scratch, 6 * [5])
    del found["dpo_equal_lengths"]["gradients"]
    return found | {"sampling": record_sampling(), "siglip": record_siglip(folder / "siglip")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    folder = parser.parse_args().folder / "lm"
    with tempfile.TemporaryDirectory() as scratch:
        found = record_all(folder, scratch)
    save_file(take_tensors(found), folder / "expected.safetensors")
    (folder / "expected.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
