"""Compares single ops and layers, forward and backward, with eager PyTorch."""

import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

from contenders import BUILD, CLEARED, HERE, TUNED_MALLOC, sleef_preload

# No case should take more than so many times PyTorch's time.
MOST = 1.2

# Each case's milliseconds and checksum, by its name.
Timings = dict[str, tuple[float, float]]


def timings(command: list[str], settings: dict[str, str]) -> Timings:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(CLEARED)}
    lines = subprocess.check_output(command, env=kept | settings, text=True).splitlines()
    return {name: (float(ms), float(checksum)) for name, ms, checksum in map(str.split, lines)}


def compare_single_ops(peers: list[Path], rounds: int, threads: int, steps: int | None) -> None:
    flags = ["--threads", str(threads), *([] if steps is None else ["--steps", str(steps)])]
    twin = str(HERE / "torch_single_ops.py")
    sides = [([str(BUILD / "benchmarks/single_ops"), *flags], dict[str, str]())]
    sides += [([str(peer / "bin/python"), twin, *flags], TUNED_MALLOC | sleef_preload(peer))
              for peer in peers]
    runs = [[timings(*side) for side in sides] for _ in range(rounds)]

    print(f"\n{'':<24}{'ms':>10}{'PyTorch ms':>12}{'time':>8}")
    for name, (_, checksum) in runs[0][0].items():
        for peer in runs[0][1:]:
            if not math.isclose(peer[name][1], checksum, rel_tol=1e-3):
                sys.exit(f"{name} has the checksum {checksum}, and PyTorch's {peer[name][1]}")
        ours, *others = (statistics.median(run[side][name][0] for run in runs)
                         for side in range(len(sides)))
        ratio = ours / min(others)
        verdict = f"  MISSED: the target is {MOST}" if ratio > MOST else ""
        print(f"{name:<24}{ours:>10.3f}{min(others):>12.3f}{ratio:>7.2f}x{verdict}")
