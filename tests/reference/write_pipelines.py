#!/usr/bin/env python3
"""Draws random pipelines and multilingual texts, and records what Hugging Face's tokenizers gives.

Usage: write_pipelines.py FILE [COUNT] [SEED]

The file's first line has the models. Each other line has a pipeline, its model's name and results.
"""

import io
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from tokenizers.trainers import BpeTrainer
from write_tokenizers import CORPUS, compact

Step = dict[str, Any]

FRAGMENTS = [
    *[" ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u3000", "\u200b", "\x85", "\x01", "\0", "\ufeff", "▁"],
    *["the", " the", "Reel", "IT'S", "n't", " do not", "aaa", "ab", "a", ".", "...", ",", "!?", "-", "$+", "_"],
    *["1", "2024", "½", "٣٤", "Ⅷ", "Straße", "Bär", "cafe\u0301", "é", "İ", "ǅ", "ΟΔΟΣ", "нить", "ﬁ", "Ａ", "ﷺ"],
    *["糸を巻く", "。", "ラーメン", "ｶﾞ", "실", "\u1100\u1161", "धागा", "خيط", "חוט", "ด้าย", "q\u0307\u0323"],
    *["😀", "👩\u200d👧", "𝔘", "<s>", "</s>", "<tool>", "Spool", "<pad>", "|", "##", "</w>"],
]
REGEXES = [
    *[r"\s+", r" ?\p{L}+", r"\p{N}{1,3}", r"\w+", r"[^\w\s]+", r"\W", r"\b", r"\Ba", r"a*", r"\s+$", r"^.", r"\A\s"],
    *[r"\p{Han}+", r"[\p{L}&&[^\p{Han}]]+", r" ?[^(\s|[.,!?。])]+", r"(?i:'s|[mt])", r"\d{1,2}+", r"a{,2}b", r"[\S]"],
    *[r"(?<=a)a|(?=\.)", r"[一-龥\u3040-\x{30ff}]", r" {2,}", r"\P{^Lu}\p{Ll}*+", r"[\h-]{2}?", r"(ab|t)+?", r".\z"],
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
RULES = {"Ａ": "A", "ﬁ": "fi", "e\u0301": "é", "\x01": "", "\t": " ", "½": "1/2", "ｶ": "カ", "ｶﾞ": "ガ", "ab": "x"}


def charsmap(replacements: dict[str, str]) -> str:
    """A small table, compiled by SentencePiece."""

    def spelt(text: str) -> str:
        return " ".join(f"{ord(character):X}" for character in text)

    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.write("".join(f"{spelt(old)}\t{spelt(new)}\n" for old, new in replacements.items()))
        rules.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=model,
            model_type="char",
            normalization_rule_tsv=rules.name,
            minloglevel=2,
        )
    table = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap
    return str(json.loads(normalizers.Precompiled(table).__getstate__())["precompiled_charsmap"])


def trained(splitter: Any, size: int, **options: Any) -> Step:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    tokenizer.train_from_iterator(CORPUS, BpeTrainer(vocab_size=size, show_progress=False, **options))
    model: Step = json.loads(tokenizer.to_str())["model"]
    return model


def all_models() -> dict[str, Step]:
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    as_bytes = pre_tokenizers.ByteLevel()
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    vocab = {token: number for number, token in enumerate(fallback)}
    return {
        # Its ids spell out each word and its end, so they show any difference in the earlier stages.
        "spelling": {"type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": True, "end_of_word_suffix": "|"},
        "bytes": trained(as_bytes, 320, initial_alphabet=as_bytes.alphabet()) | {"ignore_merges": True},
        "marks": trained(pre_tokenizers.Metaspace(), 400, special_tokens=fallback) | {"byte_fallback": True},
        "affixes": trained(pre_tokenizers.Whitespace(), 220, special_tokens=["?"], **affixes) | {"unk_token": "?"},
    }


class Draw(random.Random):
    table = charsmap(RULES)

    def flags(self, *names: str) -> Step:
        return {name: self.random() < 0.5 for name in names}

    def text(self) -> str:
        return "".join(self.choices(FRAGMENTS, k=self.randrange(9)))

    def pattern(self) -> Step:
        if self.random() < 0.3:
            return {"String": self.choice([" ", "a", "aa", ".", "▁", "the", "糸"])}
        return {"Regex": self.choice(REGEXES)}

    def replace(self) -> Step:
        return {"type": "Replace", "pattern": self.pattern(), "content": self.choice(["", " ", "▁", "xy"])}

    def metaspace(self) -> Step:
        scheme = self.choice(["always", "first", "first", "never"])
        return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme} | self.flags("split")

    def byte_level(self) -> Step:
        return {"type": "ByteLevel"} | self.flags("add_prefix_space", "trim_offsets", "use_regex")

    def normalizer(self) -> Step:
        plain = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
        bert = {"type": "BertNormalizer", "strip_accents": self.choice([None, False, True])}
        steps: list[Step] = [
            *[{"type": name} for name in plain],
            bert | self.flags("clean_text", "handle_chinese_chars", "lowercase"),
            {"type": "Strip"} | self.flags("strip_left", "strip_right"),
            {"type": "Prepend", "prepend": self.choice(["▁", " ", "a b"])},
            {"type": "Precompiled", "precompiled_charsmap": self.table},
            self.replace(),
            self.replace(),
        ]
        return self.choice(steps)

    def pre_tokenizer(self) -> Step:
        plain = ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]
        split = {"type": "Split", "pattern": self.pattern(), "behavior": self.choice(BEHAVIORS)}
        steps: list[Step] = [
            *[{"type": name} for name in plain],
            *[split | self.flags("invert")] * 6,
            *[self.byte_level(), self.metaspace()] * 2,
            {"type": "CharDelimiterSplit", "delimiter": self.choice(" a。")},
            {"type": "Digits"} | self.flags("individual_digits"),
            {"type": "FixedLength", "length": self.randrange(1, 5)},
            {"type": "Punctuation", "behavior": self.choice(BEHAVIORS)},
        ]
        return self.choice(steps)

    def decoder(self) -> Step:
        steps: list[Step] = [
            {"type": "Fuse"},
            {"type": "ByteFallback"},
            {"type": "BPEDecoder", "suffix": self.choice(["</w>", "|"])},
            {"type": "CTC", "pad_token": "<pad>", "word_delimiter_token": "|"} | self.flags("cleanup"),
            {"type": "WordPiece", "prefix": "##"} | self.flags("cleanup"),
            {"type": "Strip", "content": self.choice(" a▁"), "start": self.randrange(3), "stop": self.randrange(2)},
            self.byte_level(),
            self.metaspace(),
            self.replace(),
        ]
        return self.choice(steps)

    def post_processor(self) -> Step:
        first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in "xy")
        text = {"Sequence": {"id": "A", "type_id": 0}}
        tokens = {"x": {"id": "x", "ids": [40, 41], "tokens": ["a", "b"]}, "y": {"id": "y", "ids": [42], "tokens": ["c"]}}
        single = self.choice([[first, text], [text, last], [last, first, text, last]])
        template = {"type": "TemplateProcessing", "single": single, "pair": [text], "special_tokens": tokens}
        bert = {"type": "BertProcessing", "cls": ["a", 43], "sep": ["b", 44]}
        roberta = bert | {"type": "RobertaProcessing", "trim_offsets": False, "add_prefix_space": False}
        steps: list[Step] = [bert, roberta, self.byte_level()]
        return {"type": "Sequence", "processors": [*self.sample(steps, 1), *self.sample([template, *steps], 1)]}

    def added_token(self, content: str) -> Step:
        return {"id": 0, "content": content} | self.flags("single_word", "lstrip", "rstrip", "normalized", "special")

    def stages(self) -> Step:
        stages: Step = {}
        for name, most in [("normalizer", 3), ("pre_tokenizer", 3), ("decoder", 3)]:
            steps = [getattr(self, name)() for _ in range(self.randrange(most + 1))]
            if steps:
                stages[name] = {"type": "Sequence", name.replace("_", "") + "s": steps} if steps[1:] else steps[0]
        if self.random() < 0.2:
            stages["post_processor"] = self.post_processor()
        contents = self.sample(["<s>", "</s>", "<tool>", "Spool", "<pad>"], self.choice([0, 0, 1, 2]))
        return stages | {"added_tokens": [self.added_token(content) for content in contents]}


def result(tokenizer: Tokenizer, text: str, match_special: bool) -> Step:
    """Leaves out a decoding on which tokenizers panics, or which has bytes that form no character."""
    tokenizer.encode_special_tokens = not match_special
    ids = tokenizer.encode(text).ids
    case = {"text": text, "match_special": match_special, "ids": ids}
    try:
        decoded = tokenizer.decode(ids, skip_special_tokens=False)
    except BaseException:
        return case
    return case if "\ufffd" in decoded else case | {"decoded": decoded}


def main() -> None:
    path, count, seed = [*sys.argv[1:], *["", "160", "0"][len(sys.argv) - 1 :]]
    draw = Draw(int(seed))
    made = all_models()
    lines = [compact(made)]
    while len(lines) <= int(count):
        stages = draw.stages()
        name = draw.choice([*made, "spelling", "spelling"])
        try:
            tokenizer = Tokenizer.from_str(json.dumps(stages | {"model": made[name]}))
            cases = [result(tokenizer, draw.text(), match_special) for match_special in (True, True, False)]
        except BaseException:
            # Some normalizers leave offsets on which tokenizers panics.
            continue
        lines.append(compact({"stages": stages, "model": name, "cases": cases}))
    Path(path).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
