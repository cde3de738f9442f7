#!/usr/bin/env python3
"""Time findconv beside PyTorch on one GPU: against cuDNN on NVIDIA, and MIOpen on AMD.

Run it with a Python whose PyTorch sees the GPU. It prints a Markdown table for each precision.
Every find mode starts from an empty cache, so its wall time includes all compiling and searching.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parent.parent

Key = tuple[str, str]


@dataclass
class Timings:
    """One program's JSON lines by layer and pass, and how long it ran."""

    rows: dict[Key, dict[str, Any]]
    seconds: float

    def tflops(self, key: Key) -> float:
        return float(self.rows[key]["gflop"] / self.rows[key]["ms"])

    def speedups(self, other: "Timings") -> dict[Key, float]:
        return {key: row["ms"] / self.rows[key]["ms"] for key, row in other.rows.items()}


def timings_of(command: list[str], environment: dict[str, str]) -> Timings:
    start = time.perf_counter()
    output = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout
    rows = [json.loads(line) for line in output.splitlines()]
    return Timings({(row["name"], row["pass"]): row for row in rows}, time.perf_counter() - start)


def empty_caches(scratch: Path) -> dict[str, str]:
    """NVRTC and comgr keep caches of their own."""
    return {"FINDCONV_CACHE_DIR": tempfile.mkdtemp(dir=scratch), "CUDA_CACHE_DISABLE": "1", "AMD_COMGR_CACHE": "0"}


def compare(args: argparse.Namespace, precision: str, scratch: Path) -> None:
    problems = [args.suite, "--precision", precision, "--only", args.only]
    peer = timings_of([sys.executable, str(ROOT / "bench/torch_peer.py"), *problems, "--device", "cuda"], {})
    bench = [args.findconv, "bench", *problems, "--json", "--device", "rocm" if torch.version.hip else "cuda"]
    ours = {mode: timings_of([*bench, "--find-mode", mode], empty_caches(scratch)) for mode in args.modes}

    first = ours[args.modes[0]]
    print(f"\n## {precision}\n\n| Layer | Pass | Solver | TFLOP/s | PyTorch | Ratio |\n|---|---|---|--:|--:|--:|")
    for key, ratio in first.speedups(peer).items():
        print(f"| {key[0]} | {key[1]} | {first.rows[key]['solver']} "
              f"| {first.tflops(key):.1f} | {peer.tflops(key):.1f} | {ratio:.2f} |")
    print("\n| Mode | Geometric mean | Worst row | Wall time |\n|---|--:|---|--:|")
    for mode, timings in ours.items():
        ratios = timings.speedups(peer)
        worst = min(ratios, key=ratios.__getitem__)
        print(f"| {mode} | {statistics.geometric_mean(ratios.values()):.2f} "
              f"| {ratios[worst]:.2f}, {' '.join(worst)} | {timings.seconds:.0f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default=str(ROOT / "internal/testkit/cases/suite.json"), help="JSON list of layers")
    parser.add_argument("--only", default="", help="only the names that contain this")
    parser.add_argument("--precisions", nargs="+", choices=("fp32", "tf32", "fp16", "bf16", "fp64"),
                        default=["fp32", "tf32", "bf16", "fp16"])
    parser.add_argument("--modes", nargs="+", default=["HYBRID", "DYNAMIC_HYBRID"],
                        help="find modes; the first gets the table of rows")
    parser.add_argument("--findconv", help="the command's binary, for a machine without Go")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} sees no GPU: install its ROCm or CUDA build")
    library = "MIOpen" if torch.version.hip else "cuDNN"
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {library} {torch.backends.cudnn.version()}")
    with tempfile.TemporaryDirectory() as scratch:
        if not args.findconv:
            args.findconv = str(Path(scratch, "findconv"))
            subprocess.run(["go", "build", "-o", args.findconv, "./cmd/findconv"], cwd=ROOT, check=True)
        for precision in args.precisions:
            compare(args, precision, Path(scratch))


if __name__ == "__main__":
    main()
