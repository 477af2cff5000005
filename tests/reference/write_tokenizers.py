#!/usr/bin/env python3
"""Trains a tiny tokenizer of each family with Hugging Face's tokenizers, and records its results.

Usage: write_tokenizers.py FOLDER
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as splitters
from tokenizers.trainers import BpeTrainer

CORPUS = [
    "The reel turns, and the thread runs out; then the other reel turns the other way.",
    "It's late, we're tired, they've left and I'll stay. IT'S LATE, WE'RE TIRED, it'\u017fa trap.",
    "In 1999 there were 12345 reels, and in 2024 there were 1234567 more, at 3.50 each.",
    "Der Bär läuft über die Straße, während die Möwe über den Bären lacht. Café, café!",
    "def turn(reel):\n    if reel:\n        return reel\n\n\n\treturn None  # later\r\n\r\n",
    "糸を巻く。糸を巻く。 실을 감다 нить и нить ١٢٣ 😀😀 ... !!! --- \u180e\u180e! \u00a0\u00a0",
]
TEXTS = [
    *CORPUS,
    *["", " ", "   ", "\n", " the", "  the  reel  ", "the \n\n  the", "a\tb \t\r\n c", "\ufeffthe\0"],
    *["x  12 345 67890", "½²Ⅷ٣4", "THEY'VE it'S", "a \u180e! \u180eb\x85 \x1c c\u2028\u3000 d"],
    *["cafe\u0301 A\u030a \u212b q\u0307\u0323 \u1100\u1161\u11a8 \uac00\u11a7", "▁the▁ ▁", "𝔘 ก 🧵"],
    *["<s>the</s> the<s>", "<s> the <|endoftext|>\n", "<0x41> <unk>", "<tool><tools><too"],
    *["a  <left>  b  <right>  c", "spool spools (spool) _spool é spool", "<right> <left>"],
    *["bobbin a bobbin abobbin", "pho pho\u031b ph\u01a1", " thread threads"],
]
ADDED = [
    AddedToken("<tool>", normalized=False),
    AddedToken("<tool><tools>", normalized=False),
    AddedToken("<left>", lstrip=True, normalized=False, special=True),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("spool", single_word=True, normalized=False),
    AddedToken("bobbin", normalized=True),
    AddedToken("pho\u031b", normalized=True),
]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def edited(tokenizer: Tokenizer, **model: Any) -> Tokenizer:
    document = json.loads(tokenizer.to_str())
    document["model"] |= model
    return Tokenizer.from_str(json.dumps(document))


def template(tokenizer: Tokenizer, single: str) -> Any:
    ids = [(name, tokenizer.token_to_id(name)) for name in single.split() if name != "$A"]
    return processors.TemplateProcessing(single=single, special_tokens=ids)


def byte_level(splitter: Any, every_byte: bool = True) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = splitters.ByteLevel.alphabet() if every_byte else []
    trainer = BpeTrainer(vocab_size=500 if every_byte else 300, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def split_then_bytes(pattern: str) -> Any:
    as_bytes = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    return splitters.Sequence([splitters.Split(Regex(pattern), "isolated"), as_bytes])


def gpt2(add_prefix_space: bool = False) -> Tokenizer:
    tokenizer = byte_level(splitters.ByteLevel(add_prefix_space=add_prefix_space))
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    return tokenizer


def smollm2() -> Tokenizer:
    """Like the real one, it has no token for some bytes."""
    steps = [splitters.Digits(individual_digits=True), splitters.ByteLevel(add_prefix_space=False)]
    return byte_level(splitters.Sequence(steps), every_byte=False)


def llama3() -> Tokenizer:
    tokenizer = byte_level(split_then_bytes(LLAMA3_WORDS))
    # Without the last merges, only ignore_merges reaches their tokens.
    merges = json.loads(tokenizer.to_str())["model"]["merges"][:-80]
    tokenizer = edited(tokenizer, ignore_merges=True, merges=merges)
    tokenizer.add_special_tokens(["<s>"])
    steps = [processors.ByteLevel(trim_offsets=False), template(tokenizer, "<s> $A")]
    tokenizer.post_processor = processors.Sequence(steps)
    return tokenizer


def qwen() -> Tokenizer:
    tokenizer = byte_level(split_then_bytes(LLAMA3_WORDS.replace("{1,3}", "")))
    tokenizer.normalizer = normalizers.NFC()
    return tokenizer


def sentencepiece(byte_fallback: bool = True) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitters.Metaspace()
    specials = ["<unk>", "<s>", "</s>"]
    fallback = [f"<0x{byte:02X}>" for byte in range(256)] if byte_fallback else []
    trainer = BpeTrainer(vocab_size=220 + len(fallback), special_tokens=specials + fallback, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    # The real ones merge runs of spaces, across what would be the ends of words.
    vocab = model["vocab"] | {"▁▁": len(model["vocab"])}
    merges = [*map(tuple, model["merges"]), ("▁", "▁")]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback))
    tokenizer.add_special_tokens(specials)
    tokenizer.post_processor = template(tokenizer, "<s> $A")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def llama2() -> Tokenizer:
    tokenizer = sentencepiece()
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return tokenizer


def mistral() -> Tokenizer:
    tokenizer = sentencepiece()
    tokenizer.pre_tokenizer = splitters.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def metaspace() -> Tokenizer:
    """Metaspace's defaults, with unknown characters and a last token."""
    tokenizer = sentencepiece(byte_fallback=False)
    tokenizer.pre_tokenizer = splitters.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = template(tokenizer, "<s> $A </s>")
    return tokenizer


def families() -> dict[str, Tokenizer]:
    made = {make.__name__: make() for make in (gpt2, smollm2, llama3, qwen, llama2, mistral, metaspace)}
    made["prefix_space"] = gpt2(add_prefix_space=True)
    for tokenizer in made.values():
        tokenizer.add_tokens(ADDED)
    return made


def results(tokenizer: Tokenizer, text: str) -> dict[str, Any]:
    tokenizer.encode_special_tokens = True
    plain = tokenizer.encode(text, add_special_tokens=False).ids
    tokenizer.encode_special_tokens = False
    ids = tokenizer.encode(text).ids
    return {
        "text": text,
        "ids": ids,
        "plain_ids": plain,
        "decoded": tokenizer.decode(ids, skip_special_tokens=False),
        "skipped": tokenizer.decode(ids, skip_special_tokens=True),
    }


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    rng = random.Random(0)
    mixed = ["".join(rng.choices(TEXTS[len(CORPUS) :], k=3)) for _ in range(8)]
    for name, tokenizer in families().items():
        document = json.loads(tokenizer.to_str())
        if name in ("gpt2", "smollm2", "llama2"):
            document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
        (folder / f"{name}.json").write_text(compact(document), encoding="utf-8")
        cases = "".join(compact(results(tokenizer, text)) for text in TEXTS + mixed)
        (folder / f"{name}.jsonl").write_text(cases, encoding="utf-8")


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n"


if __name__ == "__main__":
    main()
