#!/usr/bin/env python3
"""Times T5 and Whisper in CTranslate2, and ViT and two kinds of fine-tuning in transformers.

  t5        each of LINES to 20 tokens, with beam 4, in batches of 32
  whisper   one window of 30 s from its features, and 64 greedy tokens
  vit       8 images of 224 pixels
  t5_step   16 sources of 64 tokens and targets of 32, with dropout, clipping and AdamW
  vit_step  8 images, likewise

MODEL is a folder of encoder_models.py's. The loss is the mean log-probability for t5, the number
of tokens for whisper, and else the cross-entropy before any step.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from torch_harness import WARMUP, parse_flags, report

Job = Callable[[], float]


def waves(*shape: int) -> torch.Tensor:
    return torch.arange(math.prod(shape), dtype=torch.float64).sin().float().reshape(shape)


def spread_ids(rows: int, length: int) -> torch.Tensor:
    return (2 + torch.arange(rows * length) * 7919 % 30000).reshape(rows, length)


def runtime_settings(args: argparse.Namespace) -> dict[str, Any]:
    kind = "int8" if args.precision == "int8" else "float32"
    return {"model_path": str(args.model.parent / "ctranslate2"), "compute_type": kind,
            "intra_threads": args.threads}


def t5(args: argparse.Namespace) -> Job:
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    sources = [tokenizer(f"translate English to German: {line}").tokens()
               for line in args.lines.read_text("utf-8").splitlines()]
    translator = ctranslate2.Translator(**runtime_settings(args))

    def job() -> float:
        found = translator.translate_batch(sources, max_batch_size=32, beam_size=4,
                                           min_decoding_length=20, max_decoding_length=20,
                                           return_scores=True)
        return statistics.mean(result.scores[0] for result in found)

    return job


def whisper(args: argparse.Namespace) -> Job:
    import ctranslate2

    model = ctranslate2.models.Whisper(**runtime_settings(args))
    features = ctranslate2.StorageView.from_array(waves(1, 80, 3000).numpy())

    def job() -> float:
        found = model.generate(features, [[50258, 50259, 50359, 50363]], beam_size=1,
                               max_length=128, suppress_tokens=[50257])
        return len(found[0].sequences_ids[0])

    return job


def vit(args: argparse.Namespace) -> Job:
    dtype = torch.bfloat16 if args.precision == "bf16" else torch.float32
    model = transformers.AutoModelForImageClassification.from_pretrained(args.model, dtype=dtype)
    forward = torch.compile(model) if args.mode == "compile" else model
    images = waves(8, 3, 224, 224).to(dtype)

    def job() -> float:
        with torch.inference_mode():
            return float(forward(images, labels=torch.arange(8)).loss)

    return job


def training(args: argparse.Namespace, model: torch.nn.Module, batch: dict[str, Any]) -> Job:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    with torch.no_grad():
        first = float(model(**batch).loss)
    forward = torch.compile(model.train()) if args.mode == "compile" else model.train()

    def job() -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = forward(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return first

    return job


def t5_step(args: argparse.Namespace) -> Job:
    ids = spread_ids(16, 33)
    return training(args, transformers.AutoModelForSeq2SeqLM.from_pretrained(args.model),
                    {"input_ids": spread_ids(16, 64), "decoder_input_ids": ids[:, :-1],
                     "labels": ids[:, 1:].contiguous(), "use_cache": False})


def vit_step(args: argparse.Namespace) -> Job:
    return training(args, transformers.AutoModelForImageClassification.from_pretrained(args.model),
                    {"pixel_values": waves(8, 3, 224, 224), "labels": torch.arange(8)})


JOBS = {make.__name__: make for make in (t5, whisper, vit, t5_step, vit_step)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("lines", type=Path)
    parser.add_argument("workload", choices=JOBS)
    parser.add_argument("--precision", choices=["fp32", "bf16", "int8"], default="fp32")
    args = parse_flags(parser)
    job = JOBS[args.workload](args)
    seconds = []
    for _ in range(WARMUP + (args.steps or 3)):
        start = time.perf_counter()
        loss = job()
        seconds.append(time.perf_counter() - start)
    parameters = int((args.model.parent / "parameters.txt").read_text())
    report(args, args.workload, parameters, 0, seconds, loss, args.precision)


if __name__ == "__main__":
    main()
