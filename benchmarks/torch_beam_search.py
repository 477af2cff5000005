#!/usr/bin/env python3
"""Times a small Marian model's translation of 1,000 sentences with a beam of 5, in transformers."""

import argparse
import time

import torch
from transformers import GenerationConfig, MarianConfig, MarianMTModel

from torch_harness import WARMUP, parse_flags, report

VOCAB, PADDING, END = 9712, 0, 1
# An untrained model would never end, so both sides must give this many tokens.
OUTPUT_LENGTH = 15


def make_batches(size: int) -> list[torch.Tensor]:
    """The twin's sentences, sorted by length so that they need little padding."""
    sources = [
        torch.tensor([2 + (i * 131 + at * 977) % (VOCAB - 2) for at in range(6 + i % 17)])
        for i in range(1000)
    ]
    sources.sort(key=len, reverse=True)
    return [
        torch.nn.utils.rnn.pad_sequence(sources[i : i + size], True, PADDING)
        for i in range(0, len(sources), size)
    ]


def make_model() -> MarianMTModel:
    sizes = {"layers": 4, "attention_heads": 4, "ffn_dim": 256}
    config = MarianConfig(
        vocab_size=VOCAB,
        d_model=128,
        activation_function="relu",
        scale_embedding=True,
        pad_token_id=PADDING,
        decoder_start_token_id=PADDING,
        eos_token_id=END,
        forced_eos_token_id=None,
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
    )
    return MarianMTModel(config).eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parse_flags(parser)
    model, batches = make_model(), make_batches(args.batch_size)
    settings = GenerationConfig(
        num_beams=5,
        length_penalty=1.0,
        suppress_tokens=[PADDING],
        min_new_tokens=OUTPUT_LENGTH,
        max_new_tokens=OUTPUT_LENGTH,
    )

    seconds = []
    for _ in range(WARMUP + (args.steps or 3)):
        start = time.perf_counter()
        with torch.inference_mode():
            outputs = [
                model.generate(batch, settings, attention_mask=batch != PADDING)
                for batch in batches
            ]
        seconds.append(time.perf_counter() - start)

    tokens = sum(int((output > END).sum()) for output in outputs)
    # Marian lists its tables of sinusoids as parameters.
    learned = [p for name, p in model.named_parameters() if "embed_positions" not in name]
    report(args, "beam_search", sum(p.numel() for p in learned), 0, seconds, tokens)


if __name__ == "__main__":
    main()
