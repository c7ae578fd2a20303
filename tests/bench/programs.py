"""Running the programs that are measured."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("VLA_BUILD_DIR", ROOT / "build")) / "bin"

Lines = Iterator[dict[str, Any]]


class Failure(Exception):
    """A measurement that could not be made."""


def vlactl(*arguments: object) -> Any:
    command = [str(BIN / "vlactl"), *map(str, arguments), "--json"]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        raise Failure(f"{' '.join(command)} failed:\n{result.stderr or result.stdout}")
    return json.loads(result.stdout)


@contextmanager
def running(*command: object) -> Iterator[tuple[int, Lines]]:
    """A process, and the lines of JSON that it prints. Raises if it fails before it is left."""
    words = [str(part) for part in command]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors) as process,
    ):

        def read() -> Lines:
            assert process.stdout
            yield from (json.loads(line) for line in process.stdout if line.startswith(b"{"))
            if process.wait() != 0:
                errors.seek(0)
                raise Failure(f"{' '.join(words)} failed:\n{errors.read()[-2000:]}")

        try:
            yield process.pid, read()
        finally:
            process.terminate()


@contextmanager
def json_lines(*command: object) -> Iterator[Lines]:
    with running(*command) as (_, lines):
        yield lines


def output_of(*command: object) -> list[dict[str, Any]]:
    with json_lines(*command) as lines:
        return list(lines)
