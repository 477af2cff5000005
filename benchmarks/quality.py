"""Times language_model's quick presets against nanoGPT's recipe, in reel and in PyTorch."""

import itertools
import statistics
import sys
import tempfile
from pathlib import Path

from contenders import BUILD, HERE, TUNED_MALLOC, has_bf16, last_json, sleef_preload
from targets import BF16_LOSS_GAP, QUALITY_LOSS, QUALITY_SPEED_UP, verdict

# Seconds of training, and the validation loss.
Result = tuple[float, float]
QUICK_PRESETS = ("compact", "modern")


def train(command: list[str], settings: dict[str, str], threads: int) -> Result:
    line = last_json(command[0], command, settings, threads)
    return line["train_seconds"], line["validation_loss"]


def train_reel(preset: str, precision: str, text: Path, seed: int, threads: int) -> Result:
    with tempfile.TemporaryDirectory() as out:
        flags = ["--preset", preset, "--precision", precision, "--seed", str(seed), "--out", out]
        program = str(BUILD / "examples/language_model")
        return train([program, "train", "--text", str(text), "--json", *flags], {}, threads)


def train_torch(peer: Path, mode: str, text: Path, threads: int) -> Result:
    command = [str(peer / "bin/python"), str(HERE / "torch_nanogpt.py"), "--text", str(text)]
    return train([*command, "--mode", mode], TUNED_MALLOC | sleef_preload(peer), threads)


def compare_quality(
    text: Path, peers: list[Path], modes: list[str], rounds: int, threads: int
) -> None:
    twins = [(peer, mode) for peer in peers for mode in modes if mode != "plain"]
    if not twins:
        sys.exit("quality needs the mode eager or compile")
    precisions = ("f32", "bf16") if has_bf16() else ("f32",)
    results: dict[str, list[Result]] = {}
    for seed in range(1, rounds + 1):
        for preset, precision in itertools.product((*QUICK_PRESETS, "nanogpt"), precisions):
            result = train_reel(preset, precision, text, seed, threads)
            results.setdefault(f"reel, {preset}, {precision}", []).append(result)
        for peer, mode in twins:
            result = train_torch(peer, mode, text, threads)
            results.setdefault(f"PyTorch {peer.name}, {mode}", []).append(result)

    seconds = {name: statistics.median(run[0] for run in runs) for name, runs in results.items()}
    print(f"\n{'':<32}{'seconds':>10}  validation loss in each round")
    for name, runs in results.items():
        print(f"{name:<32}{seconds[name]:>10.2f}  {' '.join(f'{run[1]:.3f}' for run in runs)}")
    theirs = min(time for name, time in seconds.items() if name.startswith("PyTorch"))
    for preset, precision in itertools.product(QUICK_PRESETS, precisions):
        name = f"reel, {preset}, {precision}"
        ours, nanogpt = seconds[name], seconds[f"reel, nanogpt, {precision}"]
        worst = max(loss for _, loss in results[name])
        is_met = theirs / ours >= QUALITY_SPEED_UP and worst <= QUALITY_LOSS
        print(f"In {precision}, {preset} is {theirs / ours:.1f} times as fast as the fastest peer: "
              f"the library gives {theirs / nanogpt:.2f} and the recipe {nanogpt / ours:.1f}. "
              f"Target {QUALITY_SPEED_UP}, at a loss of {QUALITY_LOSS}: {verdict(is_met)}.")
    if "bf16" not in precisions:
        return
    full, mixed = (results[f"reel, nanogpt, {precision}"] for precision in precisions)
    gap = max(abs(a[1] - b[1]) for a, b in zip(full, mixed, strict=True))
    # Rounding 2,000 steps' products leaves no loss as it was.
    outcome = verdict(gap <= BF16_LOSS_GAP) if gap > 0 else "this CPU has no bf16 products"
    print(f"In bf16, nanogpt ends within {gap:.3f} of f32. Target {BF16_LOSS_GAP}: {outcome}.")
