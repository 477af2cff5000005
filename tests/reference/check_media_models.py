"""Compares real models of images and of speech, and BART's classifier, with transformers and PEFT."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers
from safetensors.torch import load_file

from check_text_to_text import reel

Results = dict[str, bool]


def files_in(data: Path | None, name: str, *suffixes: str) -> list[Path]:
    found = sorted(path for path in (data / name).glob("*") if path.suffix in suffixes) if data else []
    if not found:
        sys.exit(f"this model needs --data, a folder with {' or '.join(suffixes)} files in {name}/")
    return found


def near(results: Results, label: str, ours: torch.Tensor, theirs: torch.Tensor, tolerance: float = 1e-3) -> None:
    gap = (ours - theirs).abs().max().item()
    results[f"{label} (a gap of {gap:.1e})"] = gap < tolerance


def same_classes(results: Results, label: str, found: list[dict[str, Any]], model: Any, logits: torch.Tensor) -> None:
    best = logits.softmax(-1).max(-1)
    results[f"{label}, labels"] = [row["label"] for row in found] == [model.config.id2label[int(i)] for i in best.indices]
    near(results, f"{label}, scores", torch.tensor([row["score"] for row in found]), best.values)


def check_images(folder: Path, data: Path | None, work: Path) -> Results:
    from PIL import Image

    photos = files_in(data, "photos", ".png", ".jpg")
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pixels = processor([Image.open(photo).convert("RGB") for photo in photos], return_tensors="pt").pixel_values
    results: Results = {}
    reel("embed", "--model", folder, "--out", work / "rows.safetensors", *photos)
    near(results, "embeddings", load_file(work / "rows.safetensors")["embeddings"],
         transformers.AutoModel.from_pretrained(folder)(pixels).last_hidden_state[:, 0])

    def compare(label: str, path: Path, model: Any) -> None:
        found = reel("classify", "--model", path, *photos, flag=None)
        print(f"  {label}: " + ", ".join(f"{Path(row['file']).stem} {row['label'].split(',')[0]} {row['score']:.3f}" for row in found))
        same_classes(results, label, found, model, model(pixel_values=pixels).logits)

    classifier = transformers.AutoModelForImageClassification
    if transformers.AutoConfig.from_pretrained(folder).architectures[0].endswith("Classification"):
        compare("as it is", folder, classifier.from_pretrained(folder))
    for number, photo in enumerate(photos):
        (work / f"classes/LABEL_{number % 2}").mkdir(parents=True, exist_ok=True)
        (work / f"classes/LABEL_{number % 2}" / photo.name).symlink_to(photo.resolve())
    reel("finetune", "--lora", "--model", folder, "--data", work / "classes", "--steps", 2, "--out", work / "adapter")
    base = classifier.from_pretrained(folder, num_labels=2, ignore_mismatched_sizes=True)
    compare("an adapter", work / "adapter", peft.PeftModel.from_pretrained(base, work / "adapter"))
    reel("merge", "--model", work / "adapter", "--out", work / "merged")
    compare("an export", work / "merged", classifier.from_pretrained(work / "merged"))
    return results


def check_bart_classifier(folder: Path, data: Path | None, work: Path) -> Results:
    pairs = [{"text": "A man plays the guitar on a stage.", "pair": pair} for pair in ("Someone makes music.", "The stage is empty.", "He is famous.")]
    (work / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*zip(*(pair.values() for pair in pairs), strict=True), padding=True, return_tensors="pt")
    results: Results = {}
    found = reel("classify", "--model", folder, "--file", work / "pairs.jsonl", "--text-column", "text", "--pair-column", "pair", flag=None)
    same_classes(results, "pairs", found, model, model(**inputs).logits)
    return results


def check_speech(folder: Path, data: Path | None, work: Path) -> Results:
    import soundfile
    import soxr

    clips = files_in(data, "speech", ".wav", ".flac")
    sounds = [soxr.resample(*soundfile.read(clip, dtype="float32"), 16000) for clip in clips]
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
    end = model.generation_config.eos_token_id
    results: Results = {}

    def compare(label: str, path: Path, other: Any, files: list[Path], samples: list[Any], *flags: object, **settings: Any) -> None:
        found = reel("transcribe", "--model", path, *files, *flags)
        ours = [[t for segment in row["segments"] for t in segment["ids"] if t < end] for row in found]
        theirs, times = [], []
        for sound in samples:
            # transformers would pad the last window's spectrogram with zeros, which is not silence.
            padded = np.pad(sound, (0, 480000)) if len(sound) > 480000 else sound
            long = {"truncation": False, "padding": "longest"} if len(sound) > 480000 else {}
            features = processor(padded, sampling_rate=16000, return_tensors="pt", **long).input_features
            segments = other.generate(input_features=features, return_segments=True, **settings)["segments"][0]
            segments = [segment for segment in segments if segment["start"] * 16000 < len(sound)]
            theirs.append([int(t) for segment in segments for t in segment["tokens"] if t < end])
            times.append([round(float(segment["start"]), 2) for segment in segments])
        results[f"{label}, tokens"] = ours == theirs
        results[f"{label}, times"] = [[round(segment["start"], 2) for segment in row["segments"]] for row in found] == times
        for row, mine, its in zip(found, ours, theirs, strict=True):
            if mine != its:
                print(f"  {label}: {row['text']}\n  transformers:{processor.decode(its)}")

    compare("greedy", folder, model, clips, sounds)
    compare("4 beams", folder, model, clips, sounds, "--beams", 4, num_beams=4)
    compare("timestamps", folder, model, clips[:2], sounds[:2], "--timestamps", return_timestamps=True)
    compare("translation", folder, model, clips[:1], sounds[:1], "--language", "de", "--translate", language="de", task="translate")
    whole = np.concatenate(sounds * 2)
    soundfile.write(work / "long.wav", whole, 16000, "FLOAT")
    compare(f"{len(whole) // 16000} s", folder, model, [work / "long.wav"], [whole], return_timestamps=True)

    (work / "rows.jsonl").write_text(json.dumps({"file": str(clips[0].resolve()), "text": "Supper is ready."}) + "\n")
    reel("finetune", "--lora", "--model", folder, "--data", work / "rows.jsonl", "--steps", 8, "--learning-rate", 2e-3, "--out", work / "adapter")
    compare("an adapter", work / "adapter", peft.PeftModel.from_pretrained(model, work / "adapter"), clips[:1], sounds[:1])
    results["the adapter changes the text"] = "Supper" in reel("transcribe", "--model", work / "adapter", clips[0])[0]["text"]
    reel("merge", "--model", work / "adapter", "--out", work / "merged")
    transformers.AutoProcessor.from_pretrained(work / "merged")
    compare("an export", work / "merged", transformers.AutoModelForSpeechSeq2Seq.from_pretrained(work / "merged"), clips[:1], sounds[:1])
    return results
