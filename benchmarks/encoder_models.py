#!/usr/bin/env python3
"""Downloads a model for the benchmarks, and converts it. Runs in a peer's Python."""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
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


def quantize_for_openvino(out: Path) -> None:
    """Weights and activations in int8, with fixed scales from a few texts."""
    import nncf
    import openvino
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(out / "model")
    texts = (Path(__file__).parent.parent / "README.md").read_text("utf-8").splitlines()
    samples = [dict(tokenizer(text, return_tensors="np")) for text in texts if text]
    model = nncf.quantize(openvino.Core().read_model(out / "plain.onnx"), nncf.Dataset(samples),
                          model_type=nncf.ModelType.TRANSFORMER, subset_size=len(samples))
    openvino.save_model(model, out / "int8.xml", compress_to_fp16=False)


def minilm(out: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    (out / "model").symlink_to(snapshot(MINILM))
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), out / "plain.onnx")
    fused = optimize_model(str(out / "plain.onnx"), "bert", num_heads=12, hidden_size=384)
    fused.save_model_to_file(str(out / "fused.onnx"))
    quantize_dynamic(out / "fused.onnx", out / "int8.onnx", per_channel=True,
                     extra_options={"DefaultTensorType": 1})
    quantize_for_openvino(out)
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


def family(name: str, auto: str, out: Path) -> None:
    """With its number of parameters, and for CTranslate2 if it decodes."""
    import transformers

    (out / "model").symlink_to(snapshot(name))
    model = getattr(transformers, auto).from_pretrained(out / "model")
    (out / "parameters.txt").write_text(str(model.num_parameters()))
    if model.can_generate():
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(str(out / "model")).convert(str(out / "ctranslate2"))


MAKERS: dict[str, Callable[[Path], None]] = {
    **{make.__name__: make for make in (minilm, distilbert, tokenizers)},
    "t5": partial(family, "google-t5/t5-small", "AutoModelForSeq2SeqLM"),
    "whisper": partial(family, "openai/whisper-tiny", "AutoModelForSpeechSeq2Seq"),
    "vit": partial(family, "google/vit-base-patch16-224", "AutoModelForImageClassification"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MAKERS)
    parser.add_argument("out", type=Path, help="an empty folder")
    flags = parser.parse_args()
    MAKERS[flags.name](flags.out)


if __name__ == "__main__":
    main()
