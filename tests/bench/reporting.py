"""What it costs a job to report to the coordinator.

Step times vary by far more than 1%, so the cost is also added up from its two parts, which
clocks can resolve: the daemons' processor time, and the rank's time outside its phases.
"""

import ctypes
import os
import statistics
import time
from pathlib import Path
from typing import Any

from comparison import Comparison, Figures, Setup, endless_job, steps_of, watch_until
from programs import BIN, Failure, output_of, vlactl

STEPS, WARMUP = 50, 5
STEP, BETWEEN = "a step, ms", "of that outside its phases, ms"
DAEMONS = "processor time of the coordinator and the worker, % of one core"


def processor_seconds(pids: list[int]) -> float:
    """Unlike /proc's figures, these clocks count nanoseconds."""
    total, clock = 0.0, ctypes.c_int()
    for pid in pids:
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
            raise Failure(f"cannot read the processor time of process {pid}")
        total += time.clock_gettime(clock.value)
    return total


def step_figures(steps: list[dict[str, Any]]) -> Figures:
    whole = [1000 * step["step_seconds"] for step in steps]
    phases = [
        1000 * sum(step[key] for key in step if key.endswith("_seconds") and key != "step_seconds")
        for step in steps
    ]
    between = [total - parts for total, parts in zip(whole, phases, strict=True)]
    return {STEP: [statistics.mean(whole)], BETWEEN: [statistics.mean(between)]}


def through_the_coordinator(setup: Setup, scratch: Path) -> Figures:
    count = setup.steps or STEPS
    with endless_job(setup, "reporting", scratch) as job:
        daemons = [pid for key, pid in vlactl("up").items() if key.endswith("_pid")]
        watch_until(job, lambda status: status["step"] >= WARMUP)
        early = steps_of(job)
        start, used = time.monotonic(), processor_seconds(daemons)
        # No client asks anything meanwhile.
        time.sleep(count * early[-1]["step_seconds"])
        share = (processor_seconds(daemons) - used) / (time.monotonic() - start)
        watch_until(job, lambda status: status["step"] > len(early) + 1)
        steps = steps_of(job)[len(early) + 1 :][:count]
    return step_figures(steps) | {DAEMONS: [100 * share]}


def alone(setup: Setup, scratch: Path) -> Figures:
    count = setup.steps or STEPS
    # The loader would rest during the last ones.
    job = *setup.job("reporting"), f"train.steps={WARMUP + count + 4}"
    # As a worker starts a rank.
    measure = "env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", BIN / "vla-measure"
    steps = output_of(*measure, "train", *job, f"--cache={scratch}", "--print_at_end")
    return step_figures(steps[WARMUP:][:count])


def conclude(ours: Figures, theirs: Figures) -> str:
    median = statistics.median
    in_rank = max(0, 100 * (median(ours[BETWEEN]) - median(theirs[BETWEEN])) / median(theirs[STEP]))
    daemons, cores = median(ours[DAEMONS]), len(os.sched_getaffinity(0))
    return (
        f"cost: {in_rank + daemons / cores:.2f}% of the cores' time, and at most"
        f" {in_rank + daemons:.2f}% if a daemon holds up all of them; target < 1%"
    )


COMPARISONS = {
    "reporting": Comparison(through_the_coordinator, alone, "engine alone", {}, conclude=conclude)
}
