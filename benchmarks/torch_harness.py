"""What the PyTorch twins share: flags, and the line of JSON that compare.py reads."""

import argparse
import ctypes
import json
import resource
import statistics
from collections.abc import Callable
from pathlib import Path

import torch

WARMUP = 2


def parse_flags(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the flags that every twin takes, and applies --threads."""
    parser.add_argument("--mode", choices=["eager", "compile"], default="eager")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--steps", type=int)
    flags = parser.parse_args()
    torch.set_num_threads(flags.threads)
    torch.manual_seed(0)
    return flags


def blas_kernel() -> str:
    if torch.backends.mkl.is_available():
        return "MKL"
    for mapping in Path("/proc/self/maps").read_text().splitlines():
        if "libopenblas" in mapping:
            name = ctypes.CDLL(mapping.split(maxsplit=5)[-1]).openblas_get_corename
            name.restype = ctypes.c_char_p
            return name().decode()
    return "unknown"


def vector_target(mode: str) -> str:
    """Compiled code is scalar, without a warning, if its test of the vector unit fails to load."""
    if mode == "eager":
        return torch.backends.cpu.get_cpu_capability()
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    target = pick_vec_isa()
    return str(target).split()[0].upper() if target else "scalar"


def loss_drop(step: Callable[[], float]) -> float:
    """How far the loss falls when `step` trains on one batch three times, with the same dropout."""
    losses = []
    for _ in range(3):
        torch.manual_seed(1)
        losses.append(step())
    return losses[0] - losses[-1]


def report(
    flags: argparse.Namespace,
    workload: str,
    parameters: int,
    flops: float,
    seconds: list[float],
    loss: float,
    precision: str = "fp32",
    drop: float = 0,
) -> None:
    median = statistics.median(seconds[WARMUP:])
    line = {
        "system": f"pytorch {torch.__version__} {flags.mode}",
        "workload": workload,
        "precision": precision,
        "threads": flags.threads,
        "parameters": parameters,
        "step_ms": round(median * 1e3, 6),
        "gflops": round(flops / median / 1e9),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "loss": round(loss, 4),
        "loss_drop": round(drop, 6),
        "blas_kernel": blas_kernel(),
        "vector_target": vector_target(flags.mode),
    }
    print(json.dumps(line))
