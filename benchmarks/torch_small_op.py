#!/usr/bin/env python3
"""Times one multiplication of four elements in LibTorch, forward and backward.

The loop is C++, so that Python's overhead does not count. The first run compiles it.
"""

import argparse
import sys
import time
import zlib

import torch
from torch.utils.cpp_extension import load_inline

from torch_harness import WARMUP, parse_flags, report

REPEATS = 10_000
LOOP = """
std::vector<at::Tensor> repeat(at::Tensor a, at::Tensor b, at::Tensor seed, int repeats) {
  const pybind11::gil_scoped_release release;
  std::vector<at::Tensor> gradients;
  for (int i = 0; i < repeats; ++i) gradients = torch::autograd::grad({a * b}, {a, b}, {seed});
  return gradients;
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    args = parse_flags(parser)
    if args.mode != "eager":
        parser.error("LibTorch has only an eager mode")
    # Builds of PyTorch share one cache of extensions, so each needs a name of its own.
    name = f"small_op_{zlib.crc32(sys.prefix.encode())}"
    repeat = load_inline(name, LOOP, functions=["repeat"], extra_cflags=["-O2"]).repeat
    a, b = (torch.arange(first, first + 4.0).requires_grad_() for first in (1, 5))
    seed = torch.ones(4)

    seconds = []
    for _ in range(WARMUP + (args.steps or 20)):
        start = time.perf_counter()
        da, db = repeat(a, b, seed, REPEATS)
        seconds.append((time.perf_counter() - start) / REPEATS)
    report(args, "small_op", a.numel() + b.numel(), 3 * 4, seconds, (da * db).sum().item())


if __name__ == "__main__":
    main()
