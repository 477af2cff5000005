"""The encoders' part of check_pretrained.py, which compares build/tests/encoder_probe with
transformers, PEFT and sentence-transformers."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from write_encoders import CLASSES, FAMILIES, OUT

PROBE = Path(__file__).resolve().parents[2] / "build/tests/encoder_probe"
TOLERANCE = 1e-3
TEXTS = ["Anna Meier flew from Zürich to São Paulo, didn't she?", "a", "Où est le café? 東京で会おう 🙂"]
# This is past MiniLM's length, ModernBERT's window and MPNet's farthest bucket.
LONG_TEXT = " ".join(f"The mill ground {count} sacks." for count in range(40))
ENDINGS = {"SequenceClassification": "classify", "TokenClassification": "tag",
           "QuestionAnswering": "answer", "MaskedLM": "mask"}


def config_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_text())


def is_encoder(folder: Path) -> bool:
    return config_of(folder)["model_type"] in FAMILIES


def task_of(folder: Path) -> str:
    name = config_of(folder)["architectures"][0].rpartition("For")[2]
    return "embed" if (folder / "modules.json").exists() else ENDINGS.get(name, "embed")


def probe(*words: object) -> None:
    subprocess.run([PROBE, *map(str, words)], check=True)


def report(holds: bool, finding: str) -> bool:
    print(f"  {'ok    ' if holds else 'FAILED'} {finding}", flush=True)
    return holds


def gap_between(a: torch.Tensor, b: torch.Tensor) -> float:
    return (a - b).abs().max().item()


def report_rounding(what: str, exact: torch.Tensor, theirs: torch.Tensor, ours: torch.Tensor) -> bool:
    """Some models magnify f32's rounding past the tolerance, on both sides."""
    their_gap, our_gap = gap_between(exact, theirs), gap_between(exact, ours)
    return report(our_gap <= max(TOLERANCE, 2 * their_gap),
                  f"{what}: only within {gap_between(theirs, ours):.1e}; from transformers' f64, "
                  f"its own f32 is {their_gap:.1e} and reel's {our_gap:.1e}")


def report_gap(what: str, theirs: torch.Tensor, ours: torch.Tensor) -> bool:
    if theirs.shape != ours.shape:
        return report(False, f"{what}: outputs {list(ours.shape)}, not {list(theirs.shape)}")
    gap = gap_between(theirs, ours)
    return report(gap <= TOLERANCE, f"{what}: outputs {list(ours.shape)} within {gap:.1e}, "
                  f"of up to {theirs.abs().max():.2g}")


def loaded_whole(auto_class: Any, folder: Path, **options: object) -> Any:
    """transformers only warns of a weight that it had to make up."""
    model, info = auto_class.from_pretrained(folder, output_loading_info=True, dtype=torch.float32,
                                             **options)
    if info["missing_keys"]:
        raise ValueError(f"{folder} lacks {info['missing_keys']}")
    return model


class EncoderCheck:
    def __init__(self, folder: Path, task: str, work: Path, texts: list[str],
                 pairs: list[str] | None = None) -> None:
        self.folder, self.task, self.work, self.texts, self.pairs = folder, task, work, texts, pairs
        for name, lines in (("texts.txt", texts), ("pairs.txt", pairs)):
            if lines:
                (work / name).write_text("\n".join(lines), encoding="utf-8")

    def embeddings(self, folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
        model = SentenceTransformer(str(folder), device="cpu")
        features = model.preprocess(self.texts, prompt=model.prompts.get(model.default_prompt_name))
        return (features["input_ids"][features["attention_mask"].bool()],
                model.encode(self.texts, batch_size=1, convert_to_tensor=True))

    def logits(self, folder: Path, dtype: torch.dtype = torch.float32) -> tuple[torch.Tensor, torch.Tensor]:
        if (folder / "adapter_config.json").exists():
            labels = {"num_labels": 3} if self.task in ("classify", "tag") else {}
            base = CLASSES[self.task].from_pretrained(self.folder, ignore_mismatched_sizes=True, **labels)
            model = peft.PeftModel.from_pretrained(base, folder)
            folder = self.folder
        else:
            model = loaded_whole(CLASSES[self.task], folder)
        model.to(dtype)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        ids, rows = [], []
        for i, text in enumerate(self.texts):
            inputs = tokenizer([text], self.pairs and [self.pairs[i]], truncation=True, return_tensors="pt")
            if getattr(model.config, "type_vocab_size", 0) < 2:
                inputs.pop("token_type_ids", None)
            result = model(**inputs)
            logits = (torch.stack([result.start_logits, result.end_logits], -1)
                      if self.task == "answer" else result.logits)
            ids.append(inputs["input_ids"][0])
            rows.append(logits.flatten(0, -2))
        return torch.cat(ids), torch.cat(rows)

    def compare(self, what: str, folder: Path, results: str) -> bool:
        """reel ran the texts as one packed batch, and here each runs alone."""
        ours = load_file(self.work / f"{results}.safetensors")
        ids, outputs = self.embeddings(folder) if self.task == "embed" else self.logits(folder)
        if not torch.equal(ids, ours["ids"]):
            return report(False, f"{what}: the ids are {ours['ids'].tolist()}, not {ids.tolist()}")
        what = f"{what}, {len(ids)} tokens"
        if self.task != "embed" and gap_between(outputs, ours["outputs"]) > TOLERANCE:
            # transformers computes rotary positions in f32, whatever the model's dtype.
            with mock.patch("torch.float", torch.float64), mock.patch("torch.Tensor.float", torch.Tensor.double):
                exact = self.logits(folder, torch.float64)[1]
            return report_rounding(what, exact, outputs, ours["outputs"])
        passed = report_gap(what, outputs, ours["outputs"])
        if "scores" in ours:
            scores = CrossEncoder(str(folder), device="cpu").predict(
                list(zip(self.texts, self.pairs or [])), batch_size=1, convert_to_tensor=True)
            passed &= report_gap("as a CrossEncoder", scores, ours["scores"][:, 0])
        return passed

    def exports(self) -> bool:
        probe("tune", self.work, self.folder, self.task)
        return all([self.compare(f"{self.task}, {name}", self.work / name, results) for name, results
                    in (("adapter", "adapter"), ("merged", "adapter"), ("full", "full"))])


def check_outputs(folder: Path) -> bool:
    task = task_of(folder)
    # A masked language model's logits for a long text would take gigabytes.
    is_short = task == "mask" and config_of(folder)["model_type"] != "modernbert"
    texts = TEXTS if is_short else [*TEXTS, LONG_TEXT]
    reads_pairs = task == "answer" or len(config_of(folder).get("id2label", ())) == 1
    with tempfile.TemporaryDirectory() as work:
        check = EncoderCheck(folder, task, Path(work),
                             *((["Who flew?"] * len(texts), texts) if reads_pairs else (texts,)))
        probe("run", work, folder)
        return check.compare(task, folder, "run")


def check_exports(folder: Path, task: str, texts: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as work:
        return EncoderCheck(folder, task, Path(work), texts).exports()


def check_encoder(folder: Path, exports: bool) -> bool:
    passed = check_outputs(folder)
    return (not exports or check_exports(folder, task_of(folder), TEXTS)) and passed


def with_tiny_tokenizer(folder: Path) -> Path:
    for file in (OUT / "sentence").glob("tokenizer*.json"):
        shutil.copy(file, folder)
    return folder


def check_own_model(folder: Path) -> bool:
    print(f"{folder.name}, from scratch")
    if is_encoder(folder):
        return check_outputs(with_tiny_tokenizer(folder))
    ours = load_file(f"{folder}.safetensors")
    # Only this attention caps Gemma 2's scores.
    model = loaded_whole(transformers.AutoModelForCausalLM, folder, attn_implementation="eager")
    return report_gap(type(model).__name__, model(ours["ids"]).logits, ours["outputs"])


def check_tiny_models() -> bool:
    """Every export of every family and head, and the models that are built from options."""
    texts = ["c d e f a k", "k", "b b h"]
    print("a sentence-transformers folder with every module")
    results = [check_outputs(OUT / "sentence"), check_exports(OUT / "sentence", "embed", texts)]
    with tempfile.TemporaryDirectory() as name:
        for family in FAMILIES:
            print(family)
            folder = with_tiny_tokenizer(Path(shutil.copytree(OUT / family, Path(name) / family)))
            results += [check_exports(folder, task, texts) for task in CLASSES]
    with tempfile.TemporaryDirectory() as name:
        probe("own", name)
        results += [check_own_model(path) for path in sorted(Path(name).iterdir()) if path.is_dir()]
    return all(results)
