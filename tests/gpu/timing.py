"""Times the engine's steps and eager PyTorch's on one GPU, in turn. tests/gpu/run starts it.

Both sides train on a batch of noise that is in page-locked memory, so neither decodes.
"""

import argparse
import json
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

PEERS = Path(__file__).resolve().parent.parent / "bench" / "peers"
TIMEOUT_SECONDS = 90
# Dense bf16 TFLOP/s, by a part of the GPU's name. TF32 has half of each.
PEAKS = {"H100 80GB HBM3": 989, "H100 PCIe": 756, "H200 NVL": 835, "H200": 989, "A100": 312}
SMALL_LINGBOT = """lingbot { vocab_size: 1024 expert { hidden_size: 384 intermediate_size: 1024 }
    decoder { hidden_size: 768 intermediate_size: 2048 num_hidden_layers: 10
              num_attention_heads: 12 num_key_value_heads: 2 }
    vision { depth: 8 hidden_size: 384 intermediate_size: 1024 num_heads: 6 } }"""


class Work(NamedTuple):
    name: str
    model: str
    # Their number, height and width.
    cameras: tuple[int, int, int]
    peer: list[str]
    precision: str
    batch: int
    steps: int
    warmup: int
    recompute: bool = False


def works(device: str, memory_gb: float) -> list[Work]:
    act = Work("ACT", "act {}", (1, 480, 640), ["act_eager.py"], "fp32", 8, 50, 10)
    small = Work("LingBot 100 M", SMALL_LINGBOT, (1, 224, 224), ["lingbot.py"], "bf16", 8, 30, 5)
    if device == "cpu":
        return [w._replace(precision="fp32", batch=1, steps=2, warmup=1) for w in (act, small)]
    if memory_gb < 80:
        print("LingBot at its released size needs 80 GB, so a smaller one takes its place.")
        return [act, act._replace(precision="bf16"), small]
    released = small._replace(
        name="LingBot 4 B",
        model="lingbot { vocab_size: 151936 max_state_dim: 75 max_action_dim: 75 }",
        cameras=(3, 224, 224),
        peer=["lingbot.py", "--released"],
        batch=16,
        steps=10,
        warmup=3,
        # Weights, gradients and moments alone take 67 GB.
        recompute=memory_gb < 140,
    )
    return [act, act._replace(precision="bf16"), released]


def last_line(command: list[Any]) -> dict[str, Any]:
    """The JSON that a program prints last."""
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        check=True,
        timeout=TIMEOUT_SECONDS,
    )
    result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return result


def ours(work: Work, options: Any, threads: int, graphs: bool) -> dict[str, Any]:
    job = f"""model {{ {work.model} }}
        train {{ steps: {work.steps} batch_size: {work.batch} micro_batch_size: {work.batch}
                 precision: {work.precision.upper()} recompute_every: {int(work.recompute)}
                 cuda_graphs: {graphs} optimizer {{ betas: [0.9, 0.999] }} }}
        resources {{ device: {options.device.upper()} threads: {threads} }}"""
    return last_line([options.timer, job, *work.cameras, work.warmup])


def count_operations(script: str, arguments: list[str]) -> None:
    """Runs a peer, and prints the FLOPs of its products, convolutions and attention."""
    from torch.utils.flop_counter import FlopCounterMode

    sys.path.insert(0, str(PEERS))
    sys.argv = [script, *arguments]
    with FlopCounterMode(display=False) as counter:
        runpy.run_path(script, run_name="__main__")
    print(json.dumps({"flops": counter.get_total_flops()}))


def compare(work: Work, options: Any, threads: int, peak: float | None) -> None:
    plain = ours(work, options, threads, graphs=False)
    speeds = {"vlactl": plain["samples_per_second"]}
    if options.device == "cuda" and not work.recompute:
        speeds["vlactl, graphs"] = ours(work, options, threads, graphs=True)["samples_per_second"]

    peer = [PEERS / work.peer[0], *work.peer[1:], "--device", options.device]
    peer += ["--precision", work.precision]
    if plain["tokens"]:
        peer += ["--tokens", str(plain["tokens"])]
    timed = ["--batch", work.batch, "--steps", work.steps, "--warmup", work.warmup]
    eager = last_line([sys.executable, *peer, *timed, *["--recompute"] * work.recompute])
    speeds["eager PyTorch"] = eager["samples_per_second"]
    # Of one sample, and without recomputation, which is no useful work.
    once = ["--batch", "1", "--steps", "1"]
    flops = last_line([sys.executable, __file__, "--count", *peer, *once])["flops"]

    print(f"\n{work.name}, batch {work.batch}, {work.precision}" + ", recomputed" * work.recompute)
    for side, speed in speeds.items():
        rate = speed * flops / 1e12
        line = f"  {side:15}{speed:9.2f} samples/s{speed / speeds['eager PyTorch']:7.2f}x"
        line += f"{rate:9.2f} TFLOP/s"
        if peak:
            line += f"{rate / (peak if work.precision == 'bf16' else peak / 2):7.1%} of peak"
        print(line, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timer", type=Path, help="vla-step-timer")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--peak", type=float, help="the GPU's dense bf16 TFLOP/s")
    options = parser.parse_args()
    import torch

    memory_gb, peak = 0.0, options.peak
    if options.device == "cuda":
        gpu = torch.cuda.get_device_properties(0)
        memory_gb = gpu.total_memory / 1e9
        peak = peak or next((rate for name, rate in PEAKS.items() if name in gpu.name), None)
        print(f"{gpu.name}, {memory_gb:.0f} GB, peak {peak or 'unknown; give PEAK_TFLOPS'}")
    failed = False
    for work in works(options.device, memory_gb):
        try:
            compare(work, options, torch.get_num_threads(), peak)
        except subprocess.SubprocessError as error:
            print(f"\n{work.name} was not measured: {error}", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--count"]:
        count_operations(sys.argv[2], sys.argv[3:])
    else:
        sys.exit(main())
