"""Fine-tunes T5, ViT, DINOv2 and Whisper briefly on real data, and fails unless a held-out score improves."""

import argparse
import gzip
import json
import random
import struct
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from check_scores import reel

FASHION = Path("/usr/share/datasets/fashion-mnist")
PROMPTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
SOUNDS = Path("/usr/share/asterisk/sounds/en")
Split = tuple[Path, Path]


def table(path: Path, rows: list[dict[str, str]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def sentences(data: Path, work: Path) -> Split:
    def pairs(name: str) -> Path:
        english, german = ((data / f"multi30k/{name}.{side}").read_text("utf-8").splitlines() for side in ("en", "de"))
        return table(work / f"{name}.jsonl", [{"source": f"translate English to German: {e}", "target": g} for e, g in zip(english, german, strict=True)])

    return pairs("train"), pairs("test2016")


def grey_png(pixels: bytes) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + pixels[start : start + 28] for start in range(0, 784, 28))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">2I5B", 28, 28, 8, 0, 0, 0, 0)) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def clothes(data: Path, work: Path) -> Split:
    for name, count in [("train", 400), ("t10k", 200)]:
        images = gzip.decompress((FASHION / f"{name}-images-idx3-ubyte.gz").read_bytes())[16:]
        for number, label in enumerate(gzip.decompress((FASHION / f"{name}-labels-idx1-ubyte.gz").read_bytes())[8 : 8 + count]):
            (work / name / str(label)).mkdir(parents=True, exist_ok=True)
            (work / name / f"{label}/{number}.png").write_bytes(grey_png(images[784 * number : 784 * (number + 1)]))
    return work / "train", work / "t10k"


def prompts(data: Path, work: Path) -> Split:
    """Phrases of 3 to 30 words, each text once. Those with digits are left out, as they could be spelt in two ways."""
    lines = (line.partition(": ") for line in gzip.decompress(PROMPTS.read_bytes()).decode().splitlines())
    files = {text.lower(): {"file": str(SOUNDS / f"{name}.wav"), "text": text} for name, _, text in lines
             if 3 <= len(text.split()) <= 30 and not set(text) & set("[(<0123456789") and (SOUNDS / f"{name}.wav").exists()}
    rows = list(files.values())
    random.Random(0).shuffle(rows)
    return table(work / "learnt.jsonl", rows[60:]), table(work / "held_out.jsonl", rows[:60])


@dataclass(frozen=True)
class Tuning:
    model: str
    prepare: Callable[[Path, Path], Split]
    flags: str
    # The verb that scores, up to its flag for the data.
    scoring: str
    key: str
    # The score of guessing, for a model that has no head for the task yet. Otherwise lower is better.
    chance: float | None = None


TUNINGS = {
    "t5": Tuning("google-t5/t5-small", sentences, "--steps 80 --batch 16 --learning-rate 3e-4", "perplexity --text", "perplexity"),
    "vit": Tuning("google/vit-base-patch16-224", clothes, "--lora --epochs 1", "evaluate --task classify --data", "accuracy", 0.1),
    "dinov2": Tuning("facebook/dinov2-small", clothes, "--epochs 2", "evaluate --task classify --data", "accuracy", 0.1),
    "whisper": Tuning("openai/whisper-tiny", prompts, "--epochs 1 --language en", "evaluate --task transcribe --language en --data", "wer"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev check-tuning", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with multi30k/")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(TUNINGS)}")
    parser.add_argument("--runs", type=Path, default=Path("build/scores"), help="for the data and the models; a stopped run goes on")
    parser.add_argument("--program", default="build/cli/reel")
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(TUNINGS):
        parser.error(f"there is no run named {unknown.pop()}")
    flags.runs.mkdir(parents=True, exist_ok=True)
    missed = []
    for name in flags.names or TUNINGS:
        tuning, out = TUNINGS[name], str(flags.runs / name)
        learnt, held_out = tuning.prepare(flags.data, flags.runs)
        scoring = [flags.program, *tuning.scoring.split(), str(held_out), "--model"]
        before = tuning.chance or reel(*scoring, tuning.model)[tuning.key]
        run = reel(flags.program, "finetune", "--model", tuning.model, "--data", str(learnt), *tuning.flags.split(), "--out", out, "--resume")
        after = reel(*scoring, out)[tuning.key]
        print(f"{name}: {tuning.key} {before:.4f} before, {after:.4f} after {run['steps']} steps", flush=True)
        if not (after > 2 * before if tuning.chance else after < before):
            missed.append(name)
    if missed:
        sys.exit(f"No better: {', '.join(missed)}")


if __name__ == "__main__":
    main()
