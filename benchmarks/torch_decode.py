#!/usr/bin/env python3
"""Times each token of the greedy decoding of one sequence, in transformers."""

import argparse
import itertools
import time

import torch
from transformers import AutoModelForCausalLM, GenerationConfig, GPT2Config, LlamaConfig

from torch_harness import WARMUP, parse_flags, report

PROMPT_LENGTH = 32
# With no end token, every run is equally long.
CONFIGS = {
    "gpt2": GPT2Config(eos_token_id=None),
    "smollm2": LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        eos_token_id=None,
    ),
}


class Stopwatch:
    """A streamer, which is given the prompt and then each new token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _tokens: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=[*CONFIGS, *(f"{name}_bf16" for name in CONFIGS)])
    args = parse_flags(parser)
    name, _, precision = args.workload.partition("_")
    dtype = torch.bfloat16 if precision else torch.float32
    model = AutoModelForCausalLM.from_config(CONFIGS[name], dtype=dtype).eval()

    prompt = torch.arange(100, 100 + PROMPT_LENGTH)[None]
    settings = GenerationConfig(do_sample=False, max_new_tokens=WARMUP + (args.steps or 128))
    stopwatch = Stopwatch()
    with torch.inference_mode():
        output = model.generate(prompt, settings, streamer=stopwatch)

    seconds = [end - start for start, end in itertools.pairwise(stopwatch.times)]
    count = model.num_parameters()
    tokens = output.size(1) - PROMPT_LENGTH
    report(args, f"decode_{args.workload}", count, 2 * count, seconds, tokens, precision or "fp32")


if __name__ == "__main__":
    main()
