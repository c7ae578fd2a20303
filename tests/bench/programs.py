"""Running the programs that are measured."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("VLA_BUILD_DIR", ROOT / "build")) / "bin"


def vlactl(*arguments: object) -> Any:
    command = [str(BIN / "vlactl"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@contextmanager
def json_lines(*command: object) -> Iterator[Iterator[dict[str, Any]]]:
    with subprocess.Popen(
        [str(part) for part in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        try:
            yield (json.loads(line) for line in process.stdout if line.startswith(b"{"))
        finally:
            process.terminate()
