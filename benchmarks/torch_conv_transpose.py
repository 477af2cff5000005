#!/usr/bin/env python3
"""Times PyTorch's transposed convolution of 64 to 32 channels, forward and backward."""

import argparse
import math
import time

import torch
import torch.nn.functional as F

from torch_harness import WARMUP, parse_flags, report


def wave(*shape: int) -> torch.Tensor:
    """Values that the twin can make too, so that the results can be compared."""
    return torch.arange(math.prod(shape), dtype=torch.float64).square().sin().float().view(shape)


def upsample(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return F.conv_transpose2d(x, weight, bias, stride=2, padding=1)


def main() -> None:
    args = parse_flags(argparse.ArgumentParser(description=__doc__))
    inputs = [wave(*shape).requires_grad_() for shape in [(32, 64, 32, 32), (64, 32, 4, 4), (32,)]]
    x, weight, bias = inputs
    seed = wave(32, 32, 64, 64)
    forward = torch.compile(upsample) if args.mode == "compile" else upsample

    seconds = []
    for _ in range(WARMUP + (args.steps or 20)):
        start = time.perf_counter()
        y = forward(x, weight, bias)
        gradients = torch.autograd.grad(y, inputs, seed)
        seconds.append(time.perf_counter() - start)

    loss = sum(result.abs().mean().item() for result in (y, *gradients))
    flops = 6 * weight.numel() * x.numel() / x.size(1)
    report(args, "conv_transpose", weight.numel() + bias.numel(), flops, seconds, loss)


if __name__ == "__main__":
    main()
