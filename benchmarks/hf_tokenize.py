#!/usr/bin/env python3
"""Times encoding each line of a text with Hugging Face's tokenizers, on one thread."""

import argparse
import os
import time
from pathlib import Path

from tokenizers import Tokenizer

from torch_harness import WARMUP, parse_flags, report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a tokenizer.json, or a folder with one")
    parser.add_argument("text", type=Path)
    args = parse_flags(parser)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    file = args.tokenizer / "tokenizer.json" if args.tokenizer.is_dir() else args.tokenizer
    tokenizer = Tokenizer.from_file(str(file))
    lines = args.text.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")

    seconds = []
    for _ in range(WARMUP + (args.steps or 10)):
        start = time.perf_counter()
        # Its quickest call: one loop in Rust, with no offsets.
        encodings = tokenizer.encode_batch_fast(lines)
        seconds.append(time.perf_counter() - start)
    checksum = 0
    for encoding in encodings:
        for token in encoding.ids:
            checksum = (checksum * 31 + token) % 1_000_003
    report(args, "tokenize", tokenizer.get_vocab_size(), 0, seconds, checksum)


if __name__ == "__main__":
    main()
