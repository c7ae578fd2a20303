"""The manual agrees with itself, with the command line and with the job file's schema."""

import functools
import json
import re
import subprocess

import pytest
from conftest import BUILD, ROOT

pytestmark = pytest.mark.quick

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
FAMILY_PAGES = sorted((ROOT / "docs/models").glob("*.md"))
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
CODE = re.compile(r"`([^`]+)`")
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
MAPPING = re.compile(r"^## Upstream's settings\n(.*?)(?=^## |\Z)", re.M | re.S)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = (slug if count == 0 else f"{slug}-{count}" for count in range(len(found) + 1))
        found.append(next(name for name in repeats if name not in found))
    return found


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", CODE.sub("", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def cells(row):
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1]]


@functools.cache
def output_of(*arguments):
    return subprocess.check_output([BUILD / "bin/vlactl", *arguments], text=True)


def subcommands(*command):
    return re.findall(r"^  ([a-z][a-z-]*)  ", output_of(*command, "--help"), re.M)


def all_commands(*parent):
    for name in subcommands(*parent):
        yield from list(all_commands(*parent, name)) or [(*parent, name)]


def flags_of(*command):
    return set(FLAG.findall(output_of(*command, "--help") + output_of("--help")))


def shown_commands(page):
    """What follows `vlactl` in code, and the synopses in the tables of cli.md."""
    text = prose(page)
    lines = [" ".join(span.split()) for span in CODE.findall(text)]
    for language, block in FENCED.findall(page.read_text()):
        if language in ("sh", "console"):
            prompt = "$ " if language == "console" else ""
            rows = block.replace("\\\n", " ").splitlines()
            lines += [row.split(" #")[0] for row in rows if row.startswith(prompt)]
    for line in lines:
        yield from re.findall(
            r"(?:^|\$ |\(|/bin/|=\S+ |-- |^ +)vlactl ([a-z].*?)(?= [|>&]|\)|$)", line
        )
    if page.name == "cli.md":
        yield from synopses()


def synopses():
    tables = re.findall(r"^\| Command \| Does \|\n((?:\|.*\n)+)", prose(ROOT / "docs/cli.md"), re.M)
    rows = "".join(tables).splitlines()
    return [span for row in rows for span in CODE.findall(cells(row)[0])]


@functools.cache
def schema():
    return json.loads((ROOT / "docs/job.schema.json").read_text())


def alternatives(node):
    """A node of the JSON Schema, and all that it refers to or chooses among."""
    yield node
    if "$ref" in node:
        yield from alternatives(functools.reduce(dict.get, node["$ref"].split("/")[1:], schema()))
    for word in ("allOf", "anyOf", "oneOf"):
        for choice in node.get(word, []):
            yield from alternatives(choice)


def is_key(key):
    nodes = [schema()]
    for part in key.split("."):
        nodes = [
            each.get("items")
            if part == "N" or part.isdigit()
            else each.get("properties", {}).get(part)
            for node in nodes
            for each in alternatives(node)
        ]
        nodes = [node for node in nodes if isinstance(node, dict)]
    return bool(nodes)


def key_in(span):
    return re.split(r"[:=]", span)[0]


def test_links_resolve():
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {README} - {target for target, _ in links(README)} == set()


def test_pages_that_the_source_names_exist():
    folders = ("bridges", "cli", "common", "deploy", "examples", "proto", "server", "worker")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    pattern = re.compile(rb"(?<![\w/])docs/[\w/-]+\.md")
    named = {name.decode() for file in files for name in pattern.findall(file.read_bytes())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_shown_commands_and_flags_exist():
    shown = [(page, line) for page in PAGES for line in shown_commands(page)]
    assert len(shown) > 100
    unknown = []
    for page, line in shown:
        command = []
        for word in line.split():
            if word not in subcommands(*command):
                break
            command.append(word)
        flags = set(re.findall(r"(?<=[ \[])--[a-z][\w-]*", line))
        if not command or flags - flags_of(*command):
            unknown.append(f"{page.name}: {line}")
    assert unknown == []


def test_every_command_is_listed_with_its_flags():
    commands = list(all_commands())
    assert ("data", "check") in commands
    missing = []
    for command in commands:
        name = " ".join(command)
        listed = " ".join(row for row in synopses() if f"{row} ".startswith(f"{name} "))
        # The top of the page says that this goes with it.
        listed = listed.replace("JOB...", "--group")
        options = "".join(re.findall(r"^ +-.*\n", output_of(*command, "--help"), re.M))
        flags = set(FLAG.findall(options)) - flags_of() - set(FLAG.findall(listed))
        if flags or not listed:
            missing.append((name, sorted(flags)))
    assert missing == []


@pytest.mark.parametrize(
    ("sources", "pattern", "page"),
    [
        ("proto/*.proto", r"^ +rpc (\w+)", "security.md"),
        ("server/metrics/*.cc", r'"(vla_\w+)"', "monitoring.md"),
        ("deploy/prometheus/alerts.yml", r"alert: (\w+)", "monitoring.md"),
        ("server/store/schema.cc", r"CREATE TABLE (\w+)", "formats.md"),
        ("common/net/home.h", r'root_ / "([\w.]+)"', "operations.md"),
    ],
    ids=["calls", "metrics", "alerts", "tables", "state_folder"],
)
def test_what_the_source_declares_is_listed(sources, pattern, page):
    declared = re.findall(pattern, "".join(file.read_text() for file in ROOT.glob(sources)), re.M)
    listed = {span.rstrip("/") for span in CODE.findall(prose(ROOT / "docs" / page))}
    assert declared and set(declared) - listed == set()


@pytest.mark.parametrize("page", FAMILY_PAGES, ids=lambda page: page.stem)
def test_families_have_the_same_sections(page):
    assert re.findall(r"^## (.*)", prose(page), re.M) == [
        "Settings",
        "Weights",
        "Data",
        "Metrics",
        "Export",
        "Upstream's settings",
        "Differences from upstream",
        "What was verified",
    ]


@pytest.mark.parametrize(
    "page", [*FAMILY_PAGES, ROOT / "docs/lerobot.md"], ids=lambda page: page.stem
)
def test_upstream_settings_map_to_real_keys(page):
    rows = re.findall(r"^\| `.*", MAPPING.search(prose(page))[1], re.M)
    keys = []
    for theirs, ours, _ in map(cells, rows):
        if section := re.fullmatch(r"The same, under `(.*)`", ours):
            keys += [f"{section[1]}.{name.split('.')[-1]}" for name in CODE.findall(theirs)]
        elif ours != "None":
            keys += map(key_in, CODE.findall(ours) or [ours])
    assert keys and [key for key in keys if not is_key(key)] == []


def test_named_keys_exist():
    sections = "cache|checkpoint|command|data|evaluation|pretrained|profile|resources|train"
    families = "act|foreact|gr1|lingbot|lm|pi05?|wall_x"
    dotted = re.compile(rf"({sections}|model\.({families}))(\.\w+)+(?<!\.mdb)(?<!\.py)")
    named = [
        (page.name, key)
        for page in PAGES
        for span in CODE.findall(MAPPING.sub("", prose(page)))
        if dotted.fullmatch(key := key_in(span))
    ]
    assert named and [(page, key) for page, key in named if not is_key(key)] == []
