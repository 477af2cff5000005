"""Reproduces the encoders' scores with the reel command, and fails if one is below its target."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BASE = "distilbert/distilbert-base-uncased"


@dataclass(frozen=True)
class Check:
    model: str
    task: str
    test: str
    key: str
    target: float
    # The flags for `reel finetune`, with {} for the data folder. None if the model is ready.
    training: str | None = None
    weights: str = "f32"


CHECKS = {
    "stsb": Check("sentence-transformers/all-MiniLM-L6-v2", "similarity", "stsb/test.csv", "spearman", 0.8203),
    **{
        f"stsb_{dtype}": Check("sentence-transformers/all-MiniLM-L6-v2", "similarity", "stsb/test.csv", "spearman", 0.8173, weights=dtype)
        for dtype in ("q8_0", "q4_0")
    },
    "sst2": Check(f"{BASE}-finetuned-sst-2-english", "classify", "sst2/dev.tsv", "accuracy", 794 / 872),
    "banking77": Check(BASE, "classify", "banking77/test.csv", "accuracy", 0.92, "--data {}/banking77/train.csv --hold-out 0.03"),
    "wnut17": Check(BASE, "tag", "wnut17/test.conll", "f1", 0.42, "--data {}/wnut17/train.conll --validation {}/wnut17/dev.conll"),
}


def reel(program: str, *arguments: str) -> dict[str, float]:
    done = subprocess.run([program, *arguments, "--json"], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev scores", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with stsb/, sst2/, banking77/ and wnut17/")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(CHECKS)}")
    parser.add_argument("--runs", type=Path, default=Path("build/scores"), help="for the fine-tuned models; a stopped run goes on")
    parser.add_argument("--program", default="build/cli/reel")
    flags = parser.parse_args()
    names = flags.names or list(CHECKS)
    for name in names:
        if name not in CHECKS:
            parser.error(f"there is no score named {name}")
        if not (flags.data / CHECKS[name].test).is_file():
            parser.error(f"{flags.data} has no {CHECKS[name].test}")

    missed = []
    for name in names:
        check = CHECKS[name]
        model = check.model
        if check.training:
            model = str(flags.runs / name)
            data = [word.format(flags.data) for word in check.training.split()]
            reel(flags.program, "finetune", "--task", check.task, "--model", check.model, *data, "--out", model, "--resume")
        scores = reel(flags.program, "evaluate", "--task", check.task, "--model", model, "--weights", check.weights, "--data", str(flags.data / check.test))
        score = scores[check.key]
        print(f"{name}: {check.key} {score:.6f} on {scores['examples']} examples; the target is {check.target:.4f}", flush=True)
        if score < check.target:
            missed.append(name)
    if missed:
        sys.exit(f"Below the target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
