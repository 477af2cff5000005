#!/usr/bin/env python3
"""Trains nanoGPT's recipe for a CPU in PyTorch: the twin of `language_model --preset nanogpt`.

Prints one line of JSON. Compiling does not count in `train_seconds`.
"""

import argparse
import json
import math
import time
from pathlib import Path

import torch

from torch_harness import parse_flags
from torch_step import LanguageModel

CONTEXT, BATCH, WARM_UP = 64, 12, 100


def rate_factor(step: int, steps: int) -> float:
    if step < WARM_UP:
        return (step + 1) / WARM_UP
    return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - WARM_UP) / (steps - WARM_UP)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True)
    args = parse_flags(parser)
    steps = args.steps or 2000

    text = args.text.read_text()
    ids_of = {character: i for i, character in enumerate(sorted(set(text)))}
    ids = torch.tensor([ids_of[character] for character in text])
    training, validation = ids[: len(ids) * 9 // 10], ids[len(ids) * 9 // 10 :]

    model = LanguageModel(len(ids_of), CONTEXT, 128, 4, 4, dropout=0.0, nanogpt=True)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps))
    loss_of = torch.compile(model) if args.mode == "compile" else model

    def batch_loss() -> torch.Tensor:
        places = torch.randint(len(training) - CONTEXT, (BATCH, 1)) + torch.arange(CONTEXT)
        return loss_of(training[places], training[places + 1])

    batch_loss().backward()
    start = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        batch_loss().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        schedule.step()
    seconds = time.perf_counter() - start

    windows = validation.unfold(0, CONTEXT + 1, CONTEXT)
    with torch.no_grad():
        loss = model(windows[:, :-1], windows[:, 1:]).item()
    parameters = sum(p.numel() for p in model.parameters())
    print(json.dumps({"parameters": parameters, "train_seconds": seconds, "validation_loss": loss}))


if __name__ == "__main__":
    main()
