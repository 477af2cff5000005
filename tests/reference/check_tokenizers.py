#!/usr/bin/env python3
"""Compares real models' tokenizers with Hugging Face's, on text in many scripts.

Ids, types, offsets and words must be equal: for each line, for its decomposed form (NFD), and for
random pairs, lists of words, truncations and windows. A folder's older files must give what
transformers makes of them, and transformers must load what reel saves. The text is the system's
translated messages, in /usr/share/locale, with emoji and the lines of any --text.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import snapshot_download
from tokenizer_requests import Oracle, Request, draw_request
from translated_text import translated_messages

PROGRAM = Path(__file__).resolve().parents[2] / "build/tests/answer_requests"
MODELS = [
    *(f"google-bert/bert-base-{kind}" for kind in ("uncased", "cased", "multilingual-cased")),
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
EMOJI = ["😀", "👍🏽", "👩‍👩‍👧", "🇩🇪", "❤️", "1️⃣", "™", "…", "½", "ﬁ", "Ａ", "\u00a0", "\u200b", "\t", "  "]
ROLES = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"]
OLDER_FILES = ["vocab.txt", "vocab.json", "sentencepiece.bpe.model", "spiece.model"]


def gather_lines(files: list[Path], count: int, draw: random.Random) -> list[str]:
    lines = translated_messages(count, draw)
    for path in files:
        found = path.read_text("utf-8").splitlines()
        lines += draw.sample(found, min(count, len(found)))
    for line in draw.sample(lines, min(count, len(lines))):
        place = draw.randrange(len(line) + 1)
        lines.append(line[:place] + draw.choice(EMOJI) + line[place:] + draw.choice(EMOJI))
    lines += [decomposed for line in lines if (decomposed := unicodedata.normalize("NFD", line)) != line]
    print(f"{len(lines)} lines, {sum(len(line.encode()) for line in lines)} bytes")
    return lines


def folder_of(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.model"], ignore_patterns=["*/*"]))


def ask_reel(folder: Path, requests: list[Request], work: Path, *copy: Path) -> tuple[list[int], list[str]]:
    """The roles and the length, and the answers."""
    file = work / "requests.jsonl"
    file.write_text("".join(json.dumps(request) + "\n" for request in requests))
    output = subprocess.run([PROGRAM, folder, file, *copy], stdout=subprocess.PIPE, text=True, check=True)
    roles, *answers = output.stdout.splitlines()
    return list(map(int, roles.split())), answers


def roles_of(tokenizer: Any) -> list[int]:
    ids = [getattr(tokenizer, f"{role}_token_id") for role in ROLES]
    length = tokenizer.model_max_length
    return [*(-1 if token is None else token for token in ids), length if length < 1e9 else -1]


def report(passed: bool, what: str) -> bool:
    print(f"  {'ok    ' if passed else 'FAILED'} {what}", flush=True)
    return passed


def compare(what: str, oracle: Oracle, requests: list[Request], answers: list[str]) -> bool:
    asked = [
        (request, ours, theirs)
        for request, ours in zip(requests, answers, strict=True)
        if (theirs := oracle.answer(request)) is not None
    ]
    wrong = sorted((case for case in asked if case[1] != case[2]), key=lambda case: len(case[2]))
    for request, ours, theirs in wrong[:2]:
        print(f"    {json.dumps(request)[:400]}\n      reel       {ours[:400]}\n      tokenizers {theirs[:400]}")
    tokens = sum(theirs.count(":") // 5 for _, _, theirs in asked)
    return report(not wrong, f"{what}: {len(asked) - len(wrong)} of {len(asked)} requests, {tokens} tokens")


def check(folder: Path, lines: list[str], draw: random.Random, work: Path) -> bool:
    auto = transformers.AutoTokenizer.from_pretrained(folder)
    file = folder / "tokenizer.json"
    # transformers 5 builds the stages from the class, where reel follows the file.
    oracle = Oracle(file.read_text() if file.exists() else auto.backend_tokenizer.to_str())
    specials = auto.all_special_tokens[:8]

    def text() -> str:
        parts = [draw.choice(lines), *draw.choices([*specials, " ", draw.choice(lines)], k=draw.randrange(3))]
        return "".join(draw.sample(parts, len(parts)))

    requests: list[Request] = [{"texts": [line]} for line in lines]
    requests += [draw_request(draw, text, 80) for _ in range(len(lines) // 8)]
    roles, answers = ask_reel(folder, requests, work, work / "saved")
    passed = compare("the folder", oracle, requests, answers)
    passed &= report(roles == roles_of(auto), f"the roles and the length are {roles}")

    some = requests[::10]
    passed &= report(ask_reel(work / "saved", some, work) == (roles, answers[::10]), "saved, it is the same in reel")
    shutil.copy(folder / "config.json", work / "saved")
    saved = transformers.AutoTokenizer.from_pretrained(work / "saved")
    passed &= compare("saved, in transformers", Oracle(saved.backend_tokenizer.to_str()), some, answers[::10])
    passed &= report(roles == roles_of(saved), "saved, it has the same roles")

    has_class = type(auto).__name__ not in ("TokenizersBackend", "PreTrainedTokenizerFast")
    if file.exists() and has_class and any((folder / name).exists() for name in OLDER_FILES):
        older = work / "older"
        older.mkdir()
        for path in folder.iterdir():
            if path.name != file.name:
                (older / path.name).symlink_to(path.resolve())
        converted = transformers.AutoTokenizer.from_pretrained(older).backend_tokenizer.to_str()
        some = requests[: len(lines) : 5]
        passed &= compare("without tokenizer.json", Oracle(converted), some, ask_reel(older, some, work)[1])
    return passed


def main() -> None:
    parser = argparse.ArgumentParser("./dev check-tokenizers", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL", help="a folder or a name on the hub (default: seven encoders)")
    parser.add_argument("--text", type=Path, action="append", default=[], metavar="FILE", help="may be repeated")
    parser.add_argument("--lines", type=int, default=300, help="of each language and file (default 300)")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    draw = random.Random(flags.seed)
    lines = gather_lines(flags.text, flags.lines, draw)
    passed = True
    for model in flags.models:
        print(model, flush=True)
        with tempfile.TemporaryDirectory() as work:
            passed &= check(folder_of(model), lines, draw, Path(work))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
