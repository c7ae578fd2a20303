"""Runs clang-tidy on each batch of source files that it has not already passed as it is.

The batches are the build's. One counts as the same while its command, its files, the project's
headers that they include and the linter's settings are. Needs a finished build.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADERS = ROOT / "tools/tidy_headers.h"


def included_files(build: Path) -> dict[Path, list[Path]]:
    """For each object file, what the compiler read to make it."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    files = {}
    for block in listing.strip().split("\n\n"):
        head, *lines = block.splitlines()
        files[build / head.split(": #deps")[0]] = [
            Path(os.path.normpath(build / line.strip())) for line in lines
        ]
    return files


def clang_flags(command: str, prefix: Path) -> list[str]:
    """GCC's command, less its files and what does not fit clang's one precompiled header."""
    words = iter(shlex.split(command)[1:])
    flags = []
    for word in words:
        if word in ("-o", "-c", "-include"):
            next(words)
        elif word != "-Winvalid-pch" and not word.startswith(("-O", "-m", "-fopenmp", "-ffp")):
            flags.append(word)
    [gcc] = prefix.glob("lib/gcc/*/*.*.*")
    triple = gcc.parent.name
    library = gcc / "include/c++"
    return [
        *flags,
        f"--sysroot={prefix / triple / 'sysroot'}",
        "-nostdinc++",
        *(f"-isystem{folder}" for folder in (library, library / triple, prefix / "include")),
        f"-idirafter{gcc / 'include'}",
    ]


def sources_of(entry: dict[str, str]) -> list[Path]:
    file = Path(entry["file"])
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]


def lint(sources: list[Path], command: list[str], build: Path) -> str:
    """What it finds. The files are pasted together, since some checks skip included ones."""
    # Some files are compiled twice, and may be checked at the same time.
    joined = build / "tidy" / sources[0].relative_to(ROOT)
    joined = joined.with_stem(f"{joined.stem}-{threading.get_ident()}")
    joined.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        (f"{source}:{number}", line)
        for source in sources
        for number, line in enumerate(source.read_bytes().splitlines(), 1)
    ]
    joined.write_bytes(b"".join(line + b"\n" for _, line in lines))
    command = [command[0], str(joined), *command[1:]]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    report = result.stdout or result.stderr or f"clang-tidy failed on {joined}"
    return re.sub(rf"{re.escape(str(joined))}:(\d+)", lambda at: lines[int(at[1]) - 1][0], report)


def has_torch(entry: dict[str, str]) -> bool:
    return "cmake_pch" in entry["command"]


def precompile(entries: list[dict[str, str]], options: argparse.Namespace) -> Path:
    """HEADERS, for files that all have LibTorch or all do not."""
    with_schema = [entry for entry in entries if "/generated" in entry["command"]]
    entry = max(with_schema, key=lambda entry: len(entry["command"]))
    flags = [flag for flag in clang_flags(entry["command"], options.prefix) if flag[:2] != "-D"]
    flags += ["-DNDEBUG", "-DPROTOBUF_USE_DLLS", "-fpch-instantiate-templates"]
    flags += ["-DVLA_WITH_TORCH"] if has_torch(entry) else []
    output: Path = options.build / f"tidy-{'torch' if has_torch(entry) else 'plain'}.pch"
    clang = options.clang_tidy.with_name("clang-22")
    command = [clang, "--driver-mode=g++", "-xc++-header", HEADERS, "-o", output, *flags]
    subprocess.run(command, cwd=options.build, check=True)
    return output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--clang-tidy", "--build", "--prefix", "--passed"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("only", type=Path, nargs="*", help="default: every source file")
    options = parser.parse_args()
    build: Path = options.build
    options.passed.mkdir(parents=True, exist_ok=True)
    includes = included_files(build)
    settings = [ROOT / ".clang-tidy", ROOT / "tests/.clang-tidy"]
    (build / "tidy/tests").mkdir(parents=True, exist_ok=True)
    for file in settings:
        shutil.copy(file, build / "tidy" / file.relative_to(ROOT))

    def passes(entry: dict[str, str]) -> bool:
        # Files of a batch include the same headers, and clang-format finds repeats within one.
        checks = "--checks=-readability-duplicate-include"
        command = [str(options.clang_tidy), "--quiet", checks, "--"]
        command += clang_flags(entry["command"], options.prefix)
        digest = hashlib.sha256(" ".join(command).replace(str(ROOT), "").encode())
        for file in settings + includes[build / entry["output"]]:
            if not file.is_relative_to(options.prefix) and "cmake_pch" not in file.name:
                digest.update(file.read_bytes().replace(bytes(ROOT), b""))
        stamp = options.passed / digest.hexdigest()
        if stamp.exists():
            return True
        command += ["-include-pch", str(precompiled[has_torch(entry)])]
        if findings := lint(sources_of(entry), command, build):
            print(findings, flush=True)
            return False
        stamp.touch()
        return True

    entries = json.loads((build / "compile_commands.json").read_text())
    sources = [entry for entry in entries if not sources_of(entry)[0].is_relative_to(build)]
    with ThreadPoolExecutor(int(os.environ["CMAKE_BUILD_PARALLEL_LEVEL"])) as pool:
        kinds = [[entry for entry in sources if has_torch(entry) == kind] for kind in (False, True)]
        precompiled = list(pool.map(lambda kind: precompile(kind, options), kinds))
        if only := {file.resolve() for file in options.only}:
            sources = [entry for entry in sources if only.intersection(sources_of(entry))]
        failures = list(pool.map(passes, sources)).count(False)
    print(f"clang-tidy: {failures} of {len(sources)} batches have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
