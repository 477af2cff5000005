#!/usr/bin/env python3
"""Times fine-tuning a classifier of transformers with AdamW, clipping and dropout.

Each line of EXAMPLES has a label's number, a tab and a text, and batches take 32 lines in turn. The
workload `step` cuts them to 64 tokens and times each step. `epoch` pads each batch to its longest
text, and times all the steps together, or the first --steps. The loss is the mean over the steps.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from torch_harness import WARMUP, loss_drop, parse_flags, report

BATCH, STEP_LENGTH = 32, 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("examples", type=Path)
    parser.add_argument("workload", choices=["step", "epoch"])
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    args = parse_flags(parser)

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(args.model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    rows = [line.split("\t", 1) for line in args.examples.read_text("utf-8").splitlines()]
    cut = {"truncation": True, "max_length": STEP_LENGTH} if args.workload == "step" else {}

    def collate(batch: list[list[str]]) -> dict[str, Any]:
        inputs = tokenizer([text for _, text in batch], padding=True, return_tensors="pt", **cut)
        # With no mask, attention takes its quickest path.
        mask = None if inputs.attention_mask.all() else inputs.attention_mask
        labels = torch.tensor([int(label) for label, _ in batch])
        return {"input_ids": inputs.input_ids, "attention_mask": mask, "labels": labels}

    def train(forward: torch.nn.Module, batch: dict[str, Any]) -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = forward(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    # Without dropout, the two sides must take the very same steps.
    drop = loss_drop(lambda: train(model.eval(), collate(rows[:4])))
    model.train()
    forward = torch.compile(model) if args.mode == "compile" else model
    batches = [collate(rows[first : first + BATCH]) for first in range(0, len(rows), BATCH)]
    steps = WARMUP + (args.steps or 3) if args.workload == "step" else args.steps
    losses, seconds = [], []
    for batch in batches[:steps]:
        start = time.perf_counter()
        losses.append(train(forward, batch))
        seconds.append(time.perf_counter() - start)

    tokens = sum(batch["input_ids"].numel() for batch in batches[:steps])
    if args.workload == "step":
        tokens //= len(seconds)
    else:
        seconds = [sum(seconds)] * (WARMUP + 1)
    flops = 6 * model.num_parameters(exclude_embeddings=True) * tokens
    report(args, args.workload, model.num_parameters(), flops, seconds, statistics.mean(losses),
           args.precision, drop)


if __name__ == "__main__":
    main()
