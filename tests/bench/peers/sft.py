"""The fine-tuning of jobs/sft.yaml, with the model and the tokenizer of transformers."""

import json
from pathlib import Path

import eager
import torch
from eager import Batch, Module
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERSATIONS = Path(__file__).parents[1] / "jobs/sft.jsonl"
IGNORED = -100


class Answerer(Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = AutoModelForCausalLM.from_pretrained(
            MODEL, dtype=torch.float32, attn_implementation="sdpa"
        ).train()

    def forward(self, batch: Batch) -> Tensor:
        # Padding is at the end, so attention needs no mask. Only answers need logits.
        outputs = self.network.model(batch["ids"], use_cache=False).last_hidden_state
        labels = batch["labels"][:, 1:]
        learnt = labels != IGNORED
        logits = self.network.lm_head(outputs[:, :-1][learnt])
        return functional.cross_entropy(logits, labels[learnt])


def tokenize(count: int) -> Batch:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    lines = CONVERSATIONS.read_text().splitlines()
    rows, labels = [], []
    for number in range(count):
        turns = json.loads(lines[number % len(lines)])["messages"]
        prompt = tokenizer.apply_chat_template(turns[:-1], add_generation_prompt=True)["input_ids"]
        whole = tokenizer.apply_chat_template(turns)["input_ids"]
        rows.append(torch.tensor(whole))
        labels.append(torch.tensor([IGNORED] * len(prompt) + whole[len(prompt) :]))
    pad = torch.nn.utils.rnn.pad_sequence
    return {"ids": pad(rows, batch_first=True), "labels": pad(labels, True, IGNORED)}


if __name__ == "__main__":
    options = eager.parser(__doc__, batch=4).parse_args()
    eager.train(options, Answerer, tokenize(options.batch))
