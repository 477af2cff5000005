#!/usr/bin/env python3
"""Times encoding each line of a text with Hugging Face's tokenizers, on one thread."""

import argparse
import os
import time
from itertools import chain
from pathlib import Path

from tokenizers import Encoding, Tokenizer

from torch_harness import WARMUP, parse_flags, report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a tokenizer.json, or a folder with one")
    parser.add_argument("text", type=Path)
    parser.add_argument("workload", choices=["ids", "offsets"])
    args = parse_flags(parser)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    file = args.tokenizer / "tokenizer.json" if args.tokenizer.is_dir() else args.tokenizer
    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    lines = args.text.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")

    # Its quickest calls, with one loop in Rust.
    encode = tokenizer.encode_batch_fast if args.workload == "ids" else tokenizer.encode_batch
    seconds = []
    encodings: list[Encoding] = []
    for _ in range(WARMUP + (args.steps or 5)):
        encodings.clear()
        start = time.perf_counter()
        encodings += encode(lines)
        seconds.append(time.perf_counter() - start)
    checksum = 0
    for encoding in encodings:
        offsets = encoding.offsets if args.workload == "offsets" else []
        for number in chain(encoding.ids, *offsets):
            checksum = (checksum * 31 + number) % 1_000_003
    report(args, args.workload, tokenizer.get_vocab_size(), 0, seconds, checksum)


if __name__ == "__main__":
    main()
