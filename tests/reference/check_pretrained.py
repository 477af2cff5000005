#!/usr/bin/env python3
"""Checks reel on real models against transformers, PEFT and sentence-transformers.

For an encoder it compares ids and outputs on a few texts, takes a step of training, and compares
the outputs of the adapter, the merged model and the fully tuned one.

For a language model it compares logits and greedy tokens, measures the peak memory of loading,
trains LoRA on the first nine tenths of the text, and compares the logits of both kinds of export.

For T5, BART, ViT, DINOv2 and Whisper it compares outputs, greedy and beam tokens, and both exports.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file

from check_encoders import check_encoder, check_tiny_models, config_of, is_encoder, report
from check_media_models import check_bart_classifier, check_images, check_speech
from check_text_to_text import check_text_to_text

PROGRAM = Path(__file__).resolve().parents[2] / "build/examples/pretrained"
PROMPT = "The history of the printing press begins"
TOLERANCE = 1e-3
WINDOW = 256
# A child starts out with its parent's peak, so a small process has to stand between.
PEAK_KB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
CHECKS = {"t5": check_text_to_text, "bart": check_text_to_text, "BartForSequenceClassification": check_bart_classifier,
          "vit": check_images, "dinov2": check_images, "whisper": check_speech}


def own_check(folder: Path) -> Callable[[Path, Path | None, Path], dict[str, bool]] | None:
    config = config_of(folder)
    return CHECKS.get(config.get("architectures", [""])[0], CHECKS.get(config["model_type"]))


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def in_transformers(folder: Path) -> torch.nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def in_f64(model: torch.nn.Module) -> torch.nn.Module:
    """A copy. transformers' RMSNorm computes in f32 whatever its dtype, so torch's stands in."""
    model = copy.deepcopy(model)
    for name, module in list(model.named_modules()):
        if type(module).__name__.endswith("RMSNorm"):
            norm = torch.nn.RMSNorm(module.weight.shape, module.variance_epsilon)
            norm.weight = module.weight
            model.set_submodule(name, norm)
    return model.double()


class Check:
    def __init__(self, folder: Path, work: Path) -> None:
        self.folder, self.work, self.passed = folder, work, True
        self.model = in_transformers(folder)

    def report(self, holds: bool, finding: str) -> None:
        self.passed &= report(holds, finding)

    def measure(self, folder: Path, file: str, *flags: object) -> float:
        """reel's perplexity."""
        text = output_of(PROGRAM, "perplexity", "--model", folder, "--text", self.work / file,
                         "--context", WINDOW, "--json", *flags)
        return json.loads(text.splitlines()[-1])["perplexity"]

    def logits(self, folder: Path, weights: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The first held-out ids, and reel's logits for them."""
        file = self.work / "logits.safetensors"
        self.measure(folder, "opening.txt", "--weights", weights, "--logits", file)
        return load_file(file)["ids"], load_file(file)["logits"]

    def compare(self, what: str, model: torch.nn.Module, folder: Path) -> None:
        """Where f32's own rounding is over the tolerance, as in GPT-2, f64 has to decide."""
        ids, ours = self.logits(folder, "f32")
        theirs = model(ids).logits
        gaps = (theirs - ours).abs().amax(-1)
        gap = gaps.max().item()
        finding = f"{what}: logits of {ids.numel()} tokens within {gap:.1e} in f32"
        if gap > TOLERANCE:
            print(f"  MISSED {finding}, so it is repeated in f64")
            exact = in_f64(model)(ids).logits
            gap = (exact - self.logits(folder, "f64")[1]).abs().max().item()
            finding += (f" (over {TOLERANCE} at {(gaps > TOLERANCE).sum()} tokens; from its f64, "
                        f"its own f32 is {(exact - theirs).abs().max():.1e} and reel's "
                        f"{(exact - ours).abs().max():.1e}), and {gap:.1e} in f64")
        self.report(gap <= TOLERANCE, finding)

    def greedy(self) -> None:
        ids = transformers.AutoTokenizer.from_pretrained(self.folder)(PROMPT, return_tensors="pt")
        tokens = self.model.generate(**ids, max_new_tokens=64, do_sample=False)
        theirs = tokens[0, ids.input_ids.numel() :].tolist()
        text = output_of(PROGRAM, "generate", "--model", self.folder, "--prompt", PROMPT,
                         "--max-tokens", 64, "--greedy", "--ids")
        ours = list(map(int, text.split()))
        same = sum(a == b for a, b in zip(ours, theirs, strict=False))
        self.report(same == 64, f"{same} of 64 greedy tokens are the same")

    def memory(self) -> None:
        for dtype, width in (("f32", 4), ("bf16", 2)):
            weights = self.model.num_parameters() * width
            peak = 1024 * int(output_of(
                sys.executable, "-c", PEAK_KB, PROGRAM, "generate", "--model", self.folder,
                "--weights", dtype, "--prompt", "a", "--max-tokens", 0,
            ))
            self.report(peak <= 1.2 * weights, f"loading as {dtype} peaks at {peak / 1e6:.0f} MB, "
                        f"{peak / weights:.2f} times the weights")

    def lora(self, steps: int) -> None:
        adapter, merged = self.work / "adapter", self.work / "merged"
        output_of(PROGRAM, "finetune", "--model", self.folder, "--data", self.work / "training.txt",
                  "--lora", "--steps", steps, "--batch", 1, "--out", adapter)
        output_of(PROGRAM, "merge", "--model", adapter, "--out", merged)
        before, after, again = (
            self.measure(folder, "held_out.txt") for folder in (self.folder, adapter, merged)
        )
        self.report(after < before and abs(again / after - 1) < 1e-4,
                    f"{steps} LoRA steps take perplexity from {before:.2f} to {after:.2f}, "
                    f"and merged it is {again:.2f}")
        adapted = peft.PeftModel.from_pretrained(self.model, adapter)
        self.compare("PEFT, with the adapter", adapted, adapter)
        self.compare("transformers, merged", in_transformers(merged), merged)
        gap = (self.logits(merged, "f32")[1] - self.logits(adapter, "f32")[1]).abs().max()
        print(f"         merging rounds the weights, which moves reel's logits by {gap:.1e}")
        file = self.work / "opening.txt"
        theirs = transformers.AutoTokenizer.from_pretrained(merged).encode(file.read_text())
        ours = output_of(PROGRAM, "tokenize", "--model", self.folder, "--file", file).split()
        self.report(list(map(int, ours)) == theirs, "the exported tokenizer gives the same ids")


def check_language_model(folder: Path, text: str, steps: int, exports: bool) -> bool:
    split = len(text) * 9 // 10
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "training.txt").write_text(text[:split])
        (work / "held_out.txt").write_text(text[split : split + 8000])
        (work / "opening.txt").write_text(text[split : split + 900])
        check = Check(folder, work)
        check.compare("transformers", check.model, folder)
        check.greedy()
        check.memory()
        if exports:
            check.lora(steps)
        return check.passed


def main() -> None:
    parser = argparse.ArgumentParser("./dev check-pretrained", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="MODEL", help="a model's folder")
    parser.add_argument("--text", type=Path, help="for language models, such as Tiny Shakespeare")
    parser.add_argument("--data", type=Path, help="with photos/ and speech/, for models of those")
    parser.add_argument("--steps", type=int, default=30, help="of 256 tokens each (default 30)")
    parser.add_argument("--no-exports", dest="exports", action="store_false",
                        help="leave out training and its exports")
    parser.add_argument("--tiny", action="store_true", help="check the exports of a tiny model of "
                        "every encoder family and head, and of models made from scratch")
    flags = parser.parse_args()
    if not flags.folders and not flags.tiny:
        parser.error("give a model's folder, or --tiny")
    for folder in flags.folders:
        if not (folder / "config.json").is_file():
            parser.error(f"{folder} has no config.json")
        if not flags.text and not is_encoder(folder) and not own_check(folder):
            parser.error(f"{folder} holds a language model, which needs --text")
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    passed = not flags.tiny or check_tiny_models()
    for folder in flags.folders:
        print(folder, flush=True)
        if check := own_check(folder):
            with tempfile.TemporaryDirectory() as work:
                for finding, holds in check(folder, flags.data, Path(work)).items():
                    passed &= report(holds, finding)
        elif is_encoder(folder):
            passed &= check_encoder(folder, flags.exports)
        else:
            passed &= check_language_model(folder, flags.text.read_text(), flags.steps, flags.exports)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
