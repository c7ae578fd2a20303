"""The job file's JSON Schema and reference page: current, complete, and in line with the reader."""

import copy
import json
import random
import re
import subprocess

import jsonschema
import pytest
import yaml
from conftest import BUILD, ROOT

pytestmark = pytest.mark.quick

MODEL_JOB = {"model": {"act": {}}, "data": {"datasets": [{"path": "d"}]}, "train": {"steps": 9}}
COMMAND_JOB = {"command": {"run": ["python", "train.py"]}}
JOB_FILES = sorted([*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("tests/bench/jobs/*.yaml")])

# The reader's complaints about one key's own rules, which the schema must share.
OWN_RULES = re.compile(
    r"unknown key|expected |must be (at least|at most|above|below|a multiple of) [-\d]"
    r"|must be a list of|the limit is|must not be empty|cannot be given together"
    r"|has no (family|length|kind)|(?<!path)(?<!suite): is missing"
)


def printed(*flags):
    return subprocess.check_output([BUILD / "bin/vlactl", "schema", *flags], text=True)


@pytest.fixture(scope="module")
def schema():
    return json.loads(printed())


@pytest.fixture(scope="module")
def validator(schema):
    return jsonschema.Draft7Validator(schema)


def reader_errors(folder, texts):
    """Returns what vlactl's reader says of each text, which is "" for a valid job."""
    files = [folder / f"{number}.yaml" for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    done = subprocess.run([BUILD / "bin/vla-job-probe", *files], capture_output=True, text=True)
    errors = [json.loads(line).get("error", "") for line in done.stdout.splitlines()]
    assert len(errors) == len(texts), done.stderr
    return errors


def sections(schema):
    definitions = schema["definitions"].items()
    return {"Job": schema} | {name: part for name, part in definitions if "properties" in part}


@pytest.mark.parametrize(
    ("file", "flags"), [("docs/job.schema.json", []), ("docs/job-reference.md", ["--markdown"])]
)
def test_committed_file_is_current(file, flags):
    if (ROOT / file).read_text() != printed(*flags):
        command = " ".join(["build/bin/vlactl schema", *flags])
        pytest.fail(f"{file} is stale; renew it with: {command} > {file}")


def test_every_key_is_described(schema):
    bare = [
        f"{name}.{key}"
        for name, section in sections(schema).items()
        for key, value in section["properties"].items()
        if "description" not in value
    ]
    assert not bare, "give these a comment in proto/, with more than a default"


def test_page_has_each_key_once_and_its_links_lead_somewhere(schema):
    page = printed("--markdown")
    rows = re.findall(r"^\| \[?`(\w+)`", page, re.MULTILINE)
    keys = [key for section in sections(schema).values() for key in section["properties"]]
    assert sorted(rows) == sorted(keys)
    headings = re.findall(r"^## (.*)", page, re.MULTILINE)
    anchors = {heading.replace(".", "").lower() for heading in headings}
    assert len(anchors) == len(headings)
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page):
        assert (ROOT / "docs" / file).is_file() if file else anchor in anchors, (file, anchor)


def test_schema_is_of_draft_7(schema):
    assert jsonschema.validators.validator_for(schema) is jsonschema.Draft7Validator
    jsonschema.Draft7Validator.check_schema(schema)


def test_examples_are_valid(validator):
    assert len(JOB_FILES) > 20
    for file in JOB_FILES:
        errors = [
            error.message for error in validator.iter_errors(yaml.safe_load(file.read_text()))
        ]
        assert not errors, file


def test_agrees_with_the_reader_on_what_people_write(validator, tmp_path):
    start = "model: {act: }\ndata: {datasets: [{path: d}]}\n"
    trains = start + "train: {steps: 9}\n"
    command = "command: {run: [python, train.py, 3]}\n"
    cases = {
        start + "train: {steps: 1e4, optimizer: {lr: 1e-4, eps: '1.0E-8'}}": True,
        start + "train: {steps: 10_000, batch_size: 8.0, precision: BF16, tf32: off}": True,
        start + "train: {steps: null, epochs: 2, optimizer: , lora: }": True,
        start + "Train: {STEPS: 9, batch-size: 4}": True,
        trains + "name: 2024\npretrained:\nresources: {labels: []}": True,
        trains.replace("path: d", "path: d, episodes: [4, 17-19]"): True,
        trains.replace("]}", "], validation_fraction: .1, image_size: []}")
        + "evaluation: {suites: [{name: validation}]}": True,
        command + "name: a\ngroup: b\nmax_restarts: 1\nresources: {ranks: 2}": True,
        start: False,
        start + "train: {steps: }": False,
        start + "train: {steps: 9, epochs: 1}": False,
        start + "train: {steps: 1.5}": False,
        start + "train: {steps: 9, ema: }": False,
        start + "train: {steps: 9, precision: fp16}": False,
        trains + "resources: {labels: fast}": False,
        trains + "group: two words": False,
        trains + "evaluation: {suites: [{name: other}]}": False,
        trains.replace("act: ", "act: {}, pi0: "): False,
        trains.replace("]}", "], image_size: [96]}"): False,
        trains + command: False,
        command + "checkpoint: {keep: 2}": False,
        "command: {steps: 5}": False,
        "name: nothing": False,
    }
    errors = reader_errors(tmp_path, list(cases))
    for (text, valid), error in zip(cases.items(), errors, strict=True):
        assert (not error) == valid, (text, error)
        assert validator.is_valid(yaml.safe_load(text)) == valid, text


def mutate(job, schema, rng):
    """Walks down the job, and into sections that it lacks, and changes one key."""
    section, rules = job, schema
    while True:
        given = [key for key in section if key in rules["properties"]]
        key = rng.choice(given if given and rng.random() < 0.6 else list(rules["properties"]))
        rule = rules["properties"][key]
        entry = rule.get("items", rule)
        inner = schema["definitions"].get(entry.get("$ref", "").rpartition("/")[2], {})
        if "properties" not in inner or rng.random() < 0.1:
            break
        section[key] = section.get(key) or ([{}] if "items" in rule else {})
        section, rules = rng.choice(section[key]) if "items" in rule else section[key], inner

    if key in section and rng.random() < 0.25:
        value = section.pop(key)
        if new_key := rng.choice([None, None, key + "x", key.upper(), key.replace("_", "-")]):
            section[new_key] = value
        return
    limits = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    near = [entry[limit] + step for limit in limits if limit in entry for step in (-1, 0, 1)]
    near += [choice.title() for choice in entry.get("anyOf", [{}])[0].get("enum", [])]
    anything = [None, True, False, "Yes", 0, 1, 2, -3, 0.5, 64.0, "", "word", "a b", [], [1], {}]
    value = rng.choice(near if near and rng.random() < 0.6 else anything)
    listed = "items" in rule and rng.random() < 0.8
    section[key] = [value] * rng.choice([1, 2, 3, 7]) if listed else value


def test_agrees_with_the_reader_on_mutations(schema, validator, tmp_path):
    rng = random.Random(0)
    originals = [MODEL_JOB, COMMAND_JOB, *(yaml.safe_load(file.read_text()) for file in JOB_FILES)]
    jobs = [copy.deepcopy(rng.choice(originals)) for _ in range(1000)]
    for job in jobs:
        mutate(job, schema, rng)
    errors = reader_errors(tmp_path, [json.dumps(job) for job in jobs])
    accepted = refused = 0
    for job, error in zip(jobs, errors, strict=True):
        if not error:
            validator.validate(job)
            accepted += 1
        elif OWN_RULES.search(error):
            assert not validator.is_valid(job), (job, error)
            refused += 1
    assert accepted > 200
    assert refused > 200
