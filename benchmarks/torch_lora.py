#!/usr/bin/env python3
"""Times one LoRA step of PEFT on transformers' model, with random weights. Prints a line of JSON.

The adapters have rank 8 and are on every linear layer but the head.
"""

import argparse
import time

import peft
import torch
import transformers

from torch_decode import CONFIGS
from torch_harness import WARMUP, loss_drop, parse_flags, report

BATCH, LENGTH = 2, 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=CONFIGS)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--attention-dropout", type=float, default=0.0)
    args = parse_flags(parser)

    config = CONFIGS[args.workload]
    config.attention_dropout = config.attn_pdrop = args.attention_dropout
    config.resid_pdrop = config.embd_pdrop = 0.0
    # The fused form of GPT-2's GELU, which is faster than the default's several ops.
    config.activation_function = "gelu_pytorch_tanh"
    base = transformers.AutoModelForCausalLM.from_config(config)
    # As wide as the twin's. GPT-2's own start shrinks the residual branches, and so learns faster.
    for weight in base.parameters():
        if weight.dim() == 2:
            torch.nn.init.normal_(weight, std=0.02)
    frozen = base.num_parameters()
    lora = peft.LoraConfig(
        r=8, lora_alpha=16, target_modules="all-linear", fan_in_fan_out=args.workload == "gpt2"
    )
    model = peft.get_peft_model(base, lora).train()
    parameters = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
    forward = torch.compile(model) if args.mode == "compile" else model

    def step() -> float:
        ids, labels = torch.randint(config.vocab_size, (2, BATCH, LENGTH))
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = forward(input_ids=ids, labels=labels, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        return float(loss.item())

    seconds = []
    for _ in range(WARMUP + (args.steps or 3)):
        start = time.perf_counter()
        loss = step()
        seconds.append(time.perf_counter() - start)

    flops = 4 * frozen * BATCH * LENGTH
    report(args, args.workload, frozen, flops, seconds, loss, args.precision, loss_drop(step))


if __name__ == "__main__":
    main()
