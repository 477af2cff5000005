"""Times the reel command and llama.cpp in turn on the same GGUF files, and prints the ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from contenders import BUILD, last_json
from encoders import Outcome

REEL = BUILD / "cli/reel"
MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
PROMPT, STEPS, SEQUENCES = 512, 128, 16


@dataclass(frozen=True)
class Speed:
    tokens_per_second: float
    peak_mb: float


def gguf_file(size: str, dtype: str) -> Path:
    """Converts the model, once."""
    path = BUILD / f"benchmarks/gguf/{size}-{dtype}.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        convert = ["convert", "--model", MODELS[size], "--type", dtype, "--out", str(path)]
        subprocess.run([REEL, *convert], check=True)
    return path


def llama_program(flags: argparse.Namespace, name: str) -> Path:
    for path in (flags.llama_cpp / name, flags.llama_cpp / "bin" / name):
        if path.is_file():
            return path
    sys.exit(f"{flags.llama_cpp} has no {name}; build it with -DGGML_NATIVE=ON")


def timed(program: Path, *arguments: object) -> tuple[dict[str, Any], float]:
    """The last line of JSON that a program prints, and its peak memory in MB."""
    command = [str(program), *map(str, arguments)]
    with (
        tempfile.TemporaryFile("w+") as out,
        subprocess.Popen(command, stdout=out, stderr=out) as run,
    ):
        _, status, usage = os.wait4(run.pid, 0)
        out.seek(0)
        text = out.read()
    lines = [line for line in text.splitlines() if line.startswith("{")]
    if status != 0 or not lines:
        sys.exit(f"{' '.join(command)} failed:\n{text[-2000:]}")
    return json.loads(lines[-1]), usage.ru_maxrss / 1024


def in_reel(file: Path, flags: argparse.Namespace, work: str) -> Speed:
    prompt, steps = (PROMPT, 0) if work == "prompt" else (0, STEPS)
    line, peak = timed(
        REEL, "bench", "--model", file, "--threads", flags.threads, "--json", "--repetitions", 1,
        "--prompt-tokens", prompt, "--decode-tokens", steps, "--cache", "f16",
        "--sequences", SEQUENCES if work == "batch" else 1,
    )  # fmt: skip
    return Speed(line[f"{'prompt' if prompt else 'decode'}_tokens_per_second"], peak)


def in_llama_cpp(file: Path, flags: argparse.Namespace, work: str, flash: str) -> Speed:
    shared = ["-m", file, "-t", flags.threads, "-fa", flash]
    if work == "batch":
        line, peak = timed(
            llama_program(flags, "llama-batched-bench"), *shared, "-npp", 1, "-ntg", STEPS,
            "-npl", SEQUENCES, "-c", SEQUENCES * 256, "--output-format", "jsonl",
        )  # fmt: skip
        return Speed(line["speed_tg"], peak)
    prompt, steps = (PROMPT, 0) if work == "prompt" else (0, STEPS)
    line, peak = timed(
        llama_program(flags, "llama-bench"),
        *shared,
        "-p",
        prompt,
        "-n",
        steps,
        "-r",
        1,
        "-o",
        "jsonl",
    )
    return Speed(line["avg_ts"], peak)


def alternate(
    ours: Callable[[], Speed], theirs: dict[str, Callable[[], Speed]], rounds: int
) -> tuple[list[Speed], list[Speed], str]:
    """The first round finds llama.cpp's best settings, which the others keep."""
    mine = [ours()]
    first = {name: run() for name, run in theirs.items()}
    best = max(first, key=lambda name: first[name].tokens_per_second)
    other = [first[best]]
    for number in range(1, rounds):
        turns = [(mine, ours), (other, theirs[best])]
        for runs, run in reversed(turns) if number % 2 else turns:
            runs.append(run())
    return mine, other, best


def speed_outcome(
    label: str, mine: list[Speed], other: list[Speed], target: float, against: str
) -> Outcome:
    ratios = [a.tokens_per_second / b.tokens_per_second for a, b in zip(mine, other, strict=True)]
    print(f"  {label}: {', '.join(f'{ratio:.2f}' for ratio in ratios)}", flush=True)
    ours, theirs = (statistics.median(s.tokens_per_second for s in runs) for runs in (mine, other))
    return Outcome(label, ours, theirs, "/s", statistics.median(ratios), target, against)


def bandwidth(flags: argparse.Namespace) -> float:
    line = last_json("bandwidth", [str(BUILD / "benchmarks/bandwidth")], {}, flags.threads)
    return line["bytes_per_second"]


def quantized(size: str, dtype: str, flags: argparse.Namespace) -> Iterator[Outcome]:
    file, name = gguf_file(size, dtype), f"{size} {dtype}"
    has_amx = "amx_int8" in Path("/proc/cpuinfo").read_text()
    targets = {
        "decode": 1.1 if dtype == "q8_0" else 1.2,
        "batch": 1.5,
        "prompt": 2.5 if has_amx else 1.3,
    }
    peaks = []
    for work, target in targets.items():
        settings: dict[str, Callable[[], Speed]] = {
            f"-fa {flash}": partial(in_llama_cpp, file, flags, work, flash)
            for flash in ("on", "off")
        }
        limits: list[float] = []

        def ours(work: str = work, limits: list[float] = limits) -> Speed:
            if work == "decode":
                limits.append(bandwidth(flags))
            return in_reel(file, flags, work)

        mine, other, best = alternate(ours, settings, flags.rounds)
        yield speed_outcome(f"{name}, {work}", mine, other, target, f"llama.cpp {best}")
        peaks.append((max(s.peak_mb for s in mine), min(s.peak_mb for s in other), work))
        if limits:
            weights = timed(REEL, "info", "--model", file, "--json")[0]["weight_bytes"]
            rate = statistics.median(s.tokens_per_second for s in mine) * weights
            limit = statistics.median(limits)
            yield Outcome(
                f"{name}, bandwidth",
                rate / 1e9,
                limit / 1e9,
                "GB",
                rate / limit,
                0.85,
                "the memory's, each second",
            )
    our_peak, their_peak, work = max(peaks, key=lambda peak: peak[0] / peak[1])
    yield Outcome(
        f"{name}, memory",
        our_peak,
        their_peak,
        "MB",
        our_peak / their_peak,
        1,
        f"llama.cpp, at worst ({work})",
        True,
    )


LLAMA_ROWS: dict[str, Callable[[argparse.Namespace], Iterator[Outcome]]] = {
    f"{dtype}_{size}": partial(quantized, size, dtype)
    for size in MODELS
    for dtype in ("q8_0", "q4_0")
}
