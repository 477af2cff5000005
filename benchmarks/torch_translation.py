#!/usr/bin/env python3
"""Times the mean training step of the translate example's tiny preset in PyTorch.

It takes the batches that translation_step wrote last. Prints one line of JSON.
"""

import argparse
import time
from pathlib import Path

import torch
import torch.fx.experimental._config
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from torch_harness import WARMUP, loss_drop, parse_flags, report

BATCHES = Path(__file__).resolve().parents[1] / "build/benchmarks/translation_batches.safetensors"
VOCAB, DIM, DEPTH, HEADS, DROPOUT, BATCHES_PER_STEP = 10_259, 128, 4, 4, 0.3, 8


class Attention(nn.Module):
    """A post-norm sublayer. With no mask it is causal."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key_value = nn.Linear(DIM, DIM), nn.Linear(DIM, 2 * DIM)
        self.out, self.norm = nn.Linear(DIM, DIM), nn.LayerNorm(DIM)

    def forward(self, x: Tensor, source: Tensor, mask: Tensor | None) -> Tensor:
        q = self.query(x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        k, v = self.key_value(source).unflatten(-1, (2, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return self.norm(x + F.dropout(self.out(mixed.transpose(1, 2).flatten(2)), DROPOUT))


class Layer(nn.Module):
    def __init__(self, decodes: bool) -> None:
        super().__init__()
        self.attention, self.cross = Attention(), Attention() if decodes else None
        self.up, self.down = nn.Linear(DIM, 2 * DIM), nn.Linear(2 * DIM, DIM)
        self.norm = nn.LayerNorm(DIM)

    def forward(self, x: Tensor, mask: Tensor, memory: Tensor | None = None) -> Tensor:
        x = self.attention(x, x, mask if self.cross is None else None)
        if self.cross is not None:
            x = self.cross(x, memory, mask)
        return self.norm(x + F.dropout(self.down(F.relu(self.up(x))), DROPOUT))


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCAB, DIM)
        nn.init.normal_(self.tokens.weight, std=DIM**-0.5)
        self.encoder = nn.ModuleList(Layer(decodes=False) for _ in range(DEPTH))
        self.decoder = nn.ModuleList(Layer(decodes=True) for _ in range(DEPTH))
        angles = torch.arange(1024)[:, None] * 10_000 ** -(torch.arange(0, DIM, 2) / DIM)
        self.sinusoids = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)

    def embed(self, ids: Tensor) -> Tensor:
        return F.dropout(self.tokens(ids) * DIM**0.5 + self.sinusoids[: ids.shape[1]], DROPOUT)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        mask = (source != 0)[:, None, None]
        memory, x = self.embed(source), self.embed(target[:, :-1])
        for layer in self.encoder:
            memory = layer(memory, mask)
        for layer in self.decoder:
            x = layer(x, mask, memory)
        logits = F.linear(x.flatten(0, 1), self.tokens.weight)
        return F.cross_entropy(logits, target[:, 1:].flatten(), ignore_index=0, label_smoothing=0.1)


def flops_of(source: Tensor, target: Tensor) -> float:
    return 6 * DIM * (40 * DIM * source.numel() + (40 * DIM + VOCAB) * target[:, 1:].numel())


def main() -> None:
    flags = parse_flags(argparse.ArgumentParser(description=__doc__))
    ids = load_file(BATCHES)
    batches = [(ids[str(i)], ids[str(i + 1)]) for i in range(0, len(ids), 2)]
    model = Translator()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, betas=(0.9, 0.98), fused=True)
    # Equal sizes in the first batch must not be taken for one size, or it would compile again.
    torch.fx.experimental._config.use_duck_shape = False
    loss_of = torch.compile(model, dynamic=True) if flags.mode == "compile" else model

    def step(first: int) -> float:
        optimizer.zero_grad()
        for source, target in batches[first : first + BATCHES_PER_STEP]:
            loss = loss_of(source, target)
            (loss / BATCHES_PER_STEP).backward()
        optimizer.step()
        return float(loss.item())

    seconds = []
    for first in range(0, len(batches), BATCHES_PER_STEP):
        start = time.perf_counter()
        loss = step(first)
        seconds.append(time.perf_counter() - start)

    steps = len(seconds) - WARMUP
    flops = sum(flops_of(*batch) for batch in batches[WARMUP * BATCHES_PER_STEP :]) / steps
    mean = [*seconds[:WARMUP], sum(seconds[WARMUP:]) / steps]
    parameters = sum(p.numel() for p in model.parameters())
    drop = loss_drop(lambda: step(len(batches) - BATCHES_PER_STEP))
    report(flags, "translation", parameters, flops, mean, loss, drop=drop)


if __name__ == "__main__":
    main()
