"""How long Chromium takes to draw a million steps."""

import contextlib
import json
import random
import sqlite3
import statistics
import time
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright
from programs import ROOT, Failure, vlactl

CHROMIUM = Path("/usr/bin/chromium")
STEPS, SPIKE_STEP, SPIKE = 1_000_000, 500_001, 77
ROUNDS = 5
# Gives the page's clock at the first frame after the loss was drawn anew.
NEXT_DRAWING = """() => new Promise((resolve) => {
  const label = () => document.querySelector('[data-metric="loss"] canvas')?.ariaLabel;
  const before = label();
  const look = () => label() && label() !== before
    ? setTimeout(() => resolve([performance.now(), label()]))
    : requestAnimationFrame(look);
  look();
})"""
ZOOM = f"""async () => {{
  const start = performance.now();
  const drawn = ({NEXT_DRAWING})();
  const canvas = document.querySelector('[data-metric="loss"] canvas');
  canvas.dispatchEvent(new KeyboardEvent("keydown", {{key: "+"}}));
  const [end, label] = await drawn;
  return [end - start, label];
}}"""


def make_long_job(home: Path) -> str:
    """Trains a step, and writes the others, with the same metrics, into the database."""
    vlactl("up", "--port", 0, "--http-port", 0)
    data = vlactl("simulate", "--to", home / "data", "--episodes", 4)["path"]
    settings = [f"data.datasets.0.path={data}", "train.steps=1", "data.validation_fraction=0"]
    flags = [part for setting in [*settings, "evaluation=null"] for part in ("--set", setting)]
    job: str = vlactl("submit", ROOT / "examples/tabletop.yaml", *flags)["id"]
    names = vlactl("wait", job)["last_step"]["values"]
    vlactl("down")

    def row(step: int) -> tuple[Any, ...]:
        loss = SPIKE if step == SPIKE_STEP else step**-0.2 * random.uniform(1, 2)
        values = json.dumps({name: random.random() for name in names})
        return job, step, step / 1e4, loss, random.random(), 1 / step, values

    with contextlib.closing(sqlite3.connect(home / "state.db")) as database, database:
        insert = "INSERT INTO steps VALUES (?, ?, 1, 0, ?, ?, ?, ?, ?, 0)"
        database.executemany(insert, map(row, range(2, STEPS + 1)))
    start = time.monotonic()
    vlactl("up")
    seconds = time.monotonic() - start
    print(f"page: {STEPS:,} steps of {len(names) + 4} metrics, summarised in {seconds:.1f} s")
    return job


def run(home: Path) -> None:
    if not CHROMIUM.exists():
        raise Failure("needs Debian's package chromium")
    job = make_long_job(home)
    first_views, zooms = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-sandbox"])
        for _ in range(ROUNDS):
            # So that neither the coordinator nor the browser has seen the job before.
            vlactl("down")
            vlactl("up")
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(vlactl("open", job)["url"], wait_until="commit")
            # Each halves the range, down to single steps.
            drawings = [page.evaluate(script) for script in [NEXT_DRAWING, *[ZOOM] * 11]]
            page.close()
            if not all(label.endswith(f" to {SPIKE}") for _, label in drawings):
                raise Failure(f"the spike was lost: {drawings}")
            first_views.append(drawings[0][0])
            zooms += [milliseconds for milliseconds, _ in drawings[1:]]
    for name, times in (("from the link to the curves", first_views), ("a zoom", zooms)):
        median = statistics.median(times)
        print(f"page: {name}: {median:.0f} ms, at most {max(times):.0f} (n={len(times)})")
