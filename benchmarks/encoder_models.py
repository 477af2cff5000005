#!/usr/bin/env python3
"""Downloads a model for the encoders' benchmarks, and converts it. Runs in a peer's Python."""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"
TOKENIZERS = {
    "word_piece": "google-bert/bert-base-multilingual-cased",
    "uncased": "google-bert/bert-base-uncased",
    "unigram": "FacebookAI/xlm-roberta-base",
    "bpe": "FacebookAI/roberta-base",
}


def snapshot(name: str) -> str:
    return snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])


def minilm(out: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from onnxruntime.transformers.optimizer import optimize_model

    (out / "model").symlink_to(snapshot(MINILM))
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), out / "plain.onnx")
    fused = optimize_model(str(out / "plain.onnx"), "bert", num_heads=12, hidden_size=384)
    fused.save_model_to_file(str(out / "fused.onnx"))
    TransformersConverter(str(out / "model")).convert(str(out / "ctranslate2"))


def distilbert(out: Path) -> None:
    """With a head for Banking77, so that both sides start from the same one."""
    import transformers

    transformers.set_seed(0)
    base = snapshot(DISTILBERT)
    classifier = transformers.AutoModelForSequenceClassification
    classifier.from_pretrained(base, num_labels=77).save_pretrained(out)
    transformers.AutoTokenizer.from_pretrained(base).save_pretrained(out)


def tokenizers(out: Path) -> None:
    for kind, name in TOKENIZERS.items():
        shutil.copy(hf_hub_download(name, "tokenizer.json"), out / f"{kind}.json")


MAKERS: dict[str, Callable[[Path], None]] = {
    make.__name__: make for make in (minilm, distilbert, tokenizers)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MAKERS)
    parser.add_argument("out", type=Path, help="an empty folder")
    flags = parser.parse_args()
    MAKERS[flags.name](flags.out)


if __name__ == "__main__":
    main()
