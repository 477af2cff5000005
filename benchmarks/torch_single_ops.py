#!/usr/bin/env python3
"""Times single ops and layers in PyTorch, forward and backward."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

from torch_harness import WARMUP, parse_flags

Shape = tuple[int, ...]
# A case is differentiated by its inputs and, if it is a module, by its parameters.
Case = tuple[Callable[..., torch.Tensor], list[Shape]]

WAVES = torch.arange(1 << 23, dtype=torch.float64).square().sin().float()


def wave(shape: Shape, start: int) -> torch.Tensor:
    """Values that the twin can make too, so that the results can be compared."""
    return WAVES[start:start + math.prod(shape)].view(shape).clone()


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.GRU] | type[nn.LSTM]) -> None:
        super().__init__()
        self.network = kind(256, 256, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(x)[0]


class Experts(nn.Module):
    """Mixtral's block, as a loop over the experts."""

    def __init__(self, dim: int, hidden: int, count: int) -> None:
        super().__init__()
        self.router = nn.Linear(dim, count, bias=False)
        sizes = [(dim, hidden), (dim, hidden), (hidden, dim)] * count
        self.layers = nn.ModuleList(nn.Linear(*size, bias=False) for size in sizes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weights, chosen = self.router(x).softmax(-1).topk(2)
        weights = weights / weights.sum(-1, keepdim=True)
        y = torch.zeros_like(x)
        for i in range(self.router.out_features):
            up, gate, down = (self.layers[3 * i + j] for j in range(3))
            rows, slots = torch.where(chosen == i)
            own = x.index_select(0, rows)
            y.index_add_(0, rows, down(up(own) * F.silu(gate(own))) * weights[rows, slots, None])
        return y


def cases() -> dict[str, Case]:
    matrix, images, heads = (2048, 1024), (32, 64, 32, 32), (8, 8, 256, 64)
    mask = wave(matrix, 1_000_000) > 0
    integers = (1e4 * wave(matrix, 1_000_000)).long()
    rows = torch.arange(2048) * 7 % 1500
    probabilities = wave(matrix, 2_000_000).softmax(-1)
    filters: list[Shape] = [images, (64, 1, 3, 3), (64,)]
    return {
        "sort": (lambda x: x.sort().values, [matrix]),
        "argsort": (torch.argsort, [(1_000_000,)]),
        "permutation": (lambda: torch.randperm(10_000_000), []),
        "argmin": (lambda x: x.argmin(-1), [matrix]),
        "nonzero": (mask.nonzero, []),
        "masked_select": (lambda x: x.masked_select(mask), [matrix]),
        "masked_rows": (lambda x: x[mask[:, 0]], [matrix]),
        "sum_of_bool": (mask.sum, []),
        "index_add": (lambda x, source: x.index_add(0, rows, source), [matrix, matrix]),
        "repeat": (lambda x: x.repeat(4, 2), [(512, 512)]),
        "repeat_interleave": (lambda x: x.repeat_interleave(4, 0), [(512, 1024)]),
        "roll": (lambda x: x.roll((3, 3), (2, 3)), [images]),
        "prod": (lambda x: (1 + x / 64).prod(-1), [matrix]),
        "stddev": (lambda x: x.std(-1), [matrix]),
        "vector_norm": (partial(torch.linalg.vector_norm, dim=-1), [matrix]),
        "normalize": (F.normalize, [matrix]),
        "cosine_similarity": (F.cosine_similarity, [matrix, matrix]),
        "round": (lambda x: x.detach().round(), [matrix]),
        "floor_divide": (lambda: integers // 7, []),
        "remainder": (lambda: integers % 7, []),
        "floating_remainder": (lambda x: x % 0.3, [matrix]),
        "lerp": (lambda a, b: a.lerp(b, 0.3), [matrix, matrix]),
        "einsum": (partial(torch.einsum, "bhid,bhjd->bhij"), [heads, heads]),
        "soft_cross_entropy": (lambda x: F.cross_entropy(x, probabilities), [matrix]),
        "kl_divergence": (lambda x: F.kl_div(x, probabilities, reduction="batchmean"), [matrix]),
        "huber_loss": (F.huber_loss, [matrix, matrix]),
        "max_pool": (nn.MaxPool2d(3, 2, 1), [images]),
        "avg_pool": (nn.AvgPool2d(2), [images]),
        "adaptive_max_pool": (nn.AdaptiveMaxPool2d(7), [images]),
        "adaptive_avg_pool": (nn.AdaptiveAvgPool2d(7), [images]),
        "global_avg_pool": (nn.AdaptiveAvgPool2d(1), [images]),
        **{mode: (nn.Upsample(scale_factor=2, mode=mode), [(8, 64, 32, 32)])
           for mode in ("nearest", "bilinear", "bicubic")},
        "batch_norm": (nn.BatchNorm2d(64), [images]),
        "batch_norm_1d": (nn.BatchNorm1d(1024), [matrix]),
        "group_norm": (lambda x, w, b: F.group_norm(x, 8, w, b), [images, (64,), (64,)]),
        "depthwise_3x3": (partial(F.conv2d, padding=1, groups=64), filters),
        "depthwise_stride_2": (partial(F.conv2d, stride=2, padding=1, groups=64), filters),
        "depthwise_7x7": (partial(F.conv2d, padding=3, groups=384),
                          [(16, 384, 14, 14), (384, 1, 7, 7), (384,)]),
        "gru": (Recurrent(nn.GRU), [(64, 64, 256)]),
        "lstm": (Recurrent(nn.LSTM), [(64, 64, 256)]),
        "mixture_of_experts": (Experts(256, 512, 8), [(2048, 256)]),
    }


def time_case(name: str, case: Case, steps: int) -> None:
    op, shapes = case
    inputs = [wave(shape, 500_000 * (i + 1)).requires_grad_() for i, shape in enumerate(shapes)]
    wanted = list(inputs)
    for parameter in op.parameters() if isinstance(op, nn.Module) else []:
        parameter.data = 0.05 * wave(parameter.shape, 100_000 * len(wanted))
        wanted.append(parameter)
    results = [op(*inputs)]
    seed = wave(results[0].shape, 1_000_000) if results[0].requires_grad else None
    seconds = []
    for _ in range(WARMUP + steps):
        results.clear()
        start = time.perf_counter()
        results.append(op(*inputs))
        if seed is not None:
            # As in `.grad` and in reel, a gradient that is only an expanded view is written out.
            gradients = torch.autograd.grad(results[0], wanted, seed)
            results += [g.contiguous() if 0 in g.stride() else g for g in gradients]
            del gradients
        seconds.append(time.perf_counter() - start)
    checksum = sum(result.double().abs().mean().item() for result in results)
    print(name, 1e3 * statistics.median(seconds[WARMUP:]), checksum)


def main() -> None:
    args = parse_flags(argparse.ArgumentParser(description=__doc__))
    for name, case in cases().items():
        time_case(name, case, args.steps or 9)


if __name__ == "__main__":
    main()
