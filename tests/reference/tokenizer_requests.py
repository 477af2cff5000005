"""Requests to a tokenizer, and what Hugging Face's tokenizers answers. tests/text/requests.hpp is reel's side.

A request has "texts": one or two, each a string or a list of words. It may have "add_special",
"match_special", "max_length", "strategy", "direction", and "stride", which asks for every window.
An answer is "error", or "id:type:text:word:begin:end " for each token, with "| " between windows.
"""

import json
import random
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from tokenizers import Encoding, Tokenizer

Request = dict[str, Any]


def draw_request(draw: random.Random, text: Callable[[], str], longest: int) -> Request:
    def one() -> str | list[str]:
        return text().split(" ") if draw.random() < 0.2 else text()

    request: Request = {"texts": [one() for _ in range(draw.choice([1, 2]))]}
    request |= {key: False for key in ("add_special", "match_special") if draw.random() < 0.2}
    if draw.random() < 0.3:
        return request
    strategies = ["longest_first", "only_first", "only_second"]
    request |= {"max_length": draw.randrange(12, longest), "strategy": draw.choice(strategies)}
    request["direction"] = draw.choice(["left", "right"])
    if draw.random() < 0.5 and (len(request["texts"]) == 1 or request["strategy"] != "longest_first"):
        request["stride"] = draw.randrange(4)
    return request


def with_prefix_space(document: str) -> str:
    """reel puts a space before given words at byte level. transformers makes its caller ask for that."""
    changed = json.loads(document)
    if (changed.get("pre_tokenizer") or {}).get("type") != "ByteLevel":
        return document
    changed["pre_tokenizer"]["add_prefix_space"] = True
    if (changed.get("post_processor") or {}).get("type") in ("ByteLevel", "RobertaProcessing"):
        changed["post_processor"]["add_prefix_space"] = True
    return json.dumps(changed)


class Oracle:
    def __init__(self, document: str) -> None:
        self.for_texts = Tokenizer.from_str(document)
        spaced = with_prefix_space(document)
        self.for_words = self.for_texts if spaced == document else Tokenizer.from_str(spaced)
        # Within a sequence, add_prefix_space would put a space before each piece of a word.
        steps = (json.loads(document).get("pre_tokenizer") or {}).get("pretokenizers", [])
        self.takes_words = all(step["type"] != "ByteLevel" for step in steps)

    def answer(self, request: Request) -> str | None:
        """None for what tokenizers cannot be asked: a pair of a string and a list of words, words that it
        cannot space, or a pair's windows with no post-processor, where it loses track of each token's text."""
        texts = request["texts"]
        are_words = isinstance(texts[0], list)
        if isinstance(texts[-1], list) != are_words or (are_words and not self.takes_words):
            return None
        tokenizer = self.for_words if are_words else self.for_texts
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = not request.get("match_special", True)

        def encode(stride: int) -> Encoding:
            if "max_length" in request:
                tokenizer.enable_truncation(stride=stride, **{key: request[key] for key in ("max_length", "strategy", "direction")})
            return tokenizer.encode(*texts, is_pretokenized=are_words, add_special_tokens=request.get("add_special", True))

        try:
            first = encode(0)
        except Exception as error:
            if not str(error).startswith("Truncation error"):
                raise
            return "error"
        if request.get("stride") and first.overflowing:
            # On too long a stride, tokenizers panics.
            if first.sequence_ids.count(int(request["strategy"] == "only_second")) <= request["stride"]:
                return "error"
            first = encode(request["stride"])
        # tokenizers forgets its template's types for the texts of the later windows.
        types = dict(zip(first.sequence_ids, first.type_ids))
        windows = [first, *(first.overflowing if "stride" in request else [])]
        if len(windows) > 1 and len(texts) > 1 and tokenizer.post_processor is None:
            return None
        return "| ".join(describe(window, texts, types) for window in windows)


def describe(window: Encoding, texts: list[Any], types: dict[int | None, int]) -> str:
    """tokenizers counts characters, and reel bytes."""
    starts: dict[str, list[int]] = {}
    line = ""
    for token, kind, text, word, (begin, end) in zip(
        window.ids, window.type_ids, window.sequence_ids, window.word_ids, window.offsets
    ):
        if word is None:
            line += f"{token}:{kind}:-1:-1:0:0 "
            continue
        source = texts[text] if isinstance(texts[text], str) else texts[text][word]
        if source not in starts:
            starts[source] = [0, *accumulate(len(character.encode()) for character in source)]
        begin, end = (starts[source][min(place, len(source))] for place in (begin, end))
        line += f"{token}:{types.get(text, kind)}:{text}:{word}:{begin}:{end} "
    return line
