"""Language models from job file to export, against transformers and peft."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import torch
import yaml
from conftest import BUILD, download, real_data, run_example, submit_example, wait_until
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIGLIP = "google/siglip-base-patch16-224"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
QUESTION = "Name three pieces of furniture for a café."


def submit(vlactl, file, *settings):
    return submit_example(vlactl, file, None, *settings)


def run(vlactl, file, *settings):
    return run_example(vlactl, file, None, *settings)


def results(vlactl, job):
    """By step."""
    wait_until(lambda: all(e["state"] not in ("queued", "running") for e in vlactl("evals", job)))
    return {each["step"]: each for each in vlactl("evals", job)}


def chat_job(folder, answers, **job):
    lines = [
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]}
        for q, a in answers.items()
    ]
    (folder / "chat.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    job["data"] = {"datasets": [{"path": "chat.jsonl"}]}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    return folder / "job.yaml"


def compare(ours, theirs, tokenizer, folder):
    """Checks the prompt's ids, its logits and the greedy answer, and returns that."""
    out = folder / "probe.safetensors"
    command = [BUILD / "bin/vla-lm-probe", ours, QUESTION, out]
    answer = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    found = load_file(out)
    messages = [{"role": "user", "content": QUESTION}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    assert found["ids"].tolist() == inputs["input_ids"][0].tolist()
    with torch.no_grad():
        error = (theirs(**inputs).logits[0] - found["logits"]).abs().max().item()
    print(f"the largest error of a logit is {error:.2g}")
    assert error < 1e-3
    ids = theirs.generate(**inputs, do_sample=False, max_new_tokens=80)[0, len(found["ids"]) :]
    text = tokenizer.decode(ids).removesuffix(tokenizer.eos_token)
    assert answer.decode(errors="replace") == text
    return text


def load(folder):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def tiny(vlactl):
    return run(vlactl, "respace-tiny.yaml")


def test_the_tiny_example_learns_to_answer_and_keeps_its_best(vlactl, tiny):
    found = results(vlactl, tiny)
    last = found[max(found)]
    values = last["values"]
    assert values["num_valid_instrs_by_json_ratio"] > 0.9
    assert values["geometry_is_boxes"] == 1 and "box_scene_delta_oob_loss/train" in values
    assert not any(name.endswith("/test") for name in values)
    assert values["scene_delta_pbl_loss/best_of_4"] < values["scene_delta_pbl_loss"]

    media = {Path(path).name: Path(path) for path in last["media"]}
    assert media["validation-01.png"].read_bytes().startswith(b"\x89PNG")
    lines = [json.loads(line) for line in media["validation.jsonl"].read_text().splitlines()]
    mean = sum(line["scene_delta_pbl_loss"] for line in lines) / len(lines)
    assert mean == pytest.approx(values["scene_delta_pbl_loss"])

    best = min(found, key=lambda step: found[step]["values"]["scene_delta_pbl_loss"])
    assert [each["step"] for each in vlactl("checkpoints", tiny) if each["best"]] == [best]


@pytest.mark.parametrize("objective", ["grpo", "dpo"])
def test_grades_lower_the_violation_that_sft_left(vlactl, tiny, objective):
    job = run(vlactl, f"respace-small-{objective}.yaml", f"pretrained.0.job={tiny}")
    before, after = (each["values"] for _, each in sorted(results(vlactl, job).items()))
    print(before, after, sep="\n")
    assert after["scene_delta_pbl_loss"] < 0.8 * before["scene_delta_pbl_loss"]
    assert after["num_valid_instrs_by_json_ratio"] > 0.98


@pytest.mark.parametrize(("objective", "sharding"), [("grpo", "full"), ("dpo", "none")])
def test_a_kill_leaves_the_bits_unchanged(vlactl, tiny, objective, sharding):
    settings = [f"pretrained.0.job={tiny}", "train.steps=8", "train.batch_size=3"]
    settings += ["train.micro_batch_size=1", f"train.sharding={sharding}", "resources.ranks=2"]
    settings += ["checkpoint.every_steps=2", "evaluation.at_start=false", "evaluation.at_end=false"]
    file = f"respace-small-{objective}.yaml"
    job = submit(vlactl, file, *settings)
    status = wait_until(lambda: (now := vlactl("status", job))["checkpoint_step"] and now)
    os.kill(status["ranks"][1]["pid"], signal.SIGKILL)
    assert vlactl("wait", job)["attempt"] == 2
    unbroken = run(vlactl, file, *settings)
    assert vlactl("metrics", job)[-1]["values"]["kl"] != 0
    ends = [Path(vlactl("checkpoints", each)[-1]["path"]) for each in (job, unbroken)]
    names = [path.name for path in ends[1].glob("*.safetensors")]
    assert len(names) >= 3
    for name in names:
        assert (ends[0] / name).read_bytes() == (ends[1] / name).read_bytes()


@pytest.mark.parametrize(
    "model",
    [
        {"decoder": {"model_type": "qwen2"}},
        {
            "chat_layout": "llama3",
            "decoder": {
                "model_type": "llama",
                "head_dim": 8,
                "tie_word_embeddings": False,
                "rope_scaling": {
                    "factor": 8,
                    "low_freq_factor": 1,
                    "high_freq_factor": 4,
                    "original_max_position_embeddings": 32,
                },
            },
        },
    ],
    ids=["qwen2", "llama"],
)
def test_transformers_loads_a_model_that_learnt_a_chat_from_nothing(vlactl, tmp_path, model):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    decoder = model["decoder"] | sizes | {"num_attention_heads": 2}
    settings = model | {"decoder": decoder, "system_prompt": 'Say "{{ it }}" \\ it\'s\nlate '}
    answers = {QUESTION: "A table, 2 chairs and a canapé.", "Hello": "Good day."}
    train = {"steps": 150, "batch_size": 2, "optimizer": {"lr": 1e-2}}
    job = run(vlactl, chat_job(tmp_path, answers, model={"lm": settings}, train=train))
    assert vlactl("export", job, "--to", tmp_path / "export")["warnings"] == []
    assert compare(tmp_path / "export", *load(tmp_path / "export"), tmp_path) == answers[QUESTION]


def test_smollm2_and_its_adapter_compute_what_transformers_and_peft_do(vlactl, tmp_path):
    base = download(SMOLLM2, *FILES)
    model, tokenizer = load(base)
    before = compare(base, model, tokenizer, tmp_path)

    lora = {"rank": 4, "modules_to_save": ["norm"]}
    train = {"steps": 4, "batch_size": 1, "lora": lora, "optimizer": {"lr": 1e-3}}
    sections = {"model": {"lm": {}}, "pretrained": [{"path": str(base)}], "train": train}
    job = run(vlactl, chat_job(tmp_path, {QUESTION: "Stools, a bar and a lamp."}, **sections))
    vlactl("export", job, "--to", tmp_path / "adapter", "--adapter")
    adapted = PeftModel.from_pretrained(model, tmp_path / "adapter")
    checkpoint = vlactl("checkpoints", job)[-1]["path"]
    after = compare(
        checkpoint, adapted, AutoTokenizer.from_pretrained(tmp_path / "adapter"), tmp_path
    )
    assert after != before

    vlactl("export", job, "--to", tmp_path / "merged")
    assert compare(tmp_path / "merged", *load(tmp_path / "merged"), tmp_path) == after


def test_real_scenes_are_judged_with_siglip(vlactl, tiny):
    rooms = "data.datasets.0"
    settings = [f"{rooms}.path={real_data('respace-ssr')}", f"{rooms}.rooms.generate=null"]
    settings += [f"{rooms}.rooms.text_model={download(SIGLIP, *FILES)}"]
    settings += [f"{rooms}.rooms.simple_descriptions=true", "data.validation_fraction=0.3"]
    settings += [f"pretrained.0.job={tiny}", "model.lm.fitted_vocab_size=null"]
    settings += ["model.lm.max_length=1500", "train.steps=60", "evaluation.every_steps=null"]
    job = run(vlactl, "respace-tiny.yaml", *settings)
    values = vlactl("eval", job, "--suite", "rooms", "--wait")["values"]
    assert 0.3 < values["txt_dss_score/best_of_4/train"] <= 1.0001
    assert 0 <= values["txt_pms_sampled_score/best_of_4/train"] <= 1
