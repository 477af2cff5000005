#!/usr/bin/env python3
"""Draws tiny tokenizers of every model type, and records tokenizers' offsets, pairs and windows.

Usage: write_model_inputs.py FILE [COUNT] [SEED]

The file's first line has the models. Each other line has stages, a model's name and requests with
their answers, as tokenizer_requests.py describes them. The encoders' own stages come first, then
COUNT random ones.
"""

import json
import random
import struct
import sys
from collections import Counter
from pathlib import Path

from tokenizer_requests import Oracle, draw_request
from tokenizers import normalizers, processors
from write_pipelines import FRAGMENTS, RULES, Draw, Step, all_models, charsmap
from write_tokenizers import CORPUS, compact

WORDS = [word for line in CORPUS for word in line.split()]
# SentencePiece's usual table composes Hangul and kana, as these rules do.
COMPOSING = {"\u1100\u1161": "가", "か\u3099": "が"}


def common_parts(words: list[str], count: int) -> list[str]:
    """Every character, then the most frequent longer parts."""
    parts = Counter(word[i : i + size] for word in words for size in range(1, 6) for i in range(len(word)))
    return [part for part in parts if len(part) == 1] + [part for part, _ in parts.most_common() if len(part) > 1][:count]


def word_piece() -> Step:
    decomposed = [normalizers.NFD().normalize_str(word.lower()) for word in WORDS]
    parts = common_parts(WORDS + decomposed, 40)
    tokens = dict.fromkeys(["[UNK]", *parts, *("##" + part for part in parts)])
    vocab = {token: number for number, token in enumerate(tokens)}
    return {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9, "vocab": vocab}


def unigram(extra: list[str]) -> Step:
    """The scores are floats, as SentencePiece's are. "a" has two ids."""
    draw = random.Random(0)
    tokens = ["<unk>", *common_parts(["▁" + word for word in WORDS], 80), "aa", "ガ", "a", *extra]
    scores = [struct.unpack("f", struct.pack("f", draw.uniform(-12, -4)))[0] for _ in tokens]
    return {"unk_id": 0, "vocab": [list(pair) for pair in zip(tokens, scores)]}


def step_of(processor: processors.PostProcessor) -> Step:
    step: Step = json.loads(processor.__getstate__())
    return step


class DrawInputs(Draw):
    table = charsmap(RULES | COMPOSING)

    def text(self) -> str:
        # Where Precompiled deletes a first character, tokenizers shifts every later offset.
        parts = [*(part for part in FRAGMENTS if part != "\x01"), *COMPOSING, "Ａ\u0301", *[" "] * 9]
        return "".join(self.choices(parts, k=self.randrange(14)))

    def template(self, single: str, pair: str) -> Step:
        return step_of(processors.TemplateProcessing(single, pair, [("x", 40), ("y", 41)]))

    def post_processor(self) -> Step:
        bert = {"type": "BertProcessing", "cls": ["x", 40], "sep": ["y", 41]}
        roberta = bert | {"type": "RobertaProcessing"} | self.flags("trim_offsets", "add_prefix_space")
        templates = [("x $A y", "x $A y $B:1 y:1"), ("$A y", "$A y $B y"), ("$A:1 x:2", "$B y $A:1 x:2")]
        return self.choice([bert, roberta, self.byte_level(), self.template(*self.choice(templates))])

    def encoders(self) -> list[tuple[Step, str]]:
        """The stages of BERT, XLM-R, Flan-T5, RoBERTa and ModernBERT."""
        bert = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
        precompiled = {"type": "Precompiled", "precompiled_charsmap": self.table}
        spaces = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
        metaspace = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
        words = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace]}
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
        roberta = byte_level | {"type": "RobertaProcessing", "cls": ["x", 40], "sep": ["y", 41]}
        typed = self.template("x $A y", "x $A y $B:1 y:1")
        rows = [
            *[
                (bert | {"lowercase": lower, "strip_accents": strip}, {"type": "BertPreTokenizer"}, typed, "word_piece")
                for lower, strip in [(True, None), (False, None), (True, False), (False, True)]
            ],
            (precompiled, words, self.template("x $A y", "x $A y y $B y"), "unigram"),
            ({"type": "Sequence", "normalizers": [precompiled, spaces]}, metaspace, typed, "unigram"),
            (None, byte_level, roberta, "bytes"),
            ({"type": "NFC"}, byte_level, typed, "bytes"),
        ]
        mask = self.added_token("<s>") | {"single_word": False, "lstrip": True, "normalized": False}
        keys = ("normalizer", "pre_tokenizer", "post_processor")
        return [(dict(zip(keys, row)) | {"added_tokens": [mask]}, row[3]) for row in rows]

    def random_stages(self) -> Step:
        stages = self.stages() | {"decoder": None}
        return stages | {"post_processor": self.post_processor()}


def main() -> None:
    path, count, seed = [*sys.argv[1:], *["", "60", "0"][len(sys.argv) - 1 :]]
    draw = DrawInputs(int(seed))
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    made = {name: model for name, model in all_models().items() if name in ("bytes", "affixes")}
    # The first two have no type, as in old files.
    made |= {"word_piece": word_piece(), "unigram": unigram([])}
    made["unigram_bytes"] = unigram(fallback) | {"type": "Unigram", "byte_fallback": True}
    drawn = [(*row, 12) for row in draw.encoders()]
    drawn += [(draw.random_stages(), draw.choice([*made]), 2) for _ in range(int(count))]
    lines = [compact(made)]
    for stages, name, requests in drawn:
        oracle = Oracle(json.dumps(stages | {"model": made[name]}))
        cases = []
        while len(cases) < requests:
            request = draw_request(draw, draw.text, 30)
            try:
                answer = oracle.answer(request)
            except (KeyboardInterrupt, Exception):
                raise
            except BaseException:
                # Some normalizers leave offsets on which tokenizers panics.
                continue
            if answer is not None and len(answer) < 1500:
                cases.append(request | {"answer": answer})
        lines.append(compact({"stages": stages, "model": name, "cases": cases}))
    Path(path).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
